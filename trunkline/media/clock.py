"""The 20 ms clock that all calls of a media process share."""

from trunkline.media.audio.pcm import FRAME_S

_MAX_CATCH_UP_S = 0.2
_TICKS_PER_HEARTBEAT = 50
_LATEST_HEARTBEAT_S = 1.5


class FrameClock:
    """Paces a loop of ticks. Deadlines are absolute, so a late tick does not move later ones."""

    def __init__(self, now_s: float, period_s: float = FRAME_S) -> None:
        self.due_s, self._period_s = now_s, period_s
        self._meant_s = now_s
        self.skipped = False
        """Whether ticks were left out before this one."""

    def late_s(self, now_s: float) -> float:
        """How late a tick is that begins now."""
        return max(now_s - self._meant_s, 0.0)

    def wait_s(self, now_s: float) -> float:
        """Moves on to the next tick and says how long there is until it."""
        self._meant_s = self.due_s = self.due_s + self._period_s
        self.skipped = now_s - self.due_s > _MAX_CATCH_UP_S
        if self.skipped:
            self.due_s = now_s  # a longer burst would only overflow the peers' jitter buffers
        return max(self.due_s - now_s, 0.0)


class Pulse:
    """Says when a heartbeat is due: by time too, or a process short of CPU would seem hung."""

    def __init__(self, now_s: float) -> None:
        self._last_s = now_s
        self._lateness_s: list[float] = []

    def tick(self, now_s: float, late_s: float) -> list[float]:
        """If one is due, returns the lateness of each tick since the last."""
        self._lateness_s.append(late_s)
        overdue = now_s > self._last_s + _LATEST_HEARTBEAT_S
        if len(self._lateness_s) < _TICKS_PER_HEARTBEAT and not overdue:
            return []
        lateness_s, self._lateness_s, self._last_s = self._lateness_s, [], now_s
        return lateness_s
