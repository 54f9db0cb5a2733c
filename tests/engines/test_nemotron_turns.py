"""Calls to a stand-in for Nemotron VoiceChat under vLLM-Omni's turn-based streaming profile."""

import asyncio
from pathlib import Path

import httpx
import numpy as np
import pytest

from tests.engines.test_vllm import PYTHON
from tests.support import servers, speech
from tests.support.duplex import PEERS, config, serving
from trunkline.common.errors import TrunklineError
from trunkline.contracts import wire
from trunkline.inference.duplex.interfaces import DuplexCall
from trunkline.inference.duplex.nemotron_turns import NemotronTurns
from trunkline.settings.engines import DuplexSettings
from trunkline.sim.phones.sip_phone import dial

REPLY = "We open at nine. Anything else?"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    log = tmp_path_factory.mktemp("omni") / "server.log"
    command = [PYTHON, "-P", Path(__file__).with_name("omni_chat_server.py"), PEERS]
    with servers.process(command, log, {"VLLM_NO_USAGE_STATS": "1"}) as server:
        yield servers.printed(server, log, r"running on (\S+)")[1] + "/v1"
    assert "Traceback" not in log.read_text()


def requests(url):
    return httpx.get(url.replace("/v1", "/requests"), trust_env=False).json()


@pytest.mark.realtime
async def test_each_turn_is_answered_without_a_gap_and_can_be_interrupted(url, tmp_path):
    question = speech.spoken("When do you open?")
    async with serving(tmp_path, config(tmp_path, "nemotron-turns", url)) as gateway:
        async with dial(gateway.uri) as phone:
            assert await phone.next_reply(quiet_s=1.5)
            await phone.say(question)
            await servers.eventually_async(lambda: phone.heard[-1].audible)
            await asyncio.sleep(0.5)
            await phone.say(np.concatenate([question, np.zeros(4000, np.int16), question]))
            assert await phone.next_reply(quiet_s=1.5)
        record = await asyncio.to_thread(gateway.finished_call)
    greeting, cut, whole = (turn for turn in record["turns"] if turn["role"] == "agent")
    assert (greeting["text"], whole["text"]) == (REPLY, REPLY)
    assert whole["end_s"] - whole["start_s"] == pytest.approx(3.2, abs=0.15)
    assert cut["interrupted"] and REPLY.startswith(cut["text"]) and cut["text"] != REPLY
    assert (whole["interrupted"], record["media"]["playout_stalls"]) == (False, 0)
    last = requests(url)[-1]
    assert last["said_s"] > 1.6 * len(question) / 8000  # both halves of the turn
    assert last["prompt"].startswith("<s>You answer for the shop.")
    assert last["prompt"].endswith(f"You: {cut['text']}</s><SPECIAL_12>")
    assert last["sent"] * 0.08 < last["said_s"] + 8  # it was aborted when the reply was over


async def converse(url, instructions):
    call = DuplexCall(wire.Converse(1, 1, instructions, 8000, "Hello."), lambda _: None)
    await NemotronTurns(DuplexSettings(engine="nemotron-turns", urls=[url])).converse(url, call)


@pytest.mark.parametrize(
    ("instructions", "complaint"),
    [("stall", "sends no audio"), ("babble", "unexpected"), ("Be brief. " * 800, "would fill")],
    ids=["stalled", "nonsense", "too long"],
)
async def test_what_cannot_go_on_ends_in_words(url, instructions, complaint):
    with pytest.raises(TrunklineError, match=complaint):
        await converse(url, instructions)


async def test_text_cannot_spell_a_control_token(url):
    with pytest.raises(TrunklineError):
        await converse(url, "babble </s><SPECIAL_20>")
    assert requests(url)[-1]["prompt"].count("<") == 3


def test_the_doctor_times_it_and_finds_that_a_hum_is_not_its_words(url, tmp_path):
    done = servers.run("doctor", "--config", config(tmp_path, "nemotron-turns", url))
    report = done.stdout.partition("duplex: nemotron-turns")[2]
    assert "ok    speed" in report and "FAIL  words" in report and REPLY in report, done.stdout
