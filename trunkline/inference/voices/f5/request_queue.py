"""Lets a few requests at a time go to a server, earliest deadline first."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

_T = TypeVar("_T")


class RequestQueue:
    """A semaphore for requests, whose waiters go in order of deadline."""

    def __init__(self, at_once: int) -> None:
        self._at_once = at_once
        self._waiting: dict[asyncio.Event, float] = {}
        self._going: dict[asyncio.Event, asyncio.Task[Any] | None] = {}

    async def run(self, deadline_s: float, request: Callable[[], Coroutine[Any, Any, _T]]) -> _T:
        """Sends a request in its turn, which it keeps if cancelled: the server goes on with it."""
        self._waiting[turn := asyncio.Event()] = deadline_s
        self._admit()
        try:
            await turn.wait()
        except asyncio.CancelledError:
            self._leave(turn)
            raise
        self._going[turn] = task = asyncio.create_task(request())
        task.add_done_callback(lambda _: self._leave(turn))
        return await asyncio.shield(task)

    def _leave(self, turn: asyncio.Event) -> None:
        self._waiting.pop(turn, None)
        if (task := self._going.pop(turn, None)) and not task.cancelled():
            task.exception()  # which nobody may be left to ask for
        self._admit()

    def _admit(self) -> None:
        while self._waiting and len(self._going) < self._at_once:
            turn = min(self._waiting, key=self._waiting.__getitem__)
            del self._waiting[turn]
            self._going[turn] = None
            turn.set()
