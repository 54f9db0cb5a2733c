"""Names an `async` function of the user's that blocks the event loop, and so every call."""

import asyncio
import contextvars
import functools
import logging
import threading
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Generator
from typing import Any

log = logging.getLogger(__name__)

_TOO_LONG_S, _STUCK_S = 0.1, 2.0
_MEND = "Await what is slow, or make it a plain def, which gets a thread of its own."

blocks: Counter[str] = Counter()
"""How often each function has blocked, by its name."""
_running: list[tuple[str, float]] = []
_tool: contextvars.ContextVar[str] = contextvars.ContextVar("tool", default="")


async def watched(work: Awaitable[object], name: str) -> object:
    """Awaits `work`, and times each stretch that it, or a task of its, runs between two waits."""
    _start_watchdog()
    if not (loop := asyncio.get_running_loop()).get_task_factory():
        loop.set_task_factory(_new_task)
    token = _tool.set(name)
    try:
        return await (_Timed(work, name) if isinstance(work, Coroutine) else work)
    finally:
        _tool.reset(token)


def _new_task(loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> asyncio.Task[Any]:
    name = _tool.get()
    return asyncio.Task(_Timed(work, name) if name else work, loop=loop, **options)


class _Timed(Coroutine[Any, Any, Any], Generator[Any, Any, Any]):
    """Stands in for a coroutine."""

    def __init__(self, work: Coroutine[Any, Any, Any], name: str) -> None:
        self._work, self._name = work, name

    def __getattr__(self, name: str) -> Any:  # such as cr_frame, which anyio reads
        return getattr(self._work, name)

    def __await__(self) -> Generator[Any, Any, Any]:
        return self

    def send(self, value: Any) -> Any:
        return self._step(self._work.send, value)

    def throw(self, *error: Any) -> Any:
        return self._step(self._work.throw, *error)

    def close(self) -> None:
        self._work.close()

    def _step(self, resume: Callable[..., Any], *arguments: Any) -> Any:
        name = self._name
        _running.append((name, started_s := time.perf_counter()))
        try:
            return resume(*arguments)
        finally:
            _running.pop()
            if (taken_s := time.perf_counter() - started_s) > _TOO_LONG_S:
                blocks[name] += 1
                log.warning("The tool %s held up every call for %.1f s. %s", name, taken_s, _MEND)


@functools.cache
def _start_watchdog() -> None:
    """For a function that never returns."""

    def watch() -> None:
        told = None
        while True:
            time.sleep(_STUCK_S)
            for step in _running[-1:]:
                if step is not told and time.perf_counter() > step[1] + _STUCK_S:
                    told = step
                    log.warning("The tool %s is holding up every call. %s", step[0], _MEND)

    threading.Thread(target=watch, name="blocking tools", daemon=True).start()
