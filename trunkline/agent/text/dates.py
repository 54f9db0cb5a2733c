"""Finds the date that a caller has said: "the eighteenth of June, sixty-eight"."""

import contextlib
import datetime
import itertools
import re
from collections.abc import Iterator

from num2words import num2words

from trunkline.agent.text import corrections

_YEAR = "january february march april may june july august september october november december"
_MONTHS = _YEAR.split()
_MONTH = re.compile(rf"\b(?:{'|'.join(f'{m[:3]}(?:{m[3:]})?' for m in _MONTHS)}|sept)\b", re.I)
_NUMERALS = {num2words(n).replace("-", " "): str(n) for n in range(100)} | {
    num2words(n, to="ordinal").replace("-", " "): f"{n}th" for n in range(1, 32)
}
_NUMERALS |= {"oh": "0", "o": "0", "hundred": "00"}
_NUMBER = re.compile(rf"\b(?:{'|'.join(sorted(_NUMERALS, key=len, reverse=True))})\b")
_MOST_NUMBERS = 8


def dates(text: str, today: datetime.date | None = None, day_first: bool = False) -> Iterator[str]:
    """The readings of a date with its year, likeliest first, as YYYY-MM-DD.

    In numbers alone the month comes first, unless it cannot, or `day_first` is set, or it is
    "the third of the fourth".
    A year of two digits is the latest such, up to next year.
    """
    latest_year = (today or datetime.date.today()).year + 1
    month, numbers = 0, list[str]()
    once = re.sub(r"(?<=\b(?:19|20)\d\d\b)(?=.*\b(?:19|20)\d\d\b)", " no ", _with_numerals(text))
    for part in corrections.attempts(once):  # a date that is said again corrects itself
        if named := _MONTH.findall(re.sub(r"\b(i|it|you) may\b", "", part)):
            month = [name[:3] for name in _MONTHS].index(named[-1][:3]) + 1
        numbers = _mended(numbers, _up_to_the_year(part), bool(re.search(r"\d(st|nd|rd|th)", part)))
    day_first |= bool(re.search(r"\d(?:st|nd|rd|th)? of (?:the )?\d", _with_numerals(text)))
    for year, in_month, day in _fields(numbers[:_MOST_NUMBERS], month, day_first):
        whole_year = int(year) if len(year) == 4 else latest_year - (latest_year - int(year)) % 100
        if 1900 <= whole_year <= 2100 and len(day) <= 2 and len(in_month) <= 2:
            with contextlib.suppress(ValueError):
                yield datetime.date(whole_year, int(in_month), int(day)).isoformat()


def _with_numerals(text: str) -> str:
    text = re.sub(r"^\W*oh[,!.]", "", text.lower()).replace("-", " ")
    text = re.sub(r"\btwo thousand(?: and)?\b", "MM", text)
    text = _NUMBER.sub(lambda number: _NUMERALS[number[0]], text)
    text = re.sub(r"MM(?: (\d\d?)\b)?", lambda rest: str(2000 + int(rest[1] or 0)), text)
    text = re.sub(r"\b(19|20) (?:00 (?:and )?|0 )(\d)\b", r"\1 0\2", text)  # "nineteen oh five"
    return re.sub(r"\b(19) 00 (?:and )?(\d\d)\b", r"\1\2", text)


def _up_to_the_year(text: str) -> list[str]:
    """The numbers, without any that follow a whole date: "June 18th, 1968, I'm 57"."""
    numbers = re.findall(r"\d+", text)
    years = [at for at, number in enumerate(numbers) if at and len(number) == 4]
    return numbers[: years[0] + 1] if years else numbers


def _mended(old: list[str], new: list[str], ordinal: bool) -> list[str]:
    """A correction gives the year again, or the day, or all of it."""
    if len(new) >= len(old) or not new:
        return new or old
    half_a_year = len(new) == 1 and len(old[-1]) == 4 and len(new[0]) == 2 and not ordinal
    if half_a_year and (int(new[0]) > 31 or abs(int(new[0]) - int(old[-1][2:])) <= 2):
        return [*old[:-1], old[-1][:2] + new[0]]
    if len(new) == 1 and len(new[0]) <= 2 and int(new[0]) <= 31 and len(old) <= 3:
        return [*new, *old[1:]]
    digits = len("".join(new))
    back = next((n for n in range(1, len(old)) if len("".join(old[-n:])) >= digits), len(old))
    return old[:-back] + new


def _fields(numbers: list[str], month: int, day_first: bool) -> list[tuple[str, str, str]]:
    """Each way to share the numbers out as a year, a month and a day, full years first."""
    if not month and len(digits := "".join(numbers)) in (6, 8) and len(numbers) < 3:
        numbers = re.findall("..", digits)  # as keys give it
    found = []
    for cuts in itertools.combinations(range(1, len(numbers)), 1 if month else 2):
        parts = ["".join(numbers[a:b]) for a, b in itertools.pairwise((0, *cuts, len(numbers)))]
        if len(parts[0]) == 4:
            found.append((parts[0], str(month) if month else parts[1], parts[-1]))
        elif month:
            found.append((parts[1], str(month), parts[0]))
        else:
            orders = [(parts[2], parts[0], parts[1]), (parts[2], parts[1], parts[0])]
            found += reversed(orders) if day_first else orders
    return sorted((f for f in found if len(f[0]) in (2, 4)), key=lambda f: -len(f[0]))
