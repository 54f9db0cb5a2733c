"""Runs a model's requests to its server away from the model's own thread."""

import asyncio
import contextlib
import logging
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from trunkline.common.event_loop import EventLoop

log = logging.getLogger(__name__)

_PROBE_S, LONGEST_BACKOFF_S = 1.0, 8.0
_MOST_MISSES = 3  # since its calls are then moved or ended
_T = TypeVar("_T")


class RequestLoop:
    """A thread with an event loop, which also probes whether the server is `available`."""

    def __init__(self, name: str) -> None:
        self.available = True
        self._name, self._loop = name, EventLoop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="network", daemon=True)
        self._thread.start()

    def submit(self, work: Coroutine[Any, Any, _T]) -> Future[_T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def watch(self, healthy: Callable[[], Awaitable[bool]]) -> None:
        """Keeps `available` up to date, so that no call is taken which could not be served.

        `healthy` is called every second, and ever less often while the server is away.
        """

        async def probe() -> None:
            misses, pause_s = 0, _PROBE_S
            while True:
                misses += 1
                with contextlib.suppress(Exception):  # or it would never be asked again
                    misses = 0 if await healthy() else misses
                if misses == _MOST_MISSES:
                    log.warning("%s is away. No new calls are taken.", self._name)
                self.available = misses < _MOST_MISSES
                pause_s = _PROBE_S if self.available else min(2 * pause_s, LONGEST_BACKOFF_S)
                await asyncio.sleep(pause_s)

        self.submit(probe())

    def close(self) -> None:
        if not self._loop.is_closed():
            self.submit(_hang_up()).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()


async def _hang_up() -> None:
    """Cancels the requests, and lets them close their connections."""
    if requests := asyncio.all_tasks() - {asyncio.current_task()}:
        for request in requests:
            if not request.cancelling():
                request.cancel()
        await asyncio.wait(requests, timeout=1)
