"""Splits a reply's delay by what it was waiting for at each moment, since the stages overlap."""

import itertools
from dataclasses import dataclass

from trunkline.agent.cascade.open_turn import Said
from trunkline.agent.transcript import Delay, Turn


@dataclass
class Latency:
    """All are the line's times."""

    said: Said
    began_s: float  # the brain
    decided_s: float | None = None  # that the turn had ended
    held_s: float = 0.0  # how long a tool waited for that
    worded_s: float | None = None
    voiced_s: float | None = None

    def write(self, turn: Turn, start_s: float) -> None:
        said, at_s = self.said, [self.said.end_s]
        worded_s, voiced_s = self.worded_s or start_s, self.voiced_s or start_s
        marks = said.noticed_s, said.recognised_s, self.began_s, worded_s, voiced_s, self.decided_s
        for mark_s in (*marks, start_s):
            at_s.append(max(min(mark_s or 0, start_s), at_s[-1]))
        ending, recognition, doubt, brain, voice, deciding, playout = (
            later - earlier for earlier, later in itertools.pairwise(at_s)
        )
        held = min(self.held_s, brain)
        parts = ending + doubt + held + deciding, recognition, brain - held, voice, playout
        turn.delay_s = round(start_s - said.end_s, 3)
        turn.delay = Delay(*(round(part, 3) for part in parts))
