"""A scenario and its steps. `line` is where a step stands in its file."""

from dataclasses import dataclass, field
from pathlib import Path

from trunkline.media.audio.pcm import Pcm
from trunkline.sim.phones.impairments import Impairments


@dataclass(frozen=True, kw_only=True)
class Step:
    line: int


@dataclass(frozen=True, kw_only=True)
class SpeakStep(Step):
    text: str
    interrupt_after_s: float | None = None


@dataclass(frozen=True, kw_only=True)
class SayStep(SpeakStep):
    voice: str


@dataclass(frozen=True, kw_only=True)
class PlayStep(SpeakStep):
    pcm: Pcm = field(compare=False, repr=False)


@dataclass(frozen=True, kw_only=True)
class PressStep(SpeakStep):
    pass


@dataclass(frozen=True, kw_only=True)
class PauseStep(Step):
    length_s: float


@dataclass(frozen=True, kw_only=True)
class StaySilentStep(Step):
    length_s: float


@dataclass(frozen=True, kw_only=True)
class HoldStep(Step):
    length_s: float


@dataclass(frozen=True, kw_only=True)
class HangUpStep(Step):
    pass


@dataclass(frozen=True, kw_only=True)
class Expect(Step):
    phrases: tuple[str, ...]  # each must be heard, and may have alternatives after a |
    within_s: float | None = None


@dataclass(frozen=True, kw_only=True)
class ExpectSilence(Step):
    within_s: float


@dataclass(frozen=True, kw_only=True)
class ExpectTransfer(Step):
    to: str
    within_s: float | None = None


@dataclass(frozen=True, kw_only=True)
class ExpectHangUp(Step):
    within_s: float | None = None


@dataclass(frozen=True)
class Scenario:
    path: Path
    name: str
    steps: tuple[Step, ...]
    line: Impairments
    seed: int
    language: str
