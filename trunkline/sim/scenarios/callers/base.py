"""What a simulated caller can do, whether its call is in audio or in text."""

from collections.abc import Sequence
from typing import Protocol

from trunkline.sim.scenarios import steps
from trunkline.sim.scenarios.results import HeardTurn, Source

REPLY_S = 10
MORE_S = 5  # for the answer that may follow a filler
ENDING_S = 30


class UnmetError(Exception):
    """A step's expectation was not met. `at_s` is by the caller's clock, and None means now."""

    source: Source = "call"

    def __init__(self, expected: str, heard: str, at_s: float | None = None) -> None:
        self.expected, self.heard, self.at_s = expected, heard, at_s


def quoted(phrases: Sequence[str]) -> str:
    return " and ".join(f"“{each}”".replace("|", "” or “") for each in phrases)


class Caller(Protocol):
    """The caller's side of one call."""

    start_s: float
    """When the call was answered, by the clock of `now_s`."""
    acted_from_s: float
    """When the caller's last action began."""

    def now_s(self) -> float: ...

    @property
    def hung_up(self) -> bool:
        """Whether either side has."""

    @property
    def ended(self) -> bool:
        """Whether the call has been hung up or transferred."""

    @property
    def transferred(self) -> bool: ...

    async def take(self, step: steps.Step) -> None:
        """Acts, or checks what can be heard. Raises `UnmetError`."""

    async def reply(self) -> str:
        """Lets the agent finish, and returns what it has said since the caller last acted."""

    async def hear_out(self) -> None:
        """Waits until the agent has nothing more to say, not even an answer after a filler."""

    async def wait(self, length_s: float) -> None: ...

    async def hang_up(self) -> None:
        """Ends the call, unless it is over."""

    async def turns(self) -> list[HeardTurn]:
        """Both sides of the call so far."""
