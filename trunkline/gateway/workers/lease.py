"""A call's lease on a worker, and the streams that it opens there."""

import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator

import msgspec

from trunkline.agent.interfaces import SpeechError, SpeechMovedError
from trunkline.common.prose.languages import base_language
from trunkline.common.tasks import in_time
from trunkline.contracts import wire
from trunkline.gateway.workers.cushion import AT_RISK_S
from trunkline.gateway.workers.worker_link import Inbox, WorkerLink
from trunkline.media.audio.playout_buffer import CUSHION_S, REPORT_S

_LEASE_S = 2
_TRANSCRIPT_S = 30
_REFILL_S = 2 * REPORT_S  # played between two reports, and while what they allow is made


class WorkerLease:
    """Room for one call on one worker, under which the call's requests are made."""

    def __init__(self, link: WorkerLink, number: int) -> None:
        self.link, self._number = link, number
        link.leases += 1
        self.streams: set[Inbox] = set()
        self._released = False

    @classmethod
    async def on(cls, link: WorkerLink, duplex: bool = False) -> "WorkerLease | None":
        """Asks the worker for a lease. Returns None if it refuses, or does not answer in time."""
        with link.inbox(link.asking) as (number, inbox):
            lease, answer = cls(link, number), None
            link.send(wire.Lease(number, duplex))
            try:
                with contextlib.suppress(TimeoutError):
                    answer = await in_time(inbox.get(), 0 if link.trouble else _LEASE_S)
            finally:
                if not (granted := answer == wire.Leased(number, True)):
                    lease.release()  # in case it is granted too late
            return lease if granted else None

    def release(self) -> None:
        """Gives the room back. Streams that are still open end with `SpeechMovedError`."""
        if not self._released:
            self._released = True
            self.link.leases -= 1
            self.link.send(wire.Release(self._number))
            for inbox in self.streams:
                inbox.put_nowait(None)

    def speak(
        self,
        text: str,
        rate_hz: int,
        credit: int,
        due_s: float,
        fixed: bool = False,
        seed: int | None = None,
        speaker: str | None = None,
        language: str | None = None,
    ) -> contextlib.AbstractContextManager["WorkerSpeechStream"]:
        fields = text, rate_hz, credit, due_s, seed, fixed, speaker
        language = language and base_language(language)
        return self.request_speech(wire.Speak(0, 0, *fields, language=language))

    @contextlib.contextmanager
    def request_speech(self, request: wire.Speak) -> Iterator["WorkerSpeechStream"]:
        with self._open(request) as (number, inbox):
            stream = WorkerSpeechStream(self.link, number, inbox, request)
            try:
                yield stream
            finally:
                if not stream.finished:
                    self.link.send(wire.Cancel(number))

    @contextlib.contextmanager
    def converse(self, request: wire.Converse) -> Iterator["WorkerDuplexStream"]:
        with self._open(request) as (number, inbox):
            try:
                yield WorkerDuplexStream(self.link, number, inbox)
            finally:
                self.link.send(wire.Cancel(number))

    async def transcribe(
        self, pcm: bytes, language: str | None = None, hint: wire.Hint = wire.NO_HINT
    ) -> wire.Transcript:
        return await self.request_transcript(wire.Transcribe(0, 0, pcm, 0, language, hint))

    async def request_transcript(self, request: wire.Transcribe) -> wire.Transcript:
        with self._open(request) as (number, inbox):
            answer = None
            try:
                answer = await in_time(inbox.get(), _TRANSCRIPT_S)
            except TimeoutError:
                raise SpeechError("no transcript came") from None
            finally:
                if answer is None:
                    self.link.send(wire.Cancel(number))
        if isinstance(answer, wire.Transcript):
            return answer
        raise _failure(answer)

    @contextlib.contextmanager
    def _open(self, request: wire.StreamRequest) -> Iterator[tuple[int, Inbox]]:
        """Sends the request with a new stream id and this lease's id in place of its own."""
        with self.link.inbox(self.streams) as (number, inbox):
            self.link.send(msgspec.structs.replace(request, stream=number, lease=self._number))
            yield number, inbox


class WorkerSpeechStream:
    """The audio of one `Speak` request, as the worker sends it."""

    def __init__(self, link: WorkerLink, number: int, inbox: Inbox, request: wire.Speak) -> None:
        self.finished = False
        self._link, self._number, self._inbox = link, number, inbox
        self._rate_hz = request.rate_hz
        # For how many more samples its gaps tell of the worker, which hurries only what is due.
        self._at_risk = 0 if request.due_s else min(AT_RISK_S * request.rate_hz, request.credit)
        self._came_s: float | None = None

    @property
    def cushion_s(self) -> float:
        return self._link.cushion.seconds

    def __aiter__(self) -> "WorkerSpeechStream":
        return self

    async def __anext__(self) -> bytes:
        """Waits for audio, until the link gives up on a worker whose heartbeats have stopped."""
        message = await self._inbox.get()
        if isinstance(message, wire.Audio):
            if self._at_risk > 0:
                self._note_arrival(len(message.pcm) // 2)
            return message.pcm
        self.finished = True
        raise StopAsyncIteration if isinstance(message, wire.Done) else _failure(message)

    def report(self, position: int, credit: int, due_s: float, paused: bool = False) -> None:
        if reserve_s := self._link.cushion.held_s:
            credit = max(credit, position + int((reserve_s + _REFILL_S) * self._rate_hz))
        self._link.send(wire.Playout(self._number, position, credit, due_s, paused, reserve_s))
        if paused or due_s:
            self._at_risk = 0

    def _note_arrival(self, samples: int) -> None:
        before_s, self._came_s = self._came_s, time.monotonic()
        if before_s is not None:
            self._link.cushion.note_gap(self._came_s - before_s, self._came_s)
        self._at_risk -= samples


class DeferredSpeechStream:
    """The audio of a `Speak` request that is made only once a worker has been found for it."""

    def __init__(self, begin: Callable[[], Awaitable[WorkerSpeechStream]]) -> None:
        self._begin = begin
        self._stream: WorkerSpeechStream | None = None
        self._reported: tuple[int, int, float, bool] | None = None

    @property
    def cushion_s(self) -> float:
        return self._stream.cushion_s if self._stream else CUSHION_S

    async def __aiter__(self) -> AsyncIterator[bytes]:
        self._stream = await self._begin()
        if self._reported:
            self._stream.report(*self._reported)
        async for pcm in self._stream:
            yield pcm

    def report(self, position: int, credit: int, due_s: float, paused: bool = False) -> None:
        self._reported = position, credit, due_s, paused
        if self._stream:
            self._stream.report(*self._reported)


class WorkerDuplexStream:
    """One call's session with a worker's duplex model."""

    def __init__(self, link: WorkerLink, number: int, inbox: Inbox) -> None:
        self._link, self._number, self._inbox = link, number, inbox

    async def __aiter__(self) -> AsyncIterator[wire.DuplexEvent]:
        while isinstance(message := await self._inbox.get(), wire.DuplexEvent):
            yield message
        if not isinstance(message, wire.Done):
            raise _failure(message)

    def hear(self, pcm: bytes) -> None:
        self._link.send(wire.Audio(self._number, pcm))

    def ask(self, reply: int, pcm: bytes, history: list[tuple[str, str]]) -> None:
        self._link.send(wire.CallerTurn(self._number, reply, pcm, history))

    def heard(self, reply: int, samples: int) -> None:
        self._link.send(wire.Heard(self._number, reply, samples))

    def result(self, call_id: str, output: str) -> None:
        self._link.send(wire.ToolResult(self._number, call_id, output))


def _failure(message: wire.Message | None) -> SpeechError:
    if isinstance(message, wire.Failed):
        return SpeechError(message.reason)
    return SpeechMovedError("its worker has gone")
