"""The worker's side of `trunkline bench`: all that it does differently for a benchmark."""

from dataclasses import replace

import numpy as np

from trunkline.contracts import wire
from trunkline.inference.scheduling.stream import Stream
from trunkline.inference.voices.interfaces import Chunk, FixedLength, Sentence
from trunkline.media.audio.pcm import Samples


class BenchmarkStream(Stream):
    """A stream of one sentence of a fixed length, whose first frames are made near-silent."""

    def __init__(self, request: wire.BenchmarkSpeak, voice_hz: int, now_s: float) -> None:
        super().__init__(request, voice_hz, now_s)
        while len(self.sentences) > 1:
            self.sentences.pop()
        self._length = FixedLength(request.prompt_tokens, request.frames)
        self._opening: Samples = np.zeros(0, np.float32)
        if request.silent_frames:
            self._opening = simulated_opening(request.silent_frames, self._seed)

    def sentence(self) -> Sentence:
        return replace(super().sentence(), length=self._length)

    def add(self, chunk: Chunk) -> None:
        if len(self._opening):
            noise, self._opening = np.split(self._opening, [len(chunk.samples)])
            chunk = chunk._replace(samples=np.concatenate([noise, chunk.samples[len(noise) :]]))
        super().add(chunk)


def simulated_opening(frames: int, seed: int) -> Samples:
    """Orpheus's opening silence as users report it: noise of RMS 0.001 to 0.006."""
    rng = np.random.default_rng(seed)
    levels = rng.uniform(0.001, 0.006, (frames, 1)).astype(np.float32)
    return (rng.standard_normal((frames, 2048), np.float32) * levels).ravel()
