"""Matches a dialled number to a configured one, however either is spelled."""

import re
from collections.abc import Iterable

_LEAST_NATIONAL = 7
_LONGEST_COUNTRY_CODE = 3


def plain(number: str) -> str:
    """A phone number's digits without an international prefix, or a name in lower case."""
    if not re.fullmatch(r"[+( ]*[0-9][0-9 ().-]*", number):
        return number.lower()
    digits = re.sub(r"\D", "", number.replace("(0)", ""))
    return re.sub(r"^(00|011)(?=[1-9][0-9]{7})", "", digits)


def ending(number: str) -> str:
    """The part of a `plain` number that is the same with and without a country code."""
    return number[-_LEAST_NATIONAL:]


def but_for_country(number: str, known: Iterable[str]) -> list[str]:
    """Those of `known` that are the same as `number` but for a country code. All are `plain`."""
    return [other for other in known if _national_of(number, other) or _national_of(other, number)]


def _national_of(short: str, whole: str) -> bool:
    national = short.removeprefix("0")
    fits = len(national) >= _LEAST_NATIONAL and len(whole) - len(national) <= _LONGEST_COUNTRY_CODE
    return fits and short.isdigit() and whole.isdigit() and whole.endswith(national)
