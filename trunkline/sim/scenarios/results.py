"""How a scenario went. Times are seconds since the answer."""

from dataclasses import dataclass
from typing import Literal

import msgspec

from trunkline.media.audio.pcm import Pcm

Outcome = Literal["passed", "failed", "error", "skipped"]


class HeardTurn(msgspec.Struct):
    """One side's turn, as the caller heard it. `delay_s` is how long a reply took."""

    role: Literal["caller", "agent"]
    text: str
    start_s: float
    end_s: float
    delay_s: float | None = None


class Failure(msgspec.Struct):
    """The expectation that was not met, with its line in the file."""

    line: int
    expected: str
    heard: str
    at_s: float


class Result(msgspec.Struct, kw_only=True):
    """One scenario's entry in the reports."""

    name: str
    file: str
    outcome: Outcome
    message: str = ""
    failure: Failure | None = None
    length_s: float = 0
    turns: list[HeardTurn] = []
    seed: int
    line: dict[str, float | None]

    def fail(self, failure: Failure) -> None:
        self.outcome, self.failure = "failed", failure
        self.message = (
            f"{self.file}, line {failure.line}: expected {failure.expected}, "
            f"but heard {failure.heard}, {failure.at_s:.1f} s into the call."
        )

    @property
    def delays_s(self) -> list[float]:
        return [turn.delay_s for turn in self.turns if turn.delay_s is not None]

    @property
    def transcript(self) -> str:
        return "\n".join(f"{t.start_s:6.1f} s  {t.role + ':':<8}{t.text}" for t in self.turns)


@dataclass(frozen=True)
class ScenarioRun:
    """A result, and the call's audio if there was a call."""

    result: Result
    audio: Pcm | None = None  # a column for the caller, and one for the agent
