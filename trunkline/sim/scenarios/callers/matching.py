"""Whether a transcript has a phrase, however either spells its numbers and spaces its words."""

import contextlib
import functools
import itertools
import re

from num2words import num2words

from trunkline.common.text import unaccented

Spellings = frozenset[str]

_AMOUNT = r"[$€£]\d+(?:[.,]\d+)*"
_TOKEN = re.compile(
    rf"{_AMOUNT}|(?<![\d.,])\d+\.\d\d?(?!\.?\d)|\d{{1,3}}(?:,\d{{3}})+(?!\d)|\d+(?:st|nd|rd|th)\b|\d+"
    r"|[^\W\d_]+(?:'[^\W\d_]+)?|(?<=\d)[-.](?=\d)|[%&]"
)
_ROUND = r"(?<=\d)[:.]00(?!\.?\d)"
_MONEY = {"$": "dollar", "€": "euro", "£": "pound"}
_SIGNS = {"%": {"percent"}, "&": {"and"}, "-": {"", "to"}, ".": {"", "point"}}
_HOMOPHONES = {"to": "two", "too": "two", "for": "four"}
_ALIKE = _HOMOPHONES | {"ok": "okay"}
_LONGEST_NUMBER = 12


def has_phrase(transcript: str, phrase: str, language: str = "en") -> bool:
    return any(
        _found(_tokens(each, language), _tokens(_in_its_currency(transcript, each), language))
        for each in phrase.split("|")
    )


def _in_its_currency(transcript: str, phrase: str) -> str:
    """Blots out amounts in any other. A sign need not be spoken, so "£15" would pass for "$15"."""
    signs = set(phrase) & set(_MONEY) or _MONEY
    return re.sub(_AMOUNT, lambda amount: amount[0] if amount[0][0] in signs else " x ", transcript)


def _found(wanted: list[Spellings], heard: list[Spellings]) -> bool:
    """Searches by spelling both out side by side. A match must start and end between words."""
    if len(wanted) == 1 and wanted[0] & set(_HOMOPHONES.values()):  # "four" is not "thanks for"
        heard = [spellings & frozenset(_HOMOPHONES) or spellings for spellings in heard]
    todo = [(0, start, "", "") for start in range(len(heard))]
    seen = set(todo)
    while todo:
        w, h, ours, theirs = todo.pop()
        if not ours and w == len(wanted):
            if not theirs:
                return True
            states = []
        elif not ours:
            states = [(w + 1, h, spelling, theirs) for spelling in wanted[w]]
        elif not theirs:
            states = [(w, h + 1, ours, spelling) for each in heard[h : h + 1] for spelling in each]
        else:
            n = min(len(ours), len(theirs))
            states = [(w, h, ours[n:], theirs[n:])] if ours[:n] == theirs[:n] else []
        todo += set(states) - seen
        seen.update(states)
    return False


def _tokens(text: str, language: str) -> list[Spellings]:
    text = unaccented(text).replace("\u2019", "'").replace("\u2013", "-")
    return [_spellings(token, language) for token in _TOKEN.findall(re.sub(_ROUND, "", text))]


@functools.lru_cache(4096)
def _spellings(token: str, language: str) -> Spellings:
    if token in _SIGNS:
        ways = _SIGNS[token]
    elif token[0] in _MONEY:
        ways = _amounts(token, language)
    elif "." in token:
        whole, part = (_numbers(each, language) for each in token.split("."))
        joints = {"point"} if token[-2] == "." else _SIGNS["."]  # 1.5 is not 15. 9.30 is a time.
        ways = set(map("".join, itertools.product(whole, joints, part)))
    elif token[0].isdecimal():
        ways = _numbers(token.replace(",", ""), language)
    else:
        ways = {token, _ALIKE.get(token, token)}
    return frozenset(re.sub(r"[\W_]", "", unaccented(way)) for way in ways)


def _numbers(token: str, language: str) -> set[str]:
    ways, digits = {token}, token.rstrip("stndrh")
    with contextlib.suppress(NotImplementedError):  # num2words lacks the language
        if digits == token:
            by_digit = " ".join(num2words(int(digit), lang=language) for digit in digits)
            ways |= {by_digit, by_digit.replace("zero", "oh")}
        if len(digits) <= _LONGEST_NUMBER and not digits.startswith("0"):
            for kind in ("cardinal", "year") if digits == token else ("ordinal",):
                words = num2words(int(digits), lang=language, to=kind)
                ways |= {words, words.replace(" and ", " ")}
    return ways


def _amounts(token: str, language: str) -> set[str]:
    unit, (whole, _, cents) = _MONEY[token[0]], token[1:].replace(",", "").partition(".")
    tails = {""}
    if cents.strip("0"):
        numbers = _numbers(cents.replace(".", "").lstrip("0"), language)
        tails = {f"{a}{n}{c}" for a in ("", "and") for n in numbers for c in ("", "cents", "pence")}
    units = {unit, f"{unit}s"}
    if not re.match("0[1-9]", cents):  # without its unit, $1.05 would be 15
        units.add("")
    return {f"{n}{u}{tail}" for n in _numbers(whole, language) for u in units for tail in tails}
