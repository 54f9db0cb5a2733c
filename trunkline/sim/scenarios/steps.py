"""A scenario and its steps."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from trunkline.media.audio.pcm import Pcm
from trunkline.sim.phones.impairments import Impairments


@dataclass(frozen=True, kw_only=True)
class Step:
    """The base of all steps. `line` is where it stands in its file."""

    line: int


@dataclass(frozen=True, kw_only=True)
class SpeakStep(Step):
    """The base of the steps in which the caller makes a sound, perhaps as a barge-in."""

    text: str
    interrupt_after_s: float | None = None


@dataclass(frozen=True, kw_only=True)
class SayStep(SpeakStep):
    """`say`: the caller speaks `text`."""

    voice: str


@dataclass(frozen=True, kw_only=True)
class PlayStep(SpeakStep):
    """`play`: the caller plays the audio file that `text` names."""

    pcm: Pcm = field(compare=False, repr=False)


class BeepStep(PlayStep):
    """A voicemail's beep. What the agent has said before its end is no part of the message."""


class PressStep(SpeakStep):
    """`press`: the caller sends the DTMF digits in `text`."""


@dataclass(frozen=True, kw_only=True)
class WaitStep(Step):
    """The base of the steps that last a given time."""

    length_s: float


class PauseStep(WaitStep):
    """`pause`: the caller waits, and then goes on whether or not the agent speaks."""


class StaySilentStep(WaitStep):
    """`stay_silent`: the caller lets the agent finish, and then says nothing."""


class HoldStep(WaitStep):
    """`hold`: the caller puts the call on hold, and then resumes it."""


class HangUpStep(Step):
    """`hang_up`: the caller ends the call."""


@dataclass(frozen=True, kw_only=True)
class ImproviseStep(Step):
    """`persona` and `goal`: an LLM plays the caller until the call ends."""

    persona: str
    goal: str
    max_turns: int
    voice: str


def goal_as_claim(goal: str) -> str:
    return f"By what the agent itself said or did, the caller achieved this goal: {goal}"


@dataclass(frozen=True, kw_only=True)
class Check(Step):
    """The base of the expectations."""

    counts: bool = True  # False in text, for one that can fail there but shows nothing by passing


@dataclass(frozen=True, kw_only=True)
class TimedCheck(Check):
    """The base of the expectations that may have a time limit."""

    within_s: float | None = None

    def untimed(self) -> Self:
        return replace(self, within_s=None)


@dataclass(frozen=True, kw_only=True)
class Expect(TimedCheck):
    """`expect`: the reply must have each phrase, or one of its alternatives between | signs."""

    phrases: tuple[str, ...]
    answer_within_s: float | None = None  # which no filler meets

    def untimed(self) -> Self:
        return replace(self, within_s=None, answer_within_s=None)


@dataclass(frozen=True, kw_only=True)
class ExpectSilence(Check):
    """`expect_silence`: the agent must stop speaking after a barge-in."""

    within_s: float


@dataclass(frozen=True, kw_only=True)
class ExpectTransfer(TimedCheck):
    """`expect_transfer`: the agent must send a REFER whose target contains `to`."""

    to: str = ""


class ExpectHangUp(TimedCheck):
    """`expect_hang_up`: the agent must end the call."""


@dataclass(frozen=True, kw_only=True)
class SpanCheck(Check):
    """The base of the expectations that cover the whole call once it is over."""

    whole_call: bool = False


@dataclass(frozen=True, kw_only=True)
class ExpectNot(SpanCheck):
    """`expect_not`: the agent must say none of the phrases."""

    phrases: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class ExpectHeard(SpanCheck):
    """`expect_heard`: the agent must have understood each phrase in the caller's words."""

    phrases: tuple[str, ...]


@dataclass(frozen=True)
class Containing:
    """A value that is text with this phrase in it."""

    phrase: str


WantedValue = str | Containing | list["WantedValue"] | dict[str, "WantedValue"]


@dataclass(frozen=True, kw_only=True)
class ExpectTool(SpanCheck):
    """`expect_tool`: the agent must use the tool, with at least these arguments."""

    name: str
    arguments: dict[str, WantedValue] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class ExpectEnding(Check):
    """`expect_ending`: the record's `end_reason` must be one of these."""

    reasons: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class ExpectAnalysis(Check):
    """`expect_analysis`: the call's analysis must have these values."""

    fields: dict[str, WantedValue]


@dataclass(frozen=True, kw_only=True)
class JudgeStep(Step):
    """`judge`: an LLM must find the claim true of the call so far."""

    claim: str


def needs_record(step: Step) -> bool:
    if isinstance(step, Expect):
        return step.answer_within_s is not None
    return isinstance(step, ExpectTool | ExpectHeard | ExpectEnding | ExpectAnalysis)


def needs_careful_ear(step: Step) -> bool:
    return bool(step.phrases) if isinstance(step, Expect) else isinstance(step, ExpectNot)


def needs_llm(step: Step) -> bool:
    return isinstance(step, JudgeStep | ImproviseStep)


@dataclass(frozen=True)
class Scenario:
    """One scenario file: who calls, over what line, and the steps of the call."""

    path: Path
    name: str
    steps: tuple[Step, ...]
    line: Impairments
    seed: int
    language: str
    caller: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    line_given_at: int = 1  # in the file
    answers: bool = False  # the gateway places the call, and `caller` is the number that it dials
    run: int | None = None  # from 1, if it is repeated


def repeated(scenario: Scenario, times: int) -> list[Scenario]:
    """Each run has the next seed, or all would meet the same faults of the line."""
    if times == 1:
        return [scenario]
    return [replace(scenario, run=n + 1, seed=(scenario.seed + n) % 2**32) for n in range(times)]
