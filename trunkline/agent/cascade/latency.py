"""Times a reply: its first audio, split by what that waited for, and its real answer."""

import contextlib
import itertools
from collections.abc import Callable, Hashable, Iterator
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


class AnswerTimer:
    """Finds the sentence with which a reply's answer starts, and writes when that was heard.

    It is the first that is no filler and comes after the last tool. Words before a tool, such as
    "Let me check", count only if none follow it, as a goodbye does before the hang-up.
    """

    def __init__(self, asked_s: float | None = None) -> None:
        self.turn: Turn | None = None
        """The one that has the reply's first audio, and gets the figure."""
        self._asked_s, self._open = asked_s, asked_s is not None
        self._answer: Hashable = None
        self._aside: Hashable = None
        self._heard_s: dict[Hashable, float] = {}

    def worded(self, sentence: Hashable) -> None:
        if self._open and self._answer is None:
            self._answer = sentence

    def set_aside(self) -> None:
        """A tool is at work, so the answer is still to come."""
        if self._open and self._answer is not None:
            self._answer, self._aside = None, self._answer
            self._write()

    def settle(self) -> None:
        """The reply has said all that it will, or it now waits for the caller or a transfer."""
        if self._open and self._answer is None:
            self._answer = self._aside
            self._write()
        self.close()

    def close(self) -> None:
        """Nothing that is said from now on answers the turn."""
        self._open = False

    def heard(self, sentence: Hashable, start_s: float) -> None:
        if sentence in (self._answer, self._aside):
            self._heard_s[sentence] = start_s
            self._write()

    def _write(self) -> None:
        if self.turn and self._asked_s is not None:
            at_s = self._heard_s.get(self._answer)
            self.turn.answer_delay_s = None if at_s is None else round(at_s - self._asked_s, 3)


class LatencyMeter:
    """Times the steps from a caller's turn to the first audio of its reply, on the line's clock."""

    def __init__(self, now_s: Callable[[], float] = lambda: 0.0) -> None:
        self.now_s, self.answer = now_s, AnswerTimer()
        self._marks: _Marks | None = None

    def reply_began(self, said: Said) -> None:
        self._marks, self.answer = _Marks(said, self.now_s()), AnswerTimer(said.end_s)

    def turn_ended(self, said: Said, speculated: bool) -> None:
        if not (speculated and self._marks):
            self.reply_began(said)
        assert self._marks
        self._marks.decided_s = self.now_s()

    def clear(self) -> None:
        """The next audio answers no turn."""
        self._marks, self.answer = None, AnswerTimer()

    @contextlib.contextmanager
    def waiting_for_the_turn(self) -> Iterator[None]:
        """Time within it counts as the wait for the turn's end, and not as the brain's."""
        marks, since_s = self._marks, self.now_s()
        yield
        if marks and marks.worded_s is None:
            marks.held_s += self.now_s() - since_s

    def worded(self) -> None:
        if self._marks and self._marks.worded_s is None:
            self._marks.worded_s = self.now_s()

    def voiced(self) -> None:
        if self._marks and self._marks.voiced_s is None:
            self._marks.voiced_s = self.now_s()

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
        self.answer.turn = turn
