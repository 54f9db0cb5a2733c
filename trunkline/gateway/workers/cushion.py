"""Learns how much audio a worker's replies need in hand before they start to play."""

import contextlib
from collections import deque
from collections.abc import Iterator

from trunkline.media.audio.pcm import FRAME_S
from trunkline.media.audio.playout_buffer import CUSHION_S

AT_RISK_S = 0.15
"""Only a wait for more while a reply has less than this counts. Later, a worker takes its time."""
MOST_S = 0.25
"""The longest that is learnt."""
_LEAST_GAPS, _MOST_GAPS, _MEMORY_S = 8, 256, 20
_SAFETY, _MARGIN_S = 1.2, FRAME_S + 0.015  # the line takes a whole frame as that begins to play


class Cushion:
    """The longest recent gap in the first audio of one worker's replies, with a margin.

    Gaps are timed at the gateway, so the network and the gateway's own load are in them.
    """

    def __init__(self) -> None:
        self.held_s = 0.0
        """What every reply is to have in hand for a pause that is coming, if one is."""
        self._learnt_s = CUSHION_S
        self._gaps: deque[tuple[float, float]] = deque(maxlen=_MOST_GAPS)  # length, and when

    @property
    def seconds(self) -> float:
        return self.held_s or self._learnt_s

    @contextlib.contextmanager
    def held_at(self, seconds: float) -> Iterator[None]:
        """For a pause that is known beforehand, and so has nothing to teach."""
        self.held_s = seconds
        try:
            yield
        finally:
            self.held_s = 0

    def note_gap(self, gap_s: float, now_s: float) -> None:
        if self.held_s:
            return
        self._gaps.append((gap_s, now_s))
        while len(self._gaps) > 2 * _LEAST_GAPS and self._gaps[0][1] < now_s - _MEMORY_S:
            self._gaps.popleft()
        least_s = CUSHION_S if len(self._gaps) < _LEAST_GAPS else 0
        self._learnt_s = min(max(_SAFETY * max(self._gaps)[0] + _MARGIN_S, least_s), MOST_S)
