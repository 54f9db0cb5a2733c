"""Tells from a peer's own RTP whether it has turned to another gateway."""

_PAUSE_S = 0.2  # more than the longest packet
_STEADY_S = 2
_MOST_PAUSED = 0.25  # of a call: suppressed silence is more, and a bad line's hiccups are less


class PeerStream:
    """When a peer's packets came, in Unix time. One that has taken a re-INVITE sends no more."""

    def __init__(self) -> None:
        self.suppresses = False  # it has sent comfort noise, and so may stop at any time
        self._first_s = self._last_s = self._paused_s = 0.0

    def hear(self, at_s: float) -> None:
        if not self._first_s:
            self._first_s = at_s
        elif (gap_s := at_s - self._last_s) > _PAUSE_S:
            self._paused_s += gap_s
        self._last_s = at_s

    def may_have_left(self, now_s: float) -> bool:
        return now_s - self._last_s > _PAUSE_S

    def has_left(self, now_s: float) -> bool:
        """Whether it has stopped, and is not one that stops whenever its caller is silent."""
        span_s = self._last_s - self._first_s
        steady = span_s >= _STEADY_S and self._paused_s < _MOST_PAUSED * span_s
        return steady and not self.suppresses and self.may_have_left(now_s)
