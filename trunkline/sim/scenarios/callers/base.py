"""What a simulated caller can do, whether its call is in audio or in text."""

from typing import Protocol

from trunkline.sim.scenarios import steps
from trunkline.sim.scenarios.results import HeardTurn


class UnmetError(Exception):
    """A step's expectation was not met. `at_s` is by the caller's clock, and None means now."""

    def __init__(self, expected: str, heard: str, at_s: float | None = None) -> None:
        self.expected, self.heard, self.at_s = expected, heard, at_s


class Caller(Protocol):
    """The caller's side of one call."""

    start_s: float
    """When the call was answered, by the clock of `now_s`."""

    def now_s(self) -> float: ...

    @property
    def ended(self) -> bool:
        """Whether the agent has hung up, or has transferred the call."""

    async def take(self, step: steps.Step) -> None:
        """Acts, or checks what can be heard. Raises `UnmetError`."""

    async def reply(self) -> str:
        """Lets the agent finish, and returns what it has said since the caller last acted."""

    async def turns(self) -> list[HeardTurn]:
        """Both sides of the call so far."""
