"""Lets a few requests at a time go to a server, earliest deadline first."""

import asyncio
import contextlib
from collections.abc import AsyncIterator


class Turns:
    def __init__(self, at_once: int) -> None:
        self._at_once = at_once
        self._waiting: dict[asyncio.Event, float] = {}
        self._going: set[asyncio.Event] = set()

    @contextlib.asynccontextmanager
    async def take(self, deadline_s: float) -> AsyncIterator[None]:
        self._waiting[turn := asyncio.Event()] = deadline_s
        try:
            self._admit()
            await turn.wait()
            yield
        finally:
            self._waiting.pop(turn, None)
            self._going.discard(turn)
            self._admit()

    def _admit(self) -> None:
        while self._waiting and len(self._going) < self._at_once:
            turn = min(self._waiting, key=self._waiting.__getitem__)
            del self._waiting[turn]
            self._going.add(turn)
            turn.set()
