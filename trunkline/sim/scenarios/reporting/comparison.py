"""`--compare`: what has changed since an earlier run, and whether chance could explain it."""

import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal

import msgspec

from trunkline.common.errors import TrunklineError
from trunkline.common.text import in_ms
from trunkline.sim.scenarios.reporting.pass_rates import by_scenario
from trunkline.sim.scenarios.results import Result
from trunkline.sim.scenarios.steps import Scenario

_FALSE_ALARMS = 0.05  # of whole comparisons, so it is shared among their tests (Bonferroni)
_NOTICEABLE_S, _NOTICEABLE_RATIO = 0.1, 1.2
_GLARING_S, _GLARING_RATIO = 1, 2  # which even one run shows
_MOST_BYTES = 200 * 2**20

Verdict = Literal["worse", "unsure", "better", "note"]
_ORDER = ("worse", "unsure", "better", "note")
_Runs = Sequence[Result]


class EarlierRun(msgspec.Struct):
    """What `--json` saved."""

    phone: str
    scenarios: list[Result]


class ScenarioChange(msgspec.Struct):
    """One difference. `unsure` is for the worse, but by no more than chance could make it."""

    verdict: Verdict
    name: str
    detail: str


def read_earlier(path: Path, scenarios: Sequence[Scenario]) -> EarlierRun:
    """Refuses the results of other scenarios, since nothing could be worse than in those."""
    mend = "Give a file that `trunkline simulate --json` saved."
    try:
        with path.open("rb") as file:
            data = file.read(_MOST_BYTES + 1)
        if len(data) > _MOST_BYTES:
            raise TrunklineError(f"--compare: {path} is larger than 200 MB. {mend}")
        earlier = msgspec.json.decode(data.decode("utf-8-sig"), type=EarlierRun)
    except OSError as error:
        raise TrunklineError(f"--compare: cannot read {path}: {error.strerror}.") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise TrunklineError(f"--compare: {path} is not a run's results: {error}. {mend}") from None
    files, names = {str(each.path) for each in scenarios}, {each.name for each in scenarios}
    if not any(each.file in files or each.name in names for each in earlier.scenarios):
        raise TrunklineError(f"--compare: {path} has none of these scenarios. {mend}")
    return earlier


def compare(earlier: EarlierRun, results: _Runs, phone: str) -> list[ScenarioChange]:
    """The changes, worst first."""
    unmatched, pairs, changes = by_scenario(earlier.scenarios), [], []
    groups = by_scenario(results)
    for now in groups:
        if before := _counterpart(now[0], unmatched, groups):
            unmatched.remove(before)
            pairs.append((before, now))
        else:
            changes.append(ScenarioChange("note", now[0].name, "was not in the earlier run"))
    changes += [ScenarioChange("note", runs[0].name, "was not run this time") for runs in unmatched]
    limit = _FALSE_ALARMS / (3 * len(pairs) + 2)
    for before, now in pairs:
        changes += _of_outcomes(before, now, limit)
    if earlier.phone == phone:
        changes += (replies := list(_of_delays(pairs, limit, "replied", lambda r: r.delays_s)))
        told = {(each.verdict, each.name) for each in replies}
        answers = _of_delays(pairs, limit, "answered", _answers_s) if phone != "text" else ()
        changes += [each for each in answers if (each.verdict, each.name) not in told]
    else:
        detail = f"are not compared, since the phone was {earlier.phone} and is now {phone}"
        changes.append(ScenarioChange("note", "Delays", detail))
    return sorted(changes, key=lambda change: _ORDER.index(change.verdict))


def _counterpart(
    result: Result, earlier: list[list[Result]], now: list[list[Result]]
) -> list[Result] | None:
    """The runs of the same file, or else of the same name, since a run may start anywhere."""
    same = [runs for runs in earlier if runs[0].file == result.file]
    files = {runs[0].file for runs in now}
    moved = [runs for runs in earlier if runs[0].name == result.name and runs[0].file not in files]
    return next(iter(same + moved), None)


def _of_outcomes(before: _Runs, now: _Runs, limit: float) -> Iterator[ScenarioChange]:
    failed_before, failed_now = (
        sum(each.outcome in ("failed", "error") for each in runs) for runs in (before, now)
    )
    name, detail = now[0].name, f"{_outcomes(before)}, and now {_outcomes(now)}"
    counts = (failed_before, len(before)), (failed_now, len(now))
    scripted = not now[0].improvisation  # and so says the same in each run
    if failed_now * len(before) > failed_before * len(now):
        broke = scripted and not failed_before and failed_now == len(now)
        sure = broke or _fisher(*counts) < limit
        yield ScenarioChange("worse" if sure else "unsure", name, detail)
    elif all(each.outcome == "skipped" for each in now):
        if any(each.outcome != "skipped" for each in before):
            yield ScenarioChange("note", name, detail)
    elif (scripted and not failed_now and failed_before == len(before)) or (
        _fisher(*reversed(counts)) < limit
    ):
        yield ScenarioChange("better", name, detail)


def _outcomes(runs: _Runs) -> str:
    outcomes = [each.outcome for each in runs]
    if len(set(outcomes)) == 1:
        outcome = "had an error" if outcomes[0] == "error" else outcomes[0]
        return f"{outcome} in all {len(runs)}" if runs[1:] else outcome
    return f"passed {outcomes.count('passed')} of {len(runs)}"


def _answers_s(result: Result) -> list[float]:
    """A filler keeps the reply prompt, however slow the answer after it becomes."""
    return [t.answer_delay_s for t in result.record_turns or () if t.answer_delay_s is not None]


def _of_delays(
    pairs: Sequence[tuple[_Runs, _Runs]],
    limit: float,
    verb: str,
    delays_s: Callable[[Result], list[float]],
) -> Iterator[ScenarioChange]:
    """A run counts once, by its mean delay: the replies of one call are slow together."""
    medians = []
    for runs in pairs:
        before, now = ([statistics.mean(d) for d in map(delays_s, each) if d] for each in runs)
        if before and now:
            medians.append(both := (statistics.median(before), statistics.median(now)))
            chances = _rank_sum(before, now), _rank_sum(now, before)
            yield from _of_delay(
                runs[1][0].name, verb, *both, [chance < limit for chance in chances]
            )
    if medians[1:]:  # one run of each shows little, but many scenarios that agree show more
        slower, faster = sum(a < b for a, b in medians), sum(a > b for a, b in medians)
        sure = [_sign_test(count, slower + faster) < limit for count in (slower, faster)]
        before_s, now_s = map(statistics.median, zip(*medians, strict=True))
        yield from _of_delay("All scenarios", verb, before_s, now_s, sure)


def _of_delay(
    name: str, verb: str, before_s: float, now_s: float, sure: Sequence[bool]
) -> Iterator[ScenarioChange]:
    """`sure` is whether it is slower beyond chance, and whether it is faster so."""
    less_s, more_s = sorted((before_s, now_s))
    if more_s < max(less_s + _NOTICEABLE_S, less_s * _NOTICEABLE_RATIO):
        return
    glaring = more_s >= max(less_s + _GLARING_S, less_s * _GLARING_RATIO)
    detail = f"{verb} after {in_ms(before_s)}, and now after {in_ms(now_s)}"
    if now_s > before_s:
        yield ScenarioChange("worse" if glaring or sure[0] else "unsure", name, detail)
    elif glaring or sure[1]:
        yield ScenarioChange("better", name, detail)


# Each test gives the chance of so large a rise if nothing had changed.


def _fisher(before: tuple[int, int], now: tuple[int, int]) -> float:
    """Fisher's exact test, on (failures, runs)."""
    failures, runs = before[0] + now[0], before[1] + now[1]
    as_many = range(now[0], failures + 1)
    ways = sum(math.comb(now[1], n) * math.comb(before[1], failures - n) for n in as_many)
    return ways / math.comb(runs, failures)


def _rank_sum(before: Sequence[float], now: Sequence[float]) -> float:
    """Mann and Whitney's test, by the normal approximation."""
    wins, pairs = sum((a < b) + (a == b) / 2 for a in before for b in now), len(before) * len(now)
    spread = math.sqrt(pairs * (len(before) + len(now) + 1) / 12)
    return 1 - statistics.NormalDist(pairs / 2, spread).cdf(wins - 0.5)


def _sign_test(rises: int, changes: int) -> float:
    return math.fsum(math.comb(changes, n) / 2**changes for n in range(rises, changes + 1))
