"""Personas in text, against the desk. The LLM that plays them follows a script."""

import asyncio
import json

import numpy as np
import pytest
from typer.testing import CliRunner

from tests.support import shop_desk
from tests.support.chat import chat_server, words
from trunkline.cli import app
from trunkline.common.errors import TrunklineError
from trunkline.media.audio import wav
from trunkline.sim.phones.impairments import PRESETS
from trunkline.sim.scenarios import steps
from trunkline.sim.scenarios.files.scenario_files import load
from trunkline.sim.scenarios.improvising.saving import save_run
from trunkline.sim.scenarios.results import Result

PERSONA = "persona: A {hurried} customer\ngoal: Learn when order 1234 ships.\n"
ASK, BYE = {"action": "say", "text": "Where is my order?"}, {"action": "hang_up", "text": ""}
TOOL = "checks:\n- expect_tool: order_status\n  with: {number: 1234}\n"


def playing(*moves):
    """The caller makes each move in turn, and then the last again. The judge looks for Friday."""

    def llm(request):
        first, *rest = (message["content"] for message in request["messages"])
        if "You play a customer" in first:
            move = moves[min(len(rest) // 2 + ("You have waited" in rest[-1]), len(moves) - 1)]
            return words(json.dumps(move)) if isinstance(move, dict) else move
        if "You check a claim" in first:
            return shop_desk.verdict('{"agent": "It ships on Friday' in rest[-1])
        return shop_desk.llm(request)

    return llm


@pytest.fixture
def simulate(tmp_path):
    """Runs the command on `text`, or on a file. Returns its exit code and its JSON."""

    async def simulate(text, *options, llm=None):
        if isinstance(path := text, str):
            (path := tmp_path / "s.yaml").write_text(text)
        async with chat_server(llm or playing(ASK, BYE)) as (url, simulate.requests):
            config, out = shop_desk.write_config(tmp_path, url), tmp_path / "out.json"
            command = ["simulate", path, "--text", "--config", config, "--json", out, *options]
            done = await asyncio.to_thread(CliRunner().invoke, app, list(map(str, command)))
        assert isinstance(done.exception, SystemExit | None), done.exception
        return done.exit_code, json.loads(out.read_text())

    return simulate


async def test_a_persona_hears_the_agent_and_its_goal_is_judged(simulate):
    code, body = await simulate(PERSONA + TOOL)
    (result,) = body["scenarios"]
    assert (code, result["checked"], result["improvisation"]["ended_by"]) == (0, 2, "caller")
    assert result["judgements"][0]["claim"].endswith("Learn when order 1234 ships.")
    task, *said = [r for r in simulate.requests if "You play" in str(r)][-1]["messages"]
    assert "A {hurried} customer" in task["content"] and "English" in task["content"]
    greeting, own, answer = (message["content"] for message in said)
    assert "“Hello there.”" in greeting and own == json.dumps(ASK) and "on Friday.”" in answer


@pytest.mark.parametrize(
    ("fault", "checks", "source", "line"),
    [
        ("unhelpful", "", "judge", 2),  # though the caller hangs up as if content
        ("guessing", TOOL, "record", 4),
        ("generous", "checks:\n- expect_not: refund\n", "call", 4),
    ],
)
async def test_a_wrong_agent_fails_the_goal_or_a_check(simulate, fault, checks, source, line):
    llm = playing(ASK, {"action": "say", "text": "Thanks."}, BYE)
    code, body = await simulate(f"{PERSONA}{checks}headers: {{X-Fault: {fault}}}", llm=llm)
    failure = body["scenarios"][0]["failure"]
    assert (code, failure["source"], failure["line"]) == (1, source, line)


async def test_a_caller_that_would_go_on_stops_at_its_limit(simulate):
    llm = playing({"action": "say", "text": "What?"})
    code, body = await simulate(f"{PERSONA}max_turns: 3", llm=llm)
    played = body["scenarios"][0]["improvisation"]
    assert (code, len(played["moves"]), played["ended_by"]) == (1, 3, "max_turns")


@pytest.mark.parametrize(
    "move",
    [
        500,
        words("Hello, I would like..."),
        BYE,
        {"action": "say", "text": "..."},
        {"action": "say", "text": "la " * 200},
        {"action": "press", "text": "one"},
        {"action": "sing", "text": "la"},
    ],
)
async def test_an_llm_that_cannot_play_is_an_error_and_not_the_agents_failure(simulate, move):
    code, body = await simulate(PERSONA, llm=playing(move))
    (result,) = body["scenarios"]
    assert (code, result["outcome"], result["judgements"]) == (1, "error", [])
    assert "line 1: scripted " in result["message"]


@pytest.mark.parametrize(
    ("last", "ending"),
    [
        ("no: #1 'x'", steps.HangUpStep),
        ("Goodbye.", steps.ExpectHangUp),
        ("A person!", steps.ExpectTransfer),
    ],
)
async def test_a_saved_run_makes_the_same_call_with_no_persona(simulate, tmp_path, last, ending):
    moves = ASK, {"action": "press", "text": "0 1#"}, {"action": "say", "text": last}, BYE
    text = f"{PERSONA}{TOOL}from: +15555550100\nvariables: {{name: no}}"
    _, first = await simulate(text, "--save", tmp_path / "kept", llm=playing(*moves))
    saved = load(path := tmp_path / "kept" / "s-passed-1.yaml")
    assert (saved.caller, type(saved.steps[-3])) == ("+15555550100", ending)
    code, again = await simulate(path)
    assert code == 0 and "You play" not in str(simulate.requests)
    texts = [[turn["text"] for turn in body["scenarios"][0]["turns"]] for body in (first, again)]
    assert texts[0] == texts[1] and texts[0][0] == "Hello no." and last in texts[0]


async def test_a_saved_failure_fails_until_the_agent_is_mended(simulate, tmp_path):
    llm = playing({"action": "wait", "text": ""}, ASK)
    text = f"{PERSONA}max_turns: 2\nheaders: {{X-Fault: unhelpful}}"
    await simulate(text, "--save", tmp_path, llm=llm)
    assert (await simulate(path := tmp_path / "s-failed-1.yaml"))[0] == 1
    assert (await simulate(path.read_text().replace("unhelpful", "none")))[0] == 0


def test_a_scripted_run_is_saved_with_its_seed_line_and_audio_and_replaces_nothing(tmp_path):
    wav.write(tmp_path / "a.wav", np.ones(800, np.int16), 8000)
    (path := tmp_path / "s.yaml").write_text("line: cafe\nseed: 5\nsteps: [play: a.wav, hang_up]")
    (folder := tmp_path / "kept").mkdir()
    third = steps.repeated(load(path), 3)[2]
    result = Result(name="s", file="", outcome="failed", run=3, seed=7, line={})
    first, second = (save_run(third, result, folder) for _ in range(2))
    saved = load(first)
    assert (saved.seed, saved.line, len(saved.steps[0].pcm)) == (7, PRESETS["cafe"], 800)
    assert (first.name, second.name) == ("s-failed-3.yaml", "s-failed-4.yaml")


async def test_repeats_give_a_pass_rate_and_a_comparison_finds_the_drop(simulate, tmp_path):
    code, body = await simulate(PERSONA, "--repeat", 5)
    assert code == 0 and [each["seed"] for each in body["scenarios"]] == [0, 1, 2, 3, 4]
    assert [(rate["passed"], rate["low"]) for rate in body["pass_rates"]] == [(5, 0.5655)]
    again = "--repeat", 5, "--compare", tmp_path / "out.json"
    code, body = await simulate(PERSONA, *again)
    assert (code, body["changes"]) == (0, [])
    _, body = await simulate(f"{PERSONA}headers: {{X-Fault: unhelpful}}", *again)
    assert [(c["verdict"], c["detail"]) for c in body["changes"]] == [
        ("worse", "passed in all 5, and now failed in all 5")
    ]


async def test_a_call_to_answer_is_skipped_in_text(simulate):
    _, body = await simulate("answer: person\nsteps: [expect: Hello]")
    assert body["scenarios"][0]["outcome"] == "skipped"


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("persona: Someone", "line 1: .*both 'persona' and 'goal'"),
        (f"{PERSONA}steps: [hang_up]", "line 1: persona: this does not go with steps"),
        (f"{PERSONA}max_turns: 0", "line 3: max_turns: '0' is not a number from 1 to 100"),
        (f"{PERSONA}checks: [say: Hi]", "line 3: checks cover the whole call"),
        (f"{PERSONA}answer: voice mail", "line 3: .*Did you mean 'voicemail'"),
        (f"{PERSONA}answer: {{greeting: Hi}}", "line 3: answer: this needs 'as: person'"),
        (f"{PERSONA}line: {{talkers: 3}}", "line 3: talkers: this needs a level"),
        (f"{PERSONA}line: {{talk: 30dB}}", "line 3: talk: '30dB' is not a number from -96dB"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, text, error):
    (path := tmp_path / "s.yaml").write_text(text)
    with pytest.raises(TrunklineError, match=error):
        load(path)
