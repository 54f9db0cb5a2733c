"""A place's opening hours: how the config file writes them, and when they are open."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Annotated

from pydantic import PlainValidator

from trunkline.settings.formats.files import nearest

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_GROUPS = {"daily": "mon-sun", "weekdays": "mon-fri", "weekends": "sat-sun"}
_TO = re.compile(r"\s*[-\u2013\u2014]\s*|\s+to\s+")
_TIME = re.compile(r"(\d\d?)(?:[:.]([0-5]\d))? ?(?:([ap])\.?m\.?)?", re.A)
_DAY, _HOUR, _MINUTE = timedelta(days=1), timedelta(hours=1), timedelta(minutes=1)
_Range = tuple[timedelta, timedelta]  # since the midnight before its start


@dataclass(frozen=True)
class OpeningHours:
    """Times are those of the clock on the wall. A `zone` of None is the machine's."""

    week: tuple[tuple[_Range, ...], ...]  # from Monday
    closed: frozenset[date]

    def is_open(self, now: datetime, zone: tzinfo | None) -> bool:
        wall = _wall(now, zone)
        return any(start <= wall < end for start, end in self._ranges(wall.date() - _DAY, 2))

    def next_opening(self, now: datetime, zone: tzinfo | None) -> datetime:
        """The first start of a range after `now`, in `zone`."""
        days = 7 * (len(self.closed) + 3)  # each closed date can cost a week, and so can a change
        for start, end in self._ranges(_wall(now, zone).date(), days):
            while start < end and _wall(start.replace(tzinfo=zone), zone) != start:
                start += _MINUTE  # the clocks skip this time
            for fold in (0, 1) if start < end else ():  # or they show it twice
                if (opening := start.replace(tzinfo=zone, fold=fold).astimezone(UTC)) > now:
                    return opening.astimezone(zone)
        raise AssertionError("a week has at least one range")

    def _ranges(self, first: date, days: int) -> Iterator[tuple[datetime, datetime]]:
        for day in (first + n * _DAY for n in range(days)):
            midnight = datetime.combine(day, time())
            for start, end in () if day in self.closed else self.week[day.weekday()]:
                cut_short = end > _DAY and day + _DAY in self.closed
                yield midnight + start, midnight + (_DAY if cut_short else end)


def _wall(moment: datetime, zone: tzinfo | None) -> datetime:
    return moment.astimezone(UTC).astimezone(zone).replace(tzinfo=None)


def _read(table: object) -> OpeningHours:
    if isinstance(table, OpeningHours):
        return table
    if not (isinstance(table, Mapping) and table):
        raise ValueError('this must be a table of days, such as { mon-fri = "09:00-18:00" }')
    closed = frozenset(map(_date, _items(table.get("closed", []))))
    days = {key: times for key, times in table.items() if key != "closed"}
    week: dict[int, tuple[_Range, ...]] = {}
    for key, times in (days or {"daily": "00:00-24:00"}).items():
        named = list(_days(key))
        shut = times is False or str(times).lower() == "closed"
        ranges = () if shut else tuple(sorted(_range(key, each) for each in _items(times)))
        for day in named:
            if week.setdefault(day, ranges) != ranges:
                raise ValueError(
                    f"{key} names {_DAYS[day].title()} again. Name each day once, with a list if "
                    'it has several ranges, such as ["09:00-12:00", "13:00-18:00"]'
                )
    if not any(week.values()):
        raise ValueError('it is never open. Give a day some hours, such as mon = "09:00-18:00"')
    return OpeningHours(tuple(week.get(day, ()) for day in range(7)), closed)


def _items(value: object) -> list[object]:
    if isinstance(value, list):
        return [item for each in value for item in _items(each)]
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else [value]


def _days(key: str) -> Iterator[int]:
    for part in (each.strip() for each in key.lower().split(",")):
        ends = [_day(name) for name in _TO.split(_GROUPS.get(part, part), maxsplit=1)]
        yield from ((ends[0] + n) % 7 for n in range((ends[-1] - ends[0]) % 7 + 1))


def _day(name: str) -> int:
    for number, day in enumerate(_DAYS):
        if len(name) >= 3 and day.startswith(name):
            return number
    near = nearest(name, [*_DAYS, *(day[:3] for day in _DAYS), *_GROUPS, "closed"])
    hint = f"Did you mean {near!r}? " if near else ""
    raise ValueError(f"{name!r} is not a day. {hint}The keys are days, as in mon-fri, and closed")


def _range(key: str, text: object) -> _Range:
    ends = [_TIME.fullmatch(part) for part in _TO.split(str(text).lower())]
    times = [each for each in map(_since_midnight, ends) if each is not None]
    if len(ends) != 2 or len(times) != 2 or times[0] == _DAY:
        raise ValueError(f'{key}: "{text}" is not a range of times, such as "09:00-18:00"')
    start, end = times
    if start == end:
        raise ValueError(f'{key}: "{text}" ends as it starts. All day is "00:00-24:00"')
    halves, early = [bool(each and each[3]) for each in ends], start < 7 * _HOUR
    # Without am, pm or a leading zero, "9-5" and "1-5" are more likely to end in the afternoon.
    bare = [bool(each and not each[3] and each[1][0] != "0") for each in ends]
    may_mean_pm = bare[1] and max(times) < 13 * _HOUR and (end < start or (bare[0] and early))
    if may_mean_pm or halves[0] != halves[1]:
        raise ValueError(f'{key}: "{text}" is ambiguous. Write "09:00-17:00" or "9am-5pm"')
    return start, end if end > start else end + _DAY


def _since_midnight(parts: re.Match[str] | None) -> timedelta | None:
    if not parts or (parts[3] and not 1 <= int(parts[1]) <= 12):
        return None
    hour = int(parts[1]) % 12 + 12 * (parts[3] == "p") if parts[3] else int(parts[1])
    since = timedelta(hours=hour, minutes=int(parts[2] or 0))
    return since if since <= _DAY else None


def _date(value: object) -> date:
    try:
        return date.fromisoformat(str(value))
    except ValueError:
        raise ValueError(f'closed: "{value}" is not a date, such as 2027-12-25') from None


Hours = Annotated[OpeningHours, PlainValidator(_read)]
