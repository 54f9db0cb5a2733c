"""Notices a line that never stops talking, such as a radio, so that the agent still gets a turn."""

import math

LONGEST_TALK_S = 30
"""After so long without room for the agent to speak, it answers, and talks over the caller."""
LONGEST_DICTATION_S = 120
_ROOM_TO_SPEAK_S = 2.5


class Monologue:
    """The caller's latest run of talk in which the agent had no room to speak."""

    def __init__(self) -> None:
        self.talking_over = False
        """Whether the agent goes on in spite of it, until its reply has been said."""
        self._start_s = self._end_s = -math.inf

    def length_s(self, until_s: float) -> float:
        return until_s - self._start_s

    def speech_started(self, start_s: float) -> None:
        self.talking_over &= start_s - self._end_s < _ROOM_TO_SPEAK_S

    def turn_began(self, start_s: float) -> None:
        if start_s - self._end_s > _ROOM_TO_SPEAK_S:
            self._start_s = start_s

    def speech_ended(self, end_s: float) -> None:
        self._end_s = end_s

    def agent_had_its_say(self) -> None:
        self._end_s = -math.inf
