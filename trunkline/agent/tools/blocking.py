"""Names an `async` function of the user's that blocks the event loop, and so every call."""

import functools
import logging
import threading
import time
import types
from collections import Counter
from collections.abc import Awaitable, Generator
from typing import Any

log = logging.getLogger(__name__)

_TOO_LONG_S, _STUCK_S = 0.1, 2.0
_MEND = "Await what is slow, or make it a plain def, which gets a thread of its own."

blocks: Counter[str] = Counter()
"""How often each function has blocked, by its name."""
_running: list[tuple[str, float]] = []


@types.coroutine
def watched(work: Awaitable[object], name: str) -> Generator[Any, Any, object]:
    """Awaits `work`, and times each stretch that it runs between two waits."""
    _start_watchdog()
    steps = work.__await__()
    resume = functools.partial(steps.send, None)
    while True:
        _running.append((name, started_s := time.perf_counter()))
        try:
            waited_for = resume()
        except StopIteration as end:
            return end.value
        finally:
            _running.pop()
            if (taken_s := time.perf_counter() - started_s) > _TOO_LONG_S:
                blocks[name] += 1
                log.warning("The tool %s held up every call for %.1f s. %s", name, taken_s, _MEND)
        try:
            resume = functools.partial(steps.send, (yield waited_for))
        except BaseException as error:
            resume = functools.partial(steps.throw, error)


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
