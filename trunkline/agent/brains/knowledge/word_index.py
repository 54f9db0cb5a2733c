"""Scores texts by the words that they share with a question, with BM25."""

import functools
import logging
import re
from collections.abc import Sequence

import bm25s
import numpy as np
import snowballstemmer
from bm25s import stopwords
from numpy.typing import NDArray

from trunkline.common.prose.language_tables import language_name
from trunkline.common.text import unaccented

logging.getLogger("bm25s").setLevel(logging.WARNING)  # it sets itself to DEBUG

_STOP_WORDS = {
    "de": frozenset(stopwords.STOPWORDS_GERMAN),
    "en": frozenset(stopwords.STOPWORDS_EN_PLUS),
    "es": frozenset(stopwords.STOPWORDS_SPANISH),
    "fr": frozenset(stopwords.STOPWORDS_FRENCH),
    "it": frozenset(stopwords.STOPWORDS_ITALIAN),
    "pt": frozenset(stopwords.STOPWORDS_PORTUGUESE),
}


class WordIndex:
    """A BM25 index, which any thread may search."""

    def __init__(self, texts: Sequence[str], language: str) -> None:
        language = language if language in _STOP_WORDS else "en"
        self._stemmer = language_name(language).lower()
        self._stop_words = frozenset(map(unaccented, _STOP_WORDS[language]))
        self._bm25 = bm25s.BM25(k1=1.2)
        self._bm25.index([self._terms(text) or ["-"] for text in texts], show_progress=False)
        self._rarest = float(np.log(1 + (len(texts) - 0.5) / 1.5))  # the IDF of a word in one text

    def scores(self, question: str) -> NDArray[np.float32]:
        """From 0 to 1. Even the best text gets little if it shares only a common word."""
        terms = list(dict.fromkeys(self._terms(question))) or ["?"]  # it refuses an empty list
        scores = self._bm25.get_scores(terms)
        return np.asarray(scores / max(scores.max(), self._rarest), np.float32)

    def words_by_stem(self, text: str) -> dict[str, str]:
        """The text's words, other than stop words."""
        return {_stem(word, self._stemmer): word for word in self._words(text)}

    def _terms(self, text: str) -> list[str]:
        return [_stem(word, self._stemmer) for word in self._words(text)]

    def _words(self, text: str) -> list[str]:
        """A code gives the same words as XR-200, XR200 and XR 200."""
        words = re.findall(r"[^\W\d_]+|\d+", unaccented(text))
        return [word for word in words if word not in self._stop_words]


def is_foreign(text: str, language: str) -> bool:
    """Whether its stop words are clearly another language's. Short texts seldom show that."""
    words = set(re.findall(r"\w+", text.casefold()))
    found = {code: len(words & common) for code, common in _STOP_WORDS.items()}
    return language in found and max(found.values()) > 2 * found[language] + 1


@functools.lru_cache(50_000)
def _stem(word: str, stemmer: str) -> str:
    return str(snowballstemmer.stemmer(stemmer).stemWord(word))  # a stemmer is not thread-safe
