"""Makes and detects in-band DTMF: pairs of tones in the audio (ITU-T Q.23 and Q.24)."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from trunkline.media.audio.codecs import WIDE_HZ
from trunkline.media.audio.pcm import Pcm, Samples, to_pcm

_PAD = "123A456B789C*0#D"
_TONES_HZ = np.array([697, 770, 852, 941, 1209, 1336, 1477, 1633])
_WINDOW, _HOP = 400, 160  # 25 ms tells the low tones apart, and two fit in the shortest press
SPAN = _WINDOW + _HOP
"""How much 16 kHz audio `detect` looks at: a tick's, and some of the last one's."""
_LEAST_POWER = 10 ** (-42 / 10)
_LEAST_PURITY = 0.8
_MOST_TWIST = 10 ** (9 / 10)
_STEADY = 2  # windows, for a press and for its end

# A tone may be 1.5% off, which is more than one bin catches.
_angles = np.outer(np.arange(_WINDOW), np.outer(_TONES_HZ, [0.989, 1, 1.011])) * 2 * np.pi / WIDE_HZ
_BINS = np.hstack([np.cos(_angles), np.sin(_angles)]).astype(np.float32) * (2**0.5 / _WINDOW)


def sound(digit: str, start: int, size: int, rate_hz: int) -> Pcm:
    row, column = divmod(_PAD.index(digit), 4)
    phase = 2 * np.pi * np.arange(start, start + size) / rate_hz
    wave = 0.2 * np.sin(_TONES_HZ[row] * phase) + 0.25 * np.sin(_TONES_HZ[4 + column] * phase)
    return to_pcm(wave.astype(np.float32))


def detect(audio: Samples) -> list[list[int]]:
    """Finds the digit, or -1, in each of the two windows of each row of `SPAN` samples."""
    windows = sliding_window_view(audio, _WINDOW, axis=1)[:, ::_HOP]
    totals = np.einsum("ijk,ijk->ij", windows, windows) / _WINDOW
    loud = np.nonzero(totals > _LEAST_POWER)
    parts, digits = np.square(windows[loud] @ _BINS), np.full(totals.shape, -1)
    if (tonal := parts.sum(1) > _LEAST_PURITY * totals[loud]).any():  # which speech seldom is
        suspects = loud[0][tonal], loud[1][tonal]
        digits[suspects] = _digits(parts[tonal], totals[suspects])
    found: list[list[int]] = digits.tolist()
    return found


def _digits(parts: Samples, totals: Samples) -> NDArray[np.intp]:
    powers = parts.reshape(-1, 2, 2, 4, 3).sum(1).max(3)  # of cos or sin, group, tone, offset
    strongest, best = powers.max(2), powers.argmax(2)
    weaker, stronger = strongest.min(1), strongest.max(1)
    pure = weaker + stronger > _LEAST_PURITY * totals
    found = pure & (weaker > _LEAST_POWER) & (stronger < _MOST_TWIST * weaker)
    return np.where(found, 4 * best[:, 0] + best[:, 1], -1)


class ToneTracker:
    """Turns the digits that `detect` finds in one stream into one digit for each press."""

    def __init__(self) -> None:
        self._held = self._last = -1
        self._run = 0
        self.idle = True
        """Whether windows without a digit would change nothing."""

    def feed(self, windows: list[int]) -> str | None:
        pressed = None
        for digit in windows:
            self._last, self._run = digit, self._run + 1 if digit == self._last else 1
            # A drop-out of 10 ms spoils up to three windows, and must not split a press.
            if self._run == (_STEADY if digit >= 0 else 2 * _STEADY) and digit != self._held:
                self._held, pressed = digit, _PAD[digit] if digit >= 0 else pressed
        self.idle = self._held == self._last == -1
        return pressed
