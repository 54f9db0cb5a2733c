"""Which of a gateway's parts are down, and whether restarting the gateway could help."""

from collections.abc import Callable
from typing import Literal, NamedTuple

Status = Literal["ok", "degraded", "failing"]


class _Check(NamedTuple):
    part: str
    is_up: Callable[[], bool]
    vital: bool


class Health:
    """The checks behind /healthz."""

    def __init__(self) -> None:
        self._checks: list[_Check] = []

    def watch(self, part: str, is_up: Callable[[], bool], vital: bool = False) -> None:
        """Only what this process starts is `vital`, or one outage would restart a whole fleet."""
        self._checks.append(_Check(part, is_up, vital))

    def report(self) -> tuple[Status, list[str]]:
        """The status, and the parts that are down."""
        failed = [check for check in self._checks if not check.is_up()]
        down = sorted({check.part for check in failed})
        if any(check.vital for check in failed):
            return "failing", down
        return "degraded" if down else "ok", down
