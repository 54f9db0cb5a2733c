import httpx
import pytest

import trunkline
from tests.support import servers, sipp, speech
from trunkline.media.audio.g711 import LAWS


def test_an_answered_call_talks_until_it_is_deleted(loadtest, tmp_path):
    with sipp.callee(tmp_path, "callee_stays", "-rtp_echo") as phone:
        call = loadtest.dial(phone.uri, wait=True)
        assert (call["direction"], call["state"]) == ("outbound", "active")
        call = loadtest.hang_up(loadtest.call_when(call, servers.has_turns))
        assert phone.succeeded()
    assert (call["outcome"], call["end_reason"]) == ("answered", "api_hangup")
    assert call["media"]["rtp_received"] > 0
    assert loadtest.hang_up(call) == call


@pytest.mark.parametrize(
    ("status", "outcome"),
    [
        ("486 Busy Here", "busy"),
        ("480 Temporarily Unavailable", "no_answer"),
        ("403 Forbidden", "rejected"),
        ("603 Decline", "rejected"),
    ],
)
def test_a_refusal_is_acknowledged_and_named(loadtest, tmp_path, status, outcome):
    with sipp.callee(tmp_path, sipp.refusing(tmp_path, status)) as phone:
        call = loadtest.dial(phone.uri, wait=True)
        assert phone.succeeded()
    assert (call["state"], call["outcome"], call["end_detail"]) == ("ended", outcome, status)
    assert call["answered_at"] is None


def test_a_call_that_rings_too_long_is_cancelled_as_no_answer(loadtest, tmp_path):
    with sipp.callee(tmp_path, "callee_rings") as phone:
        call = loadtest.dial(phone.uri, ring_s=3, wait=True)
        assert phone.succeeded()
    assert (call["outcome"], call["end_detail"]) == ("no_answer", "no answer within 3 s")


def test_deleting_a_call_that_rings_cancels_it(loadtest, tmp_path):
    with sipp.callee(tmp_path, "callee_rings") as phone:
        call = loadtest.call_when(loadtest.dial(phone.uri), servers.has_rung)
        assert (call["state"], call["outcome"]) == ("ringing", None)
        assert loadtest.hang_up(call)["outcome"] == "cancelled"
        assert phone.succeeded()


def test_deleting_an_unknown_call_is_a_404(loadtest):
    url = f"{loadtest.http}/v1/calls/20200101-000000000-00000000"
    assert httpx.delete(url, trust_env=False).status_code == 404


def announcing(folder, prompt, for_ms):
    (folder / "speech.ulaw").write_bytes(LAWS["PCMU"].encode(speech.prompt(prompt)))
    return sipp.callee(folder, "callee_announces", "-d", for_ms)


def test_the_words_of_early_media_are_recorded_and_kept_from_the_agent(demo, tmp_path):
    with announcing(tmp_path, "ss-noservice", for_ms=100_000) as phone:
        call = demo.call_when(demo.dial(phone.uri), lambda c: "in service" in c["early_media"])
        assert call["state"] == "ringing"
        call = demo.hang_up(call)
    assert "number" in call["early_media"]
    assert (call["turns"], call["answered_at"]) == ([], None)


def test_an_announcement_that_the_refusal_follows_at_once_is_recorded(loadtest, tmp_path):
    """The prompt is one stretch of speech, and no silence has marked its end by then."""
    prompt = "all-circuits-busy-now"
    with announcing(tmp_path, prompt, for_ms=len(speech.prompt(prompt)) // 8) as phone:
        call = loadtest.dial(phone.uri, wait=True)
        assert phone.succeeded()
    assert (call["outcome"], call["end_detail"]) == ("rejected", "404 Not Found")
    assert call["early_media"]


async def test_python_dials_with_a_caller_id_and_headers(loadtest, tmp_path):
    with sipp.callee(tmp_path, "callee_hangs_up", "-trace_msg", "-message_file", "seen") as phone:
        call = await trunkline.dial(
            phone.uri, caller_id="+15550100", headers={"X-Ticket": "42"}, gateway=loadtest.http
        )
        assert phone.succeeded()
    assert call["outcome"] == "answered"
    assert loadtest.call_when(call, servers.ended)["end_reason"] == "caller_hangup"
    seen = (tmp_path / "seen").read_text()
    assert "\nFrom: <sip:+15550100@" in seen
    assert "\nX-Ticket: 42\n" in seen


async def test_python_returns_a_busy_call_and_raises_for_one_that_is_not_tried(loadtest, tmp_path):
    with sipp.callee(tmp_path, "callee_refuses") as phone:
        assert (await trunkline.dial(phone.uri, gateway=loadtest.http))["outcome"] == "busy"
    with pytest.raises(trunkline.DialError, match="no trunk has a host to dial through"):
        await trunkline.dial("+15550100", gateway=loadtest.http)
