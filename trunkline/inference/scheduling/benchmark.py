"""The worker's side of `trunkline bench`: all that it does differently for a benchmark."""

from dataclasses import replace

import numpy as np

from trunkline.contracts import wire
from trunkline.inference.scheduling.stream import Stream
from trunkline.inference.voices.bad_audio import Blocks
from trunkline.inference.voices.interfaces import Chunk, FixedLength, Sentence, Voice
from trunkline.inference.voices.orpheus.opening_noise import QuietStart
from trunkline.media.audio.pcm import Samples
from trunkline.media.audio.resample import Resampler


class BenchmarkStream(Stream):
    """A stream of one sentence of a fixed length, whose first frames are made near-silent."""

    def __init__(self, request: wire.BenchmarkSpeak, voice: Voice, now_s: float) -> None:
        super().__init__(request, voice, now_s)
        while len(self.sentences) > 1:
            self.sentences.pop()
        self._length = FixedLength(request.prompt_tokens, request.frames)
        self._start = QuietStart(request.silent_frames, self._seed, self._voice_hz)
        self._opening_s = FixedLength(0, request.silent_frames).seconds
        self._finite = True

    def sentence(self) -> Sentence:
        return replace(super().sentence(), length=self._length)

    def fault(self, chunk: Chunk, blocks: Blocks) -> None:
        """None: the work is the same, whatever it sounds like."""
        self._finite = super().fault(chunk, blocks) != "not_finite"

    def accept(self, chunk: Chunk) -> tuple[Resampler, Samples, bool]:
        samples = self._start.over(chunk.samples if self._finite else np.zeros_like(chunk.samples))
        changed = samples is not chunk.samples
        return super().accept(chunk._replace(samples=samples) if changed else chunk)
