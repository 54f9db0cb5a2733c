"""Orpheus with its talker in a server: token ids come over the network, the codec runs here."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from trunkline.common.errors import TrunklineError
from trunkline.inference.remote.endpoint import Endpoint
from trunkline.inference.voices.interfaces import Chunk, Due, Emit, FixedLength, Sentence
from trunkline.inference.voices.orpheus import token_layout as layout
from trunkline.inference.voices.orpheus.opening_noise import USUAL_FRAMES
from trunkline.inference.voices.orpheus.remote_talkers.frames import Frame, FrameAssembler
from trunkline.inference.voices.orpheus.snac.codec import CODES_PER_FRAME, SnacCodec
from trunkline.inference.voices.remote_voice import Download, RemoteVoice

_MOST_STRAY_IDS = 8 * CODES_PER_FRAME
_WARM_UP, _CALIBRATION = FixedLength(40, frames=2), FixedLength(40, frames=12)


@dataclass(frozen=True)
class ServerInfo:
    """What a talker's server tells of itself."""

    model: str
    device: str  # begins with "cuda" or "cpu", or else with "unknown: " and how to check
    cache: str
    context: int | None  # the most tokens that one request can have
    more_context: str  # how to raise that


class TalkerClient(Protocol):
    """A client of a server that turns a prompt's token ids into those of speech."""

    endpoint: Endpoint

    async def healthy(self) -> bool: ...

    def info(self) -> ServerInfo:
        """Asks the server about itself. Some can tell only once they have done some work."""

    async def tokenize(self, text: str) -> list[int]:
        """Returns the text's ids, none of which is a control id."""

    def generate(
        self, prompt: list[int], most_ids: int, seed: int, stop: int | None
    ) -> AsyncGenerator[list[int], None]:
        """Yields ids as they come, or raises TrunklineError. Closing it aborts the request."""


class RemoteTalkerVoice(RemoteVoice[Frame]):
    """A voice whose server sends codes. It cannot be paused, so frames wait here for credit."""

    def __init__(
        self, client: TalkerClient, codec: SnacCodec, slots: int, speaker: str, random_weights: bool
    ) -> None:
        """Times ever more streams at once, codec included, until they fall behind real time."""
        super().__init__(client.endpoint.name, {})
        self._client, self._codec, self._speaker = client, codec, speaker
        self._random_weights = random_weights
        self.overhead_s = self.opening_s = USUAL_FRAMES * layout.FRAME_S
        self._free = list(range(slots, 0, -1))
        self._slots: dict[int, int] = {}  # by key
        self._keys: dict[int, int] = {}  # by slot
        self._frame_s: dict[int, float] = {}  # by the number of streams
        with self._calibrating(client.healthy):
            self._time_frames(count := 1, _WARM_UP)
            while count not in self._frame_s:
                self._frame_s[count] = self._time_frames(count, _CALIBRATION)
                if self._frame_s[count] < layout.FRAME_S:
                    count = min(4 * count, slots)
            self.info = client.info()

    def streams(self, share: float) -> float:
        budget_s = share * layout.FRAME_S
        if budget_s < self._frame_s[1]:
            return budget_s / self._frame_s[1]
        times_s = np.maximum.accumulate(list(self._frame_s.values()))
        return float(np.interp(budget_s, times_s, list(self._frame_s)))

    def start(self, key: int, sentence: Sentence) -> bool:
        if not self._free:
            return False
        slot = self._slots[key] = self._free.pop()
        self._keys[slot] = key
        self._codec.start(slot, sentence.seed)
        return super().start(key, sentence)

    def stop(self, key: int) -> None:
        super().stop(key)
        del self._keys[slot := self._slots.pop(key)]
        self._codec.stop(slot)
        self._free.append(slot)

    def _deliver(self, waiting: Sequence[Due], emit: Emit) -> bool:
        chunks = []
        for slot, samples, last in self._codec.collect():
            key = self._keys[slot]
            chunks.append(self._finish(key, samples) if last else Chunk(key, samples))
        for key in [key for key, download in self._downloads.items() if download.outcome.done()]:
            if self._downloads[key].outcome.exception():
                chunks.append(self._finish(key, np.zeros(0, np.float32)))
            elif not self._downloads[key].pieces:
                self._codec.end(self._slots[key])
        emit(chunks)
        going = (due.key for due in waiting if due.key in self._downloads)
        ready = [key for key in going if self._downloads[key].pieces]
        codes = np.array([self._downloads[key].pieces.popleft() for key in ready], np.int32)
        slots = [self._slots[key] for key in ready]
        return self._codec.launch(slots, codes.reshape(-1, CODES_PER_FRAME)) or bool(chunks)

    async def _receive(
        self, download: Download[Frame], sentence: Sentence, limit: asyncio.Timeout
    ) -> bool:
        started_s = asyncio.get_running_loop().time()
        words = await self._client.tokenize(layout.wording(self._speaker, sentence))
        if not download.wanted:
            return False
        by_position = self._random_weights or sentence.length is not None
        assembler = FrameAssembler(layout.BANDS, by_position)
        count, most = 0, (layout.expected_frames if by_position else layout.most_frames)(sentence)
        prompt, stop = layout.wrap(words, sentence), None if by_position else layout.BANDS.stop
        updates = self._client.generate(prompt, most * CODES_PER_FRAME, sentence.seed, stop)
        async with contextlib.aclosing(updates):
            async for ids in updates:
                if frames := assembler.feed(ids)[: most - count]:
                    count += len(frames)
                    download.pieces.extend(frames)
                    self._news.set()
                    now_s = asyncio.get_running_loop().time()
                    due_s = now_s if sentence.length else started_s + count * layout.FRAME_S
                    limit.reschedule(min(now_s, due_s) + self._stall_s)
                over = assembler.stopped or count == most or not download.wanted
                if over or assembler.since_frame >= _MOST_STRAY_IDS:
                    break
        if assembler.since_frame >= (_MOST_STRAY_IDS if count else CODES_PER_FRAME):
            raise TrunklineError(
                f"{self._name} sent {assembler.since_frame} tokens in a row that make no frame of "
                "audio. Check that it serves an Orpheus-format checkpoint."
            )
        if not count:
            raise TrunklineError(f"{self._name} ended a sentence that had no audio.")
        return not (assembler.stopped or by_position)

    def _time_frames(self, count: int, length: FixedLength) -> float:
        """Returns the seconds that each frame takes, with `count` streams."""
        sentences = [Sentence(f"{n} is the number of this test.", n, length) for n in range(count)]
        return self._speak_together(sentences)[1] / length.frames
