"""A scenario and its steps."""

from dataclasses import dataclass, field
from pathlib import Path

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
class Expect(Step):
    """`expect`: the reply must have each phrase, or one of its alternatives between | signs."""

    phrases: tuple[str, ...]
    within_s: float | None = None


@dataclass(frozen=True, kw_only=True)
class ExpectSilence(Step):
    """`expect_silence`: the agent must stop speaking after a barge-in."""

    within_s: float


@dataclass(frozen=True, kw_only=True)
class ExpectTransfer(Step):
    """`expect_transfer`: the agent must send a REFER whose target contains `to`."""

    to: str = ""
    within_s: float | None = None


@dataclass(frozen=True, kw_only=True)
class ExpectHangUp(Step):
    """`expect_hang_up`: the agent must end the call."""

    within_s: float | None = None


@dataclass(frozen=True)
class Scenario:
    """One scenario file: the steps of a call, and the line that it is placed over."""

    path: Path
    name: str
    steps: tuple[Step, ...]
    line: Impairments
    seed: int
    language: str
