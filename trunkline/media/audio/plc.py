"""Packet loss concealment (PLC)."""

from collections import deque

import numpy as np

from trunkline.media.audio.pcm import Pcm, Samples

_HISTORY_S, _PIECES = 0.04, 4
_PERIOD_S = (0.0025, 0.015)  # pitches from 400 Hz down to 67 Hz
_HOLD_S, _SILENT_S = 0.01, 0.06  # a repeated period starts to buzz soon, so it fades between these
_BLEND_S = 0.004


class Plc:
    """Fills a gap by repeating the last pitch period, fading out, and blends back after it."""

    def __init__(self, rate_hz: int) -> None:
        self._rate_hz = rate_hz
        self._period = self._silence = np.zeros(int(_HISTORY_S * rate_hz), np.int16)
        self._history: deque[Pcm] = deque(maxlen=_PIECES)  # joined only when it is needed
        self._missed = 0

    def real(self, pcm: Pcm) -> Pcm:
        """Passes on audio that did arrive."""
        if self._missed:
            size = min(int(_BLEND_S * self._rate_hz), len(pcm))
            weight = np.arange(1, size + 1) / (size + 1)
            pcm = pcm.copy()
            pcm[:size] = weight * pcm[:size] + (1 - weight) * self.missing(size)
            self._missed = 0
        self._history.append(pcm)
        return pcm

    def missing(self, size: int) -> Pcm:
        """Makes up the next `size` samples."""
        if not self._missed:
            past = np.concatenate([self._silence, *self._history])[-len(self._silence) :]
            self._period = past[-self._pitch_period(past.astype(np.float32)) :]
        start, self._missed = self._missed, self._missed + size
        if start >= _SILENT_S * self._rate_hz:
            self._history.clear()
            return np.zeros(size, np.int16)
        index = np.arange(start, start + size)
        gain = np.interp(index / self._rate_hz, [_HOLD_S, _SILENT_S], [1, 0])
        return (self._period[index % len(self._period)] * gain).astype(np.int16)

    def _pitch_period(self, past: Samples) -> int:
        shortest, longest = (int(seconds * self._rate_hz) for seconds in _PERIOD_S)
        size = len(past) // 2
        earlier = past[-size - longest : -shortest]
        energy = np.convolve(earlier**2, np.ones(size, np.float32), "valid")
        match = np.correlate(earlier, past[-size:], "valid") / np.sqrt(energy + 1)
        return longest - int(match.argmax())
