"""An event loop on which a stuck DNS resolver holds up no other work.

asyncio looks names up in its default executor: a few threads, which also save records, and which
the exit waits for. Every client library goes through the loop, so this one class covers them all.
"""

import asyncio
import contextlib
import copy
import socket
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar, TypeVarTuple

from cachetools import LRUCache

T = TypeVar("T")
Ts = TypeVarTuple("Ts")
_Query = tuple[Callable[..., Any], tuple[Any, ...]]  # a function of `socket`, and its arguments

MAX_LOOK_UPS = 128
"""Threads for new queries, and as many for those that have been answered before."""
_MAX_REMEMBERED = 4096


def run(work: Coroutine[Any, Any, T]) -> T:
    """`asyncio.run`, on an `EventLoop`."""
    with asyncio.Runner(loop_factory=EventLoop) as runner:
        return runner.run(work)


class EventLoop(asyncio.SelectorEventLoop):
    """Gives each look-up a daemon thread, which all who ask the same meanwhile share.

    A look-up cannot be cancelled, so its thread outlives a caller's timeout. A peer can name any
    number of hosts, and those must not take the threads of the names that we depend on.
    """

    def __init__(self) -> None:
        super().__init__()
        self._look_ups: dict[_Query, asyncio.Future[Any]] = {}
        self._answered = LRUCache[_Query, bool](_MAX_REMEMBERED)
        self._room_for_new = asyncio.Semaphore(MAX_LOOK_UPS)
        self._room_for_answered = asyncio.Semaphore(MAX_LOOK_UPS)

    async def getaddrinfo(
        self,
        host: Any,
        port: Any,
        *,
        family: int = 0,
        type: int = 0,
        proto: int = 0,
        flags: int = 0,
    ) -> Any:
        return await self._look_up((socket.getaddrinfo, (host, port, family, type, proto, flags)))

    def run_in_executor(self, executor: Any, func: Callable[[*Ts], Any], *args: *Ts) -> Any:
        query: _Query = (func, args)
        if query[0] is socket.gethostbyname:  # with which aioice finds a STUN server
            return self.create_task(self._look_up(query))
        return super().run_in_executor(executor, func, *args)

    async def _look_up(self, query: _Query) -> Any:
        if query not in self._look_ups:
            room = self._room_for_answered if query in self._answered else self._room_for_new
            await room.acquire()
            if query in self._look_ups:  # another caller got room first
                room.release()
            else:
                self._start(query, room)
        return copy.copy(await asyncio.shield(self._look_ups[query]))

    def _start(self, query: _Query, room: asyncio.Semaphore) -> None:
        (function, arguments), answer = query, self.create_future()

        def ask() -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                try:
                    self.call_soon_threadsafe(answer.set_result, function(*arguments))
                except Exception as error:
                    self.call_soon_threadsafe(answer.set_exception, error)

        def finished(_: object) -> None:
            del self._look_ups[query]
            room.release()
            if not answer.exception():
                self._answered[query] = True

        self._look_ups[query] = answer
        answer.add_done_callback(finished)
        try:
            threading.Thread(target=ask, name="look-up", daemon=True).start()
        except RuntimeError as error:  # the system has no thread to spare
            answer.set_exception(socket.gaierror(socket.EAI_AGAIN, str(error)))
