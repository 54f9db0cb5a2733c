"""The pass loop: a batched talker, with a batched codec that works beside its next pass."""

import time
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from trunkline.inference.gpu.graphs import bucket
from trunkline.inference.gpu.talker import Ids, Talker
from trunkline.inference.voices.batched.batch_size import BatchSizer
from trunkline.inference.voices.batched.calibration import calibrate
from trunkline.inference.voices.batched.interfaces import FrameCodec, Workload
from trunkline.inference.voices.interfaces import Chunk, Due, Emit, Sentence, Voice
from trunkline.media.audio.pcm import Samples


@dataclass
class SentenceState:
    """A sentence that has a slot."""

    key: int
    frames_left: int
    may_stop: bool  # running out of frames means that it was cut off


State = TypeVar("State", bound=SentenceState)


class BatchedVoice(Voice, Generic[State]):
    """A `Voice` on the built-in engine. Random weights never stop, so it `imitates` real ones."""

    def __init__(
        self,
        talker: Talker,
        codec: FrameCodec,
        work: Workload,
        about: dict[str, str],
        imitates: bool,
    ) -> None:
        self.about, self.imitates = about, imitates
        self.on_frame: Callable[[int, Ids], None] | None = None
        """Is given each frame's codes, with its sentence's key."""
        self._talker, self._codec, self._stop_id = talker, codec, work.codebook
        self._calibration = calibrate(talker, codec, work)
        self.about["passes"] = self._calibration.summary
        self._sizer = BatchSizer(work.frame_s)
        self._free = list(range(talker.limits.streams, 0, -1))
        self._slots: dict[int, int] = {}  # by key
        self._talking: dict[int, int] = {}  # those of them that have frames left to make
        self._last_pass_s: float | None = None  # when it ended, if the next follows at once
        self._sequences: dict[int, State] = {}

    @abstractmethod
    def _begin(self, slot: int, key: int, sentence: Sentence) -> State | None:
        """Starts it in the talker and the codec, unless the KV cache has no room."""

    def _beside_talker(self, batch: Sequence[int], emit: Emit) -> None:
        """Any other work for the codec, while the talker makes a frame for `batch`."""

    def streams(self, share: float) -> float:
        return min(self._calibration.streams(share), self._talker.limits.streams)

    def start(self, key: int, sentence: Sentence) -> bool:
        if not (self._free and (sequence := self._begin(self._free[-1], key, sentence))):
            return False
        self._slots[key] = self._talking[key] = slot = self._free.pop()
        self._sequences[slot] = sequence
        return True

    def stop(self, key: int) -> None:
        slot = self._slots.pop(key)
        self._talking.pop(key, None)
        del self._sequences[slot]
        self._talker.stop(slot)
        self._codec.stop(slot)
        self._free.append(slot)

    def advance(self, waiting: Sequence[Due], emit: Emit) -> bool:
        started_s, talking = self._last_pass_s or time.monotonic(), self._talking
        wanted = [slot for due in waiting if (slot := talking.get(due.key))]
        batch = self._talker.launch(wanted, bucket(self._sizer.size(waiting)))
        audio = self._take_audio()  # the last pass's, while the talker works on this one
        emit(audio)
        self._beside_talker(batch, emit)
        codes = self._talker.collect()

        whole = np.asarray(codes.max(1) < self._stop_id)  # one with the stop id is dropped
        decoding = self._codec.launch(np.compress(whole, batch).tolist(), codes[whole])
        for row, (slot, went_on) in enumerate(zip(batch, whole.tolist(), strict=True)):
            sequence = self._sequences[slot]
            if self.on_frame and went_on:
                self.on_frame(sequence.key, codes[row])
            sequence.frames_left -= went_on
            if not (went_on and sequence.frames_left):
                del talking[sequence.key]
                self._talker.stop(slot)
                self._codec.end(slot)
        if batch and self._sizer.is_short(time.monotonic() - started_s):
            emit(self._take_audio())  # the card has time, so it need not wait for the next launch
            time.sleep(self._sizer.rest_s(len(waiting), time.monotonic() - started_s))
        self._last_pass_s = time.monotonic() if batch else None
        if self._last_pass_s:
            self._sizer.observe(self._last_pass_s - started_s)
        return bool(batch or decoding or audio)

    def _take_audio(self) -> list[Chunk]:
        return [self._chunk(*decoded) for decoded in self._codec.collect()]

    def _chunk(self, slot: int, samples: Samples, last: bool = False) -> Chunk:
        sequence = self._sequences[slot]
        if last:
            self.stop(sequence.key)
        return Chunk(sequence.key, samples, last, sequence.may_stop and not sequence.frames_left)
