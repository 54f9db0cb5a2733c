"""What signals mean to a server: SIGTERM drains it; SIGINT, or a second one, stops it at once."""

import asyncio
import contextlib
import signal
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from trunkline.common.tasks import in_time

Drain = Callable[[], Awaitable[None]]


class Stopping:
    def __init__(self, drain_s: float) -> None:
        self._drain_s = drain_s
        self._told: asyncio.Event | None = None  # until there is something to drain
        self._leaving = False  # a signal must not cut the teardown short

    async def wait(self, drain: Drain) -> None:
        """Returns when the server should go."""
        self._told = asyncio.Event()
        await self._told.wait()
        with contextlib.suppress(TimeoutError):
            await in_time(drain(), self._drain_s)
        self._leaving = True

    def run(self, work: Coroutine[Any, Any, None]) -> None:
        asyncio.run(self._run(work))

    async def _run(self, work: Coroutine[Any, Any, None]) -> None:
        def signalled(number: int) -> None:
            if number == signal.SIGTERM and self._told and not self._told.is_set():
                self._told.set()
            elif not (task.cancelling() or self._leaving):
                task.cancel()

        task = asyncio.ensure_future(work)
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, signalled, number)
        with contextlib.suppress(asyncio.CancelledError):
            await task
