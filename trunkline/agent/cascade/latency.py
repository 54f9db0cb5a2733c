"""Splits a reply's delay by what it was waiting for at each moment, since the stages overlap."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from trunkline.agent.cascade.turns.open_turn import Said
from trunkline.agent.transcript import Delay, Turn


@dataclass
class _Marks:
    said: Said
    began_s: float  # the brain
    decided_s: float | None = None  # that the turn had ended
    held_s: float = 0.0  # how long a tool waited for that
    worded_s: float | None = None
    voiced_s: float | None = None


class LatencyMeter:
    """Times the steps from a caller's turn to the first audio of its reply, on the line's clock."""

    def __init__(self, now_s: Callable[[], float] = lambda: 0.0) -> None:
        self._now_s = now_s
        self._marks: _Marks | None = None

    def reply_began(self, said: Said) -> None:
        self._marks = _Marks(said, self._now_s())

    def turn_ended(self, said: Said, speculated: bool) -> None:
        if not (speculated and self._marks):
            self._marks = _Marks(said, self._now_s())
        self._marks.decided_s = self._now_s()

    def clear(self) -> None:
        """The next audio answers no turn."""
        self._marks = None

    @contextlib.contextmanager
    def waiting_for_the_turn(self) -> Iterator[None]:
        """Time within it counts as the wait for the turn's end, and not as the brain's."""
        marks, since_s = self._marks, self._now_s()
        yield
        if marks and marks.worded_s is None:
            marks.held_s += self._now_s() - since_s

    def worded(self) -> None:
        if self._marks and self._marks.worded_s is None:
            self._marks.worded_s = self._now_s()

    def voiced(self) -> None:
        if self._marks and self._marks.voiced_s is None:
            self._marks.voiced_s = self._now_s()

    def played(self, turn: Turn, start_s: float) -> None:
        """Writes the delay and its parts into the agent's turn, which began at `start_s`."""
        marks, self._marks = self._marks, None
        if not marks:
            return
        said, at_s = marks.said, [marks.said.end_s]
        thought_s = marks.began_s, marks.worded_s or start_s, marks.voiced_s or start_s
        for mark_s in (said.noticed_s, said.recognised_s, *thought_s, marks.decided_s, start_s):
            at_s.append(max(min(mark_s or 0, start_s), at_s[-1]))
        ending, recognition, doubt, brain, voice, deciding, playout = (
            later - earlier for earlier, later in itertools.pairwise(at_s)
        )
        held = min(marks.held_s, brain)
        parts = ending + doubt + held + deciding, recognition, brain - held, voice, playout
        turn.delay_s = round(start_s - said.end_s, 3)
        turn.delay = Delay(*(round(part, 3) for part in parts))
