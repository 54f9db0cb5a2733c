"""G.711 µ-law and A-law as look-up tables."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from trunkline.media.audio.pcm import FRAME_S, Pcm

RATE_HZ = 8000
FRAME = round(FRAME_S * RATE_HZ)


@dataclass(frozen=True, eq=False)
class Law:
    """The codec for µ-law or A-law: a level for each code, and a code for each sample."""

    levels: Pcm
    codes: NDArray[np.uint8]

    def decode(self, payload: bytes) -> Pcm:
        return self.levels.take(np.frombuffer(payload, np.uint8))

    def encode(self, pcm: Pcm) -> bytes:
        return self.codes.take(pcm.view(np.uint16)).tobytes()

    def samples(self, payload: bytes) -> int:
        return len(payload)


def _law(magnitudes: NDArray[np.int64], step: NDArray[np.int64], flip: int) -> Law:
    """Builds both tables from the 128 magnitudes, each in the middle of a `step`-wide interval."""
    index = np.arange(128)
    levels = np.empty(256, np.int16)
    levels[index ^ flip], levels[index ^ flip ^ 0x80] = magnitudes, -magnitudes
    sample = np.arange(65536).astype(np.int16).astype(np.int64)
    size = np.where(sample < 0, ~sample, sample)
    interval = np.searchsorted(magnitudes + step // 2, size, side="right").clip(max=127)
    codes = (interval ^ flip ^ np.where(sample < 0, 0x80, 0)).astype(np.uint8)
    return Law(levels, codes)


_segment, _mantissa = np.divmod(np.arange(128), 16)
_a_shift = np.maximum(_segment - 1, 0)

LAWS = {
    "PCMU": _law(((8 * _mantissa + 132) << _segment) - 132, 8 << _segment, 0xFF),
    "PCMA": _law((16 * _mantissa + 8 + 256 * (_segment > 0)) << _a_shift, 16 << _a_shift, 0xD5),
}
