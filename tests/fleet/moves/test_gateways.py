"""Two gateways are killed, stopped, frozen and cut off under live calls."""

import asyncio
import contextlib
import io
import signal
import time
import wave
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.fleet.moves.parts import (
    BACK,
    CODE,
    CONFIG,
    Link,
    ask,
    hears_speech,
    received,
    record_when,
    said,
    traced,
)
from tests.fleet.parts import SECRET, Parts, Receiver, linked, metric
from tests.support import servers, speech
from tests.support.callee import Callee
from tests.support.servers import eventually, eventually_async
from trunkline.contracts import registry
from trunkline.gateway.fleet.ownership.liveness import GONE_S
from trunkline.gateway.sip.sessions.dialog_client import DialogClient
from trunkline.sim.phones.sip_phone import dial

pytestmark = pytest.mark.heavy


class Fleet:
    """Each gateway reaches Redis, and is reached by the other, over a link that can be cut."""

    def __init__(self, folder, parts, receiver, human):
        self.folder, self.parts, self.receiver, self.human = folder, parts, receiver, human
        self.gateways = [None, None]

    def mend(self):
        with ThreadPoolExecutor() as pool:
            self.gateways = list(pool.map(self._running, range(2)))
        return self.gateways

    def _running(self, number):
        if (gateway := self.gateways[number]) and gateway.process.poll() is None:
            return gateway
        assert not gateway or "Traceback" not in gateway.log.read_text()
        parts, port = self.parts, servers.free_port()
        to_redis, to_http = (
            parts.enter_context(Link(p)) for p in (httpx.URL(parts.url).port, port)
        )
        gateway = parts.gateway(
            f"gateway-{number}",
            *("--http", f"127.0.0.1:{port}", "--redis", f"redis://127.0.0.1:{to_redis.port}"),
            TRUNKLINE_HTTP_ADVERTISE=f"127.0.0.1:{to_http.port}",
        )
        gateway.to_redis, gateway.to_http = to_redis, to_http
        linked(gateway, 1)
        return gateway

    async def stored(self, call, text):
        key = registry.call_key(call["id"])
        await eventually_async(lambda: text.encode() in (self.parts.redis.get(key) or b""))

    async def hang_up(self, gateway, phone):
        """Returns the record, once it is known to have been one call to hooks and webhooks."""
        assert not phone.ended and not received(phone, "BYE")
        phone.session.hang_up()
        record = await record_when(gateway, phone, servers.ended)
        assert record["end_reason"] in ("caller_hangup", "transferred")

        def events():
            return [e for e in list(self.receiver.attempts) if e.startswith(record["id"])]

        await eventually_async(lambda: f"{record['id']}-ended" in events())
        await eventually_async(lambda: "end" in traced(self.folder, record))
        await eventually_async(lambda: not self.parts.redis.exists(registry.call_key(record["id"])))
        names = [event.removeprefix(f"{record['id']}-") for event in events()]
        turns = [f"turn-{number}" for number in range(len(record["turns"]))]
        assert [n for n in dict.fromkeys(names) if n != "transferred"] == [
            "started",
            *turns,
            "ended",
        ]
        assert names.count("started") == names.count("ended") == 1
        assert [each for each in traced(self.folder, record) if each != "pay"] == ["start", "end"]
        assert [call["id"] for call in gateway.calls()].count(record["id"]) == 1
        return record


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("moves"), servers.free_sip_port()
    (folder / "desk.py").write_text(CODE)
    place = f'transfers.human = {{ to = "sip:callee@127.0.0.1:{port}", warm = true }}\n'
    with (
        Receiver() as receiver,
        Parts(folder, CONFIG + place + receiver.table, HOOK=SECRET) as parts,
        ThreadPoolExecutor() as pool,
    ):
        worker, fleet = pool.submit(parts.worker, calls=12), Fleet(folder, parts, receiver, port)
        fleet.mend()
        worker.result()
        yield fleet


@pytest.fixture
def fleet(running):
    running.mend()
    return running


@contextlib.asynccontextmanager
async def bridged(fleet, gateway):
    async with dial(gateway.uri) as phone:
        call = await record_when(gateway, phone, said)
        url, order = f"{gateway.http}/v1/calls/{call['id']}/transfer", {"to": "human"}
        async with httpx.AsyncClient(timeout=60, trust_env=False) as client:
            transfer = asyncio.create_task(client.post(url, json=order | {"summary": "Hi."}))
            async with Callee(fleet.human).answering(asyncio.sleep(0)) as (human, _):
                await hears_speech(human, 0)
                await human.press("1")
                assert (await transfer).status_code == 200
                await fleet.stored(call, '"bridged":true')
                yield phone, human


async def hear_each_other(one, other):
    for speaker, listener in ((one, other), (other, one)):
        began_s = time.monotonic()
        await speaker.say(speech.prompt("hello-world"))
        await hears_speech(listener, began_s)


def has_moved(times):
    return lambda record: record["gateway_moves"] >= times


async def test_calls_outlive_a_kill_and_then_a_deploy(fleet):
    first, second = fleet.gateways
    async with dial(first.uri) as plain, dial(first.uri) as paying, bridged(fleet, first) as pair:
        await fleet.stored(await ask(first, plain, 4, "Noted."), "Noted.")
        payment = await record_when(first, paying, said)
        await paying.press("2#")
        await eventually_async(lambda: "pay" in traced(fleet.folder, payment))
        first.process.kill()  # with no wait for Redis: a tool's start is there before it runs
        first.process.wait()

        await record_when(second, plain, lambda record: BACK in " ".join(said(record)))
        await ask(second, plain, 5, "Green.")
        await record_when(second, paying, lambda r: "cannot tell whether" in said(r)[-1])
        await record_when(second, pair[0], has_moved(1))
        await hear_each_other(*pair)
        assert metric(second, "trunkline_gateway_moves_total", cause="lost") == 3

        first, _ = await asyncio.to_thread(fleet.mend)  # whose folder has copies of all three
        await eventually_async(lambda: not list(first.data.glob("live/*/2*.json")))
        assert not list(first.data.glob("calls/*/*.json"))
        second.process.terminate()
        assert await asyncio.to_thread(second.process.wait, 60) == 0
        record = await ask(first, plain, 5, "Green.")
        assert " ".join(said(record)).count(BACK) == 1
        await hear_each_other(*pair)
        assert metric(first, "trunkline_gateway_moves_total", cause="handover") == 3

        records = [await fleet.hang_up(first, phone) for phone in (plain, paying, pair[0])]
        assert [record["gateway_moves"] for record in records] == [2, 2, 2]
        assert traced(fleet.folder, payment).count("pay") == 1
        await eventually_async(lambda: pair[1].ended)

    await asyncio.to_thread(fleet.mend)  # for the part of the recording that is on its disk
    route = f"/v1/calls/{records[0]['id']}/recording"
    response = eventually(lambda: [r for r in [first.get(route)] if r.is_success])[0]
    with wave.open(io.BytesIO(response.content)) as file:
        assert file.getnframes() / file.getframerate() > records[0]["turns"][-1]["start_s"]


def streams(phone, since_s):
    return {frame.packet.ssrc for frame in phone.heard if frame.at_s > since_s}


async def has_one_voice(phone):
    """Waits for half a second of packets that are all from one sender."""

    def check():
        return len(streams(phone, time.monotonic() - 0.5)) == 1

    await eventually_async(check)


async def test_a_frozen_gateway_goes_quiet_and_lets_go_when_it_thaws(fleet):
    frozen, other = fleet.gateways
    async with dial(frozen.uri) as phone:
        await fleet.stored(await ask(frozen, phone, 1, "Open."), "Open.")
        frozen.process.send_signal(signal.SIGSTOP)  # its media process runs on
        try:
            await eventually_async(lambda: received(phone, "ACK"))
            await hears_speech(phone, time.monotonic())
            await has_one_voice(phone)
            thawed_s = time.monotonic()
        finally:
            frozen.process.send_signal(signal.SIGCONT)
        await eventually_async(lambda: metric(frozen, "trunkline_calls_live") == 0)
        await ask(other, phone, 1, "Open.")
        assert len(streams(phone, thawed_s)) == 1
        assert (await fleet.hang_up(other, phone))["gateway_moves"] == 1


async def test_losing_redis_moves_nothing_and_losing_all_moves_the_call_once(fleet):
    lonely, other = fleet.gateways
    async with dial(lonely.uri) as phone:
        call = await ask(lonely, phone, 1, "Open.")
        fleet.parts.redis.flushall()
        await fleet.stored(call, '"checkpoint"')
        await eventually_async(lambda: other.get(f"/v1/calls/{call['id']}").is_success)
        try:
            lonely.to_redis.cut = True
            await asyncio.gather(ask(lonely, phone, 4, "Noted."), asyncio.sleep(2 * GONE_S))
            assert not received(phone, "INVITE")

            lonely.to_http.cut = other.to_http.cut = True
            await eventually_async(lambda: received(phone, "ACK"))
            await eventually_async(lambda: metric(lonely, "trunkline_calls_live") == 0)
            await has_one_voice(phone)
        finally:
            lonely.to_redis.cut = lonely.to_http.cut = other.to_http.cut = False
        await eventually_async(lambda: metric(lonely, "trunkline_redis_up"))
        await ask(other, phone, 1, "Open.")
        assert (await fleet.hang_up(other, phone))["gateway_moves"] == 1


async def test_a_call_outlives_a_kill_between_its_answer_and_the_ack(fleet, monkeypatch):
    first, second = fleet.gateways
    send_ack = DialogClient._send_ack

    def kill_first(*arguments):
        first.process.kill()
        first.process.wait()
        send_ack(*arguments)

    monkeypatch.setattr(DialogClient, "_send_ack", kill_first)
    async with dial(first.uri) as phone:
        await record_when(second, phone, lambda record: " ".join(said(record)) == f"{BACK} Hello.")
        await ask(second, phone, 1, "Open.")
        assert (await record_when(second, phone, has_moved(1)))["answered_at"]
        phone.session.hang_up()
        await record_when(second, phone, servers.ended)


async def test_a_call_does_not_end_again_when_its_gateway_dies_in_the_end_hook(fleet):
    first, second = fleet.gateways
    async with dial(first.uri) as phone:
        await fleet.stored(call := await ask(first, phone, 1, "Open."), "Open.")
        (fatal := fleet.folder / f"{call['id']}.fatal").touch()
        phone.session.hang_up()
        await asyncio.to_thread(first.process.wait, 60)
        fatal.unlink()
        await eventually_async(lambda: not fleet.parts.redis.exists(registry.call_key(call["id"])))
    assert all(c["end_reason"] == "caller_hangup" for c in second.calls() if c["id"] == call["id"])
    assert traced(fleet.folder, call) == ["start", "end"]
    assert f"{call['id']}-lost" not in fleet.receiver.attempts
