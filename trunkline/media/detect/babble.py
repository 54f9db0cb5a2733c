"""Finds how loud a crowd's talk is around a caller. The voice activity model takes it for speech.

One voice rises and falls by 20 dB within a second, and the model is sure of it. A crowd is level,
and leaves the model in doubt.
"""

import math
import statistics
from collections import deque
from collections.abc import Sequence

_BLOCK = 32  # windows, which is a second
_FLAT_DB = 11  # between a block's first decile and its last
_MIDDLE = 0.45  # of that span, at least. A voice in noise keeps falling back to the floor.
_SURE = 0.9  # a voice that its phone has compressed is flat too
_ABOVE_DB = 6  # over the last decile, which the crowd's own peaks seldom pass
_ALWAYS_HEARD_DB = -22
_LEAST_BLOCKS, _MOST_BLOCKS = 2, 7
_OPENING_BLOCKS = 2  # in which one is enough, since the crowd is holding up the greeting
_CALM, _CALM_WINDOWS = 0.1, 12
_NOISE_DB, _NOISE_BLOCKS = 6, 30  # a voice in steady noise is flat too, on a floor that was calm


class Babble:
    """Follows one call's windows. Nothing below `ceiling_db` can be told from the crowd."""

    def __init__(self) -> None:
        self.ceiling_db = -math.inf
        self._block: list[tuple[float, float]] = []  # each window's level and chance
        self._flat_db: deque[float] = deque(maxlen=_MOST_BLOCKS)  # each such block's last decile
        self._calm = 0  # windows in a row
        self._blocks = 0
        self._noise_db, self._noise_at = -math.inf, 0  # the last calm's level and block

    def feed(self, level_db: float, chance: float) -> None:
        self._calm = self._calm + 1 if chance < _CALM else 0
        if self._calm >= _CALM_WINDOWS:
            self.ceiling_db, self._noise_db, self._noise_at = -math.inf, level_db, self._blocks
            self._block.clear()
            self._flat_db.clear()
            return
        self._block.append((level_db, chance))
        if len(self._block) == _BLOCK:
            self._judge(*zip(*self._block, strict=True))
            self._block.clear()

    def _judge(self, levels_db: Sequence[float], chances: Sequence[float]) -> None:
        low_db, middle_db, high_db = statistics.quantiles(levels_db, n=10)[::4]
        flat = high_db - low_db < min(_FLAT_DB, (middle_db - low_db) / _MIDDLE)
        self._blocks += 1
        lately = self._blocks - self._noise_at < _NOISE_BLOCKS
        in_noise = lately and low_db < self._noise_db + _NOISE_DB
        if flat and statistics.median(chances) < _SURE and not in_noise:
            self._flat_db.append(high_db)
        if len(self._flat_db) >= (_LEAST_BLOCKS if self._blocks > _OPENING_BLOCKS else 1):
            crowd_db = statistics.median_low(self._flat_db)
            self.ceiling_db = min(crowd_db + _ABOVE_DB, _ALWAYS_HEARD_DB)
