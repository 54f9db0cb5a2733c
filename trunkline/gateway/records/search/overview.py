"""Adds calls up into figures, by day and agent. It does no I/O."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from urllib.parse import urlencode

import msgspec
import numpy as np

from trunkline.gateway.records.search.query import CallQuery
from trunkline.gateway.records.search.summary import CallSummary, value_text

_COMMONEST = 20


class DelayFigures(msgspec.Struct):
    """The time to the answer, over all replies. A percentile is one reply's own, by its rank."""

    replies: int
    p50_s: float | None
    p95_s: float | None


class FieldFigures(msgspec.Struct):
    """One field of the analyses. `calls` have a value, and `values` counts the commonest."""

    calls: int
    mean: float | None
    values: dict[str, int]
    distinct: int


class CallFigures(msgspec.Struct):
    """The figures of the calls that GET /v1/calls gives for the query string `filter`."""

    day: date | None
    agent: str | None
    filter: str
    calls: int
    answered: int
    transferred: int
    handled: int
    handled_share: float | None
    endings: dict[str, int]
    delay: DelayFigures
    analysis: dict[str, FieldFigures]


class Overview(msgspec.Struct):
    """The answer to GET /v1/overview. `rows` has each agent's days."""

    tz: str
    total: CallFigures
    days: list[CallFigures]
    agents: list[CallFigures]
    rows: list[CallFigures]
    unreachable: list[str] = []
    indexing: bool = False


class _Counts:
    def __init__(self) -> None:
        self.calls = self.answered = self.transferred = 0
        self.endings: Counter[str] = Counter()
        self.delays_s = array("d")
        self.values: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.sums: defaultdict[str, float] = defaultdict(float)  # of each field's numbers
        self.numbers: Counter[str] = Counter()

    def add(self, calls: list[CallSummary]) -> None:
        self.calls += len(calls)
        self.answered += sum(call.answered for call in calls)
        self.transferred += sum(call.transferred for call in calls)
        self.endings.update(call.end_reason for call in calls if call.end_reason)
        self.delays_s.fromlist([delay_s for call in calls for delay_s in call.delays_s])
        fields = Counter((name, v, type(v)) for call in calls for name, v in call.analysis.items())
        for (name, value, _), count in fields.items():  # the type keeps True apart from 1
            self.values[name][value_text(value)] += count
            if isinstance(value, int | float) and not isinstance(value, bool):
                self.sums[name] += value * count
                self.numbers[name] += count

    def merge(self, other: "_Counts") -> None:
        self.calls += other.calls
        self.answered += other.answered
        self.transferred += other.transferred
        self.endings.update(other.endings)
        self.delays_s += other.delays_s
        self.numbers.update(other.numbers)
        for name, values in other.values.items():
            self.values[name].update(values)
            self.sums[name] += other.sums[name]

    def delay(self) -> DelayFigures:
        if not (replies := len(self.delays_s)):
            return DelayFigures(0, None, None)
        places = [math.ceil(replies * percent / 100) - 1 for percent in (50, 95)]
        return DelayFigures(replies, *np.partition(self.delays_s, places)[places].tolist())

    def field(self, name: str) -> FieldFigures:
        values, numbers = self.values[name], self.numbers[name]
        mean = self.sums[name] / numbers if numbers else None
        commonest = dict(values.most_common(_COMMONEST))
        return FieldFigures(values.total() - values["null"], mean, commonest, len(values))


class OverviewBuilder:
    """Takes the calls that match `query`, each once."""

    def __init__(self, query: CallQuery, zone: tzinfo) -> None:
        self._query, self._zone = query, zone
        self._rows: defaultdict[tuple[date, str], _Counts] = defaultdict(_Counts)

    def add(self, calls: Iterable[CallSummary]) -> None:
        rows = defaultdict(list)
        for call in calls:
            rows[call.started_at.astimezone(self._zone).date(), call.agent].append(call)
        for key, row in rows.items():
            self._rows[key].add(row)

    def overview(self) -> Overview:
        total, days = _Counts(), defaultdict[date, _Counts](_Counts)
        agents = defaultdict[str, _Counts](_Counts)
        keys = sorted(self._rows, key=lambda key: (-key[0].toordinal(), key[1]))
        for day, agent in keys:
            for counts in (total, days[day], agents[agent]):
                counts.merge(self._rows[day, agent])
        return Overview(
            str(self._zone),
            self._figures(total, None, None),
            [self._figures(counts, day, None) for day, counts in days.items()],
            [self._figures(agents[agent], None, agent) for agent in sorted(agents)],
            [self._figures(self._rows[key], *key) for key in keys],
        )

    def _figures(self, counts: _Counts, day: date | None, agent: str | None) -> CallFigures:
        query = msgspec.structs.replace(self._query, agent=agent or self._query.agent)
        if day:
            first, last = (start_of(day + timedelta(days), self._zone) for days in (0, 1))
            since, until = max(first, query.since or first), min(last, query.until or last)
            query = msgspec.structs.replace(query, since=since, until=until)
        handled = counts.answered - counts.transferred
        return CallFigures(
            day,
            agent,
            urlencode(query.parameters()),
            counts.calls,
            counts.answered,
            counts.transferred,
            handled,
            handled / counts.answered if counts.answered else None,
            dict(counts.endings.most_common()),
            counts.delay(),
            {name: counts.field(name) for name in sorted(counts.values)},
        )


def start_of(day: date, zone: tzinfo) -> datetime:
    return datetime.combine(day, time(), zone).astimezone(UTC)
