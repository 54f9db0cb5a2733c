"""The thread that runs the recogniser, earliest deadline first."""

import logging
import threading
import time
from collections import defaultdict
from dataclasses import dataclass

from trunkline.common.errors import TrunklineError
from trunkline.contracts import wire
from trunkline.inference.gpu.devices import require_live_gpu
from trunkline.inference.recognizers.interfaces import Recognizer, Utterance
from trunkline.inference.scheduling.live_capacity import LiveCapacity
from trunkline.inference.scheduling.voice_loop import Peer
from trunkline.media.audio.pcm import from_bytes, to_float

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class _Job:
    deadline_s: float
    peer: Peer
    request: wire.Transcribe

    @property
    def kind(self) -> tuple[bool, int | None, str | None, tuple[str, ...]]:
        """What a batch shares: a file or a fixed length is slow, and a language may fail."""
        request = self.request
        return request.due_s > 0, request.output_tokens, request.language, request.hint.languages

    @property
    def utterance(self) -> Utterance:
        request, samples = self.request, to_float(from_bytes(self.request.pcm))
        return Utterance(samples, request.language or "", request.hint, request.output_tokens)

    def ended_by(self, peer: Peer, order: wire.Cancel | wire.Release) -> bool:
        meant = wire.Cancel(self.request.stream), wire.Release(self.request.lease)
        return peer == self.peer and order in meant


class RecognizerLoop:
    """Queues utterances from any thread, and transcribes them in batches where `run` is called."""

    def __init__(self, recognizer: Recognizer, room: LiveCapacity | None = None) -> None:
        self._recognizer, self._room = recognizer, room
        self._jobs: list[_Job] = []
        self._changed = threading.Condition()
        self._running = True
        self.busy_since_s: float | None = None

    @property
    def available(self) -> bool:
        return self._recognizer.available

    def submit(self, peer: Peer, request: wire.Transcribe) -> None:
        with self._changed:
            self._jobs.append(_Job(time.monotonic() + request.due_s, peer, request))
            self._changed.notify()

    def withdraw(self, peer: Peer, order: wire.Cancel | wire.Release) -> None:
        with self._changed:
            self._jobs = [job for job in self._jobs if not job.ended_by(peer, order)]

    def stop(self) -> None:
        with self._changed:
            self._running = False
            self._changed.notify_all()

    def run(self) -> None:
        while self._running:
            if jobs := self._next_batch():
                self._transcribe(jobs)

    def _next_batch(self) -> list[_Job]:
        with self._changed:
            self._changed.wait_for(lambda: self._jobs or not self._running)
            self._jobs.sort(key=lambda job: job.deadline_s)
            alike = [job for job in self._jobs if job.kind == self._jobs[0].kind]
            batch = alike[: self._recognizer.max_batch]
            self._jobs = [job for job in self._jobs if job not in batch]
            return batch

    def _transcribe(self, jobs: list[_Job]) -> None:
        answers: dict[Peer, list[wire.ToGateway]] = defaultdict(list)
        utterances = [job.utterance for job in jobs]
        self.busy_since_s = now_s = time.monotonic()
        if self._room and not jobs[0].request.due_s:
            self._room.note_wait(now_s - jobs[0].deadline_s)
        try:
            results = self._recognizer.transcribe(utterances)
        except Exception as error:  # these callers are told; the others go on
            unforeseen = not isinstance(error, TrunklineError)
            log.error("The recogniser failed: %s", error, exc_info=unforeseen)
            if unforeseen:
                require_live_gpu("The recogniser", error)
            reason = f"the recogniser failed: {error}"
            for job in jobs:
                answers[job.peer].append(wire.Failed(job.request.stream, reason))
        else:
            for job, heard in zip(jobs, results, strict=True):
                text, *others = heard.texts or [""]
                spoken = heard.language, dict(heard.chances)
                transcript = wire.Transcript(
                    job.request.stream, text, others, heard.voiced, *spoken
                )
                answers[job.peer].append(transcript)
        self.busy_since_s = None
        for peer, messages in answers.items():
            peer(wire.encode(messages))
