"""Orpheus: the batched talker, with the batched SNAC decoder one pass behind it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trunkline.inference.gpu.graphs import bucket
from trunkline.inference.gpu.talker import Talker
from trunkline.inference.voices.interfaces import Chunk, Due, Emit, Sentence, Voice
from trunkline.inference.voices.orpheus import token_layout as layout
from trunkline.inference.voices.orpheus.batch_size import BatchSizer
from trunkline.inference.voices.orpheus.calibration import calibrate
from trunkline.inference.voices.orpheus.snac.codec import SnacCodec


@dataclass
class _Sequence:
    key: int
    frames_left: int
    may_stop: bool  # running out of frames means that it was cut off
    talking: bool = True


class OrpheusVoice(Voice):
    """The `Voice` for Orpheus with the built-in talker."""

    def __init__(
        self,
        talker: Talker,
        codec: SnacCodec,
        tokenize: layout.Tokenize,
        speaker: str,
        about: dict[str, str],
    ) -> None:
        self.rate_hz, self.about = 24_000, about
        self._talker, self._codec, self._tokenize, self._speaker = talker, codec, tokenize, speaker
        self._calibration = calibrate(talker, codec)
        self.about["passes"] = self._calibration.summary
        self._sizer = BatchSizer(layout.FRAME_S)
        self._free = list(range(talker.limits.streams, 0, -1))
        self._slots: dict[int, int] = {}
        self._sequences: dict[int, _Sequence] = {}

    def streams(self, share: float) -> float:
        return min(self._calibration.streams(share), self._talker.limits.streams)

    def start(self, key: int, sentence: Sentence) -> bool:
        if not self._free:
            return False
        slot, may_stop = self._free[-1], sentence.length is None
        prompt = layout.prompt(self._tokenize, self._speaker, sentence)
        frames = layout.expected_frames(sentence)
        if not self._talker.start(slot, prompt, frames, sentence.seed, may_stop=may_stop):
            return False
        self._codec.start(slot, sentence.seed)
        self._slots[key] = self._free.pop()
        self._sequences[slot] = _Sequence(key, layout.most_frames(sentence), may_stop)
        return True

    def stop(self, key: int) -> None:
        slot = self._slots.pop(key)
        del self._sequences[slot]
        self._talker.stop(slot)
        self._codec.stop(slot)
        self._free.append(slot)

    def advance(self, waiting: Sequence[Due], emit: Emit) -> bool:
        started_s = time.monotonic()
        slots = (self._slots[due.key] for due in waiting)
        wanted = [slot for slot in slots if self._sequences[slot].talking]
        batch = self._talker.launch(wanted, bucket(self._sizer.size(waiting)))
        audio = self._take_audio()  # the last pass's, while the talker works on this one
        emit(audio)
        codes = self._talker.collect()
        if batch:
            self._sizer.observe(time.monotonic() - started_s)

        whole = np.asarray(codes.max(1) < layout.BANDS.codes)  # one with the stop id is dropped
        decoding = self._codec.launch(np.compress(whole, batch).tolist(), codes[whole])
        for slot, went_on in zip(batch, whole.tolist(), strict=True):
            sequence = self._sequences[slot]
            sequence.frames_left -= went_on
            if not (went_on and sequence.frames_left):
                sequence.talking = False
                self._talker.stop(slot)
                self._codec.end(slot)
        return bool(batch or decoding or audio)

    def _take_audio(self) -> list[Chunk]:
        chunks = []
        for slot, samples, last in self._codec.collect():
            sequence = self._sequences[slot]
            cut_off = sequence.may_stop and not sequence.frames_left
            chunks.append(Chunk(sequence.key, samples, last, cut_off))
            if last:
                self.stop(sequence.key)
        return chunks
