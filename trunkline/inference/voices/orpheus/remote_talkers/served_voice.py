"""Orpheus with its talker in a server: token ids come over the network, the codec runs here."""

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
from trunkline.inference.remote.request_loop import RequestLoop
from trunkline.inference.voices import Chunk, Due, Emit, FixedLength, Sentence
from trunkline.inference.voices.orpheus import token_layout as layout
from trunkline.inference.voices.orpheus.remote_talkers.frames import Assembler, Frame
from trunkline.inference.voices.orpheus.snac.codec import CODES_PER_FRAME, SnacCodec

log = logging.getLogger(__name__)

_IDLE_S = 0.002  # the engine takes no requests while `advance` waits
_STALL_S = 5.0  # a caller is listening to silence meanwhile
_FIRST_STALL_S = 120.0  # a server's first requests may compile kernels
_NONSENSE_IDS = 8 * CODES_PER_FRAME
_TRIAL = FixedLength(prompt_tokens=40, frames=12)


class Source(Protocol):
    name: str

    async def tokenize(self, text: str) -> list[int]:
        """No id that it returns is a control id."""

    def generate(
        self, prompt: list[int], most_ids: int, seed: int, stop: int | None
    ) -> AsyncGenerator[list[int], None]:
        """Yields ids as they come, or raises TrunklineError. Closing it aborts the request."""


@dataclass
class _Speech:
    key: int
    slot: int
    frames: deque[Frame] = field(default_factory=deque)  # filled by the network thread
    request: Future[bool] = field(init=False)  # whether it was cut off
    flushing: bool = False
    wanted: bool = True  # in case an HTTP client swallows the cancellation


class ServedVoice:
    """A server cannot pause a request, so frames wait here until their stream has credit."""

    def __init__(
        self,
        source: Source,
        codec: SnacCodec,
        slots: int,
        speaker: str,
        random_weights: bool = False,
    ) -> None:
        self.rate_hz, self.about = 24_000, dict[str, str]()
        self.resources = contextlib.ExitStack()  # closed with the voice
        self._source, self._codec, self._speaker = source, codec, speaker
        self._random_weights, self._stall_s = random_weights, _STALL_S
        self._free = list(range(slots, 0, -1))
        self._speeches: dict[int, _Speech] = {}
        self._by_slot: dict[int, _Speech] = {}
        self._frame_s: dict[int, float] = {}  # by the number of streams
        self._news = threading.Event()
        self._network = RequestLoop(source.name)
        self.watch = self._network.watch

    @property
    def available(self) -> bool:
        return self._network.available

    def measure(self) -> None:
        """Times ever more streams at once, codec included, until they fall behind real time."""
        self._stall_s, count = _FIRST_STALL_S, 1
        self._time(1, FixedLength(_TRIAL.prompt_tokens, 2))
        while count not in self._frame_s:
            self._frame_s[count] = self._time(count, _TRIAL)
            if self._frame_s[count] < layout.FRAME_S:
                count = min(4 * count, len(self._free))
        self._stall_s = _STALL_S

    def streams(self, share: float) -> float:
        budget_s = share * layout.FRAME_S
        if budget_s < self._frame_s[1]:
            return budget_s / self._frame_s[1]
        times_s = np.maximum.accumulate(list(self._frame_s.values()))
        return float(np.interp(budget_s, times_s, list(self._frame_s)))

    def close(self) -> None:
        with self.resources:
            for key in list(self._speeches):
                self.stop(key)
            self._network.close()

    def start(self, key: int, utterance: Sentence) -> bool:
        if not self._free:
            return False
        speech = _Speech(key, self._free.pop())
        self._speeches[key] = self._by_slot[speech.slot] = speech
        self._codec.start(speech.slot, utterance.seed)
        speech.request = self._network.submit(self._gather(speech, utterance))
        speech.request.add_done_callback(lambda _: self._news.set())
        return True

    def stop(self, key: int) -> None:
        speech = self._speeches.pop(key)
        del self._by_slot[speech.slot]
        speech.wanted = False
        speech.request.cancel()
        self._codec.stop(speech.slot)
        self._free.append(speech.slot)

    def advance(self, waiting: Sequence[Due], emit: Emit) -> bool:
        self._news.clear()
        chunks = self._take_audio() + self._settle()
        emit(chunks)
        going = (self._speeches.get(due.key) for due in waiting)
        ready = [speech for speech in going if speech and speech.frames]
        codes = np.array([speech.frames.popleft() for speech in ready], np.int32)
        slots = [speech.slot for speech in ready]
        decoding = self._codec.launch(slots, codes.reshape(-1, CODES_PER_FRAME))
        if self._speeches and not (decoding or chunks):
            self._news.wait(_IDLE_S)
        return bool(self._speeches or chunks)

    def _take_audio(self) -> list[Chunk]:
        chunks = []
        for slot, samples, last in self._codec.collect():
            speech = self._by_slot[slot]
            chunks.append(Chunk(speech.key, samples, last, last and speech.request.result()))
            if last:
                self.stop(speech.key)
        return chunks

    def _settle(self) -> list[Chunk]:
        """Deals with the requests that have ended, and returns the failures."""
        failures = []
        for speech in [s for s in self._speeches.values() if not s.flushing and s.request.done()]:
            if error := speech.request.exception():
                if not isinstance(error, TrunklineError):
                    log.error("A request to %s failed", self._source.name, exc_info=error)
                reason = str(error) or repr(error)
                failures.append(Chunk(speech.key, np.zeros(0, np.float32), True, error=reason))
                self.stop(speech.key)
            elif not speech.frames:
                speech.flushing = True
                self._codec.end(speech.slot)
        return failures

    async def _gather(self, speech: _Speech, utterance: Sentence) -> bool:
        by_position = self._random_weights or utterance.length is not None
        assembler = Assembler(layout.BANDS, by_position)
        count, most = 0, layout.most_frames(utterance)
        stop = None if by_position else layout.BANDS.stop
        updates = self._ask(speech, utterance, most * CODES_PER_FRAME, stop)
        try:
            async with contextlib.aclosing(updates), asyncio.timeout(self._stall_s) as limit:
                started_s = asyncio.get_running_loop().time()
                async for ids in updates:
                    if frames := assembler.feed(ids)[: most - count]:
                        count += len(frames)
                        speech.frames.extend(frames)
                        self._news.set()
                        now_s = asyncio.get_running_loop().time()
                        due_s = now_s if utterance.length else started_s + count * layout.FRAME_S
                        limit.reschedule(min(now_s, due_s) + self._stall_s)
                    over = assembler.stopped or count == most or not speech.wanted
                    if over or assembler.since_frame >= _NONSENSE_IDS:
                        break
        except TimeoutError:
            raise TrunklineError(
                f"{self._source.name} sent no audio for {self._stall_s:g} s, or is that far behind "
                "real time. See its log, and lower worker.max_calls if it is overloaded."
            ) from None
        if assembler.since_frame >= (_NONSENSE_IDS if count else CODES_PER_FRAME):
            raise TrunklineError(
                f"{self._source.name} sent {assembler.since_frame} tokens in a row that make no "
                "frame of audio. Check that it serves an Orpheus-format checkpoint."
            )
        if not count:
            raise TrunklineError(f"{self._source.name} ended a sentence that had no audio.")
        return not (assembler.stopped or utterance.length)

    async def _ask(
        self, speech: _Speech, utterance: Sentence, most_ids: int, stop: int | None
    ) -> AsyncGenerator[list[int], None]:
        words = await self._source.tokenize(layout.wording(self._speaker, utterance))
        if speech.wanted:
            prompt = layout.wrap(words, utterance)
            updates = self._source.generate(prompt, most_ids, utterance.seed, stop)
            async with contextlib.aclosing(updates):
                async for ids in updates:
                    yield ids

    def _time(self, count: int, trial: FixedLength) -> float:
        """Returns the seconds that each frame took."""

        def check(chunks: Sequence[Chunk]) -> None:
            for chunk in chunks:
                if chunk.error:
                    raise TrunklineError(chunk.error)

        started_s = time.monotonic()
        for key in range(count):
            self.start(key, Sentence(f"{key} is the number of this trial.", key, trial))
        while self.advance([Due(0, key) for key in self._speeches], check):
            pass
        return (time.monotonic() - started_s) / trial.frames
