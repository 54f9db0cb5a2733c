"""Detects a voicemail's beep: one steady tone, with quiet on either side."""

import math
import statistics
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from trunkline.media.audio.codecs import WIDE_HZ
from trunkline.media.audio.pcm import FRAME_S, Samples
from trunkline.media.events import Beeped

_WINDOW, _FFT = 640, 4096  # 40 ms tells one tone from ringback's two, which are 40 Hz apart
_LOWEST_HZ, _HIGHEST_HZ = 390, 2150
_LEAST_POWER = 10 ** (-45 / 10)
_LEAST_PURITY = 0.85
_MOST_DRIFT_HZ = 5  # a voice wanders further
_LEAST_TICKS, _MOST_TICKS = 3, 80
_GAP_TICKS = 7  # lost packets spoil so many windows of a tone that goes on
_STEADY_SHARE = 0.6  # of a tone's ticks are pure, and within 3 dB of its loudest
_QUIET = 0.1  # of the tone's power
_APART_TICKS = 35  # tones that are closer are a tune or a cadence
# Many networks' ringback and busy signals are one tone of 400 to 450 Hz (ITU-T E.180).
_PROGRESS_HZ, _RINGBACK_TICKS, _CADENCE_TICKS = 460, 35, 30
_HUM_TICKS = 10  # a voice can be as pure and as steady down there, but not for so long


@dataclass
class _Tone:
    pitch_hz: float
    first: int  # tick
    last: int
    before: float  # the least power just before it
    powers: list[float] = field(default_factory=list)
    after: float = math.inf

    @property
    def quiet_ticks(self) -> int:
        """How long no other tone may follow."""
        return _CADENCE_TICKS if self.pitch_hz < _PROGRESS_HZ else _GAP_TICKS

    @property
    def is_a_beep(self) -> bool:
        ticks, loudest = self.last - self.first + 1, max(self.powers)
        steady = sum(power > loudest / 2 for power in self.powers)
        low = self.pitch_hz < _PROGRESS_HZ
        return (
            (_HUM_TICKS <= ticks <= _RINGBACK_TICKS if low else ticks <= _MOST_TICKS)
            and steady >= max(_LEAST_TICKS, _STEADY_SHARE * ticks)
            and max(self.before, self.after) < _QUIET * statistics.median(self.powers)
        )


class BeepDetector:
    """Finds the beeps in one stream, each shortly after its end."""

    def __init__(self) -> None:
        self._window = np.zeros(_WINDOW, np.float32)
        self._powers = deque([0.0], maxlen=_GAP_TICKS)
        self._tick = 0
        self._tone: _Tone | None = None
        self._crowded_until = 0  # tick

    def feed(self, samples: Samples, at_s: float) -> Beeped | None:
        """Takes a tick's audio at 16 kHz."""
        self._window = np.concatenate([self._window[len(samples) :], samples])
        self._tick += 1
        power = float(self._window @ self._window) / _WINDOW
        if pitch_hz := self._pitch_hz(power):
            self._extend(pitch_hz, power)
        self._powers.append(power)
        if not (tone := self._tone):
            return None
        if (since := self._tick - tone.last) == _GAP_TICKS:
            tone.after = statistics.median(self._powers)
        if since < tone.quiet_ticks:
            return None
        alone = tone.first >= self._crowded_until
        self._close()
        if not (alone and tone.is_a_beep):
            return None
        start_s = at_s - (self._tick - tone.first + 2) * FRAME_S
        return Beeped(at_s, start_s, at_s - since * FRAME_S, tone.pitch_hz)

    def _pitch_hz(self, power: float) -> float:
        """The frequency of the one sine that is nearly all of the window, or else zero."""
        if power < _LEAST_POWER:
            return 0
        spectrum = np.abs(np.fft.rfft(self._window, _FFT))
        peak = int(spectrum.argmax())
        pitch_hz, purity = peak * WIDE_HZ / _FFT, 2 * (spectrum[peak] / _WINDOW) ** 2 / power
        return pitch_hz if purity > _LEAST_PURITY and _LOWEST_HZ < pitch_hz < _HIGHEST_HZ else 0

    def _extend(self, pitch_hz: float, power: float) -> None:
        if tone := self._tone:
            if self._tick - tone.last > _GAP_TICKS:
                self._close()
            elif abs(pitch_hz - tone.pitch_hz) > _MOST_DRIFT_HZ:
                if len(tone.powers) >= _LEAST_TICKS:
                    return  # a lost packet's doing, or else a sound that spoils the quiet after it
                self._close()
        self._tone = self._tone or _Tone(pitch_hz, self._tick, self._tick, min(self._powers))
        self._tone.last = self._tick
        if len(self._tone.powers) <= _MOST_TICKS:
            self._tone.powers.append(power)

    def _close(self) -> None:
        if self._tone and len(self._tone.powers) >= _LEAST_TICKS:
            self._crowded_until = self._tone.last + _APART_TICKS
        self._tone = None
