"""Tells from a peer's own RTP whether it has turned to another gateway."""

_PAUSE_S = 0.2  # more than the longest packet
_STEADY_S = 2


class PeerStream:
    """When a peer's packets came, in Unix time. One that has taken a re-INVITE sends no more."""

    def __init__(self) -> None:
        self._first_s = self._last_s = 0.0
        self._has_paused = False

    def hear(self, at_s: float) -> None:
        if at_s - self._last_s > _PAUSE_S:
            self._has_paused, self._first_s = bool(self._last_s), at_s
        self._last_s = at_s

    def may_have_left(self, now_s: float) -> bool:
        return now_s - self._last_s > _PAUSE_S

    def has_left(self, now_s: float) -> bool:
        """Whether it has stopped, and is not one that stops whenever its caller is silent."""
        steady = not self._has_paused and self._last_s - self._first_s >= _STEADY_S
        return steady and self.may_have_left(now_s)
