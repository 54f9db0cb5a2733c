"""Dates, times of day, and the names of months and weekdays."""

import re
from collections.abc import Mapping

from trunkline.agent.verbalization.grammar import (
    DASH,
    START,
    Grammar,
    Rule,
    after,
    any_of,
    before,
    ends_with,
)

HALF_DAY = r"(?i:([ap])(?:\. ?)?m\b\.?)"
_DAY = r"(3[01]|[12]\d|0?[1-9])"
_HOUR = r"(?<![\w:])(?<!\d[.,])(2[0-4]|[01]?\d)"
_NOT_A_TIME = rf"(?![:.]\d|,\d{{3}}\b| ?%| ?{HALF_DAY.replace('([ap])', '[ap]')})"
_ISO_DATE = r"(\d{4})[-/](\d\d)[-/](\d\d)"
_ISO_TIME = r"(2[0-3]|[01]\d):([0-5]\d)(?::\d\d(?:[.,]\d+)?)?"
_LATEST_SHORT_YEAR = 49


def numeric_date_rules(g: Grammar) -> list[Rule]:
    """These come first, since their digits look like ranges and phone numbers."""
    date = rf"(?:{_ISO_DATE}|\d\d?[/.]\d\d?[/.]\d{{2,4}})"
    clock = rf"(?:T| (?!\d\d:\d\d{DASH}\d)){_ISO_TIME}(Z|[+-]\d\d(?::?\d\d)?)?"
    return [
        Rule(rf"\b(?P<first>{date}){DASH}(?={date})", _first_of_two_dates),
        Rule(rf"{START}{_ISO_DATE}(?:{clock}(?: ?{HALF_DAY})?)?(?!\w|-\d)", _iso_timestamp),
        Rule(rf"{START}(\d\d?)([/.-]) ?(\d\d?)\2 ?(\d{{4}}|\d\d)\b(?![/.-]\d)", _numeric_date),
    ]


def name_rules(g: Grammar) -> list[Rule]:
    weekday, month = _name(g, g.weekday_names), _name(g, g.month_names)
    return [
        Rule(rf"{weekday}({DASH}| ?[/&] ?|,? (?:{_joiners(g)}) |, ){weekday}", _two_weekdays),
        Rule(rf"{month}({DASH}|/| (?:{_joiners(g)}) ){month}", _two_months),
        Rule(weekday, _weekday),
    ]


def named_date_rules(g: Grammar) -> list[Rule]:
    month, day = _name(g, g.month_names), rf"{_DAY}(?:{g.day_suffix})?(?!\w)"
    joined = rf"(?:({DASH}|,? (?:{_joiners(g)}) )(?:{g.day_prefix})?{day}{_NOT_A_TIME})?"
    of = f"(?:{g.of_month})?"
    year = rf"(?:,? {of}((?:19|20)\d\d)\b)?"
    the, apart = f"(?:{g.day_prefix})?", r"(?<![\w:/])(?<!\d[.,])"
    date = rf"(?:{_name(g, g.weekday_names)},? )?(?:{month} \d|{day} {of}{month})"
    month_first = Rule(rf"{month} {the}{day}{_NOT_A_TIME}{joined}{year}", _month_then_day)
    return [
        Rule(
            rf"(?:{month} {day}|{day} {of}{month})(?:,? \d{{4}})?(?P<dash>{DASH})(?={date})",
            _between_dates,
        ),
        *[month_first] * g.writes_month_first,
        Rule(rf"{the}{apart}{day}{joined} {of}{month}{year}", _day_then_month),
        Rule(rf"{month}(?:,? {of}((?:19|20)\d\d)\b)?", _month),
        Rule(rf"{START}(0?[1-9]|1[0-2])/(20\d\d)\b", _numeric_month),
    ]


def time_rules(g: Grammar) -> list[Rule]:
    unit = rf"(?: ?(?:{g.after_time})(?!\w))?"
    return [
        Rule(rf"{_HOUR}(?:[:.]([0-5]\d)(?::\d\d)?)? ?{HALF_DAY}", _time),
        Rule(rf"{_HOUR}(?::| ?h ?)([0-5]\d)(?::[0-5]\d|min)?(){unit}(?!\w)", _time),
        Rule(rf"{_HOUR}\.([0-5]\d)(?!\d)()({unit})", _time_with_a_point),
    ]


def say_date(g: Grammar, day: int, month: int, year: str | None, lead: str) -> str | None:
    """None if there is no such date."""
    if not (1 <= month <= 12 and 1 <= day <= 31):
        return None
    return _date(g, g.day(day, lead), month, year)


def day_and_month(g: Grammar, first: int, second: int) -> tuple[int, int]:
    """In the region's order, unless that makes no date."""
    day, month = (first, second) if g.day_first else (second, first)
    return (month, day) if month > 12 else (day, month)


def say_month(g: Grammar, month: int, year: str) -> str:
    return g.month_year_form.format(month=g.months[month], year=_year(g, year))


def _name(g: Grammar, names: Mapping[str, int]) -> str:
    """A language that gives these names a capital has them only with one: "May", not "may"."""
    written = {case(name) for name in names for case in (str.capitalize, str.title, str.upper)}
    return rf"\b({any_of(written | (set(names) if g.months[1].islower() else set()))})(?![\w'])\.?"


def _joiners(g: Grammar) -> str:
    return f"{g.to_day}|{g.to_weekday}|{g.to}|{g.and_}|{g.other_joiners}"


def _joiner(g: Grammar, written: str, to: str, lead: str) -> str:
    if re.fullmatch(DASH, written):
        return f" {g.and_ if ends_with(lead, g.between) else to} "
    return f" {g.and_} " if written.strip() in ("/", "&") else written


def _year(g: Grammar, written: str) -> str:
    year = int(written)
    return g.year(year if year > 99 else year + (2000 if year <= _LATEST_SHORT_YEAR else 1900))


def _date(g: Grammar, days: str, month: int, year: str | None) -> str:
    words = g.date_form.format(days=days, month=g.months[month])
    return words + g.year_form.format(year=_year(g, year)) if year else words


def _first_of_two_dates(g: Grammar, m: re.Match[str]) -> str:
    return f"{m['first']} {g.to_day} "


def _between_dates(g: Grammar, m: re.Match[str]) -> str:
    return m[0].removesuffix(m["dash"]) + _joiner(g, m["dash"], g.to_day, before(m))


def _iso_timestamp(g: Grammar, m: re.Match[str]) -> str | None:
    """An offset is taken to be the caller's own, and is not said."""
    year, month, day, hour, minute, zone, half = m.groups()
    date = say_date(g, int(day), int(month), year, before(m))
    if not (date and hour):
        return date
    half = (half or "").lower() or g.half_day(int(hour))
    at = g.at(int(hour))
    time = g.time(int(hour), int(minute), half, at)
    return f"{date} {at}{time}" + (f" {g.spell('UTC')}" if zone == "Z" else "")


def _numeric_date(g: Grammar, m: re.Match[str]) -> str | None:
    if m[2] != "/" and len(m[4]) == 2 and not ends_with(before(m), g.before_date):
        return None  # a version or a sort code
    return say_date(g, *day_and_month(g, int(m[1]), int(m[3])), m[4], before(m))


def _numeric_month(g: Grammar, m: re.Match[str]) -> str:
    return say_month(g, int(m[1]), m[2])


def _full_weekday(g: Grammar, written: str) -> str:
    """Portuguese "segunda" is said as it is written, without "-feira"."""
    return written if len(written) > 5 else g.weekdays[g.weekday_names[written.lower()]]


def _two_weekdays(g: Grammar, m: re.Match[str]) -> str:
    first, last, lead = _full_weekday(g, m[1]), _full_weekday(g, m[3]), before(m)
    if g.from_weekday and re.fullmatch(DASH, m[2]) and not ends_with(lead, "d[aeu]l?|entre"):
        first = f"{g.from_weekday} {first}"
    return first + _joiner(g, m[2], g.to_weekday, lead) + last


def _two_months(g: Grammar, m: re.Match[str]) -> str:
    first, last = (g.months[g.month_names[name.lower()]] for name in (m[1], m[3]))
    return first + _joiner(g, m[2], g.to, before(m)) + last


def _weekday(g: Grammar, m: re.Match[str]) -> str | None:
    """A short name may be a word too ("Sun", "So", "ter"), so it needs a date or a time by it."""
    name, lead = _full_weekday(g, m[1]), before(m)
    if name.lower() == m[1].lower():
        return None
    if m[1].lower() in g.month_names and re.search(rf"\d (?:{g.of_month})?$", lead):
        return None
    month = _name(g, g.month_names)
    dated = re.match(
        rf"[,:]? (?:{month} \d|(?:\w+ )?\d\d?(?:[./:h-]\d|\S{{0,2}} (?:{g.of_month})?{month}"
        rf"| ?(?:{HALF_DAY}|(?:{g.after_time})\b)))",
        after(m),
    )
    listed = ends_with(lead, f"(?:{any_of(g.weekdays.values())}),?(?: (?:{_joiners(g)}))?")
    sure = re.fullmatch(g.never_words, m[1]) or ends_with(lead, g.before_weekday)
    return name if sure or dated or listed else None


def _month(g: Grammar, m: re.Match[str]) -> str | None:
    month = g.month_names[m[1].lower()]
    if m[2]:
        return say_month(g, month, m[2])
    sure = re.fullmatch(g.never_words, m[1]) or ends_with(before(m), g.before_month)
    return g.months[month] if sure and g.months[month].lower() != m[1].lower() else None


def _days(g: Grammar, first: str, joiner: str | None, last: str | None, lead: str) -> str:
    days = g.day(int(first), lead)
    if joiner and last:
        days += _joiner(g, joiner, g.to_day, lead)
        days += g.day(int(last), lead + days)
    return days


def _month_then_day(g: Grammar, m: re.Match[str]) -> str | None:
    name, first, joiner, last, year = m.groups()
    month = g.month_names[name.lower()]
    if last and re.match(rf" (?:{g.count_nouns})\b", after(m)):  # "May 5 and 2 days later"
        return _date(g, g.day(int(first), before(m)), month, None) + joiner + last
    return _date(g, _days(g, first, joiner, last, before(m)), month, year)


def _day_then_month(g: Grammar, m: re.Match[str]) -> str | None:
    first, joiner, last, name, year = m.groups()
    if re.match(g.not_months, m.string[m.start(4) :]):
        return None
    return _date(g, _days(g, first, joiner, last, before(m)), g.month_names[name.lower()], year)


def _time(g: Grammar, m: re.Match[str]) -> str:
    return g.time(int(m[1]), int(m[2] or 0), m[3].lower(), before(m))


def _time_with_a_point(g: Grammar, m: re.Match[str]) -> str | None:
    ranged = re.match(rf" \w+ \d\d?\.\d\d (?:{g.after_time})\b", after(m))
    led = ends_with(before(m), rf"(?:{g.before_time})(?: \d\d?\.\d\d \w+)?")
    measured = re.match(rf" ?%| (?:{g.count_nouns}|{g.periods}|per)\b", after(m))
    return _time(g, m) if m[4] or ranged or (led and not measured) else None
