"""Workers come, go, share the work and ask for a token."""

import asyncio
import signal

import httpx
import psutil
import pytest

from tests.fleet.parts import AGENT, Parts, linked, metric
from tests.support import servers
from tests.support.servers import LOADTEST, eventually, eventually_async
from trunkline.gateway.workers.worker_link import WorkerLostError, link_to
from trunkline.sim.phones.sip_phone import dial

SORRY = "Sorry, we have a technical problem. Please call again in a few minutes."
HUMAN = """
[agents.front]
greeting = "Press one."
numbers = ["2"]
hand_overs = ["staffed"]
intents.on = { examples = ["1#"], hand_over = "staffed" }

[agents.staffed]
greeting = "Hello there."
numbers = ["3"]
human = "person"
transfers.person = "sip:person@127.0.0.1"
phrases.apology_human = "Sorry, here is a person."
"""
HANGING = """
import threading
from trunkline.inference.voices.replay import ReplayVoice

start = ReplayVoice.start
ReplayVoice.start = lambda self, key, utterance: (
    threading.Event().wait() if "open" in utterance.text else start(self, key, utterance)
)
"""


async def converse(phone):
    await phone.press("1#")
    assert await phone.next_reply(quiet_s=0.3)


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
async def test_with_no_worker_left_callers_hear_an_apology_and_are_sent_on_or_let_go(
    tmp_path, fault
):
    with Parts(tmp_path, AGENT + HUMAN) as parts:
        worker, gateway = parts.worker(), parts.gateway()
        linked(gateway, 1)
        async with dial(gateway.uri) as alone, dial("2@{}:{}".format(*gateway.sip)) as helped:
            for phone in (alone, helped):
                assert await phone.next_reply(quiet_s=0.3)
            await converse(helped)  # to the agent that has a human
            before = len(alone.heard), len(helped.heard)
            worker.send_signal(fault)
            await eventually_async(lambda: alone.ended and helped.ended)
        worker.kill()
        assert sum(frame.audible for frame in alone.heard[before[0] :]) > 150
        assert sum(frame.audible for frame in helped.heard[before[1] :]) > 50
        assert helped.referred_to == "<sip:person@127.0.0.1>"
        eventually(lambda: all(map(servers.ended, gateway.calls())))
        assert [(c["end_reason"], c["turns"][-1]["text"]) for c in gateway.calls()] == [
            ("transferred", "Sorry, here is a person."),
            ("worker_lost", SORRY),
        ]
        assert gateway.get("/readyz").json() == {"status": "no_worker"}


async def test_voice_and_recogniser_may_be_apart_and_a_draining_worker_hands_its_calls_on(tmp_path):
    with Parts(tmp_path) as parts:
        gateway, voice = parts.gateway(), parts.worker("voice", TRUNKLINE_RECOGNIZER_ENGINE="none")
        linked(gateway, 1)
        assert gateway.get("/readyz").json() == {"status": "no_worker"}
        ears = parts.worker("ears", TRUNKLINE_VOICE_ENGINE="none")
        linked(gateway, 2)
        async with dial(gateway.uri) as phone:
            greeting = await phone.next_reply(quiet_s=0.3)
            assert [metric(w, "trunkline_worker_load_calls") for w in (voice, ears)] == [1, 1]
            voice.send_signal(signal.SIGTERM)
            await eventually_async(lambda: metric(voice, "trunkline_draining"))
            assert httpx.get(f"{voice.http}/readyz", trust_env=False).status_code == 503
            assert greeting and not phone.ended
            await converse(phone)  # there is nowhere to go yet

            await asyncio.to_thread(parts.worker, "next", TRUNKLINE_RECOGNIZER_ENGINE="none")
            assert await asyncio.to_thread(voice.wait, 30) == 0
            await converse(phone)
        record = gateway.finished_call()
        assert (record["end_reason"], record["worker_moves"]) == ("caller_hangup", 1)
        assert record["media"]["playout_stalls"] == 0


async def test_a_call_moves_off_a_hung_model_while_its_heartbeats_still_come(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(HANGING)
    with Parts(tmp_path) as parts:
        parts.worker("hanging", PYTHONPATH=f"{tmp_path}:{servers.ROOT}")
        linked(gateway := parts.gateway(), 1)
        async with dial(gateway.uri) as phone:
            assert await phone.next_reply(quiet_s=0.3)
            await asyncio.to_thread(parts.worker, "well")
            await asyncio.to_thread(linked, gateway, 2)
            await converse(phone)
        *_, keys, reply = gateway.finished_call()["turns"]
        assert reply["text"] == "We are open." and reply["start_s"] - keys["end_s"] < 2
        assert "(slow)" in gateway.log.read_text()


async def test_a_worker_whose_model_hangs_is_given_up_and_can_still_be_stopped(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(HANGING)
    with Parts(tmp_path) as parts:
        worker, gateway = parts.worker(PYTHONPATH=f"{tmp_path}:{servers.ROOT}"), parts.gateway()
        linked(gateway, 1)
        async with dial(gateway.uri) as phone:
            assert await phone.next_reply(quiet_s=0.3)
            await phone.press("1#")
            await eventually_async(lambda: phone.ended)
        assert gateway.finished_call()["turns"][-1]["text"] == SORRY
        assert gateway.get("/readyz").json() == {"status": "no_worker"}
        assert httpx.get(f"{worker.http}/readyz", trust_env=False).json() == {"status": "hung"}
        worker.send_signal(signal.SIGTERM)
        assert worker.wait(30) == 0


async def test_a_frozen_gateways_leases_expire(tmp_path):
    with Parts(tmp_path) as parts:
        worker, gateway = parts.worker(), parts.gateway()
        linked(gateway, 1)
        async with dial(gateway.uri) as phone:
            assert await phone.next_reply(quiet_s=0.3)
            gateway.process.send_signal(signal.SIGSTOP)
            assert metric(worker, "trunkline_worker_load_calls") == 1
            await eventually_async(lambda: not metric(worker, "trunkline_worker_load_calls"))
            gateway.process.send_signal(signal.SIGCONT)
            await eventually_async(lambda: metric(worker, "trunkline_worker_load_calls"))
            await converse(phone)


async def test_a_worker_with_a_token_serves_only_those_who_have_it(tmp_path):
    token = {"TRUNKLINE_WORKER_TOKEN_ENV": "SHARED", "SHARED": "a long shared token"}
    with Parts(tmp_path, **token) as parts:
        worker = parts.worker()
        right, wrong = parts.gateway("right"), parts.gateway("wrong", SHARED="another token")
        linked(right, 1)
        eventually(lambda: "Give both the same token" in wrong.log.read_text())
        assert wrong.get("/readyz").status_code == 503
        with pytest.raises(WorkerLostError, match="refuses"):
            async with link_to(worker.url):
                pass
        for key, status in (("guess", 401), (token["SHARED"], 200)):
            answer = httpx.post(
                f"{worker.http}/v1/audio/speech",
                json={"input": "Hi."},
                headers={"Authorization": f"Bearer {key}"},
                trust_env=False,
            )
            assert answer.status_code == status


def test_a_worker_off_loopback_needs_a_token():
    done = servers.run("worker", "--config", LOADTEST, "--http", "0.0.0.0:0")
    assert done.returncode == 1 and "worker.token_env" in done.stderr


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
async def test_serve_replaces_its_worker_and_its_media_process(tmp_path, fault):
    def child(word):
        children = psutil.Process(gateway.process.pid).children()
        return next(each for each in children if word in each.cmdline())

    with servers.gateway(tmp_path, "--config", LOADTEST) as gateway:
        (old,) = linked(gateway, 1)
        async with dial(gateway.uri) as phone:
            assert await phone.next_reply(most_s=0.3)
            child("trunkline.media.process").send_signal(fault)
            await eventually_async(lambda: phone.ended)
        assert phone.ended.reason == "remote_hangup"
        assert gateway.finished_call()["end_reason"] == "media_lost"
        child("worker").send_signal(fault)
        eventually(lambda: "Starting it again" in gateway.log.read_text())
        eventually(lambda: linked(gateway, 1)[0]["id"] != old["id"])
        async with dial(gateway.uri) as phone:
            assert await phone.next_reply(most_s=0.3)
