"""What a caller hears, and an LLM is told, of a call's variables."""

import asyncio
import dataclasses
import json
from types import SimpleNamespace

import pytest

from tests.support.chat import in_process, tool_call, words
from tests.support.rig import calling, instantly, persona, script
from trunkline import Agent, Call
from trunkline.agent.brains.intents import IntentBrain
from trunkline.agent.brains.knowledge.passages import Passage
from trunkline.agent.brains.llm.brain import LlmBrain

DEFAULTS = {"name": "Ann", "secret": "swordfish", "odd": "{{secret}} {status} {value}"}
CARD = "4242424242424242"
ENTRY = Passage("faq.md#Plan", ("Plan",), "", "It is yours, {{name}}.")


def declaring(*arguments, variables=DEFAULTS, **keys):
    return dataclasses.replace(persona(*arguments, **keys), variables=variables)


def with_intents(agent=None, knowledge=None, **keys):
    plain = declaring(None, agent, **keys)
    return dataclasses.replace(plain, brain=IntentBrain(plain.settings, plain.tools, knowledge))


def with_llm(servers, instructions, agent=None, **keys):
    plain = declaring(None, agent)
    return dataclasses.replace(plain, brain=LlmBrain(servers, instructions, plain.tools, **keys))


def cached(rig):
    return [text for text, fixed, _ in rig.spoken if fixed]


@instantly
async def test_configured_texts_are_filled_and_only_those_without_variables_are_cached():
    agent = Agent()

    @agent.tool(filler="Wait, {{name}}.")
    async def rename(call: Call) -> None:
        call.variables["name"] = "Bob"

    intents = {
        "rename": {"examples": ["1"], "tool": "rename", "reply": "Done, {{name}}."},
        "plain": {"examples": ["2"], "reply": "Just {{nmae}}."},
    }
    keys = {"fallback": "What, {{name}}?", "phrases": {"still_there": "{{name}}, hello?"}}
    one = with_intents(agent, greeting="Hi {{name}}. Welcome.", intents=intents, **keys)
    async with calling(one, after_s=3) as rig:
        for key in "123":
            await rig.press(f"{key}#", then_s=3)
        await asyncio.sleep(12)
    assert [turn.text for turn in rig.turns if turn.role == "agent"] == [
        "Hi Ann. Welcome.",
        "Wait, Ann. Done, Bob.",
        "Just {{nmae}}.",
        "What, Bob?",
        "Bob, hello?",
    ]
    assert len(cached(rig)) == 1 and "nmae" in cached(rig)[0]


@pytest.mark.parametrize(
    ("result", "reply", "said"),
    [
        ("It is {{secret}}.", "", "It is {{secret}}."),
        ({"status": "{{secret}}"}, "{status}", "{{secret}}"),
        ({"status": "{{secret}}"}, "{{name}}: {status}.", "Ann: {{secret}}."),
        ({"status": "late"}, "{{odd}} is {status}.", "{{secret}} {status} {value} is late."),
        ({"status": "late"}, "{{odd}}", "{{secret}} {status} {value}"),
    ],
)
@instantly
async def test_neither_a_tools_result_nor_a_value_is_a_template(result, reply, said):
    agent = Agent()

    @agent.tool
    async def order() -> object:
        return result

    intents = {"order": {"examples": ["1"], "tool": "order", "reply": reply}}
    async with calling(with_intents(agent, intents=intents)) as rig:
        await rig.press("1#", then_s=6)
    assert (rig.texts[-1], cached(rig)) == (said, ["Hi."])


@instantly
async def test_a_questions_phrases_are_filled_but_not_the_tools_or_the_callers_words():
    async def steps(call):
        return await call.ask("Who, {{secret}}?", confirm=True, attempts=2)

    phrases = {"confirm": "{{odd}}: {value}?", "try_again": "Again, {{name}}."}
    async with calling(declaring(None, script(steps, []), phrases=phrases), after_s=4) as rig:
        await rig.say("{{name}}", then_s=8)
        await rig.say("No.", then_s=5)
    assert [turn.text for turn in rig.turns if turn.role == "agent"] == [
        "Hi. Who, {{secret}}?",
        "{{secret}} {status} {value}: {{name}}?",
        "Again, Ann. Who, {{secret}}?",
    ]


@instantly
async def test_an_llms_instructions_are_filled_and_change_only_with_their_variables():
    agent = Agent()

    @agent.on_start
    async def start() -> str:
        return "A note: {{secret}}"

    @agent.tool
    async def note(call: Call, key: str) -> str:
        call.variables[key] = "Bob"
        return "{{secret}}"

    asks = [tool_call("note", json.dumps({"key": key})) for key in ("other", "name")]
    servers, requests = in_process(*asks, words("It is {{secret}}."))
    async with calling(with_llm(servers, 'Say {"a": 1} to {{name}}.', agent)) as rig:
        await rig.say("Say {{secret}} now.", then_s=6)
    first, second, third = (request["messages"][0]["content"] for request in requests[-3:])
    assert first == second and first.startswith('Say {"a": 1} to Ann.')
    assert third == first.replace("Ann", "Bob")
    assert rig.texts[-1] == "It is {{secret}}." and "swordfish" not in json.dumps(requests)


@pytest.fixture
def knowledge(monkeypatch):
    """One whose search needs no model, and no thread for the clock to run away from."""

    async def at_once(work, *arguments):
        return work(*arguments)

    monkeypatch.setattr(asyncio, "to_thread", at_once)
    match = SimpleNamespace(passage=ENTRY, score=1)
    return {"en": SimpleNamespace(search=lambda said: [ENTRY], answer=lambda said: match)}


@instantly
async def test_an_faqs_answer_is_filled_with_and_without_an_llm(knowledge):
    async with calling(with_intents(knowledge=knowledge)) as rig:
        await rig.say("Whose plan is it?", then_s=4)
    assert (rig.texts[-1], cached(rig)) == ("It is yours, Ann.", ["Hi."])
    servers, requests = in_process(lambda _: words("Yours."))
    async with calling(with_llm(servers, "Help.", knowledge=knowledge)) as rig:
        await rig.say("Whose plan is it?", then_s=4)
    assert "It is yours, Ann." in requests[-1]["messages"][-1]["content"]


@instantly
async def test_values_survive_a_hand_over_and_defaults_follow_the_agent():
    async def steps(call):
        call.variables.update(name="Bob", invoice="A")
        await call.hand_over("b")

    first = declaring(None, script(steps, []), variables={"name": "", "desk": "sales", "x": "X"})
    own = {"name": "there", "desk": "billing", "invoice": ""}
    greeting = "{{desk}} has {{invoice}} and {{x}} for {{name}}."
    first.colleagues["b"] = declaring(name="b", greeting=greeting, variables=own)
    async with calling(first, after_s=6) as rig:
        assert rig.texts == ["Hi.", "billing has A and X for Bob."]


@instantly
async def test_cards_and_secure_entries_reach_tools_but_not_the_llm_or_the_record():
    async def steps(call):
        call.variables.update(name=CARD, secret=await call.collect_digits("PIN?", secure=True))

    servers, requests = in_process(lambda _: words("Fine."))
    one = with_llm(servers, "They have {{name}} and {{secret}} today.", script(steps, []))
    async with calling(one, after_s=3) as rig:
        await rig.press("7391#", then_s=3)
        await rig.say("Is that all?", then_s=3)
    told = requests[-1]["messages"][0]["content"]
    assert told.startswith("They have ************4242 and [secure entry] today.")
    hidden = {"name": "************4242", "secret": "[secure entry]"}
    assert rig.call.variables.for_record() == DEFAULTS | hidden
    assert rig.call.variables == DEFAULTS | {"name": CARD, "secret": "7391"}
