"""How often each scenario passed in repeated runs, and how sure that is."""

import math
from collections.abc import Sequence

import msgspec

from trunkline.sim.scenarios.results import Result

_Z = 1.959964  # for 95%


class PassRate(msgspec.Struct):
    """One scenario's runs. `low` and `high` are the 95% interval of the share that passes."""

    name: str
    file: str
    runs: int
    passed: int
    skipped: int
    rate: float
    low: float
    high: float

    def __str__(self) -> str:
        if self.skipped == self.runs:
            return f"all {self.runs} skipped"
        if self.skipped and not self.passed:  # in text, where none of its runs could have passed
            return f"{self.runs - self.skipped} of {self.runs} failed, and the rest were skipped"
        skipped = f", {self.skipped} skipped" if self.skipped else ""
        interval = f"95% interval {math.floor(100 * self.low)}% to {math.ceil(100 * self.high)}%"
        return f"{self.passed} of {self.runs} passed{skipped}: {self.rate:.0%} ({interval})"


def by_scenario(results: Sequence[Result]) -> list[list[Result]]:
    groups: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        groups.setdefault((result.file, result.name), []).append(result)
    return list(groups.values())


def pass_rates(results: Sequence[Result]) -> list[PassRate]:
    """Those of the scenarios that ran more than once."""
    return [_rate(runs) for runs in by_scenario(results) if runs[1:]]


def _rate(runs: Sequence[Result]) -> PassRate:
    outcomes, first = [result.outcome for result in runs], runs[0]
    passed, skipped = outcomes.count("passed"), outcomes.count("skipped")
    shares = (round(share, 4) for share in (passed / len(runs), *_wilson(passed, len(runs))))
    return PassRate(first.name, first.file, len(runs), passed, skipped, *shares)


def _wilson(passed: int, runs: int) -> tuple[float, float]:
    """Wilson's score interval, which unlike the normal one has a width at 0% and at 100%."""
    middle, total = passed + _Z**2 / 2, runs + _Z**2
    half = _Z * math.sqrt(passed * (runs - passed) / runs + _Z**2 / 4)
    return max((middle - half) / total, 0), min((middle + half) / total, 1)
