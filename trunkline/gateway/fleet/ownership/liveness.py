"""The two ends of a heartbeat: a gateway's lease on its calls, and the others' watch on it.

It does no I/O. Each end times only by its own clock. A lease runs from before a beat was sent, and
silence counts from after it was seen, so a lease always ends before anyone may claim.
"""

import math
from collections.abc import Mapping
from typing import Literal

BEAT_S, LEASE_S, GONE_S = 0.25, 1.5, 2.0

Standing = Literal["sure", "cut_off", "unchecked"]


class OwnLease:
    """How far a gateway can trust that its calls are its own.

    It is `unchecked` after a freeze, and `cut_off` if it has asked and nobody could tell it.
    """

    def __init__(self, until_s: float = -math.inf) -> None:
        self.until_s, self._tried_until_s = until_s, -math.inf

    def confirm(self, asked_s: float) -> None:
        self.until_s = max(self.until_s, asked_s + LEASE_S)

    def fail(self, asked_s: float) -> None:
        self._tried_until_s = asked_s + LEASE_S

    def standing(self, now_s: float) -> Standing:
        if now_s < self.until_s:
            return "sure"
        return "cut_off" if now_s < self._tried_until_s else "unchecked"


class PeerWatch:
    """How long each other gateway has been silent, while we were there to hear it."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[bytes | None, float]] = {}  # its beat, and since when
        self._looked_s = -math.inf

    def observe(self, beats: Mapping[str, bytes | None], now_s: float) -> None:
        """After a gap, Redis may have been away for all, so everyone starts afresh."""
        known = self._last if now_s - self._looked_s < LEASE_S else {}
        self._last = {
            name: known[name] if name in known and known[name][0] == beat else (beat, now_s)
            for name, beat in beats.items()
        }
        self._looked_s = now_s

    def hear(self, name: str, now_s: float) -> None:
        """Notes a beat that came straight from a gateway that cannot reach Redis."""
        if name in self._last:
            self._last[name] = self._last[name][0], now_s

    def silent_s(self, name: str) -> float:
        return self._looked_s - self._last[name][1] if name in self._last else 0

    def is_gone(self, name: str, beat: bytes | None) -> bool:
        """`beat` is the one that Redis has at the moment of a claim."""
        return self.silent_s(name) >= GONE_S and self._last[name][0] == beat
