"""How much a worker takes on: the estimate from start-up, corrected by the slack that is seen."""

import logging
import math

log = logging.getLogger(__name__)

REVIEW_S = 1.0
_LEAST_SLACK_S = 0.025  # a frame's audio is taken a whole tick early, and has a way to go
_LONGEST_WAIT_S = 0.25
_CLOSE_SHARE = 0.003  # of a second's chunks. Fewer are the trouble of some calls, and not ours.
_DOWN, _UP = 0.95, 0.004
_BELOW_LOAD = 0.85  # any lower frees nothing sooner, since calls must end first
_LEAST_SCALE = 0.1


class LiveCapacity:
    """The calls that a worker takes, and the sentences that it makes at once.

    If it `adapts`, both shrink quickly while speech nearly runs dry, and grow back slowly. Replies
    and utterances that must wait for a place shrink only the calls.
    """

    def __init__(self, calls: int, streams: int, adapts: bool = False) -> None:
        self.calls, self.streams = calls, streams
        self._estimate, self._adapts = (calls, streams), adapts
        self._calls_scale = self._streams_scale = 1.0
        self._chunks = self._close = 0
        self._longest_wait_s = 0.0

    def note_slack(self, slack_s: float) -> None:
        """Takes how much audio a playing stream had left when more was ready."""
        self._chunks += 1
        self._close += slack_s < _LEAST_SLACK_S

    def note_wait(self, wait_s: float) -> None:
        """Takes how long a reply or an utterance has been waiting to be started."""
        self._longest_wait_s = max(self._longest_wait_s, wait_s)

    def review(self, load: int) -> None:
        """Draws the lesson of the last `REVIEW_S`, in which the worker had `load` calls."""
        short = self._close > max(_CLOSE_SHARE * self._chunks, 1)
        crowded = short or self._longest_wait_s > _LONGEST_WAIT_S
        self._chunks, self._close, self._longest_wait_s = 0, 0, 0.0
        if not self._adapts:
            return
        (calls, streams), was_whole = self._estimate, self._calls_scale == 1
        least = min(max(_BELOW_LOAD * load / calls, _LEAST_SCALE), self._calls_scale)
        self._calls_scale = _corrected(self._calls_scale, crowded, least)
        self._streams_scale = _corrected(self._streams_scale, short, self._calls_scale)
        self.calls = math.ceil(self._calls_scale * calls)
        self.streams = math.ceil(self._streams_scale * streams)
        if was_whole and self._calls_scale < 1:
            sign = "Speech is nearly late" if short else "Callers wait for the voice or recogniser"
            log.warning("%s with %d calls, so fewer are taken for now", sign, load)


def _corrected(scale: float, lower: bool, least: float) -> float:
    return max(scale * _DOWN if lower else min(scale + _UP, 1), least)
