"""Learns how loud the caller speaks, so that talk elsewhere in the room can be ignored."""

import math
from collections import deque

_ROOM_DB = 18  # below the caller. One speaker's words differ by up to 15 dB.
_ALWAYS_HEARD_DB = -28  # so that a shout does not shut out the caller's usual voice
_FAINT_DB = -36
_TURNS = 3


class CallerLevel:
    """How loud the caller's last turns were: each one's peak, in dB below full scale."""

    def __init__(self) -> None:
        self._turns_db: deque[float] = deque(maxlen=_TURNS)

    def learn(self, level_db: float) -> None:
        """Takes a turn that had words. A cough or a bang says nothing of the caller's voice."""
        self._turns_db.append(level_db)

    def forget(self) -> None:
        """For when the caller seems silent: they may only have moved away from the phone."""
        self._turns_db.clear()

    def faintest_db(self, agent_speaks: bool, open_turn_db: float = -math.inf) -> float:
        """The least that counts as the caller. Until they have spoken, any voice may be theirs."""
        level_db = max([*self._turns_db, open_turn_db])
        if level_db == -math.inf:
            return _FAINT_DB if agent_speaks else -math.inf
        return min(level_db - _ROOM_DB, _ALWAYS_HEARD_DB)
