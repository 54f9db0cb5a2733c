"""Finds the ways in which a sampled voice goes wrong, from a sentence's audio as it is made."""

import itertools
import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from trunkline.common.prose.emotion_tags import without_tags
from trunkline.common.prose.sentences import TYPICAL_WEIGHT_PER_S, weight
from trunkline.inference.voices.interfaces import SILENT_RMS, Chunk

Fault = Literal["not_finite", "silent", "too_short", "cut_off"]
DESCRIPTIONS: dict[Fault, str] = {
    "not_finite": "the voice's samples were not numbers",
    "silent": "the voice was silent",
    "too_short": "the voice stopped far too soon",
    "cut_off": "the voice did not stop",
}
LONGEST_SILENCE_S = 2.0
_LONGEST_TAIL_S = 4.0  # of silence after what may be the whole sentence, as some servers add
_BLOCK = 2048
_LEAST_SHARE, _WHOLE_SHARE = 1 / 6, 2 / 3  # of the usual length: nobody speaks six times as fast

Blocks = Sequence[tuple[int, float]]
"""The length and the power, without any offset, of each stretch of a chunk."""


def measure(chunks: Sequence[Chunk]) -> list[Blocks]:
    """Measures a pass's chunks together, which takes little longer than one."""
    lengths = [len(chunk.samples) for chunk in chunks]
    sizes = [min(n - start, _BLOCK) for n in lengths for start in range(0, n, _BLOCK)]
    if not sizes:
        return [()] * len(chunks)
    pieces = [chunk.samples.astype(np.float32, copy=False).tobytes() for chunk in chunks]
    samples, starts = np.frombuffer(b"".join(pieces), np.float32), np.cumsum([0, *sizes[:-1]])
    with np.errstate(over="ignore", invalid="ignore"):
        means, squares = (np.add.reduceat(x, starts) / sizes for x in (samples, samples * samples))
        blocks = list(zip(sizes, (squares - means**2).tolist(), strict=True))
    ends = itertools.accumulate([-(-n // _BLOCK) for n in lengths], initial=0)
    return [blocks[start:end] for start, end in itertools.pairwise(ends)]


class AudioCheck:
    """Judges one try at a sentence."""

    def __init__(self, text: str, rate_hz: int) -> None:
        letters = "".join(filter(str.isalnum, without_tags(text)))
        self._usual_s, self._rate_hz = weight(letters) / TYPICAL_WEIGHT_PER_S, rate_hz
        self._spoken_s = self._quiet_s = 0.0  # from the first sound to the last, and since then

    def fault(self, chunk: Chunk, blocks: Blocks) -> Fault | None:
        for size, power in blocks:
            if not math.isfinite(power):  # 16-bit floats can overflow
                return "not_finite"
            block_s = size / self._rate_hz
            if power <= SILENT_RMS**2:
                self._quiet_s += block_s
            elif self._quiet_s >= LONGEST_SILENCE_S:
                return "silent"
            else:
                self._spoken_s += block_s + (self._quiet_s if self._spoken_s else 0)
                self._quiet_s = 0
        may_be_whole = self._spoken_s > _WHOLE_SHARE * self._usual_s
        if self._quiet_s >= (_LONGEST_TAIL_S if may_be_whole else LONGEST_SILENCE_S):
            return "silent"
        if not chunk.last:
            return None
        if not self._spoken_s:
            return "silent"
        if chunk.cut_off:
            return "cut_off"
        return "too_short" if self._spoken_s < _LEAST_SHARE * self._usual_s else None
