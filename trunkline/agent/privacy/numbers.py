"""Finds where the numbers are in a text, in numerals or in words."""

import bisect
import re
from typing import NamedTuple

from trunkline.agent.privacy.number_words import worded_numbers
from trunkline.agent.text.digits import NUMBER_WORDS, REPEATS, SOUND_ALIKES, longest_number

_WORD = rf"\b(?:{'|'.join(sorted({*NUMBER_WORDS, *REPEATS}))})\b"
_AMID = rf"(?:(?:{'|'.join(SOUND_ALIKES)}|um|uh|er|dash|and then|then)[ ,.-]{{1,3}})?"
_GROUP, _SMALL = rf"(?:[0-9]++|{_WORD})", rf"(?:[0-9]{{1,2}}+\b|{_WORD})"
_PART = rf"(?:[0-9]{{1,12}}+(?![0-9])|{_WORD})"  # a longer group is a number by itself
_GAP = r"[\s\u2010-\u2015-]"
_PIECE = re.compile(
    rf"(?:{_SMALL}[ ,.-]{{1,3}}+{_AMID}(?={_SMALL})|{_PART}{_GAP}{{1,3}}+(?={_PART}))*+{_GROUP}",
    re.I,
)
_RUN = re.compile(rf"{_GROUP}(?:(?:[,.]|{_GAP}){{1,3}}+{_AMID}{_GROUP})*+", re.I)
_LONGEST = 400  # characters of one that is in words


class Number(NamedTuple):
    """A number's place in a text, and its digits."""

    start: int
    end: int
    digits: str


def pieces_in(text: str, language: str | None = None) -> list[Number]:
    """A comma parts "4521, 4522", but not "4, 5, 2, 1". The "one" of "one moment" is none."""
    return _found(_PIECE, text, language)


def runs_in(text: str) -> list[Number]:
    """Only a word or a sign parts these."""
    return _found(_RUN, text, None)


def _found(pattern: re.Pattern[str], text: str, language: str | None) -> list[Number]:
    """Reads a copy that has numerals for other languages' words, and gives the places in `text`."""
    if not (worded := worded_numbers(text, language)):
        return _in_english(pattern, text)
    ends, shifts = [0], [0]  # of each replacement in the copy, and how far `text` is then ahead
    for each in worded:
        shifts.append(shifts[-1] + each.end - each.start - len(each.text))
        ends.append(each.end - shifts[-1])

    def place(at: int) -> int:
        return at + shifts[bisect.bisect_right(ends, at) - 1]

    copy = replaced(text, {Number(each.start, each.end, ""): each.text for each in worded})
    return [Number(place(n.start), place(n.end), n.digits) for n in _in_english(pattern, copy)]


def _in_english(pattern: re.Pattern[str], text: str) -> list[Number]:
    numbers = []
    for found in pattern.finditer(text):
        if not re.search("[a-z]", found[0], re.I):
            numbers.append(Number(*found.span(), re.sub(r"\D", "", found[0])))
        elif digits := longest_number(found[0][:_LONGEST], _LONGEST):
            alone = len(text) < 9 and found[0] == text.strip(" .!")
            numbers += [Number(*found.span(), digits)] * (len(digits) > 1 or alone)
    return numbers


def is_an_amount(number: Number, text: str) -> bool:
    """Whether it has a currency's sign, or is short and has two decimals."""
    signed = text[number.start - 1 : number.start] in ("$", "€", "£")
    return signed or bool(re.fullmatch(r"[0-9,]{1,7}\.[0-9]{2}", text[number.start : number.end]))


def part_of(number: Number, text: str, first: int, end: int) -> tuple[Number, str, str]:
    """Narrows it to some of its digits. Words cannot be: the others then go before and after."""
    places = [digit.start() for digit in re.compile("[0-9]").finditer(text, *number[:2])]
    if len(places) == len(digits := number.digits):
        return Number(places[first], places[end - 1] + 1, digits[first:end]), "", ""
    return number, f"{digits[:first]} ".lstrip(), f" {digits[end:]}".rstrip()


def replaced(text: str, edits: dict[Number, str]) -> str:
    parts: list[str] = []
    at = 0
    for number in sorted(edits):
        parts += text[at : number.start], edits[number]
        at = number.end
    return "".join([*parts, text[at:]])


def in_any_spacing(digits: str) -> str:
    """A pattern for these numerals."""
    return r"[\W_]{0,3}".join(digits)
