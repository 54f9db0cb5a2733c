"""Finds the number in what a caller said, however the recogniser wrote it."""

import re

from trunkline.agent.text import corrections, english_terms
from trunkline.agent.text.words.lookup import word_lists

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {word: value for value, word in enumerate(_SMALL.split())}
_VALUES |= {word: 10 * value for value, word in enumerate(_TENS.split(), 2)} | {
    "oh": 0,
    "nought": 0,
}
REPEATS = {"double": 2, "triple": 3, "treble": 3}
NUMBER_WORDS = frozenset({*_VALUES, "hundred", "thousand"})
SOUND_ALIKES = {"o": 0, "won": 1, "to": 2, "too": 2, "tree": 3, "for": 4, "fore": 4, "ate": 8}
_AMID_DIGITS = {"a": 8, "or": 4, "all": 4, "by": 5, "i": 5, "fine": 5, "free": 3}
_BETWEEN = {"um", "uh", "er", "erm", "ah", "dash", "then"}
_UNIT, _TEN = (f"(?:{'|'.join(words)})\\b" for words in (_SMALL.split()[1:10], _TENS.split()))
_UNDER_100 = rf"(?:{_TEN}(?:[ -]{_UNIT})?|(?:{'|'.join(_SMALL.split()[1:])})\b)"
# Digits that are read out after "eight hundred" are not added to it.
_REST = rf"(?: (?:and )?{_UNDER_100}(?![ ,-]+{_UNDER_100}))?"
_CARDINAL = re.compile(rf"\b{_UNDER_100} (?:thousand\b(?:,? {_UNIT} hundred\b)?|hundred\b){_REST}")
_NUMBER_WORD = rf"(?:{'|'.join(sorted(NUMBER_WORDS - {'oh'}))})\b"
_IN_WORDS = re.compile(
    rf"\b{_NUMBER_WORD}(?:(?:[ -]|(?<=hundred) and |(?<=thousand) and ){_NUMBER_WORD})*", re.I
)
_ONLY_A_NUMBER = re.compile(
    rf"(?:[\W\d]|{_NUMBER_WORD}|(?:{'|'.join([*REPEATS, *SOUND_ALIKES, *_BETWEEN])}|oh|and)\b)+"
    r"(?:(?:thanks|thank you|please|yes|yeah)\W*)?",
    re.I,
)
_SAID_TWICE = re.compile(r"\b([0-9]{3,})[.?!] \1\b")
_MISHEARD_FIRST = re.compile(rf"^\W*({'|'.join(SOUND_ALIKES)})(?=(?:[ ,-]+[0-9]\b){{2,}}\W*$)")


def find_number(text: str, count: int | None = None, language: str = "en") -> str:
    """The number, as corrected: "4-5-2-1", "4,521" and "forty five, two one" all give "4521".

    `count`, how many there should be, decides on an opening "oh," or "for", on a number said
    twice, on whether runs with words between them are one number, and on what a correction meant.
    """
    text = english_terms.as_a_number(text, language)
    parts = [part for part in corrections.attempts(text) if longest_number(part)] or [text]
    if len(parts) < 2 or not all(_ONLY_A_NUMBER.fullmatch(part) for part in parts[1:]):
        return longest_number(" no ".join(parts), count)
    readings = corrections.corrected([longest_number(part) for part in parts])
    return next((digits for digits in readings if len(digits) == count), readings[0])


def with_numerals(text: str, language: str = "en") -> str:
    """Writes number words as digits, and leaves the rest: "B forty-eight" gives "B 48"."""
    if word_lists(language).language != "en":
        return english_terms.with_digits(text, language)
    return _IN_WORDS.sub(lambda words: longest_number(words[0]) or words[0], text)


def longest_number(text: str, count: int | None = None) -> str:
    """As `find_number`, but a correction is only words between two numbers."""
    text = _CARDINAL.sub(_as_digits, re.sub(r"\ba (?=hundred|thousand)", "one ", text.lower()))
    read_out = _MISHEARD_FIRST.sub(lambda word: str(SOUND_ALIKES[word[1]]), text)  # "for 5, 2, 1"
    runs = _runs(_SAID_TWICE.sub(r"\1", re.sub(r"^\W*oh[,!.]", "", read_out)))
    likely, literal = (max(reversed(each), key=len) for each in (runs, _runs(text)))
    if not count:
        return likely
    opened = _runs(f"0 {text}")[0][1:]  # as if the number had begun
    exact = [digits for digits in (likely, literal, opened, "".join(runs)) if len(digits) == count]
    return min([*exact, likely, literal], key=lambda digits: abs(len(digits) - count))


def _runs(text: str) -> list[str]:
    text = text.replace("and then", "then")
    words = [word for word in re.findall(r"[0-9]+|[^\W\d]+", text) if word not in _BETWEEN]
    numeric = [word.isdecimal() or word in _VALUES or word in REPEATS for word in words]
    runs, repeat, open_ten = [""], 1, False
    for at, word in enumerate(words):
        value, goes_on = _VALUES.get(word), any(numeric[at + 1 : at + 2])
        if word in SOUND_ALIKES and (
            repeat > 1 or (runs[-1] and (goes_on or at + 1 == len(words)))
        ):
            value = SOUND_ALIKES[word]
        if word in _AMID_DIGITS and len(runs[-1]) > 1 and _read_singly(words, at):
            value = _AMID_DIGITS[word]
        if word == "oh" and not (runs[-1] or repeat > 1 or goes_on):
            value = None
        if word in REPEATS:
            repeat = REPEATS[word]
            continue
        if open_ten and value is not None and 0 < value < 10:
            runs[-1] = runs[-1][:-1] + str(value)
        elif word.isdecimal() or value is not None:
            digits = word if value is None else str(value)
            runs[-1] += digits[0] * repeat + digits[1:]
        else:
            runs.append("")
        repeat, open_ten = 1, value is not None and value >= 20
    return runs


def _read_singly(words: list[str], at: int) -> bool:
    """Whether single digits are on both sides, as when a number is read out. "5 or 6" is not."""
    after = 2 if words[at] == "or" else 1
    sides = [words[at - 1], *words[at + 1 : at + 1 + after]]
    return len(sides) > after and all(re.fullmatch(r"\d", str(_VALUES.get(w, w))) for w in sides)


def _as_digits(cardinal: re.Match[str]) -> str:
    thousands = rest = 0
    for word in re.findall("[a-z]+", cardinal[0]):
        if word == "thousand":
            thousands, rest = 1000 * rest, 0
        else:
            rest = 100 * rest if word == "hundred" else rest + _VALUES.get(word, 0)
    return str(thousands + rest)
