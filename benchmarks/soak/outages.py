"""Kills, freezes and restarts a fleet's gateways, workers and Redis, in an order that a seed gives.

One gateway and one worker always live. Redis is never away together with a gateway, since nobody
could then take that gateway's calls.
"""

import asyncio
import contextlib
import random
import signal
import time
from asyncio.subprocess import DEVNULL, Process
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import httpx
import psutil
from servers import Gateway, until

from trunkline.common.errors import TrunklineError
from trunkline.common.tasks import in_time
from trunkline.gateway.subprocesses import LocalWorker, child

_WAYS = "kill", "kill with its children", "freeze", "freeze with its children", "restart"
_AWAY_S, _CALM_S = (0.5, 12), (4, 12)
_EXIT_S, _START_S, _LOSING_S = 90, 30, 5


class Running(Protocol):
    @property
    def process(self) -> Process: ...


class OwnRedis(NamedTuple):
    process: Process


T = TypeVar("T", bound=Running)


@contextlib.asynccontextmanager
async def redis_at(path: Path) -> AsyncIterator[OwnRedis]:
    """One that nothing but the soak restarts. It comes back empty."""

    async def listens() -> bool:
        return path.exists()

    path.unlink(missing_ok=True)
    command = ["redis-server", "--port", "0", "--unixsocket", str(path), "--save", ""]
    async with child([*command, "--dir", str(path.parent)], DEVNULL, {}) as process:
        await until(listens, "Redis to listen")
        yield OwnRedis(process)


class Member(Generic[T]):
    """One place in the fleet, and the process that has it now."""

    now: T

    def __init__(self, name: str, run: Callable[[], AbstractAsyncContextManager[T]]) -> None:
        self.name, self.up, self._run, self._stack = name, False, run, contextlib.AsyncExitStack()
        self.left_behind: list[psutil.Process] = []  # children of its ended processes

    async def start(self) -> None:
        self.now = await self._stack.enter_async_context(self._run())
        self.up = True

    async def stop(self) -> None:
        await self._stack.aclose()

    async def suffer(self, way: str, away_s: float) -> None:
        self.up, process = False, psutil.Process(self.now.process.pid)
        children = process.children(recursive=True)
        hit = [process, *children] if "children" in way else [process]
        if way.startswith("freeze"):
            _send(hit, signal.SIGSTOP)
            try:
                await asyncio.sleep(away_s)
            finally:
                _send(hit, signal.SIGCONT)
            self.up = True
            return
        _send(hit, signal.SIGTERM if way == "restart" else signal.SIGKILL)
        await in_time(self.now.process.wait(), _EXIT_S)
        self.left_behind += children
        await self.stop()
        await asyncio.sleep(away_s)
        await self._start_again()

    async def _start_again(self) -> None:
        """Tries as a service manager would, since a worker does not start while Redis is away."""
        until_s = time.monotonic() + _START_S
        while time.monotonic() < until_s:
            with contextlib.suppress(TrunklineError):
                return await self.start()
        return await self.start()


def _send(processes: Sequence[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)


class Fleet:
    def __init__(
        self,
        gateways: list[Member[Gateway]],
        workers: list[Member[LocalWorker]],
        redis: Member[OwnRedis],
    ) -> None:
        self.gateways, self.workers, self.redis = gateways, workers, redis
        self.members: list[Member[Any]] = [redis, *workers, *gateways]
        self.suffered = Counter[str]()
        self._began_s = time.monotonic()

    @property
    def age_s(self) -> float:
        return time.monotonic() - self._began_s

    async def is_whole(self) -> bool:
        """Whether each gateway that is up can use each worker that is."""
        wanted = {worker.now.url for worker in self.workers if worker.up}
        with contextlib.suppress(httpx.HTTPError, RuntimeError):  # or its client has been closed
            for gateway in self.gateways:
                if gateway.up:
                    listed = (await gateway.now.get("/v1/workers"))["workers"]
                    if wanted - {each["url"] for each in listed if each["state"] == "ready"}:
                        return False
            return True
        return False

    async def upset(self, seed: int, length_s: float) -> None:
        """Workers have their outages beside those of the rest."""
        until_s = self.age_s + length_s
        async with asyncio.TaskGroup() as group:
            kinds = self.gateways, self.gateways, [self.redis]
            group.create_task(self._upset(random.Random(f"gateways {seed}"), kinds, until_s))
            group.create_task(
                self._upset(random.Random(f"workers {seed}"), [self.workers], until_s)
            )

    async def freeze_each_gateway(self) -> None:
        """So that processes which have lost and taken calls are there to be searched for leaks."""
        for gateway in self.gateways:
            print(f"{self.age_s:7.1f} s  {gateway.name}: freeze, {_LOSING_S:.1f} s", flush=True)
            await gateway.suffer("freeze", _LOSING_S)
            await asyncio.sleep(_CALM_S[0])
            await until(self.is_whole, "the gateways to find their workers")

    async def _upset(
        self, rng: random.Random, kinds: Sequence[Sequence[Member[Any]]], until_s: float
    ) -> None:
        while True:
            await asyncio.sleep(rng.uniform(*_CALM_S))
            await until(self.is_whole, "the gateways to find their workers")
            if self.age_s >= until_s:
                return
            kind = rng.choice(kinds)
            async with asyncio.TaskGroup() as group:
                for member in rng.sample(kind, rng.randint(1, max(len(kind) - 1, 1))):
                    way, away_s = rng.choice(_WAYS), rng.uniform(*_AWAY_S)
                    print(f"{self.age_s:7.1f} s  {member.name}: {way}, {away_s:.1f} s", flush=True)
                    self.suffered[f"{member.name.split('-')[0]}: {way.split()[0]}"] += 1
                    group.create_task(member.suffer(way, away_s))
