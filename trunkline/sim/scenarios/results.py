"""How a scenario went. Times are seconds since the answer."""

from dataclasses import dataclass
from typing import Literal

import msgspec

from trunkline.agent.transcript import Turn
from trunkline.media.audio.pcm import Pcm

Outcome = Literal["passed", "failed", "error", "skipped"]
Source = Literal["call", "record", "judge"]


class HeardTurn(msgspec.Struct):
    """One side's turn, as the caller heard it. `delay_s` is how long a reply took."""

    role: Literal["caller", "agent"]
    text: str
    start_s: float
    end_s: float
    delay_s: float | None = None
    also_fits: list[str] = []  # wordings about as likely as `text`, by which a phrase was found


class Failure(msgspec.Struct):
    """The expectation that was not met, with its line in the file."""

    line: int
    expected: str
    heard: str
    at_s: float
    source: Source = "call"  # where `heard` comes from


class SkippedStep(msgspec.Struct):
    """A step, or the part of one, that a run in text could not take."""

    line: int
    reason: str
    same_call: bool = False  # only a check is left out, and the call goes as it would on a phone


class Judgement(msgspec.Struct):
    """A model's opinion of whether a `judge` step's claim is true of the call."""

    line: int
    claim: str
    holds: bool
    reason: str
    model: str


class CallerMove(msgspec.Struct):
    """What an improvising caller did in one turn, and the `reply` that it heard."""

    action: Literal["say", "press", "wait", "hang_up"]
    text: str = ""
    reply: str = ""


class Improvisation(msgspec.Struct):
    """How an LLM played a persona. `opening` is what it heard before its first move."""

    goal: str
    model: str = ""
    opening: str = ""
    moves: list[CallerMove] = []
    ended_by: Literal["caller", "agent", "transfer", "max_turns"] | None = None


class Result(msgspec.Struct, kw_only=True):
    """One scenario's entry in the reports."""

    name: str
    file: str
    run: int | None = None  # from 1, if it was repeated
    outcome: Outcome
    message: str = ""
    failure: Failure | None = None
    length_s: float = 0
    turns: list[HeardTurn] = []
    seed: int
    line: dict[str, float | None]
    checked: int = 0  # the expectations that were met
    skipped_steps: list[SkippedStep] = []
    judgements: list[Judgement] = []
    improvisation: Improvisation | None = None
    call_id: str | None = None  # of the gateway's record
    record_turns: list[Turn] | None = None  # as the agent has them, if its record could be read

    def fail(self, failure: Failure) -> None:
        self.outcome, self.failure = "failed", failure
        found = {
            "call": f"heard {failure.heard}, {failure.at_s:.1f} s into the call.",
            "record": f"the record has {failure.heard}.",
            "judge": f"in a model's judgement it is not so: {failure.heard}",
        }[failure.source]
        self.message = f"{self.file}, line {failure.line}: expected {failure.expected}, but {found}"

    def break_off(self, line: int | None, cause: str) -> None:
        """The scenario could not be checked, which says nothing of the agent."""
        self.outcome = "error"
        self.message = f"{self.file}, line {line}: {cause}" if line else f"{self.file}: {cause}"

    def skip(self, steps: list[SkippedStep]) -> None:
        """A scenario has passed only if its call was made as written, and something was checked."""
        self.skipped_steps = steps
        partly_checked = self.checked and all(step.same_call for step in steps)
        if steps and self.outcome == "passed" and not partly_checked:
            places = "; ".join(f"line {step.line}: {step.reason}" for step in steps)
            met = f"{self.checked} expectation{'s were' if self.checked != 1 else ' was'} met"
            self.outcome, self.message = "skipped", f"{met} in text. Not checked: {places}."

    @property
    def delays_s(self) -> list[float]:
        return [turn.delay_s for turn in self.turns if turn.delay_s is not None]

    @property
    def title(self) -> str:
        return f"{self.name}, run {self.run}" if self.run else self.name


@dataclass(frozen=True)
class ScenarioRun:
    """A result, and the call's audio if there was a call."""

    result: Result
    audio: Pcm | None = None  # a column for the caller, and one for the agent
