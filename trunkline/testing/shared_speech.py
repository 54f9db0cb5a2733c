"""Keeps the simulated callers' models loaded from one test to the next."""

import asyncio
import atexit
import contextlib
import threading
from collections.abc import AsyncIterator, Collection, Coroutine
from typing import Any, TypeVar

from trunkline.common.event_loop import EventLoop
from trunkline.sim.speech import VOICES, CallerSpeech, own_speech

T = TypeVar("T")


class SharedSpeech:
    """An event loop that lasts as long as the process, and the workers that belong to it.

    It has its own thread, since a test may be running a loop too.
    """

    def __init__(self) -> None:
        self._loop, self._loading = EventLoop(), asyncio.Lock()
        self._holders: list[asyncio.Task[None]] = []
        self._speech: CallerSpeech | None = None
        self._voices: set[str] = set()
        threading.Thread(target=self._loop.run_forever, name="simulate", daemon=True).start()
        atexit.register(lambda: self.run(self._close()))

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        outcome = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return outcome.result()
        finally:
            outcome.cancel()  # after Ctrl-C, or a test's time limit

    @contextlib.asynccontextmanager
    async def open(self, voices: Collection[str]) -> AsyncIterator[CallerSpeech]:
        """Loads only what no earlier scenario has needed."""
        async with self._loading:
            if not self._speech:
                first = set(voices) or {VOICES["john"]}
                self._speech, self._voices = (
                    await self._start(own_speech(first, careful=True)),
                    first,
                )
            if new := set(voices) - self._voices:
                other = await self._start(own_speech(new, hears=False))
                self._speech.others |= dict.fromkeys(new, other)
                self._voices |= new
        yield self._speech

    async def _start(
        self, opening: contextlib.AbstractAsyncContextManager[CallerSpeech]
    ) -> CallerSpeech:
        """Each is held by a task of its own, as its task groups must outlive this test's."""
        ready = asyncio.Future[CallerSpeech]()

        async def hold() -> None:
            async with opening as speech:
                ready.set_result(speech)
                await asyncio.Event().wait()

        self._holders.append(holder := asyncio.create_task(hold()))
        waits: list[asyncio.Future[Any]] = [ready, holder]
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        if holder.done():
            holder.result()
        return ready.result()

    async def _close(self) -> None:
        for holder in self._holders:
            holder.cancel()
        await asyncio.gather(*self._holders, return_exceptions=True)


SHARED = SharedSpeech()  # made under the import's lock, since tests may call from several threads
