"""Takes a line's echo of our own audio out of what we hear.

A filter that adapts all the time would cost every call dearly. So the echo's path is looked for
only when the line seems to speak while we do: by correlation, and then by least squares.
"""

import itertools
from collections import deque

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from trunkline.media.audio.jitter_buffer import MAX_DELAY_S
from trunkline.media.audio.pcm import FRAME_S, Pcm

_WINDOW_TICKS, _DELAY_TICKS = 6, 36  # the longest delay includes our jitter buffer
_TAPS_S = 0.006
_LEAST_MATCH = 0.45
_MOST_LEFT = 0.06  # of the energy, for audio to count as nothing but echo
_MEMORY = 0.9
_MOST_REST = 16

Doubles = NDArray[np.float64]


class EchoCanceller:
    """Cancels one call's echo. Each tick, `sent` is called and then `clean`."""

    def __init__(self) -> None:
        self._sent: deque[Pcm] = deque(maxlen=_WINDOW_TICKS + _DELAY_TICKS)
        self._heard: deque[Pcm] = deque(maxlen=_WINDOW_TICKS)
        self._silent_ticks = _DELAY_TICKS
        self._size = 0  # of a frame
        self._lag = 0  # in samples, to the filter's last tap
        self._buffered_s = 0.0
        self._taps: Doubles | None = None
        self._equations: tuple[Doubles, Doubles] | None = None  # the normal equations so far
        self._rest = self._failures = 0

    def sent(self, frame: Pcm) -> None:
        if self._silent_ticks and self._size and frame is self._sent[-1]:
            self._sent.append(frame)
            self._silent_ticks += 1
            return
        if len(frame) != self._size:
            self._size = len(frame)
            self._sent.extend([np.zeros_like(frame)] * (_WINDOW_TICKS + _DELAY_TICKS))
            self._heard.extend([np.zeros_like(frame)] * _WINDOW_TICKS)
            self._taps = self._equations = None
        self._sent.append(frame)
        self._silent_ticks = 0 if np.count_nonzero(frame) else self._silent_ticks + 1

    def clean(self, frame: Pcm, buffered_s: float) -> Pcm:
        """`buffered_s` is the jitter buffer's delay, which is a part of the echo's."""
        if len(frame) != self._size:
            return frame
        if buffered_s != self._buffered_s:
            self._follow(buffered_s)
        self._heard.append(frame)
        if self._taps is None or self._silent_ticks >= _DELAY_TICKS:
            return frame
        size = len(frame) + len(self._taps) - 1
        needed = -(-(self._lag + size) // len(frame))
        first = max(len(self._sent) - needed, 0)
        past = np.concatenate(list(itertools.islice(self._sent, first, None)))
        source = past[len(past) - self._lag - size : len(past) - self._lag]
        heard = frame.astype(np.float64)
        left = heard - np.correlate(source, self._taps, "valid")
        before, after = heard @ heard, left @ left
        if after <= _MOST_LEFT * before:
            return np.zeros_like(frame)  # the codec's noise on the echo would still sound like us
        return left.clip(-32768, 32767).astype(np.int16) if after < before else frame

    def explains(self, suspect: bool) -> bool:
        """Whether the last tenth of a second was echo alone. It looks only if that is `suspect`."""
        if not suspect or self._silent_ticks >= _DELAY_TICKS:
            self._rest = self._failures = 0
            return False
        if self._rest:
            self._rest -= 1
            return False
        found = self._fit()
        self._failures = 0 if found else self._failures + 1
        # It backs off after a few failures, since the caller is then really talking.
        self._rest = min(max(self._failures - 4, 0) ** 2, _MOST_REST)
        return found

    def _follow(self, buffered_s: float) -> None:
        """Finding the path again takes so long that the end of a word would get through."""
        change_s, self._buffered_s = buffered_s - self._buffered_s, buffered_s
        lag = self._lag + round(change_s / FRAME_S * self._size)
        if abs(change_s) <= MAX_DELAY_S and 0 <= lag < (_DELAY_TICKS - 1) * self._size:
            self._lag = lag

    def _fit(self) -> bool:
        sent = np.concatenate(self._sent).astype(np.float64)
        heard = np.concatenate(self._heard).astype(np.float64)
        count = round(_TAPS_S / FRAME_S * len(self._sent[-1]))
        if (lag := _best_lag(sent[count:], heard)) is None:
            return False
        lag = max(lag - count // 4, 0)
        if same := self._equations if abs(lag - self._lag) <= count // 4 else None:
            lag = self._lag
        end = len(sent) - lag
        rows = sliding_window_view(sent[end - len(heard) - count + 1 : end], count).copy()
        left, right = rows.T @ rows, rows.T @ heard
        if heard @ heard > left[-1, -1]:
            return False  # no line gives back more than it gets
        if same:
            left, right = left + _MEMORY * same[0], right + _MEMORY * same[1]
        taps = np.linalg.solve(left + (1e-4 * left[-1, -1] + 1) * np.eye(count), right)
        if np.sum(np.square(heard - rows @ taps)) >= _MOST_LEFT * (heard @ heard):
            return False
        self._lag, self._taps, self._equations = lag, taps, (left, right)
        return True


def _best_lag(sent: Doubles, heard: Doubles) -> int | None:
    """Finds the echo's delay. Without pre-emphasis, one pitch period would match like the next."""
    sent, heard = np.diff(sent), np.diff(heard)
    size = 1 << len(sent).bit_length()
    match = np.fft.irfft(np.fft.rfft(sent, size) * np.fft.rfft(heard, size).conj(), size)
    sums = np.concatenate([[0], np.cumsum(sent * sent)])
    energies = sums[len(heard) :] - sums[: -len(heard)]
    scores = np.abs(match[: len(energies)]) / np.sqrt((energies + 1) * (heard @ heard + 1))
    best = int(scores.argmax())
    return len(scores) - 1 - best if scores[best] > _LEAST_MATCH else None
