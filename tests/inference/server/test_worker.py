"""A real worker process, through its socket."""

import asyncio

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.support import servers
from trunkline.agent.interfaces import SpeechError
from trunkline.contracts import wire
from trunkline.gateway.workers.lease import WorkerLease
from trunkline.gateway.workers.worker_link import link_to

pytestmark = pytest.mark.realtime


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    env = {"TRUNKLINE_WORKER_MAX_CALLS": "2"}
    with servers.worker(
        tmp_path_factory.mktemp("worker"), "--config", servers.LOADTEST, env=env
    ) as worker:
        yield worker.url


async def lease_soon(link):
    async with asyncio.timeout(10):
        while not (lease := await WorkerLease.on(link)):
            await asyncio.sleep(0.02)
    return lease


async def test_leases_are_shared_by_gateways_and_freed_by_release_or_disconnect(url):
    async with link_to(url) as ours:
        async with link_to(url) as theirs:
            await lease_soon(theirs)
            first = await lease_soon(ours)
            assert await WorkerLease.on(ours) is None
            first.release()
            assert await WorkerLease.on(ours)
        await lease_soon(ours)
        assert ours.leases == 2


async def test_a_bad_request_fails_alone(url):
    async with link_to(url) as link:
        lease = await lease_soon(link)
        with pytest.raises(SpeechError, match="whole 16-bit samples"):
            await lease.transcribe(b"odd")
        with (
            pytest.raises(SpeechError, match="rate_hz"),
            lease.speak("Hi.", 1234, 8000, 0) as stream,
        ):
            await anext(stream)
        with link.inbox(set()) as (number, inbox):
            link.send(wire.Converse(number, 1, "", 8000))
            assert isinstance(await inbox.get(), wire.Failed)
        assert (await lease.transcribe(bytes(3200))).text == "What are your opening hours?"
        lease.release()
        with pytest.raises(SpeechError, match="no such lease"):
            await lease.transcribe(bytes(3200))


@pytest.mark.parametrize(
    ("frames", "reason"),
    [([[wire.Hello(1)]], "wire version 2"), ([[wire.Hello(2)], {"not": "a list"}], "bad frame")],
)
async def test_a_peer_that_breaks_the_protocol_is_told_why(url, frames, reason):
    async with connect(url, proxy=None) as socket:
        for frame in frames:
            await socket.send(wire.encode(frame))
        with pytest.raises(ConnectionClosed, match=reason):
            while True:
                await socket.recv()


async def test_an_idle_worker_sends_heartbeats(url):
    async with connect(url, proxy=None) as socket:
        await socket.send(wire.encode([wire.Hello(wire.VERSION)]))
        (welcome,), (beat,) = [wire.decode_for_gateway(await socket.recv()) for _ in range(2)]
    assert (welcome.capabilities, welcome.capacity) == ({"speak", "transcribe"}, 2)
    assert beat.host_mb > 0


async def test_a_web_page_cannot_connect(url):
    with pytest.raises(InvalidStatus):
        await connect(url, proxy=None, origin="http://127.0.0.1:1")
