"""The thread that runs the voice: take requests, do one pass, send its audio, and again."""

import contextlib
import queue
import time
from collections.abc import Callable, Sequence

from trunkline.contracts import wire
from trunkline.inference.scheduling.benchmark import BenchmarkStream
from trunkline.inference.scheduling.scheduler import Scheduler
from trunkline.inference.voices.health_check import CheckedVoice
from trunkline.inference.voices.interfaces import Chunk, Due, Voice

Peer = Callable[[bytes], None]
"""Sends one frame to one gateway, from any thread."""
Request = wire.Speak | wire.Playout | wire.Cancel | wire.Release

_IDLE_S = 0.25
_OVERDUE_S = 1.0
_PART = 48  # chunks, which take a few milliseconds to check and resample


class VoiceLoop:
    """Queues requests from any thread, and runs scheduler and voice where `run` is called."""

    def __init__(self, voice: Voice, scheduler: Scheduler[Peer]) -> None:
        self.busy_since_s: float | None = None
        self._waiting: list[Due] = []
        self._voice = voice
        self._scheduler = scheduler
        self._inbox: queue.SimpleQueue[tuple[Peer, Sequence[Request], float]] = queue.SimpleQueue()
        self._running = True

    @property
    def available(self) -> bool:
        return self._voice.available

    @property
    def failing(self) -> bool:
        return isinstance(self._voice, CheckedVoice) and self._voice.failing

    @property
    def problem(self) -> str:
        """Why the voice last failed, if it says."""
        return self._voice.cause if isinstance(self._voice, CheckedVoice) else ""

    @property
    def overdue(self) -> bool:
        """Whether this pass has taken far longer than its whole sentence should."""
        since_s, first = self.busy_since_s, self._waiting[:1]
        if not since_s or (taken_s := time.monotonic() - since_s) < _OVERDUE_S:
            return False
        speech_s = self._scheduler.speech_s(first[0].key) if first else 0
        return taken_s * self._voice.streams(1) >= 2 * speech_s

    @property
    def streams(self) -> int:
        return len(self._scheduler)

    @property
    def bad_audio(self) -> dict[str, int]:
        return self._scheduler.bad_audio

    def submit(self, peer: Peer, requests: Sequence[Request]) -> None:
        self._inbox.put((peer, requests, time.monotonic()))

    def stop(self) -> None:
        self._running = False

    def run(self) -> None:
        worked = False
        while self._running:
            self._take_requests(wait_s=0 if worked else _IDLE_S)
            self.busy_since_s = now_s = time.monotonic()
            self._waiting = waiting = self._scheduler.plan(now_s)
            worked = self._voice.advance(waiting, self._emit)
            self._emit([])
            self.busy_since_s = None

    def _take_requests(self, wait_s: float) -> None:
        with contextlib.suppress(queue.Empty):
            self._apply(*self._inbox.get(timeout=wait_s))
        for _ in range(self._inbox.qsize()):
            self._apply(*self._inbox.get())

    def _apply(self, peer: Peer, requests: Sequence[Request], arrived_s: float) -> None:
        for request in requests:
            match request:
                case wire.Playout():
                    self._scheduler.playout(peer, request, arrived_s)
                case wire.BenchmarkSpeak():
                    stream = BenchmarkStream(request, self._voice, arrived_s)
                    self._scheduler.add(peer, stream)
                case wire.Speak():
                    self._scheduler.speak(peer, request, arrived_s)
                case wire.Cancel():
                    self._scheduler.cancel(peer, request.stream)
                case wire.Release():
                    self._scheduler.release(peer, request.lease)

    def _emit(self, chunks: Sequence[Chunk]) -> None:
        """Sends a pass's audio in parts, so that the most urgent does not wait for all the rest."""
        for start in range(0, len(chunks) or 1, _PART):
            self._scheduler.deliver(chunks[start : start + _PART])
            for peer, messages in self._scheduler.take_outbox().items():
                peer(wire.encode(messages))
