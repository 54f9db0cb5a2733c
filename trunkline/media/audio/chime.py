"""The sound that stands in for hold music, and for words that cannot be had."""

import functools

import numpy as np

from trunkline.media.audio.pcm import to_pcm


@functools.cache
def chime(rate_hz: int, rest_s: float = 0.0) -> bytes:
    """Two soft notes, and then silence."""
    time_s = np.arange(round(0.25 * rate_hz)) / rate_hz
    notes = [0.1 * np.hanning(len(time_s)) * np.sin(2 * np.pi * hz * time_s) for hz in (440, 554)]
    rest = np.zeros(round(rest_s * rate_hz))
    return to_pcm(np.concatenate([*notes, rest], dtype=np.float32)).tobytes()
