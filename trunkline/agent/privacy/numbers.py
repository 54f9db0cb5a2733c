"""Finds where the numbers are in a text, in numerals or in words."""

import re
from typing import NamedTuple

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


def pieces_in(text: str) -> list[Number]:
    """A comma parts "4521, 4522", but not "4, 5, 2, 1". The "one" of "one moment" is none."""
    return _found(_PIECE, text)


def runs_in(text: str) -> list[Number]:
    """Only a word or a sign parts these."""
    return _found(_RUN, text)


def _found(pattern: re.Pattern[str], text: str) -> list[Number]:
    numbers = []
    for found in pattern.finditer(text):
        if not re.search("[a-z]", found[0], re.I):
            numbers.append(Number(*found.span(), re.sub(r"\D", "", found[0])))
        elif len(digits := longest_number(found[0][:_LONGEST], _LONGEST)) > 1:
            numbers.append(Number(*found.span(), digits))
    return numbers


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
