"""Turns the voice activity model's scores into stretches of speech."""

import math
from collections import deque

import numpy as np

from trunkline.media.audio.pcm import Samples, to_pcm
from trunkline.media.detect.babble import Babble
from trunkline.media.detect.silero import WINDOW
from trunkline.media.detect.vad import LEAD_WINDOWS, RATE_HZ
from trunkline.media.events import SpeechEnded, SpeechStarted

_WINDOW_S = WINDOW / RATE_HZ
_ON, _OFF = 0.5, 0.35
_START_WINDOWS = 2
_END_WINDOWS = 3  # short, so that recognition can start early; turn-taking joins the stretches
_MAX_WINDOWS = int(16 / _WINDOW_S)
_LAG_WINDOWS = 3  # the model may be so late for a sound
_ROOM_DB, _ROOM_WINDOWS = 21, 10  # so far below a stretch's peak, for so long, is another voice
_ECHO_WINDOWS = 10
_BLOCK = 128
_AUDIBLE = 10 ** (-44 / 20)


class Segmenter:
    """Finds where one call's speech starts and ends. Below `faintest_db` is talk in the room."""

    def __init__(self, now_s: float = 0.0) -> None:
        self.faintest_db = -math.inf
        self._babble = Babble()
        self._recent_db: deque[float] = deque(maxlen=_ROOM_WINDOWS)
        self._peak_db = -math.inf  # of the stretch
        self._windows: deque[Samples] = deque()
        self._spoken = 0  # windows since the stretch began
        self._run = 0  # consecutive windows that disagree with that
        self._now_s = now_s

    def feed(
        self, window: Samples, chance: float, at_s: float, echo: bool = False, skipped: int = 0
    ) -> SpeechStarted | SpeechEnded | None:
        """Takes a window. `echo` says that the last few were our own voice after all."""
        self._now_s += (skipped + 1) * _WINDOW_S
        self._windows.append(window.copy())  # a view would keep every call's batch alive
        self._recent_db.append(level_db := 10 * math.log10(window @ window / WINDOW + 1e-12))
        self._babble.feed(level_db, chance)
        faintest_db = max(self.faintest_db, self._babble.ceiling_db)
        too_faint = self._spoken and self._peak_db < faintest_db
        if too_faint or (echo and self._spoken <= _ECHO_WINDOWS):
            self._windows.clear()
            spoken, self._spoken, self._run = self._spoken, 0, 0
            return SpeechEnded(at_s, self._now_s, b"") if spoken else None
        if self._spoken:
            self._peak_db, disagrees = max(self._peak_db, level_db), chance < _OFF or echo
        elif disagrees := chance >= _ON:
            self._peak_db = max(list(self._recent_db)[-_LAG_WINDOWS:])
            disagrees = self._peak_db >= faintest_db
        self._run = self._run + 1 if disagrees else 0
        if not self._spoken:
            if self._run >= _START_WINDOWS:
                self._spoken, self._run = self._run, 0
                return SpeechStarted(at_s, self._now_s - self._spoken * _WINDOW_S)
            if len(self._windows) > LEAD_WINDOWS:
                self._windows.popleft()
            return None
        self._spoken += 1
        room_db = max(self._peak_db - _ROOM_DB, self._babble.ceiling_db)
        only_the_room = max(self._recent_db) < room_db
        if self._run < _END_WINDOWS and len(self._windows) < _MAX_WINDOWS and not only_the_room:
            return None
        samples = np.concatenate(self._windows)
        self._windows.clear()
        self._spoken = self._run = 0
        end_s = self._now_s - _quiet_tail_s(samples)
        return SpeechEnded(at_s, end_s, to_pcm(samples).tobytes(), self._peak_db)


def _quiet_tail_s(samples: Samples) -> float:
    """Measures the closing silence by level, since the model is late to hear speech stop."""
    levels = np.sqrt(np.square(samples).reshape(-1, _BLOCK).mean(1))
    noise = np.median(levels[-_END_WINDOWS * WINDOW // _BLOCK :])
    threshold = min(max(_AUDIBLE, 3 * noise), levels.max() / 10)
    loud = np.flatnonzero(levels > threshold)
    quiet = len(levels) - 1 - loud[-1] if len(loud) else 0
    return float(min(quiet * _BLOCK / RATE_HZ, 0.4))
