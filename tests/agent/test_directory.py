from datetime import UTC, datetime

import numpy as np
import pytest

from trunkline.agent import phone_numbers
from trunkline.agent.directory import AgentDirectory
from trunkline.agent.interfaces import HANG_UP, BrainContext
from trunkline.agent.text import opening
from trunkline.agent.transcript import ToolUse, Turn
from trunkline.common.errors import TrunklineError
from trunkline.common.network import Address
from trunkline.media.audio import wav
from trunkline.settings.loading import load_settings
from trunkline.settings.sections import Settings
from trunkline.testing import FakeCall


def directory(folder, text, **files):
    for name, source in files.items():
        (folder / f"{name}.py").write_text(source)
    (folder / "app.toml").write_text(text)
    return AgentDirectory(load_settings(folder / "app.toml", environ={}))


def test_a_call_finds_its_agent_by_number_or_name_or_falls_to_the_default(tmp_path):
    sales = '[agents.sales]\nnumbers = ["+1 (555) 555-0199"]\n'
    both = directory(tmp_path, sales + "[agents.front]")
    dialled = ["15555550199", "+15555550199", "Sales", "42"]
    assert [both.find(number).name for number in dialled] == ["sales"] * 3 + ["front"]
    assert directory(tmp_path, sales).find("42") is None


def test_a_dialled_number_is_not_compared_with_every_other(tmp_path, monkeypatch):
    found = directory(tmp_path, f"agents.a.numbers = {[f'+1555555{n:04}' for n in range(1000)]}")
    compared, compare = [], phone_numbers._national_of
    monkeypatch.setattr(phone_numbers, "_national_of", lambda *n: compared.append(n) or compare(*n))
    assert found.find("5555550199").name == "a" and len(compared) == 1


def test_agents_share_one_copy_of_their_hold_music(tmp_path):
    wav.write(tmp_path / "music.wav", np.ones(800, np.int16), 8000)
    found = directory(
        tmp_path, "agents.a.hold_music = 'music.wav'\nagents.b.hold_music = 'music.wav'"
    )
    assert found.find("a").hold_music[8000] is found.find("b").hold_music[8000]


def test_a_python_agent_can_import_its_neighbours_and_the_config_overrides_it(tmp_path):
    source = (
        "from trunkline import Agent\nfrom shop_words import HELLO\nagent = Agent(greeting=HELLO)"
    )
    text = '[agents.a]\npython = "a.py:agent"\n[agents.b]\npython = "a.py:agent"\ngreeting = "Yes?"'
    found = directory(tmp_path, text, a=source, shop_words="HELLO = 'Hi.'")
    assert [found.find(name).greeting for name in "ab"] == ["Hi.", "Yes?"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('python = "gone.py:agent"', "there is no Python file"),
        ('python = "broken.py:agent"', r"broken\.py, line 2: ZeroDivisionError"),
        ('python = "empty.py:agent"', "has no Agent named 'agent'"),
        ('instructions = "Help."', r"Add an \[llm\] table"),
        ('intents.x = {examples = ["x"], tool = "nope"}', "has no tool 'nope'"),
        ('numbers = ["1"]\n[agents.b]\nnumbers = ["+1"]', "both have"),
        (
            'instructions = "x"\n[llm]\nurl = "http://x"\nmodel = "m"\napi_key_env = "UNSET_KEY"',
            "UNSET_KEY is not set",
        ),
    ],
)
@pytest.mark.slow
def test_an_agent_that_cannot_work_is_an_error_at_start(tmp_path, text, message):
    with pytest.raises(TrunklineError, match=message):
        directory(tmp_path, f"[agents.a]\n{text}", broken="\n1 / 0", empty="")


async def demo_replies(*lines):
    persona, call, history = AgentDirectory(Settings()).find("anyone"), FakeCall(), []
    call.variables.declare(persona.variables)

    async def use_tool(name, arguments):
        await persona.tools[name].run(use := ToolUse(name, arguments), call)
        use.ok &= not (name == "transfer" and opening.closure(persona.settings, "counter"))
        return use

    for line in lines:
        history.append(Turn("caller", line))
        texts = [text async for text in persona.brain.reply(history, BrainContext(), use_tool)]
        history.append(Turn("agent", call.variables.for_speech(" ".join(texts))))
    return [turn.text for turn in history[1::2]], texts[-1] is HANG_UP


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("How late are you open on Fridays?", "nine to six"),
        ("Hi, what time do you open tomorrow?", "nine to six"),
        ("I'm calling about my order.", "your order number"),
        ("I ordered one last week and it hasn't arrived.", "your order number"),
        ("Where is order 7788?", "delivered on Monday"),
        ("Can you check order number one two three four?", "arrive on Friday"),
        ("Where is order 9999?", "cannot find order 9 9 9 9"),
        ("How do returns work?", "thirty days"),
        ("I'd like to return these shoes.", "thirty days"),
        ("Okay, bye now.", "Goodbye"),
        ("Do you know the capital of Peru?", "did not understand"),
        ("Seventeen.", "did not understand"),
    ],
)
@pytest.mark.slow
async def test_the_demo_shop_understands_other_words_than_its_examples(line, words):
    (reply,), hanging_up = await demo_replies(line)
    assert words in reply and hanging_up == (words == "Goodbye")


@pytest.mark.slow
async def test_the_demo_shop_takes_the_number_that_it_asked_for_and_a_second_try():
    replies, _ = await demo_replies("Where's my parcel?", "It's 4, 5, 2, 2.", "Hmm", "4521#")
    assert "cannot find" in replies[1] and "being packed" in replies[3]


@pytest.mark.parametrize(
    ("hour_utc", "reply"),
    [
        (15, "I will ask the counter about order 4 5 2 1. Please hold."),
        (14, "We can talk about order 4 5 2 1 today at 9 AM."),
    ],
)
@pytest.mark.slow
async def test_the_demo_shop_has_hours_and_remembers_the_order(monkeypatch, hour_utc, reply):
    monkeypatch.setattr(opening, "now", lambda: datetime(2027, 1, 4, hour_utc, tzinfo=UTC))
    replies, _ = await demo_replies("Where is order 4521?", "Could I speak with a real person?")
    assert replies[-1].endswith(reply)


@pytest.mark.slow
def test_the_demo_shop_transfers_to_its_own_gateway():
    agents = AgentDirectory(Settings(), sip=Address("::1", 5070))
    assert agents.find("demo").place_named("counter").to == "sip:counter@[::1]:5070"
    assert agents.find("counter").name == "counter"


@pytest.mark.parametrize(
    ("dialled", "name"),
    [
        ("5555550199", "us"),
        ("01115555550199", "us"),
        ("00442079460000", "uk"),
        ("020 7946 0000", "uk"),
        ("+49301234567", "de"),
        ("5550199", None),
        ("+445555550199", None),
    ],
)
def test_a_number_finds_its_agent_with_or_without_its_country(tmp_path, dialled, name):
    numbers = {"us": "+15555550199", "uk": "+44 (0)20 7946 0000", "de": "030 1234567"}
    found = directory(
        tmp_path, "".join(f"[agents.{k}]\nnumbers = ['{v}']\n" for k, v in numbers.items())
    )
    assert getattr(found.find("account-name", dialled), "name", None) == name


def test_the_first_number_wins_even_if_it_is_the_national_one(tmp_path):
    found = directory(
        tmp_path, "[agents.a]\nnumbers = ['+15555550100']\n[agents.b]\nnumbers = ['+15555550101']"
    )
    assert found.find("5555550101", "+15555550100").name == "b"


@pytest.mark.parametrize(("heard", "first"), [("", "I found it."), ("I found", "We are open")])
@pytest.mark.slow
async def test_a_result_that_an_interruption_kept_from_the_caller_is_said_first(heard, first):
    use = ToolUse("order_status", "{}", "I found it. It has shipped.", True)
    cut = Turn("agent", heard, interrupted=True, tools=[use])
    history = [Turn("caller", "Where is order 1234?"), cut, Turn("caller", "When are you open?")]
    brain = AgentDirectory(Settings()).find("anyone").brain
    assert (await anext(brain.reply(history, BrainContext(), None))).startswith(first)


@pytest.mark.parametrize(("said", "reply"), [("1#", "Sales."), ("1", "Sales."), ("5#", "Pardon?")])
async def test_keys_choose_only_the_intent_that_names_them(tmp_path, said, reply):
    text = '[agents.a]\nfallback = "Pardon?"\nintents.x = {examples = ["1"], reply = "Sales."}'
    brain = directory(tmp_path, text).find("a").brain
    assert [part async for part in brain.reply([Turn("caller", said)], BrainContext(), None)] == [
        reply
    ]
