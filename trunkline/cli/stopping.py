"""What signals mean to a server: SIGTERM drains it; SIGINT, or a second one, stops it at once."""

import asyncio
import contextlib
import signal
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from trunkline.common.event_loop import EventLoop
from trunkline.common.tasks import in_time


class Stopping:
    """Runs a server until a signal stops it."""

    def __init__(self, drain_s: float) -> None:
        self._drain_s = drain_s
        self._terminated: asyncio.Event | None = None  # until there is something to drain
        self._leaving = False  # a signal must not cut the teardown short

    async def wait(self, drain: Callable[[], Awaitable[None]]) -> None:
        """Waits for SIGTERM, and then for `drain`, up to the limit."""
        self._terminated = asyncio.Event()
        await self._terminated.wait()
        with contextlib.suppress(TimeoutError):
            await in_time(drain(), self._drain_s)
        self._leaving = True

    def run(self, work: Coroutine[Any, Any, None]) -> None:
        runner = asyncio.Runner(loop_factory=EventLoop)
        with runner, contextlib.suppress(asyncio.CancelledError):
            task = (loop := runner.get_loop()).create_task(work)
            for number in (signal.SIGINT, signal.SIGTERM):
                loop.add_signal_handler(number, self._signalled, number, task)
            loop.run_until_complete(task)

    def _signalled(self, number: int, task: asyncio.Task[None]) -> None:
        if number == signal.SIGTERM and self._terminated and not self._terminated.is_set():
            self._terminated.set()
        elif not (task.cancelling() or self._leaving):
            task.cancel()
