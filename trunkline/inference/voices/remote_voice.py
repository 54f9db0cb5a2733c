"""A voice whose audio comes from a server, with one request for each sentence."""

import asyncio
import contextlib
import logging
import threading
import time
from collections import deque
from collections.abc import AsyncGenerator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from trunkline.common.errors import TrunklineError
from trunkline.common.sentences import TYPICAL_WEIGHT_PER_S, weight
from trunkline.inference.remote.request_loop import RequestLoop
from trunkline.inference.voices import Chunk, Due, Emit, Sentence
from trunkline.media.audio.pcm import Samples

log = logging.getLogger(__name__)

RATE_HZ = 24_000
_IDLE_S = 0.002  # the engine takes no requests while `advance` waits
_STALL_S, _FIRST_STALL_S = 5.0, 120.0  # a server's first request may compile kernels
_SENTENCE = "Thank you for waiting, I have found your order."
_MOST_BUSY = 0.7


class SpeechServer(Protocol):
    name: str

    def speak(self, utterance: Sentence) -> AsyncGenerator[Samples, None]:
        """Yields audio at `RATE_HZ`, or raises TrunklineError. Closing it aborts the request."""

    async def answers(self) -> bool: ...


@dataclass
class _Speech:
    pieces: deque[Samples] = field(default_factory=deque)  # filled by the network thread
    request: Future[bool] = field(init=False)  # whether it was cut off


class RemoteVoice:
    def __init__(self, speaker: SpeechServer, about: dict[str, str], calls: int | None) -> None:
        """Times the server with up to eight sentences at once, unless `calls` is given."""
        self.rate_hz, self.about = RATE_HZ, about
        self._speaker, self._network = speaker, RequestLoop(speaker.name)
        self._speeches: dict[int, _Speech] = {}
        self._news, self._stall_s = threading.Event(), _FIRST_STALL_S
        try:
            self._streams = float(calls or 0)
            self._time(1)
            for count in () if calls else (1, 8):
                self._streams = max(self._streams, _MOST_BUSY * self._time(count))
                if self._streams < _MOST_BUSY:
                    break
        except BaseException:
            self.close()
            raise
        self._stall_s = _STALL_S
        self._network.watch(speaker.answers)

    @property
    def available(self) -> bool:
        return self._network.available

    def streams(self, share: float) -> float:
        """The card is the server's, whatever else this worker does."""
        return self._streams

    def close(self) -> None:
        self._network.close()

    def start(self, key: int, utterance: Sentence) -> bool:
        speech = self._speeches[key] = _Speech()
        speech.request = self._network.submit(self._gather(speech, utterance))
        speech.request.add_done_callback(lambda _: self._news.set())
        return True

    def stop(self, key: int) -> None:
        self._speeches.pop(key).request.cancel()

    def advance(self, waiting: Sequence[Due], emit: Emit) -> bool:
        """A server cannot be paused, so audio beyond its credit waits in the scheduler."""
        self._news.clear()
        chunks = [chunk for key in list(self._speeches) if (chunk := self._take(key))]
        emit(chunks)
        if self._speeches and not chunks:
            self._news.wait(_IDLE_S)
        return bool(self._speeches or chunks)

    def _take(self, key: int) -> Chunk | None:
        speech = self._speeches[key]
        done = speech.request.done()  # before the pieces, or the last could be missed
        pieces = [speech.pieces.popleft() for _ in range(len(speech.pieces))]
        if not (done or pieces):
            return None
        samples = np.concatenate([np.zeros(0, np.float32), *pieces])
        if not done:
            return Chunk(key, samples)
        del self._speeches[key]
        if error := speech.request.exception():
            if not isinstance(error, TrunklineError):
                log.error("A request to %s failed", self._speaker.name, exc_info=error)
            return Chunk(key, samples, True, error=str(error) or repr(error))
        return Chunk(key, samples, True, speech.request.result())

    async def _gather(self, speech: _Speech, utterance: Sentence) -> bool:
        most = round((2.5 + 2.4 * weight(utterance.text) / TYPICAL_WEIGHT_PER_S) * RATE_HZ)
        made, name, audio = 0, self._speaker.name, self._speaker.speak(utterance)
        try:
            async with contextlib.aclosing(audio), asyncio.timeout(self._stall_s) as limit:
                started_s = asyncio.get_running_loop().time()
                async for samples in audio:
                    speech.pieces.append(samples[: most - made])
                    self._news.set()
                    if (made := made + len(samples)) >= most:
                        return True
                    limit.reschedule(started_s + self._stall_s + made / RATE_HZ)
        except TimeoutError:
            raise TrunklineError(
                f"{name} is {self._stall_s:g} s behind real time. See its log, and lower "
                "worker.max_calls if it is overloaded."
            ) from None
        if not made:
            raise TrunklineError(f"{name} sent no audio. See its log.")
        return False

    def _time(self, count: int) -> float:
        """Returns the seconds of audio that it made in a second."""
        chunks: list[Chunk] = []
        started_s = time.monotonic()
        for key in range(count):
            self.start(key, Sentence(_SENTENCE, key))
        while self.advance([], chunks.extend):
            if errors := [chunk.error for chunk in chunks if chunk.error]:
                raise TrunklineError(errors[0])
        return sum(len(c.samples) for c in chunks) / RATE_HZ / (time.monotonic() - started_s)
