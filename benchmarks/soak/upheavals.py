"""The endings that take the whole fleet, and so come one at a time. Each returns its reasons."""

import asyncio
import contextlib
import signal
import socket
from collections import Counter
from collections.abc import AsyncIterator

import psutil
from endings import RTP_PORTS, WORKER_CALLS, Rig, stay
from phones import Phone
from servers import HOST, Gateway, metric, until

from trunkline.gateway.subprocesses import LocalWorker

_FEW = 4


def media_processes(gateway: Gateway, module: str = "process") -> list[psutil.Process]:
    """The oldest first."""
    children = psutil.Process(gateway.process.pid).children()
    found = [child for child in children if f"trunkline.media.{module}" in child.cmdline()]
    return sorted(found, key=lambda child: (child.create_time(), child.pid))


async def idle(rig: Rig) -> None:
    async def look() -> bool:
        return not await metric(rig.gateway.api, "trunkline_calls_live")

    await until(look, "every call to end")
    await asyncio.sleep(0.5)  # for the workers' heartbeats to tell of it


@contextlib.asynccontextmanager
async def _calls(rig: Rig, count: int) -> AsyncIterator[list[Phone]]:
    async with contextlib.AsyncExitStack() as stack:
        yield [await stack.enter_async_context(rig.call()) for _ in range(count)]


async def _in_service(rig: Rig, worker: LocalWorker, wanted: bool) -> None:
    async def look() -> bool:
        listed = (await rig.gateway.get("/v1/workers"))["workers"]
        return wanted == any((w["url"], w["state"]) == (worker.url, "ready") for w in listed)

    await until(look, "a worker to join" if wanted else "a worker to be missed")


@contextlib.asynccontextmanager
async def _spare_worker(rig: Rig) -> AsyncIterator[LocalWorker]:
    async with rig.servers.worker() as worker:
        await _in_service(rig, worker, True)
        yield worker


@contextlib.asynccontextmanager
async def _frozen(rig: Rig, worker: LocalWorker) -> AsyncIterator[None]:
    worker.process.send_signal(signal.SIGSTOP)
    try:
        await _in_service(rig, worker, False)
        yield
    finally:
        worker.process.send_signal(signal.SIGCONT)
    await _in_service(rig, worker, True)


async def _refused(rig: Rig, number: str = "talks") -> None:
    await asyncio.gather(*(stay(rig, number) for _ in range(_FEW)))


async def kill_a_worker(rig: Rig, steady: LocalWorker) -> Counter[str]:
    async def moved() -> bool:
        return await metric(rig.gateway.api, "trunkline_worker_moves_total") > before

    before = await metric(rig.gateway.api, "trunkline_worker_moves_total")
    async with _spare_worker(rig) as spare, _calls(rig, 2 * _FEW):
        spare.process.kill()
        await until(moved, "calls to move")
        await asyncio.sleep(1)
    return Counter(caller_hangup=2 * _FEW)


async def run_out_of_room(rig: Rig, steady: LocalWorker) -> Counter[str]:
    async with _spare_worker(rig) as spare, contextlib.AsyncExitStack() as stack:
        async with _frozen(rig, spare):
            await stack.enter_async_context(_calls(rig, WORKER_CALLS))
            await _refused(rig)
            await _refused(rig, "redirects")
            async with rig.call("bridges"):
                await asyncio.sleep(2)
        async with _calls(rig, _FEW) as stranded:
            spare.process.kill()
            await asyncio.gather(*(phone.ended() for phone in stranded))
    return Counter(
        caller_hangup=WORKER_CALLS, no_room=_FEW, overflow=_FEW, transferred=1, worker_lost=_FEW
    )


async def freeze_the_only_worker(rig: Rig, steady: LocalWorker) -> Counter[str]:
    async with _frozen(rig, steady):
        await _refused(rig)
    return Counter(no_worker=_FEW)


async def take_every_port(rig: Rig, steady: LocalWorker) -> Counter[str]:
    with contextlib.ExitStack() as stack:
        for port in RTP_PORTS[::2]:
            with contextlib.suppress(OSError):
                stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind((HOST, port))
        await _refused(rig)
    return Counter(no_rtp_port=_FEW)


async def kill_a_media_process(rig: Rig, steady: LocalWorker) -> Counter[str]:
    """Always the younger of the two, so that the other's memory tells of the whole run."""
    async with _calls(rig, 2 * _FEW):
        media_processes(rig.gateway)[-1].kill()
        await asyncio.sleep(4)
    return Counter(media_lost=_FEW, caller_hangup=_FEW)


async def end_another_gateway(rig: Rig, steady: LocalWorker) -> Counter[str]:
    """A killed one's calls move to the main gateway, where their callers hang up."""

    async def moved() -> bool:
        return await metric(rig.gateway.api, "trunkline_calls_live") == _FEW

    for how in (signal.SIGKILL, signal.SIGINT):
        async with rig.servers.gateway("spare") as spare:
            async with _calls(Rig(rig.servers, spare, rig.phones), _FEW) as phones:
                routes = [await rig.route(phone) for phone in phones]
                await asyncio.sleep(1)  # for their answers to be stored
                spare.process.send_signal(how)
                if how == signal.SIGKILL:
                    await until(moved, "calls to move")
                    await asyncio.sleep(1)
                else:
                    await asyncio.gather(*(phone.ended() for phone in phones))
            for route in routes:
                await rig.ended(route.rpartition("/")[2])
            await spare.process.wait()
    return Counter(caller_hangup=_FEW, shutdown=_FEW)


UPHEAVALS = (
    kill_a_worker,
    run_out_of_room,
    freeze_the_only_worker,
    take_every_port,
    kill_a_media_process,
    end_another_gateway,
)
