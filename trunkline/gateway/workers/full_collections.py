"""Runs Python's full garbage collections at moments when no reply can run dry for it.

With a few hundred calls, one stops the control process for about 100 ms, and speech passes through
that process. A reply that has just begun has less than that in hand.
"""

import asyncio
import contextlib
import gc
from collections.abc import Callable, Iterable

from trunkline.gateway.workers.cushion import Cushion

_EVERY_S = 30
_NOTICE_S = 0.4  # in which the replies that are playing get further ahead
_CATCH_UP_S = 0.1
_NEVER = 2**30


async def collect_with_notice(
    cushions: Callable[[], Iterable[Cushion]], wanted: asyncio.Event | None = None
) -> None:
    """Takes the full collections over from the interpreter, which goes on with the short ones.

    Setting `wanted` asks for one, since the interpreter counts objects and not their size.
    """
    young, middle, full = gc.get_threshold()
    gc.set_threshold(young, middle, _NEVER)
    try:
        while True:
            await asyncio.sleep(_EVERY_S)
            if wanted and wanted.is_set():
                wanted.clear()
            elif gc.get_count()[2] < full:
                continue
            with contextlib.ExitStack() as stack:
                for cushion in cushions():
                    stack.enter_context(cushion.at_its_longest())
                await asyncio.sleep(_NOTICE_S)
                gc.collect()
                await asyncio.sleep(_CATCH_UP_S)
    finally:
        gc.set_threshold(young, middle, full)
