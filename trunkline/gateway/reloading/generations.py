"""Knows which generation each call has, and closes an old one when its last call is done."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Collection

from trunkline.gateway.reloading.generation import Generation

CallIds = Callable[[], Collection[str]]

_POLL_S = 0.5


class Generations:
    """The `current` generation, and the older ones that calls still have."""

    def __init__(self, first: Generation) -> None:
        self.current = first
        self.garbage = asyncio.Event()  # only a full collection frees an old one's modules
        self._kept: dict[str, Generation] = {}  # by call
        self._retiring: dict[Generation, asyncio.Task[None]] = {}

    def of(self, call_id: str) -> Generation:
        return self._kept.get(call_id, self.current)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            await self.current.connect()
            yield
        finally:
            for task in self._retiring.values():
                task.cancel()
            await asyncio.gather(*(each.aclose() for each in (self.current, *self._retiring)))

    def switch(self, new: Generation, live: CallIds, unfinished: CallIds) -> None:
        """Makes `new` current. Calls that are `unfinished` still have events or an analysis due."""
        old, self.current = self.current, new
        calls = {*live(), *unfinished()} - self._kept.keys()
        self._kept |= dict.fromkeys(calls, old)
        self._retiring[old] = asyncio.create_task(self._retire(old, calls, live, unfinished))

    async def _retire(
        self, old: Generation, calls: set[str], live: CallIds, unfinished: CallIds
    ) -> None:
        for waited_for, close in ((live, old.disconnect), (unfinished, old.aclose)):
            while not calls.isdisjoint(waited_for()):
                await asyncio.sleep(_POLL_S)
            await close()
        for call_id in calls:
            del self._kept[call_id]
        del self._retiring[old]
        self.garbage.set()
