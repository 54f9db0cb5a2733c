"""Callers are handed to a human, and both are real phones."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import namespace
from tests.support.baresip import baresip
from tests.support.pjsua import pjsua
from tests.support.signals import tone
from tests.support.softphone import AGENT_HZ
from tests.support.speech import pause
from trunkline.media.audio import wav
from trunkline.media.audio.pcm import to_pcm

CALLER, HUMAN = "127.0.0.2", "127.0.0.3"
HOLD_HZ = (440, 554)
SORRY = "Sorry, I could not reach anyone."

MUSIC_HZ = 700
HASTY = """
import asyncio
from pathlib import Path
from trunkline import Agent, Call

agent = Agent()

@agent.tool
async def try_briefly(call: Call) -> str:
    transfer = asyncio.ensure_future(call.transfer("warm"))
    while not Path("give-up").exists():
        await asyncio.sleep(0.02)
    transfer.cancel()
    await asyncio.wait([transfer])
    return "I gave up."
"""

CONFIG = f"""
[agents.desk]
greeting = "Hello, how can I help you today?"
phrases.transfer_failed = "{SORRY}"
intents.cold = {{ examples = ["1#"], transfer = "cold" }}
intents.warm = {{ examples = ["2#"], transfer = "warm" }}
intents.baresip = {{ examples = ["3#"], transfer = "baresip" }}
transfers.baresip = {{ to = "sip:baresip@127.0.0.1", warm = true }}
transfers.keyed = {{ to = "sip:human@{HUMAN}", accept_key = "1", ring_s = 120 }}

[agents.hasty]
python = "hasty.py:agent"
greeting = "Hello, how can I help you today?"
hold_music = "music.wav"
intents.warm = {{ examples = ["2#"], tool = "try_briefly" }}
transfers.warm = {{ to = "sip:human@{HUMAN}", warm = true }}

[agents.desk.transfers.cold]
to = "sip:human@{HUMAN}"
headers = {{ User-to-User = "3132;encoding=hex", X-Queue = "billing" }}

[agents.desk.transfers.warm]
to = "sip:human@{HUMAN}"
warm = true
headers = {{ X-Queue = "support" }}
"""


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("transfer")).joinpath("hasty.py").write_text(HASTY)
    wav.write(folder / "music.wav", to_pcm(tone(MUSIC_HZ, 1, 44_100, level=0.2)), 44_100)
    with namespace.gateway(folder, CONFIG) as gateway:
        yield gateway


@contextlib.contextmanager
def pjsua_calling(folder, gateway, codec, agent="desk", **options):
    with pjsua(folder / "caller", gateway.network, CALLER, codec, **options) as caller:
        caller.dial(gateway.uri(agent))
        caller.hears(AGENT_HZ)
        yield caller


def talk(one, other, there_hz=1000, back_hz=1700):
    one.whistle(there_hz)
    other.whistle(back_hz)
    other.hears(there_hz)
    one.hears(back_hz)


def outcomes(record):
    return [attempt["outcome"] for attempt in record["transfers"]]


def test_a_cold_transfer_comes_back_from_a_busy_phone_and_then_goes_through(gateway, tmp_path):
    with (
        pjsua(tmp_path / "human", gateway.network, HUMAN, "PCMU") as human,
        pjsua_calling(tmp_path, gateway, "PCMU") as caller,
    ):
        caller.press("1#")
        refer = caller.received("REFER")
        assert "User-to-User: 3132;encoding=hex\n" in refer
        assert "X-Queue: billing\n" in refer
        human.wait_for(stage="EARLY")
        caller.forget()
        human.answer(486)
        caller.hears(AGENT_HZ)
        gateway.hears(SORRY)

        caller.press("1#")
        human.wait_for(stage="EARLY")
        human.answer()
        record = gateway.finished_call()
        caller.received("BYE")
        talk(caller, human)
    assert (record["end_reason"], outcomes(record)) == ("transferred", ["busy", "answered"])
    assert (record["ended_by"], record["transfers"][1]["stage"]) == ("agent", "referring")


def test_baresip_follows_a_cold_transfer(gateway, tmp_path):
    with (
        pjsua(tmp_path / "human", gateway.network, HUMAN, "PCMA") as human,
        baresip(tmp_path / "caller", pause(120), "PCMA", gateway.network) as caller,
    ):
        caller.command("dial", gateway.uri("desk"))
        caller.hears(AGENT_HZ)
        caller.command("sndcode", "1#")
        human.wait_for(stage="EARLY")
        human.answer()
        record = gateway.finished_call()
        talk(caller, human)
    assert (record["end_reason"], outcomes(record)) == ("transferred", ["answered"])


def test_a_warm_transfer_holds_briefs_and_bridges_two_wideband_codecs(gateway, tmp_path):
    with (
        baresip(tmp_path / "human", pause(120), "opus/48000/1", gateway.network) as human,
        pjsua_calling(tmp_path, gateway, "G722") as caller,
    ):
        caller.press("3#")
        human.wait_for("Incoming call")
        for hertz in HOLD_HZ:
            caller.hears(hertz)
        caller.whistle(1000)
        human.command("accept")
        human.hears(AGENT_HZ)  # the summary, and only after it the caller
        human.hears(1000)
        talk(caller, human, 5000, 6000)  # above what a narrowband step would let through
        human.command("hangup")
        caller.wait_for(stage="DISCONNECTED")
        record = gateway.finished_call()
    assert record["ended_by"] == "transfer_target"
    assert (record["end_reason"], outcomes(record)) == ("transferred", ["answered"])


def test_a_warm_transfer_comes_back_from_a_busy_phone_and_then_passes_keys(gateway, tmp_path):
    with (
        pjsua(tmp_path / "human", gateway.network, HUMAN, "G722") as human,
        pjsua_calling(tmp_path, gateway, "PCMU") as caller,
    ):
        caller.press("2#")
        assert "X-Queue: support\n" in human.received("INVITE")
        caller.hears(HOLD_HZ[0])
        human.answer(486)
        caller.hears(AGENT_HZ)
        gateway.hears(SORRY)

        caller.press("2#")
        human.wait_for(stage="EARLY")
        human.answer()
        human.wait_for(stage="CONFIRMED")
        talk(caller, human)
        caller.press("55")
        human.wait_for(keys=[("5", "rfc4733")] * 2)
        caller.hang_up()
        human.wait_for(stage="DISCONNECTED")
        record = gateway.finished_call()
    assert record["ended_by"] == "caller"
    assert (record["end_reason"], outcomes(record)) == ("transferred", ["busy", "answered"])


def test_a_tool_that_gives_up_a_warm_transfer_stops_the_ringing_and_the_music(gateway, tmp_path):
    with (
        pjsua(tmp_path / "human", gateway.network, HUMAN, "PCMU") as human,
        pjsua_calling(tmp_path, gateway, "PCMU", "hasty") as caller,
    ):
        caller.press("2#")
        human.wait_for(stage="EARLY")
        caller.hears(MUSIC_HZ)
        gateway.log.with_name("give-up").touch()
        human.received("CANCEL")
        caller.hears(AGENT_HZ)
        gateway.hears("I gave up.")
        caller.hang_up()
        assert outcomes(gateway.finished_call()) == ["cancelled"]


def test_an_operator_sees_a_transfers_progress_and_is_named_for_ending_it(gateway, tmp_path):
    def reaches(stage):
        return gateway.call_when(lambda call: [t["stage"] for t in call["transfers"]] == [stage])

    with (
        pjsua(tmp_path / "human", gateway.network, HUMAN, "PCMU") as human,
        pjsua_calling(tmp_path, gateway, "PCMU"),
        ThreadPoolExecutor() as pool,
    ):
        path, order = f"/v1/calls/{gateway.calls()[0]['id']}", {"to": "keyed"}
        first = pool.submit(gateway.request, "POST", f"{path}/transfer", order)
        reaches("dialling")
        with pytest.raises(AssertionError, match="another transfer is under way"):
            gateway.request("POST", f"{path}/transfer", order)
        human.wait_for(stage="EARLY")
        human.answer()
        reaches("briefing")
        record = gateway.request("DELETE", path)
        assert "cancelled" in str(first.exception())
    (attempt,) = record["transfers"]
    assert (record["ended_by"], attempt["by"]) == ("operator", "operator")
    assert (attempt["outcome"], attempt["detail"]) == ("cancelled", "an operator ended the call")
