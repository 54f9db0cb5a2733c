"""Voices whose model is in a server, with one streaming request for each sentence."""

import abc
import asyncio
import contextlib
import logging
import threading
import time
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

import numpy as np

from trunkline.common.errors import TrunklineError
from trunkline.inference.remote.request_loop import RequestLoop
from trunkline.inference.voices.interfaces import Chunk, Due, Emit, Sentence, Voice
from trunkline.media.audio.pcm import Samples

log = logging.getLogger(__name__)

RATE_HZ = 24_000
_IDLE_S = 0.002  # the voice's loop takes no requests while `advance` waits
_STALL_S = 5.0  # a caller is listening to silence meanwhile
_FIRST_STALL_S = 120.0  # a server's first requests may compile kernels
_SENTENCE = "Thank you for waiting, I have found your order."
_MOST_BUSY = 0.7
_Piece = TypeVar("_Piece")


@dataclass
class Download(Generic[_Piece]):
    """One sentence's request to the server, and what has come of it and not been taken yet."""

    pieces: deque[_Piece] = field(default_factory=deque)  # filled by the network thread
    outcome: Future[bool] = field(init=False)  # whether it was cut off
    wanted: bool = True  # in case an HTTP client swallows the cancellation


class RemoteVoice(Voice, Generic[_Piece]):
    """Runs requests on a network thread. A subclass says what they bring, and makes audio of it."""

    def __init__(self, name: str, about: dict[str, str]) -> None:
        self.rate_hz, self.about, self._name = RATE_HZ, about, name
        self.resources = contextlib.ExitStack()  # closed with the voice
        self._downloads: dict[int, Download[_Piece]] = {}
        self._news, self._stall_s = threading.Event(), _FIRST_STALL_S
        self._network = RequestLoop(name)

    @property
    def available(self) -> bool:
        return self._network.available

    def close(self) -> None:
        with self.resources:
            for key in list(self._downloads):
                self.stop(key)
            self._network.close()

    def start(self, key: int, sentence: Sentence) -> bool:
        download = self._downloads[key] = Download()
        download.outcome = self._network.submit(self._download(download, sentence))
        download.outcome.add_done_callback(lambda _: self._news.set())
        return True

    def stop(self, key: int) -> None:
        download = self._downloads.pop(key)
        download.wanted = False
        download.outcome.cancel()

    def advance(self, waiting: Sequence[Due], emit: Emit) -> bool:
        self._news.clear()
        worked = self._deliver(waiting, emit)
        if self._downloads and not worked:
            self._news.wait(_IDLE_S)
        return worked or bool(self._downloads)

    @abc.abstractmethod
    async def _receive(
        self, download: Download[_Piece], sentence: Sentence, limit: asyncio.Timeout
    ) -> bool:
        """Fills `download`, moving `limit` on as pieces come. Returns whether it was cut off."""

    @abc.abstractmethod
    def _deliver(self, waiting: Sequence[Due], emit: Emit) -> bool:
        """Emits what can be made of the pieces so far. Returns whether there was any work."""

    @contextlib.contextmanager
    def _calibrating(self, healthy: Callable[[], Awaitable[bool]]) -> Iterator[None]:
        """Closes the voice if the block fails. After it, the server is watched, and must hurry."""
        try:
            yield
        except BaseException:
            self.close()
            raise
        self._stall_s = _STALL_S
        self._network.watch(healthy)

    async def _download(self, download: Download[_Piece], sentence: Sentence) -> bool:
        try:
            async with asyncio.timeout(self._stall_s) as limit:
                return await self._receive(download, sentence, limit)
        except TimeoutError:
            raise TrunklineError(
                f"{self._name} sent no audio for {self._stall_s:g} s, or is that far behind real "
                "time. See its log, and lower worker.max_calls if it is overloaded."
            ) from None

    def _finish(self, key: int, samples: Samples) -> Chunk:
        """Forgets a sentence whose request has ended, and returns its last chunk."""
        outcome = self._downloads[key].outcome
        self.stop(key)
        if not (error := outcome.exception()):
            return Chunk(key, samples, True, outcome.result())
        if not isinstance(error, TrunklineError):
            log.error("A request to %s failed", self._name, exc_info=error)
        return Chunk(key, samples, True, error=str(error) or repr(error))

    def _speak_together(self, sentences: Sequence[Sentence]) -> tuple[float, float]:
        """Returns the seconds of audio that they came to, and the seconds that this took."""
        chunks: list[Chunk] = []
        started_s, samples = time.monotonic(), 0
        for key, sentence in enumerate(sentences):
            self.start(key, sentence)
        while self.advance([Due(0, key) for key in self._downloads], chunks.extend):
            if errors := [chunk.error for chunk in chunks if chunk.error]:
                raise TrunklineError(errors[0])
            samples += sum(len(chunk.samples) for chunk in chunks)
            chunks.clear()
        return samples / RATE_HZ, time.monotonic() - started_s


class SpeechServer(Protocol):
    """A client of a server that turns a sentence into audio."""

    name: str

    def speak(self, sentence: Sentence) -> AsyncGenerator[Samples, None]:
        """Yields audio at `RATE_HZ`, or raises TrunklineError. Closing it aborts the request."""

    async def healthy(self) -> bool: ...


class RemoteAudioVoice(RemoteVoice[Samples]):
    """A voice whose server sends audio. What exceeds a stream's credit waits in the scheduler."""

    def __init__(
        self,
        server: SpeechServer,
        about: dict[str, str],
        calls: int | None,
        named: Mapping[str, str] = {},
    ) -> None:
        """Times the server with up to eight sentences at once, unless `calls` is given.

        It first tries each speaker of `named`, which has them by the setting that names each.
        """
        super().__init__(server.name, about)
        self._server, self._streams = server, float(calls or 0)
        with self._calibrating(server.healthy):
            self._try_speakers(named)
            for count in () if calls else (1, 8):
                self._streams = max(self._streams, _MOST_BUSY * self._speed(count))
                if self._streams < _MOST_BUSY:
                    break

    def streams(self, share: float) -> float:
        return self._streams  # the card is the server's, whatever else this worker does

    async def _receive(
        self, download: Download[Samples], sentence: Sentence, limit: asyncio.Timeout
    ) -> bool:
        made, most = 0, round(sentence.longest_s * RATE_HZ)
        started_s = asyncio.get_running_loop().time()
        async with contextlib.aclosing(self._server.speak(sentence)) as audio:
            async for samples in audio:
                download.pieces.append(samples[: most - made])
                self._news.set()
                if (made := made + len(samples)) >= most:
                    return True
                limit.reschedule(started_s + self._stall_s + made / RATE_HZ)
        if not made:
            raise TrunklineError(f"{self._name} sent no audio. See its log.")
        return False

    def _deliver(self, waiting: Sequence[Due], emit: Emit) -> bool:
        chunks = []
        for key, download in list(self._downloads.items()):
            done = download.outcome.done()  # before the pieces, or the last could be missed
            pieces = [download.pieces.popleft() for _ in range(len(download.pieces))]
            if done or pieces:
                samples = np.concatenate([np.zeros(0, np.float32), *pieces])
                chunks.append(self._finish(key, samples) if done else Chunk(key, samples))
        emit(chunks)
        return bool(chunks)

    def _try_speakers(self, named: Mapping[str, str]) -> None:
        tried: set[str] = set()
        for setting, speaker in named.items():
            try:
                if speaker not in tried:
                    self._speak_together([Sentence(_SENTENCE, 0, speaker=speaker)])
            except TrunklineError as error:
                raise TrunklineError(f"{setting}: cannot speak as {speaker!r}: {error}") from None
            tried.add(speaker)
        if not named:
            self._speed(1)
        self.speakers = frozenset(tried)

    def _speed(self, count: int) -> float:
        audio_s, taken_s = self._speak_together([Sentence(_SENTENCE, n) for n in range(count)])
        return audio_s / taken_s
