"""One call's `Speech`: a voice and a recogniser, on whichever workers are healthy just now."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterator

from trunkline.agent.interfaces import MOST_MOVES, SpeechError, SpeechMovedError, SpeechStream
from trunkline.common.tasks import first_of
from trunkline.contracts import wire
from trunkline.gateway.workers.lease import (
    DeferredSpeechStream,
    WorkerDuplexStream,
    WorkerLease,
    WorkerSpeechStream,
)
from trunkline.gateway.workers.needs import DUPLEX, Needs, Speakers
from trunkline.gateway.workers.worker_pool import WorkerPool

log = logging.getLogger(__name__)

_CHECK_S = 0.1
_LAST_CHECKS = 10  # for room, or for the same worker to be reached again
_SETTLE_S = 30  # the slowness may come from what the call asks, and would then follow it about


class CallSpeech:
    """One call's leases. A `duplex` call cannot move, and has only its worker's models."""

    def __init__(self, pool: WorkerPool, needs: Needs) -> None:
        self.language = ""
        self.closed = asyncio.Event()
        self._pool, self._needs, self._duplex = pool, needs, needs.roles == DUPLEX
        self._speakers = needs.speakers  # until a hand-over brings another voice
        self._assigning, self._changed_voice = asyncio.Lock(), asyncio.Event()
        self._roles: dict[str, WorkerLease] = {}
        self._held: list[WorkerLease] = []
        self._settled_until_s = 0.0

    @property
    def worker(self) -> str:
        """The name of the worker that speaks."""
        return self._roles["duplex" if self._duplex else "speak"].link.welcome.worker

    @property
    def speaks(self) -> bool:
        return "speak" in self._roles and not self.closed.is_set()

    @property
    def hears(self) -> bool:
        return "transcribe" in self._roles

    @property
    def shortage(self) -> str:
        """Why `open` has failed."""
        return self._pool.shortage_for(self._needs)

    async def open(self) -> bool:
        for role in self._needs.roles:
            if not await self._assign(role, self._speakers, insist=True):
                self._give_up()
                return False
        if self._duplex:
            self._roles = dict.fromkeys(self._held[0].link.welcome.capabilities, self._held[0])
        self.language = self._roles.get("transcribe", self._held[0]).link.welcome.language
        return True

    def close(self) -> None:
        self.closed.set()
        while self._held:
            self._held.pop().release()

    async def fail_over(self, moved: Callable[[str], None]) -> None:
        """Moves off any worker in trouble. Closes when one has failed and no other has room."""
        checks = 0
        while checks <= _LAST_CHECKS:
            if all(
                lease in self._roles.values() and not lease.link.degraded for lease in self._held
            ):
                checks = 0
                troubles = (lease.link.troubled.wait() for lease in self._held)
                await first_of(self._changed_voice.wait(), *troubles)
            if self._changed_voice.is_set():
                self._changed_voice.clear()
                moved(self.worker)
            if not self._duplex and await self._move():
                self._pool.moves += 1
                moved(self.worker)
            self._release_unused()
            fatal = ("lost",) if self._duplex else ("lost", "no_model")
            checks += any(lease.link.trouble in fatal for lease in self._held)
            await asyncio.sleep(_CHECK_S)
        self._give_up()

    @contextlib.contextmanager
    def speak(
        self,
        text: str,
        rate_hz: int,
        credit: int,
        due_s: float,
        fixed: bool,
        *,
        speaker: str | None,
        language: str,
    ) -> Iterator[SpeechStream]:
        """Speaks on a worker that has this voice. After a hand-over, that may take a move."""

        speakers = self._speakers if speaker in self._speakers else (speaker,)

        def begin() -> WorkerSpeechStream:
            lease, self._speakers = self._lease("speak"), speakers
            request = lease.speak(text, rate_hz, credit, due_s, fixed, None, speaker, language)
            return stack.enter_context(request)

        async def move_and_begin() -> WorkerSpeechStream:
            if not await self._assign("speak", speakers, insist=True):
                raise SpeechError(f"no worker with room has the voice {speaker!r}")
            if self._speakers != speakers:  # or another request has seen to it
                log.info("The call has moved to worker %s for the voice %s", self.worker, speaker)
            self._changed_voice.set()
            return begin()

        with contextlib.ExitStack() as stack:
            has_it = self._lease("speak").link.serves("speak", speakers)
            yield begin() if has_it else DeferredSpeechStream(move_and_begin)

    def converse(
        self, order: wire.Converse
    ) -> contextlib.AbstractContextManager[WorkerDuplexStream]:
        return self._lease("duplex").converse(order)

    async def transcribe(
        self, pcm: bytes, *, language: str | None, hint: wire.Hint = wire.NO_HINT
    ) -> wire.Transcript:
        for _ in range(MOST_MOVES):
            with contextlib.suppress(SpeechMovedError):
                return await self._lease("transcribe").transcribe(pcm, language, hint)
        return await self._lease("transcribe").transcribe(pcm, language, hint)

    def _lease(self, role: str) -> WorkerLease:
        if self.closed.is_set() or role not in self._roles:
            raise SpeechError("no worker is left")
        return self._roles[role]

    def _give_up(self) -> None:
        if self._pool.lacks(self._speakers):
            voices = " and ".join(map(repr, filter(None, self._speakers)))
            log.warning("A call cannot be served: no worker has the voice %s", voices)
        self.close()

    async def _move(self) -> bool:
        troubles, now_s = {}, asyncio.get_running_loop().time()
        settled = now_s < self._settled_until_s
        for role, old in list(self._roles.items()):
            trouble = old.link.trouble if settled else old.link.degraded
            if trouble and await self._assign(role, self._speakers, False, trouble == "slow"):
                troubles[old.link.welcome.worker] = trouble, self._roles[role].link.welcome.worker
                if trouble == "slow":
                    self._settled_until_s = now_s + _SETTLE_S
        for worker, (trouble, successor) in troubles.items():
            log.info("The call has moved from worker %s (%s) to %s", worker, trouble, successor)
        return bool(troubles)

    async def _assign(
        self, role: str, speakers: Speakers, insist: bool, skip_slow: bool = False
    ) -> bool:
        async with self._assigning:
            fit = (h for h in self._held if not (h.link.degraded if skip_slow else h.link.trouble))
            lease = next((each for each in fit if each.link.serves(role, speakers)), None)
            if not lease and (lease := await self._pool.lease(role, insist, skip_slow, speakers)):
                self._held.append(lease)
            if lease:
                self._roles[role] = lease
            return bool(lease)

    def _release_unused(self) -> None:
        """Releases replaced leases. A worker that is only stopping may finish its streams."""
        for lease in set(self._held) - set(self._roles.values()):
            if not (lease.streams and lease.link.degraded in (None, "stopping")):
                self._held.remove(lease)
                lease.release()
