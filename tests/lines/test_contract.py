"""What every kind of line must do."""

import asyncio
import io
import wave
from datetime import datetime

import numpy as np
import pytest

from tests.support import callers, lines, sipp
from tests.support.callers import HUM_HZ, RefusedError, seconds_of
from tests.support.lines import GOODBYE, GREETING, STORY, length_s, said, until
from tests.support.servers import ended
from tests.support.signals import tone
from trunkline.media.audio.pcm import to_pcm

KINDS = [callers.Sip, callers.WebRtc, callers.Twilio, callers.AudioSocket]
WHISTLE = to_pcm(tone(1000, 2.5, level=0.3))
FIELDS = {
    "sip": {"from": "sip:caller@127.0.0.1", "codec": "PCMU", "srtp": None},
    "webrtc": {"from": "browser", "to": "desk", "codec": "opus", "srtp": "DTLS", "ice": "direct"},
    "twilio": {"from": "twilio", "to": "desk", "codec": "PCMU", "remote_id": "CA1"},
    "audiosocket": {"from": "+15550123", "to": "desk", "codec": "slin"},
}
pytestmark = pytest.mark.parametrize("kind", KINDS)


async def test_a_caller_is_greeted_and_answered_and_hangs_up(gateway, kind):
    async with kind(gateway) as caller:
        await caller.is_greeted()
        live = await caller.is_answered()
        assert (live["state"], live["ended_at"], gateway.load()) == ("active", None, 1)
        await caller.hang_up()
        call = await caller.record_when(ended)
    assert (call["line"], call["end_reason"]) == (kind.line, "caller_hangup")
    assert (call["direction"], call["agent"]) == ("inbound", "desk")
    assert call.items() >= FIELDS[kind.line].items() and call["worker"]
    assert bool(call["sip"]) == bool(call["sip_call_id"]) == (kind is callers.Sip)
    started, answered, over = (
        datetime.fromisoformat(call[f"{name}_at"]) for name in ("started", "answered", "ended")
    )
    assert started < answered < over
    assert call["media"]["rtp_sent"] and call["media"]["rtp_received"]
    assert [turn["role"] for turn in call["turns"][-2:]] == ["caller", "agent"]
    assert call["turns"][-1]["delay_s"] is not None and not call["one_way_audio"]


async def test_keys_arrive_and_the_goodbye_is_heard_in_full_before_the_hang_up(gateway, kind):
    async with kind(gateway) as caller:
        await caller.is_greeted()
        await caller.press("9#")
        await until(lambda: caller.ended)
        await caller.hears(GREETING, GOODBYE)
    call = await caller.record_when(ended)
    assert (call["dtmf"], said(call)[-1], call["end_reason"]) == ("9#", GOODBYE, "agent_hangup")


async def test_an_interruption_silences_the_agent_and_only_what_was_heard_is_kept(gateway, kind):
    async with kind(gateway, "story") as caller:
        await until(lambda: caller.heard_s() > 1)
        story, *_ = turns = (await caller.is_answered())["turns"]
        kept = [turn["text"] for turn in turns if turn["role"] == "agent"]
        await caller.hears(*kept)
    assert story["interrupted"] and STORY.startswith(story["text"])
    assert 0.5 < length_s(story["text"]) < length_s(STORY) / 2
    assert caller.heard_s() < sum(map(length_s, kept)) + 0.7 * len(kept)  # words begun, and tails


async def test_the_api_hangs_up_and_the_recording_has_each_side_on_its_own(gateway, kind):
    async with kind(gateway) as caller:
        await caller.is_greeted()
        await caller.say(WHISTLE)
        assert (await gateway.ask("GET", f"{caller.path}/recording")).status_code == 409
        assert not caller.ended
        assert (await gateway.ask("DELETE", caller.path)).json()["end_reason"] == "api_hangup"
        await until(lambda: caller.ended)
    with wave.open(io.BytesIO(gateway.client.get(f"{caller.path}/recording").content)) as file:
        left, right = np.frombuffer(file.readframes(-1), "<i2").reshape(-1, 2).T
        rate_hz = file.getframerate()
    assert seconds_of(1000, left, rate_hz) > 0.1 and seconds_of(HUM_HZ, right, rate_hz) > 0.5
    assert seconds_of(1000, right, rate_hz) == seconds_of(HUM_HZ, left, rate_hz) == 0


async def test_a_peer_that_vanishes_ends_its_call(gateway, kind):
    """Asterisk has no other way to hang up. A browser's silence runs into two limits."""
    reasons = {
        "sip": {"media_timeout"},
        "webrtc": {"connection_lost", "media_timeout"},
        "twilio": {"connection_lost"},
        "audiosocket": {"caller_hangup"},
    }
    async with kind(gateway) as caller:
        await caller.vanish()
        assert (await caller.record_when(ended))["end_reason"] in reasons[kind.line]


async def test_a_full_gateway_refuses_in_the_lines_own_way(gateway, kind):
    ways = ["failed: 503", "503 All lines are busy", "close code 1013", "a hang-up frame"]
    async with callers.AudioSocket(gateway), callers.AudioSocket(gateway):
        with pytest.raises(RefusedError, match=ways[KINDS.index(kind)]):
            async with kind(gateway):
                pass
        assert len(gateway.calls(state="live")) == lines.MAX_CALLS


async def test_an_operator_puts_the_caller_through_to_a_sip_phone(gateway, kind, tmp_path):
    """The phone echoes, so a whistle that comes back has crossed the bridge both ways."""
    with sipp.callee(tmp_path, "callee_stays", "-rtp_echo") as human:
        async with kind(gateway, "story") as caller:
            await until(caller.heard_s)
            order = {"to": human.uri, "warm": kind is callers.Sip, "summary": "For you."}
            response = await gateway.ask("POST", f"{caller.path}/transfer", json=order)
            assert [each["outcome"] for each in response.json()["transfers"]] == ["answered"]
            whistling = asyncio.create_task(caller.say(np.tile(WHISTLE, 24)))
            await until(lambda: caller.heard_s(1000) > 0.3)
            whistling.cancel()
            await until(lambda: gateway.load() == 0)
            await caller.hang_up()
            assert (await caller.record_when(ended))["end_reason"] == "transferred"
        assert human.succeeded()
