"""Anti-aliased resampling: soxr for whole recordings, and one matrix product for live audio.

soxr's streams take less CPU, but give their output in bursts that lag by up to 115 ms at 8 kHz,
and by 60 ms at a quality that is 8 dB down at 3.4 kHz. The filters here lag by under 4 ms.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import soxr

from trunkline.media.audio.pcm import FRAME_S, Pcm, Samples, to_float, to_pcm

_PASS, _STOP = 0.425, 0.5
"""Band edges as shares of the lower rate: flat to 3.4 kHz and closed from 4 kHz on a phone line."""
_ATTENUATION_DB = 70
_SAMPLE_BYTES = 4


@dataclass(frozen=True, eq=False)
class Filter:
    """A filter that maps `history` old and `block_in` new samples to `block_out`, `delay` late."""

    matrix: Samples  # [history + block_in, block_out]
    history: int
    block_in: int
    block_out: int
    delay: int

    def apply(self, data: bytes | bytearray) -> Samples:
        """Filters all the whole blocks of these samples, the first `history` of which are old."""
        if self.block_in == self.block_out:
            return np.frombuffer(data, np.float32).copy()
        blocks = (len(data) // _SAMPLE_BYTES - self.history) // self.block_in
        strides = _SAMPLE_BYTES * self.block_in, _SAMPLE_BYTES
        windows = np.ndarray((blocks, len(self.matrix)), np.float32, data, strides=strides)
        out: Samples = (windows.copy() @ self.matrix).ravel()
        return out


@functools.cache
def design(from_hz: int, to_hz: int, min_block_in: int = 48) -> Filter:
    """Designs the filter between two rates, for blocks of at least `min_block_in` samples."""
    if from_hz == to_hz:
        return Filter(np.ones((1, 1), np.float32), 0, 1, 1, 0)
    common = math.gcd(from_hz, to_hz)
    up, down = to_hz // common, from_hz // common
    nyquist = max(up, down) / 2  # at the common rate, in units of the lower rate
    # Kaiser's formulas. scipy has them, but importing it takes a process seconds.
    length = math.ceil((_ATTENUATION_DB - 7.95) / 2.285 / (math.pi * (_STOP - _PASS) / nyquist) + 1)
    beta = 0.1102 * (_ATTENUATION_DB - 8.7)
    delay = math.ceil(length / 2 / down)  # a whole number of output samples
    cutoff = (_PASS + _STOP) / 2 / nyquist
    reach = delay * down
    taps = np.sinc(cutoff * np.arange(-reach, reach + 1)) * np.kaiser(2 * reach + 1, beta)
    taps *= up / taps.sum()

    repeats = math.ceil(min_block_in / down)
    history = (len(taps) - 1) // up
    source = np.arange(-history, repeats * down)[:, None] * up
    lag = np.arange(repeats * up) * down - source
    matrix = np.where((lag >= 0) & (lag < len(taps)), taps[lag.clip(0, len(taps) - 1)], 0)
    return Filter(matrix.astype(np.float32), history, repeats * down, repeats * up, delay)


class Resampler:
    """Resamples a stream in pieces of any size. The output lines up with the input."""

    def __init__(self, from_hz: int, to_hz: int) -> None:
        self._filter = design(from_hz, to_hz)
        self._pending = bytes(_SAMPLE_BYTES * self._filter.history)
        self._taken, self._made = 0, -self._filter.delay

    def process(self, samples: Samples, last: bool = False) -> Samples:
        data, start, end = self._feed(samples, last)
        return self._filter.apply(data)[start:end]

    @staticmethod
    def to_pcm_together(pieces: Sequence[tuple["Resampler", Samples, bool]]) -> list[bytes]:
        """Does `process` and `to_pcm` for many streams, with one product for each filter.

        That is several times faster, and hands the interpreter to other threads less often.
        """
        batches: dict[Filter, bytearray] = defaultdict(bytearray)
        places = []
        for resampler, samples, last in pieces:
            data, start, end = resampler._feed(samples, last)
            batch = batches[f := resampler._filter]
            before = len(batch) // (_SAMPLE_BYTES * f.block_in) * f.block_out
            places.append((f, 2 * (before + start), 2 * (before + end)))
            batch += data
            batch += bytes(-len(data) % (_SAMPLE_BYTES * f.block_in))
        pcm = {f: to_pcm(f.apply(batch)).tobytes() for f, batch in batches.items()}
        return [pcm[f][start:end] for f, start, end in places]

    def _feed(self, samples: Samples, last: bool) -> tuple[bytes, int, int]:
        """Returns what the filter is to read, and the range of its output that is new."""
        f, data = self._filter, self._pending + samples.astype(np.float32, copy=False).tobytes()
        self._taken += len(samples)
        if last:
            data += bytes(_SAMPLE_BYTES * (f.history + 2 * f.block_in))
        blocks = (len(data) // _SAMPLE_BYTES - f.history) // f.block_in
        self._pending = data[_SAMPLE_BYTES * blocks * f.block_in :]
        first, end = self._made, blocks * f.block_out
        self._made += end
        if last:
            end = -(-self._taken * f.block_out // f.block_in) - first
        return data, -first if first < 0 else 0, end


class FrameResampler:
    """Resamples a stream by 20 ms frames. A frame's size gives its rate, which may change."""

    def __init__(self) -> None:
        self._recent: Samples = np.zeros(0, np.float32)

    def process(self, frame: Pcm, to_hz: int) -> Pcm:
        if (from_hz := round(len(frame) / FRAME_S)) == to_hz:
            return frame
        matrix = design(from_hz, to_hz, len(frame)).matrix
        if len(self._recent) != len(matrix):
            self._recent = np.zeros(len(matrix), np.float32)
        self._recent = np.concatenate([self._recent[len(frame) :], to_float(frame)])
        return to_pcm(self._recent @ matrix)


def resample(samples: Samples, from_hz: int, to_hz: int) -> Samples:
    """Resamples a whole recording or utterance."""
    return np.asarray(soxr.resample(samples, from_hz, to_hz), np.float32)
