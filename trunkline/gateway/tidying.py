"""Gives the memory of ended calls back."""

import asyncio
import ctypes
import gc

_EVERY_S = 10


async def keep_tidy() -> None:
    """A call is a cycle of objects, and Python would let hundreds pile up before it looked."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # glibc keeps what is freed
    gc.freeze()  # so that a collection need not look through the libraries' objects
    while True:
        await asyncio.sleep(_EVERY_S)
        gc.collect()
        if trim:
            trim(0)
