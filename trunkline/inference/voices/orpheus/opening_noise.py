"""Simulates the near-silence with which a real Orpheus opens a sentence, for benchmarks."""

import functools

import numpy as np
from numpy.random import default_rng  # now: `np.random` would be imported during the first request

from trunkline.media.audio.pcm import Samples

USUAL_FRAMES = 7


@functools.lru_cache(64)
def opening_noise(frames: int, seed: int) -> Samples:
    """Orpheus's opening as users report it: noise of RMS 0.001 to 0.006."""
    rng = default_rng(seed)
    levels = rng.uniform(0.001, 0.006, (frames, 1)).astype(np.float32)
    return (rng.standard_normal((frames, 2048), np.float32) * levels).ravel()


class QuietStart:
    """Puts that noise in place of one sentence's first frames."""

    def __init__(self, frames: int, seed: int, rate_hz: int = 24_000) -> None:
        self._left = opening_noise(frames, seed % 16)[:: round(24_000 / rate_hz)]

    def over(self, samples: Samples) -> Samples:
        if not len(self._left):
            return samples
        noise, self._left = self._left[: len(samples)], self._left[len(samples) :]
        return np.concatenate([noise, samples[len(noise) :]])
