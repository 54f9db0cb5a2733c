"""Look-ups through a fake resolver, which is stuck on names that start with "stuck"."""

import asyncio
import socket
import threading

import httpx
import pytest
import redis.asyncio
import websockets
from aioice import ice

from trunkline.cli.stopping import Stopping
from trunkline.common import event_loop
from trunkline.common.tasks import in_time
from trunkline.gateway.sip.network.locator import Locator


class Resolver:
    def __init__(self):
        self.asked, self.threads, self.released = [], set(), threading.Event()

    def getaddrinfo(self, host, port=0, *arguments):
        self.asked.append(name := host.decode() if isinstance(host, bytes) else host)
        if name.startswith("stuck"):
            self.threads.add(threading.current_thread())
            self.released.wait(10)
            raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")
        return [(socket.AF_INET, socket.SOCK_DGRAM, 0, "", ("127.0.0.1", port))]

    async def until_asked(self, count):
        async with asyncio.timeout(5):
            while len(self.asked) < count:
                await asyncio.sleep(0.001)


@pytest.fixture
def resolver(monkeypatch):
    resolver = Resolver()
    monkeypatch.setattr(socket, "getaddrinfo", resolver.getaddrinfo)
    monkeypatch.setattr(socket, "gethostbyname", resolver.getaddrinfo)
    yield resolver
    resolver.released.set()


def look_up(name):
    return asyncio.create_task(asyncio.get_running_loop().getaddrinfo(name, 80))


async def over_http(name):
    async with httpx.AsyncClient(trust_env=False, verify=False) as client:
        await client.get(f"http://{name}")


async def over_websocket(name):
    await websockets.connect(f"ws://{name}", proxy=None)


CLIENTS = {
    "SIP": lambda name: Locator("127.0.0.1").addresses(name),
    "HTTP": over_http,
    "Redis": lambda name: redis.asyncio.Connection(host=name).connect(),
    "WebSocket": over_websocket,
    "STUN": lambda name: ice.server_reflexive_candidate(None, (name, 3478)),
}


@pytest.mark.parametrize("client", CLIENTS)
def test_stuck_look_ups_hold_up_no_other_work_or_name_nor_a_servers_exit(resolver, client):
    async def serve():
        tasks = [asyncio.create_task(CLIENTS[client](f"stuck{n}.invalid")) for n in range(40)]
        await resolver.until_asked(len(tasks))
        assert await in_time(asyncio.to_thread(str, "saved"), 5) == "saved"
        assert await in_time(Locator("127.0.0.1").addresses("good.invalid"), 5) == ["127.0.0.1"]

    Stopping(0).run(serve())
    assert [thread.is_alive() and thread.daemon for thread in resolver.threads] == [True] * 40


def test_callers_share_a_look_up_and_its_error_and_one_that_leaves_cancels_no_other(resolver):
    async def main():
        first, *others = (look_up("stuck.invalid") for _ in range(300))
        await resolver.until_asked(1)
        first.cancel()
        resolver.released.set()
        errors = await asyncio.gather(*others, return_exceptions=True)
        assert {type(error) for error in errors} == {socket.gaierror} and len(resolver.asked) == 1
        await asyncio.gather(look_up("stuck.invalid"), return_exceptions=True)
        assert len(resolver.asked) == 2

    event_loop.run(main())


def test_a_flood_of_names_takes_few_threads_and_none_from_a_name_that_has_worked(resolver):
    async def main():
        await look_up("redis.invalid")
        flood = [look_up(f"stuck{n}.invalid") for n in range(500)]
        await resolver.until_asked(1 + event_loop.MAX_LOOK_UPS)
        assert await in_time(look_up("redis.invalid"), 5)
        assert len(resolver.asked) == 2 + event_loop.MAX_LOOK_UPS
        waiting = look_up("new.invalid")
        for task in flood:
            task.cancel()
        resolver.released.set()
        assert await in_time(waiting, 5)
        assert len(resolver.asked) == 3 + event_loop.MAX_LOOK_UPS

    event_loop.run(main())
