"""The two sample formats: 16-bit integers between processes, floats in [-1, 1] for filters."""

import numpy as np
from numpy.typing import NDArray

Pcm = NDArray[np.int16]
Samples = NDArray[np.float32]

FRAME_S = 0.02
_AUDIBLE_PEAK = 400
_FADE = 40  # samples


def to_float(pcm: Pcm) -> Samples:
    return np.multiply(pcm, 1 / 32768, dtype=np.float32)


def to_pcm(samples: Samples) -> Pcm:
    return np.rint(samples * 32768).clip(-32768, 32767).astype(np.int16)


def from_bytes(data: bytes | bytearray) -> Pcm:
    return np.frombuffer(data, np.int16)


def quiet_start(pcm: Pcm) -> int:
    """How many samples come before the first that can be heard on a phone."""
    loud = np.flatnonzero((pcm > _AUDIBLE_PEAK) | (pcm < -_AUDIBLE_PEAK))
    return int(loud[0]) if len(loud) else len(pcm)


def fade_to_silence(last: np.int16, size: int) -> Pcm:
    """Makes a fade from the sample `last`, where audio has broken off and a jump would click."""
    return np.interp(np.arange(size), [0, _FADE], [int(last), 0]).astype(np.int16)
