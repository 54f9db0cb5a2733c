"""Follows a caller from one language to another, steadily and without I/O."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from trunkline.common.prose.languages import base_language

_CLEAR_CHANCE, _CLEAR_WORDS, _CLEAR_LETTERS = 0.6, 3, 12
_IDEOGRAPH = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")  # or Thai: no spaces either
_IDEOGRAPHS_A_WORD = 2


@dataclass(frozen=True)
class HeardLanguage:
    """The language that some words are in, and the recogniser's evidence. Brief ones have none."""

    code: str = ""
    chances: Mapping[str, float] = field(default_factory=dict)


class LanguageFollower:
    """A call's language, which starts as the first of `languages`. These may have regions.

    It changes at once for a clear sentence in another of them. Anything less, such as a name or a
    greeting, must be borne out by the next turn that has any evidence.
    """

    def __init__(self, languages: Sequence[str]) -> None:
        self.language = languages[0]
        self._tags = {base_language(tag): tag for tag in reversed(languages)}
        self._leaning = ""

    @property
    def candidates(self) -> tuple[str, ...]:
        """For the recogniser's `Hint.languages`."""
        return tuple(sorted(self._tags)) if len(self._tags) > 1 else ()

    def turn_to(self, language: str) -> None:
        """Goes on in this language, if it is one of its own in any region."""
        self.language = self._tags.get(base_language(language), self.language)

    def language_after(self, text: str, heard: HeardLanguage) -> str:
        """The language in which to answer this turn. Nothing changes, as a speculation needs."""
        if heard.code not in self._tags or heard.code == base_language(self.language):
            return self.language
        words, letters = _size(text)
        clear = (
            heard.chances.get(heard.code, 0) >= _CLEAR_CHANCE
            and words >= _CLEAR_WORDS
            and letters >= _CLEAR_LETTERS
        )
        return (
            self._tags[heard.code]
            if clear or (words and self._leaning == heard.code)
            else self.language
        )

    def follow(self, text: str, heard: HeardLanguage) -> str:
        """Takes a turn that has ended, and returns the call's language from now on."""
        self.language = self.language_after(text, heard)
        if heard.chances and has_words(text):
            self._leaning = heard.code
        return self.language


def has_words(text: str) -> bool:
    """Whether it has anything that belongs to a language."""
    return bool(_size(text)[0])


def is_one_word(text: str) -> bool:
    """Also judges a script that has no spaces."""
    return len(text.split()) == 1 and len(_IDEOGRAPH.findall(text)) < 2 * _IDEOGRAPHS_A_WORD


def _size(text: str) -> tuple[int, int]:
    """Its words and their letters. Digits and spelled letters tell of no language."""
    words = re.findall(r"[^\W\d_]{2,}", _IDEOGRAPH.sub(" ", text))
    signs = len(_IDEOGRAPH.findall(text))
    return len(words) + signs // _IDEOGRAPHS_A_WORD, sum(map(len, words)) + 2 * signs
