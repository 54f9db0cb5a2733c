"""Runs Python's full garbage collections at moments when no reply can run dry for it.

One stops the control process for 2 or 3 ms a call, and speech passes through that process. So a new
reply gets a longer cushion beforehand, and the worker keeps those that are playing as far ahead.
"""

import asyncio
import contextlib
import gc
import sys
import time
from collections.abc import Callable, Iterable, Iterator

from trunkline.gateway.workers.cushion import MOST_S, Cushion

_EVERY_S = 30
_NOTICE_S = 0.4  # at least, in which the replies that are playing get further ahead
_CATCH_UP_S = 0.1
_NEVER = 2**30
_FIRST_S_PER_BLOCK = 0.6e-6  # as on a busy virtual Xeon
_TELLING_S = 0.05  # a shorter pause says little about a longer one
_SAFETY = 1.8  # when many calls have just ended, freeing them takes that much longer
_MARGIN_S = 0.1  # the messages that have piled up take their time too
_LONGEST_CUSHION_S = 1.0  # a stream's first credit allows no more


class PauseForecast:
    """Tells how long a collection will take from the memory that has been allocated since start."""

    def __init__(self, blocks_at_start: int) -> None:
        self._start, self._s_per_block = blocks_at_start, _FIRST_S_PER_BLOCK

    def cushion_s(self, blocks: int) -> float:
        pause_s = self._s_per_block * (blocks - self._start)
        return min(max(_SAFETY * pause_s + _MARGIN_S, MOST_S), _LONGEST_CUSHION_S)

    def note(self, blocks: int, pause_s: float) -> None:
        if pause_s > _TELLING_S and blocks > self._start:
            self._s_per_block = pause_s / (blocks - self._start)
        else:
            self._s_per_block = min(self._s_per_block, _FIRST_S_PER_BLOCK)


@contextlib.contextmanager
def no_full_collections() -> Iterator[None]:
    """The short collections go on, and `gc.collect` still makes a full one."""
    young, middle, full = gc.get_threshold()
    gc.set_threshold(young, middle, _NEVER)
    try:
        yield
    finally:
        gc.set_threshold(young, middle, full)


async def collect_with_notice(
    cushions: Callable[[], Iterable[Cushion]], wanted: asyncio.Event | None = None
) -> None:
    """Takes the full collections over from the interpreter, which goes on with the short ones.

    Setting `wanted` asks for one, since the interpreter counts objects and not their size.
    """
    full = gc.get_threshold()[2]
    forecast = PauseForecast(sys.getallocatedblocks())
    with no_full_collections():
        while True:
            await asyncio.sleep(_EVERY_S)
            if wanted and wanted.is_set():
                wanted.clear()
            elif gc.get_count()[2] < full:
                continue
            await _collect(cushions(), forecast)


async def _collect(cushions: Iterable[Cushion], forecast: PauseForecast) -> None:
    cushion_s = forecast.cushion_s(blocks := sys.getallocatedblocks())
    with contextlib.ExitStack() as stack:
        for cushion in cushions:
            stack.enter_context(cushion.held_at(cushion_s))
        await asyncio.sleep(max(_NOTICE_S, cushion_s))
        began_s = time.monotonic()
        gc.collect()
        forecast.note(blocks, time.monotonic() - began_s)
        await asyncio.sleep(_CATCH_UP_S)
