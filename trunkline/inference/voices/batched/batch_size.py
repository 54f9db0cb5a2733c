"""Decides how many streams share a pass.

A big pass is the cheapest per stream, but a new stream waits for up to four passes before its
first audio. So a pass is only as big as it takes for all streams to gain a little on real time.
Passes that are very short are spaced out, since each reads all the weights: back to back, they
would keep the recogniser from the card for the sake of a few milliseconds.
"""

import bisect
import math
from collections.abc import Sequence
from operator import attrgetter

from trunkline.inference.voices.interfaces import Due

_GAIN = 1.1
_FREE = 16  # a pass of this many costs about as much as a pass of one
_MARGIN_S = 0.03  # from the end of a pass to the caller's playout buffer
_SHORTEST_PASS_S = 0.017
_SLACK_S = attrgetter("slack_s")


class BatchSizer:
    """Picks the batch size of each pass, from the deadlines and the time that passes take."""

    def __init__(self, frame_s: float) -> None:
        self._frame_s = frame_s
        self._pass_s = 0.0

    def size(self, waiting: Sequence[Due]) -> int:
        """How many of `waiting`, which is in order of deadline, the next pass should take."""
        # A reply that has yet to play is overdue, and so is in every pass. The others take turns.
        overdue = bisect.bisect(waiting, 0, key=_SLACK_S)
        turns = math.ceil((len(waiting) - overdue) * _GAIN * self._pass_s / self._frame_s)
        # A stream that is left out gets its next audio at the end of the pass after this one.
        urgent = bisect.bisect(waiting, 2 * self._pass_s + _MARGIN_S, key=_SLACK_S)
        return max(overdue + turns, urgent, _FREE)

    def is_short(self, pass_s: float) -> bool:
        return pass_s < _SHORTEST_PASS_S

    def rest_s(self, streams: int, pass_s: float) -> float:
        """How long to leave the card to others, after a pass at which so many were waiting."""
        return max(_SHORTEST_PASS_S - pass_s, 0) if streams > _FREE else 0

    def observe(self, pass_s: float) -> None:
        self._pass_s += 0.2 * (pass_s - self._pass_s)
