"""Finds numbers that are in Spanish, French, German, Italian or Portuguese words.

Any text may be in any of them, whatever the call's language. But "due" and "once" are English too,
so outside a text's own language one such word among others is no number.
"""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from num2words import num2words

from trunkline.agent.text.words.lookup import word_lists

_PLAIN = str.maketrans("áéíóúêôüöÁÉÍÓÚÊÔÜÖ", "aeioueouoAEIOUEOUO")
_JOINERS = {  # what may stand between the numbers of one run, beside a hesitation
    "es": "y|y luego|luego|guion",
    "fr": "et|et puis|puis|ensuite|tiret",
    "de": "und|und dann|dann|strich",
    "it": "e|e poi|poi|trattino",
    "pt": "e|e depois|depois|traço",
}
_OTHER_FORMS = {  # than num2words writes
    "es": {"ciento": 100},
    "fr": {},
    "de": {"hundert": 100, "tausend": 1000, "dreissig": 30},
    "it": {},
    "pt": {"cento": 100, "catorze": 14},
}
_ENGLISH = frozenset(("um", "six", "zero", "double", "triple"))
_COMPOUND = re.compile("hundert|tausend|cento|mila|mille")


class Worded(NamedTuple):
    """A stretch of text, and what stands for it in the English readers' terms."""

    start: int
    end: int
    text: str


def load() -> None:
    """Compiles every language's patterns, which would otherwise hold up a caller's first turn."""
    _readers()


def worded_numbers(text: str, language: str | None) -> list[Worded]:
    """In order, and in the language that explains most of the text."""
    plain = text.translate(_PLAIN)
    words = set(re.findall(r"\w+", plain.lower())) - _ENGLISH
    compound = any(map(_COMPOUND.search, words))
    readings = (
        list(reader.read(plain, code == language))
        for code, reader in _readers().items()
        if compound or code == language or not reader.first_words.isdisjoint(words)
    )
    return max(readings, key=lambda found: sum(w.end - w.start for w in found), default=[])


class _Reader:
    """One language's numbers up to 9,999, which is a card's group."""

    def __init__(self, language: str) -> None:
        lists = word_lists(language)
        numbers = (*range(100), *range(100, 1000, 100), *range(1000, 10_000, 1000))
        values = {str(num2words(number, lang=language)): number for number in numbers}
        values |= {words.replace(" cents", " cent"): n for words, n in values.items()}
        values |= {**lists.numbers.more, **lists.numbers.ambiguous, **_OTHER_FORMS[language]}
        if language == "it":  # "trecentottanta"
            values |= {w[:-1]: n for w, n in values.items() if n >= 100 and w.endswith("o")}
        self._values = {_key(words): number for words, number in values.items()}
        self._ambiguous, self._repeats = lists.numbers.ambiguous, lists.numbers.repeats
        self.first_words = {key.split()[0] for key in self._values} | set(self._repeats)

        def any_of(least: int, end: int) -> str:
            keys = (key for key, number in self._values.items() if least <= number < end)
            return "|".join(sorted(keys, key=len, reverse=True)).replace(" ", "[ -]")

        join = "(?:[ -]?| e |und)"
        hundreds, rest = f"({any_of(100, 1000)})", f"(?:{join}({any_of(1, 100)}))?"
        large = f"(?:({any_of(1000, 10_000)})(?:{join}{hundreds})?|{hundreds}){rest}"
        repeat = "|".join(self._repeats)
        self._item = re.compile(rf"\b(?:{large}|({any_of(0, 100)})|{repeat}|[0-9]+)\b", re.I)
        amid = "|".join([_JOINERS[language], *lists.endings.hesitations]).translate(_PLAIN)
        self._gap = re.compile(rf"[\s,.-]{{1,3}}(?:({amid})[\s,.-]{{1,3}})?", re.I)

    def read(self, text: str, own: bool) -> Iterator[Worded]:
        """`own` says that the text is known to be in this language."""
        for run in self._runs(text):
            if not self._is_a_number(run, text, own):
                continue
            for before, item in zip([None, *run], run, strict=False):
                if before and (gap := self._gap_between(before, item)) and gap[1]:
                    yield Worded(*gap.span(), " ")
                if parts := [self._values.get(_key(part), 0) for part in item.groups() if part]:
                    yield Worded(*item.span(), str(sum(parts)))
                elif repeat := self._repeats.get(item[0].lower()):
                    yield Worded(*item.span(), repeat)

    def _runs(self, text: str) -> list[list[re.Match[str]]]:
        runs: list[list[re.Match[str]]] = []
        for item in self._items(text):
            if not (runs and self._gap_between(runs[-1][-1], item)):
                runs.append([])
            runs[-1].append(item)
        return runs

    def _items(self, text: str) -> Iterator[re.Match[str]]:
        """The pattern is slow, so it is tried only at a word that may start a number."""
        end = 0
        for found in re.finditer(r"\w+", text):
            word = found[0].lower()
            likely = word in self.first_words or word.isdecimal() or _COMPOUND.search(word)
            if likely and found.start() >= end and (item := self._item.match(text, found.start())):
                end = item.end()
                yield item

    def _gap_between(self, first: re.Match[str], second: re.Match[str]) -> re.Match[str] | None:
        return self._gap.fullmatch(first.string, first.end(), second.start())

    def _is_a_number(self, run: list[re.Match[str]], text: str, own: bool) -> bool:
        words = [word for item in run if item.lastindex for word in _key(item[0]).split()]
        if not (words and (own or set(words) - _ENGLISH)):
            return False
        start, end = run[0].start(), run[-1].end()
        alone = start < 3 and not text[:start].strip(" ¡¿") and not text[end:].strip(" .!")
        compound = any(map(_COMPOUND.search, words)) and len(words[0]) > len("hundert")
        sure = own and words[0] not in self._ambiguous
        return len(words) > 1 or alone or compound or sure


@functools.cache
def _readers() -> dict[str, _Reader]:
    return {language: _Reader(language) for language in _JOINERS}


def _key(words: str) -> str:
    return words.lower().translate(_PLAIN).replace("-", " ")
