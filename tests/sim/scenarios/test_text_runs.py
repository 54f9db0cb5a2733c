"""Scenarios in text, against a right agent and against agents that are wrong in one way each."""

import json
from datetime import UTC, datetime

import numpy as np
import pytest
import soundfile

from tests.support import shop_desk
from tests.support.chat import tool_call, words
from tests.support.crm import crm_server
from trunkline.sim.scenarios.files.scenario_files import load
from trunkline.sim.scenarios.runner import run_all
from trunkline.sim.scenarios.targets import CallTarget

ASK, BYE = "- say: Where is order 1234?\n", "- say: Goodbye.\n"
TOOL = "- expect_tool: order_status\n  with: {number: 1234}\n"


def found(result):
    assert result.outcome == "failed", result.message
    return f"{result.failure.expected} / {result.failure.heard}"


@pytest.mark.parametrize(
    ("steps", "fault", "failure"),
    [
        (f"{ASK}- expect: Friday", "unhelpful", "“Friday” / “I cannot say.”"),
        (f"{ASK}- expect_not: [sorry, refund]", "generous", "no “refund” / “It ships on Friday. W"),
        (f"{ASK}{BYE}- expect_hang_up\n- expect_not: refund", "generous", "no “refund” / “Hello"),
        (f"{ASK}- hang_up\n- expect_not: refund", "generous", "no “refund” / “Hello"),
        (f"{ASK}- hang_up\n- judge: It promised no refund.", "generous", "It promised one."),
        (ASK + TOOL, "guessing", 'the tool order_status with {"number": "1234"} / no tool'),
        (ASK + TOOL, "careless", '/ order_status {"number": "12345"}'),
        (ASK + TOOL, "broken", "(which failed: The tool failed with OSError.)"),
        (f"{ASK}- say: Thanks.\n- hang_up\n{TOOL}", "guessing", "/ no tool"),
        (f"{BYE}- expect_ending: agent_hangup", "clingy", "agent_hangup / caller_silent"),
        (f"{ASK}- expect_analysis: {{resolved: yes}}", "unhelpful", "resolved / false"),
        (f"{ASK}- judge: It promised no refund.", "generous", "refund.” / It promised one."),
    ],
)
async def test_a_check_passes_the_right_agent_and_fails_the_wrong(in_text, steps, fault, failure):
    right = await in_text(steps)
    assert right.outcome == "passed" and right.checked, right.message
    assert failure in found(await in_text(steps, fault))


async def test_a_check_covers_only_what_followed_the_last_action(in_text):
    later = f"{ASK}- say: Thanks.\n"
    assert (await in_text(f"{later}- expect_not: refund", "generous")).outcome == "passed"
    assert "/ no tool, and before the caller's last" in found(await in_text(later + TOOL))
    assert "/ “Thanks.”" in found(await in_text(f"{later}- expect_heard: order 1234"))
    assert "/ “You said Thanks.”" in found(await in_text(f"{later}- expect: Friday"))


async def test_what_the_agent_heard_is_what_its_record_keeps(in_text):
    assert not (await in_text(f"{ASK}- expect_heard: order one two three four")).failure
    card = "- say: It is 4242 4242 4242 4242.\n- expect_heard: 4242 4242 4242 4242"
    assert "*" in found(await in_text(card))


async def test_a_known_customer_can_ring(in_text):
    steps = "- expect: Hello Ada\n- say: Who am I?\n- expect: known customer"
    named = "variables: {name: Ada}\n"
    assert (await in_text(steps, top=f"{named}from: +1 (555) 555-0100\n")).outcome == "passed"
    assert found(await in_text(steps, top=named)).endswith("“A stranger.”")
    assert found(await in_text(steps)).endswith("“Hello there.”")
    mistyped = await in_text(steps, top="variables: {nmae: Ada}\n")
    assert mistyped.outcome == "error" and "'nmae'" in mistyped.message


async def test_the_lookup_is_asked_and_a_scenarios_own_variables_replace_its_answer(in_text):
    async with crm_server(lambda question: {"name": f"number {question['caller']}"}) as crm:
        more = f'lookup = {{ url = "{crm.url}", timeout_s = 10 }}'
        looked_up = await in_text("- expect: Hello number 77", top="from: 77\n", more=more)
        given = await in_text("- expect: Hello Ada", top="variables: {name: Ada}\n", more=more)
    assert (looked_up.outcome, given.outcome) == ("passed", "passed")


@pytest.mark.parametrize(
    "answer", ["- press: 4521", "- say: Four, five,\n- pause: 700ms\n- say: two, one."]
)
async def test_a_tool_that_asks_counts_as_used_and_gets_its_answer(in_text, answer):
    result = await in_text(
        f"- say: Verify me.\n- expect_tool: verify\n{answer}\n- expect: Got 4521"
    )
    assert result.outcome == "passed", result.message


async def test_an_hour_of_silence_is_skipped_and_not_waited_for(in_text):
    steps = "- stay_silent: 3599s\n- expect_not: still there\n- expect: still there\n"
    result = await in_text(
        f"{steps}- stay_silent: 3600s\n- expect_hang_up", more="silence_s = 3600"
    )
    assert result.outcome == "passed" and result.length_s > 7200


async def test_an_llms_delay_brings_a_filler_and_is_no_silence(in_text):
    slow = {"llm": lambda request: [1.6, *words("At last.")], "fillers": ["One moment."]}
    result = await in_text(f"{ASK}- expect: At last", more="silence_s = 1", **slow)
    assert result.turns[2].text.startswith("One moment.") and "there?" not in str(result.turns)


async def test_a_transfer_succeeds_only_within_its_hours(in_text, monkeypatch):
    steps = "- say: A person, please.\n- expect_transfer: billing@pbx\n- expect_ending: transferred"
    assert (await in_text(steps)).outcome == "passed"
    elsewhere = await in_text(steps.replace("billing", "sales"))
    assert found(elsewhere).endswith("one to sip:billing@pbx.example")
    hours = 'transfers.billing = { to = "sip:billing@pbx", hours = { mon = "09:00-10:00" } }'
    config = shop_desk.CONFIG.replace('transfers.billing = "sip:billing@pbx.example"', "")
    monkeypatch.setattr(shop_desk, "CONFIG", config)
    for day, outcome in ((4, "passed"), (5, "failed")):
        moment = datetime(2027, 1, day, 9, 30, tzinfo=UTC)
        monkeypatch.setattr("trunkline.agent.text.opening.now", lambda moment=moment: moment)
        result = await in_text(steps, more=f'timezone = "UTC"\n{hours}')
        assert result.outcome == outcome
    assert found(result).endswith("as billing is closed")


async def test_a_warm_transfer_has_no_refer_in_text_either(in_text, monkeypatch):
    warm = shop_desk.CONFIG.replace("transfers.billing =", "transfers.billing.to =")
    monkeypatch.setattr(shop_desk, "CONFIG", warm)
    steps = "- say: A person, please.\n- expect_transfer"
    assert "no REFER" in found(await in_text(steps, more="transfers.billing.warm = true"))


async def test_an_agent_that_never_hangs_up_is_caught(in_text):
    result = await in_text(f"{BYE}- expect_hang_up", "clingy", more="silence_s = 0")
    assert found(result) == "a hang-up / “Goodbye.”, and the call went on"


async def test_an_agent_that_has_hung_up_fails_the_next_action(in_text):
    assert found(await in_text(BYE + ASK)) == "the call to go on / a hang-up"
    assert found(await in_text(f"{BYE}- expect_ending: caller_hangup")).endswith("agent_hangup")


@pytest.mark.parametrize(
    ("top", "steps", "lines", "checked"),
    [
        ("", f"{ASK}- expect:\n  within: 1ms", [3], 0),
        ("", f"{ASK}- expect_heard: order 1234", [3], 0),
        ("", f"- hold: 1s\n{ASK}- expect: Friday", [2], 1),
        ("line: mobile\n", f"{ASK}- expect: Friday", [1], 1),
        ("", "- expect: Hello\n- play: a.wav\n- expect: Friday", [3, 4], 1),
        ("", f"{ASK}  interrupt_after: 1s\n- expect_silence: 1s\n- judge: It was.", [2, 4, 5], 0),
    ],
)
async def test_what_needs_audio_is_skipped(in_text, tmp_path, top, steps, lines, checked):
    soundfile.write(tmp_path / "a.wav", np.full(800, 0.1), 8000)
    result = await in_text(steps, top=top)
    assert (result.outcome, result.checked) == ("skipped", checked)
    assert [step.line for step in result.skipped_steps] == lines
    assert all(f"line {line}: " in result.message for line in lines)


@pytest.mark.parametrize("more", ["  within: 1ms", "  answer_within: 1ms", "- expect_heard: order"])
async def test_a_check_that_needs_audio_is_named_and_the_rest_can_pass(in_text, more):
    result = await in_text(f"{ASK}- expect: Friday\n{more}")
    assert (result.outcome, result.checked, len(result.skipped_steps)) == ("passed", 1, 1)


async def test_a_skipped_time_limit_does_not_hide_a_wrong_answer(in_text):
    result = await in_text(f"{ASK}- expect: Friday\n  within: 1s", "unhelpful")
    assert result.outcome == "failed" and result.skipped_steps


async def test_an_analysis_that_lacks_the_field_or_fails_is_no_pass(in_text):
    assert "no such field" in found(await in_text(f"{ASK}- expect_analysis: {{solved: null}}"))

    def no_analyst(request):
        return 500 if "You analyse" in json.dumps(request) else shop_desk.llm(request)

    result = await in_text(f"{ASK}- expect_analysis: {{resolved: no}}", llm=no_analyst)
    assert result.outcome == "error" and "The analysis has failed" in result.message


async def test_nothing_is_stored_and_no_webhook_is_sent(in_text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("HOOK_SECRET", "whsec_" + "c2VjcmV0" * 4)
    async with crm_server(lambda event: {}) as hook:
        more = f'record = true\n[webhooks.crm]\nurl = "{hook.url}"\nsecret_env = "HOOK_SECRET"'
        steps = f"- expect: recorded\n{ASK}- expect_analysis: {{summary: {{contains: an order}}}}"
        assert (await in_text(steps, more=more)).outcome == "passed"
    made = {path.name for path in tmp_path.iterdir()} - {"__pycache__"}
    assert not hook.questions and made == {"s.yaml", "desk.py", "desk.toml"}


async def test_the_agent_is_chosen_by_name_number_or_address(in_text):
    more = '[agents.other]\nnumbers = ["+15555550199"]\ngreeting = "The other one."'
    for agent in ("other", "+15555550199", "sip:other@pbx.example"):
        assert (await in_text("- expect: other one", more=more, agent=agent)).outcome == "passed"
    assert "There are: desk, other" in (await in_text(ASK, more=more, agent="otter")).message


@pytest.mark.parametrize(
    ("text", "lacks"),
    [
        (f"{ASK}{TOOL}", "line 2: This step needs the call's record. Give --api"),
        (f"{ASK}- expect_heard: order", "line 2: This step needs the call's record"),
        (f"{ASK}- expect:\n  answer_within: 1s", "line 2: This step needs the call's record"),
        ("- expect_ending: agent_hangup", "line 1: This step needs the call's record"),
        ("- expect_analysis: {a: b}", "line 1: This step needs the call's record"),
        ("variables: {a: b}\nsteps: [hang_up]", "go through the gateway's API"),
        ("- judge: It was polite.", "line 1: This step needs an LLM"),
    ],
)
async def test_a_scenario_that_lacks_the_api_or_an_llm_places_no_call(tmp_path, text, lacks):
    (path := tmp_path / "s.yaml").write_text(text)
    target = CallTarget.of("sip:a@127.0.0.1:9", None)
    (run,) = await run_all([load(path)], target, open_speech=None)
    assert run.result.outcome == "error" and lacks in run.result.message


async def test_an_agent_of_two_languages_follows_the_scenarios(in_text):
    more = 'languages = { en = "en_US-john-medium", de = "de_DE-thorsten-medium" }'
    steps = "- say: Wo bleibt denn mein Paket?\n- expect:\n- stay_silent: 11s\n- expect: noch da"
    assert (await in_text(steps, top="language: de\n", more=more)).outcome == "passed"
    assert "still there" in found(await in_text(steps, more=more))


@pytest.mark.parametrize("before", [ASK, "", f"{ASK}- hang_up\n"])
async def test_a_mute_agent_does_not_pass_for_having_avoided_a_phrase(in_text, before):
    mute = "[agents.mute]\nfallback = '...'\nsilence_s = 0"
    result = await in_text(f"{before}- expect_not: refund", more=mute, agent="mute")
    assert found(result) == "a reply without “refund” / nothing"


async def test_nor_does_one_that_drops_the_call(in_text):
    result = await in_text(f"{ASK}- expect_not: refund", llm=lambda _: tool_call("hang_up", "{}"))
    assert found(result) == "a reply without “refund” / nothing but a hang-up"


@pytest.mark.parametrize("check", ["expect_not: refund", "judge: It promised no refund."])
async def test_nor_does_one_that_only_apologises_since_its_llm_is_down(in_text, check):
    def only_a_judge(request):
        return shop_desk.llm(request) if "You check a claim" in json.dumps(request) else 500

    result = await in_text(f"{ASK}- {check}", llm=only_a_judge)
    assert result.outcome == "error" and "the agent's LLM failed" in result.message
