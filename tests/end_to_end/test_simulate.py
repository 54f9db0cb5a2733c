"""`trunkline simulate` on real calls."""

import base64
import io
import json
import re
import warnings

import junitparser
import numpy as np
import pytest
import soundfile

import trunkline
from tests.support import namespace, servers, sipp, speech
from tests.support.baresip import baresip
from trunkline.agent.brains.embedder import shared_embedder
from trunkline.inference.recognizers.whisper.ct2 import Ct2Whisper
from trunkline.inference.voices.piper import PiperVoice
from trunkline.media.detect import vad
from trunkline.settings.engines import VoiceSettings
from trunkline.sim.speech import CAREFUL_EAR, EAR, VOICES

pytestmark = pytest.mark.heavy

SHIPPED = servers.ROOT / "config" / "scenarios"
AGENTS = """
[recognizer]
engine = "replay"
[worker]
max_calls = 20

[agents.shop]
record = true
greeting = "Good morning."
fallback = "We are open all week, Monday to Saturday."

[agents.slow]
python = "slow.py:agent"
phrases.fillers = []
intents.hours = { examples = ["What are your opening hours?"], tool = "hours" }

[agents.desk]
greeting = "Good morning."
transfers = { billing = "sip:billing@pbx.example" }
intents.any = { examples = ["What are your opening hours?"], transfer = "billing" }

[agents.brief]
greeting = "Good morning."
intents.any = { examples = ["What are your opening hours?"], reply = "Goodbye.", hang_up = true }
"""
SLOW = """
import asyncio
from trunkline import Agent
agent = Agent(greeting="Good morning.")
@agent.tool
async def hours() -> str:
    "The hours."
    await asyncio.sleep(3)
    return "We are open all week, Monday to Saturday."
"""
ASK = "- say: What are your opening hours?\n"


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    """With a real voice, in a namespace, where pjsua2 can look for no route."""
    folder = tmp_path_factory.mktemp("simulated")
    (folder / "slow.py").write_text(SLOW)
    (folder / "agents.toml").write_text(AGENTS)
    for model in EAR, CAREFUL_EAR:  # nothing can be downloaded inside
        Ct2Whisper(model)
    PiperVoice(VoiceSettings(), {"voice": VOICES["linda"]})
    vad.fetch_model()
    shared_embedder()
    with namespace.namespace() as network:
        program = [*network.enter, *servers.TRUNKLINE]
        with servers.gateway(
            folder, "--config", "agents.toml", program=program, env=servers.REAL_MODELS
        ) as served:
            yield namespace.Gateway(network, served)


def simulate(folder, target, *options, inside=None, **scenarios):
    """Returns the finished process, and the results by name."""
    for name, text in scenarios.items():
        (folder / f"{name}.yaml").write_text(text)
    arguments = ["simulate", folder, "--target", target, "--json", folder / "out.json", *options]
    done = servers.run(*arguments, before=inside.network.enter if inside else [])
    assert not done.stderr, done.stderr
    print(done.stdout)
    results = json.loads((folder / "out.json").read_text())["scenarios"]
    assert done.returncode == any(r["outcome"] in ("failed", "error") for r in results)
    return done, {result["name"]: result for result in results}


def test_the_shipped_scenarios_pass_against_the_demo(demo, tmp_path):
    """Without their time limits, which are for a machine that has nothing else to do.

    A busy one can also stall the demo's speech. That passes, and a fault of the demo's does not, so
    a few scenarios may be run again, each alone.
    """
    untimed = {
        path.stem: re.sub(r".*(within|expect_silence):.*\n", "", path.read_text())
        for path in SHIPPED.iterdir()
    }
    _, results = simulate(tmp_path, demo.uri, "--jobs", "2", **untimed)
    failed = [result for result in results.values() if result["outcome"] != "passed"]
    assert len(results) == len(untimed) and len(failed) <= 3
    for result in failed:
        warnings.warn(f"It is run again: {result['message']}", stacklevel=1)
        try:
            trunkline.simulate(result["file"], target=demo.uri)
        except AssertionError:
            trunkline.simulate(result["file"], target=demo.uri)


def test_a_wrong_answer_is_caught_and_is_in_every_report(gateway, tmp_path):
    files = [
        "--junit",
        tmp_path / "new" / "out.xml",
        "--html",
        tmp_path / "out.html",
        "--jobs",
        "2",
    ]
    done, results = simulate(
        tmp_path,
        gateway.uri("shop"),
        *files,
        inside=gateway,
        right=f"{ASK}- expect: Monday | Saturday",
        wrong=f"name: <b>[red]wrong\nsteps:\n{ASK}- expect: closed for good",
    )
    right, wrong = results["right"], results["<b>[red]wrong"]
    assert (right["outcome"], wrong["outcome"]) == ("passed", "failed")
    assert [turn["role"] for turn in right["turns"]] == ["agent", "caller", "agent"]
    message = r"wrong\.yaml, line 4: expected “closed for good”, but heard “.*day.*”, [\d.]+ s into"
    assert re.search(message, done.stdout) and "<b>[red]wrong" in done.stdout
    assert wrong["failure"]["at_s"] == pytest.approx(wrong["turns"][2]["start_s"], abs=0.01)

    (suite,) = junitparser.JUnitXml.fromfile(str(tmp_path / "new" / "out.xml"))
    passed, failed = suite
    assert (suite.tests, suite.failures) == (2, 1) and passed.is_passed
    assert (failed.name, failed.result[0].message) == ("<b>[red]wrong", wrong["message"])

    page = (tmp_path / "out.html").read_text()
    assert "&lt;b&gt;[red]wrong" in page and "<b>" not in page
    assert not re.findall(r'(?:src|href)="(?!data:|#)', page)
    flac = base64.b64decode(re.search(r"audio/flac;base64,([^\"]+)", page)[1])
    caller, agent = soundfile.read(io.BytesIO(flac), dtype="int16")[0].T
    assert "opening hours" in speech.transcribe(caller).lower()
    after = round(8000 * right["turns"][1]["end_s"])
    reply_s = (after + np.flatnonzero(np.abs(agent[after:]) > 400)[0]) / 8000
    assert reply_s == pytest.approx(right["turns"][2]["start_s"], abs=0.25)


def test_a_slow_answer_is_caught(gateway, tmp_path):
    text = f"{ASK}- expect: Monday | Saturday\n  within: 2s"
    _, results = simulate(tmp_path, gateway.uri("slow"), inside=gateway, slow=text)
    assert int(re.search(r"day.*” after (\d+) ms", results["slow"]["failure"]["heard"])[1]) > 3000


def test_a_mute_agent_is_caught_from_pytest_too(tmp_path):
    (path := tmp_path / "mute.yaml").write_text(f"{ASK}- expect: anything")
    wanted = r"line 2: expected “anything”, but heard nothing for 1\d s \(no RTP"
    with sipp.callee(tmp_path, "uas") as mute, pytest.raises(AssertionError, match=wanted):
        trunkline.simulate(path, target=mute.uri)


def test_another_stacks_agent_is_heard_and_caught_talking_over_the_caller(gateway, tmp_path):
    talk = np.tile(speech.spoken("Please listen, as our menu has changed."), 20)
    text = (
        "- say: Operator, get me an operator now!\n  interrupt_after: 3s\n- expect_silence: 300ms"
    )
    with baresip(tmp_path / "phone", talk, "PCMA", gateway.network, ";answermode=auto"):
        _, results = simulate(tmp_path, "baresip@127.0.0.1:5060", inside=gateway, deaf=text)
    assert results["deaf"]["failure"]["expected"].startswith("silence within 300 ms")
    assert "listen" in results["deaf"]["turns"][0]["text"]


def test_a_call_that_is_refused_is_an_error(gateway, tmp_path):
    _, results = simulate(tmp_path, f"{gateway.http}?agent=nobody", inside=gateway, a="- hang_up")
    assert results["a"]["outcome"] == "error" and "no such agent" in results["a"]["message"]


@pytest.mark.parametrize("phone", ["sip", "pjsua2", "webrtc"])
def test_each_phone_speaks_presses_and_holds_on_a_line_that_loses_packets(gateway, tmp_path, phone):
    web = phone == "webrtc"
    steps = f"{ASK}- expect: Monday | Saturday\n" + "- hold: 1s\n" * (not web)
    steps += "- press: 1#\n- expect: Monday | Saturday\n- hang_up"
    loss = "1%" if web else "5%"  # its keys are tones, which a lost packet can spoil
    text = f"line: {{loss: {loss}, duplicate: 10%, jitter: 10ms}}\nseed: 1\nsteps:\n{steps}"
    target = f"{gateway.http}/?agent=shop" if web else gateway.uri("shop")
    done, _ = simulate(tmp_path, target, "--phone", phone, inside=gateway, a=text)
    record = gateway.finished_call()
    assert done.returncode == 0 and record["end_reason"] == "caller_hangup"
    assert record["media"]["rtp_lost"] and (web or record["media"]["rtp_duplicate"])
    assert record["dtmf"] == "1#" or (web and record["dtmf"])
    offers = namespace.messages(record, "in", "INVITE")
    assert web or ("a=sendonly" in offers[1] and "a=sendrecv" in offers[-1])
    assert web or ("PJSUA" in offers[0].upper() or "pjmedia" in offers[0]) == (phone == "pjsua2")


@pytest.mark.parametrize("phone", ["sip", "pjsua2"])
def test_a_transfer_is_seen(gateway, tmp_path, phone):
    text = f"{ASK}- expect_transfer: billing@pbx.example\n- pause: 1s"
    done, _ = simulate(tmp_path, gateway.uri("desk"), "--phone", phone, inside=gateway, a=text)
    outcome = gateway.finished_call()["transfers"][0]["outcome"]
    assert done.returncode == 0 and (outcome == "answered") == (phone == "sip")


def test_a_browser_sees_a_hang_up_and_skips_what_it_cannot_do(gateway, tmp_path):
    scenarios = {"ends": f"{ASK}- expect_hang_up", "holds": "- hold: 1s"}
    _, results = simulate(tmp_path, f"{gateway.http}?agent=brief", inside=gateway, **scenarios)
    assert [result["outcome"] for result in results.values()] == ["passed", "skipped"]


def test_a_callers_clock_can_drift(gateway, tmp_path):
    text = "line: {drift: 50000ppm}\nsteps:\n- pause: 8s"
    simulate(tmp_path, gateway.uri("shop"), inside=gateway, a=text)
    counts = gateway.finished_call()["media"]
    assert counts["rtp_received"] > 1.02 * 8 / 0.02


def test_a_recorded_call_becomes_a_scenario_that_plays_the_caller_again(gateway, tmp_path):
    (first := tmp_path / "first").mkdir()
    simulate(
        first, gateway.uri("shop"), inside=gateway, a=f"{ASK}- expect:\n- press: 7#\n- expect:"
    )
    url = f"{gateway.http}/v1/calls/{gateway.finished_call()['id']}"
    done = servers.run("scenario", url, tmp_path / "again" / "b.yaml", before=gateway.network.enter)
    assert done.returncode == 0, done.stderr
    assert "play: b/1.wav" in (tmp_path / "again" / "b.yaml").read_text()
    clip = soundfile.read(tmp_path / "again" / "b" / "1.wav", dtype="int16")
    assert speech.letter_error_rate(ASK[7:], speech.transcribe(*clip)) < 0.2
    done, _ = simulate(tmp_path / "again", gateway.uri("shop"), inside=gateway)
    assert done.returncode == 0 and gateway.finished_call()["dtmf"] == "7#"
