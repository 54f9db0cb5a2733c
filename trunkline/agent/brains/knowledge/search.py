"""Finds the passages for what a caller has said, by meaning and by exact words together."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from trunkline.agent.brains.embedder import shared_embedder
from trunkline.agent.brains.knowledge.documents import read_folder
from trunkline.agent.brains.knowledge.passages import Passage, passages_of
from trunkline.agent.brains.knowledge.vector_cache import embedded
from trunkline.agent.brains.knowledge.word_index import WordIndex, is_foreign
from trunkline.common.errors import TrunklineError

_WORDS_WEIGHT, _TOPIC_WEIGHT = 0.15, 0.6  # beside the cosine similarity of the last words
_TITLE_WEIGHT = 3  # a word in a title counts as so many in the text
_RELATED, _FITS, _FOLLOWS = 0.2, 0.65, 0.3  # least scores
_SYNONYMS = 0.5  # the least similarity of two words
_LIGHT_VERBS = {"come", "get", "go", "make", "take"}
_FOUND, _MOST_TURNS, _MOST_CHARS = 3, 5, 600
_FOLLOW_UPS = {  # what may be said first, and the opening
    "de": ("ach so|also|gut|danke|ja", "und|oder|auch|für|was ist mit|wie ist es mit"),
    "en": (
        "so|um|uh|right|great|thanks|thank you|i see",
        "and|or|what about|how about|what if|same|also|even|for",
    ),
    "es": ("vale|bien|bueno|gracias|entiendo", "y|o|también|para(?! qué)|qué tal|qué hay de"),
    "fr": ("d'accord|bon|alors|merci|euh", "et|ou|aussi|pour|même chose|qu'en est-il"),
    "it": ("va bene|bene|allora|grazie|capisco", "e|ed|o|oppure|anche|invece|per(?! favore)"),
    "pt": ("certo|bom|então|obrigad[oa]|entendi", "e|ou|também|para(?! qu[eê])|quanto a"),
}


class FaqMatch(NamedTuple):
    """An entry, and its score on the scale of cosine similarity."""

    passage: Passage
    score: float


class KnowledgeBase:
    """Passages, searchable by questions in one language. It blocks, and any thread may search."""

    def __init__(self, passages: Sequence[Passage], language: str = "en") -> None:
        self.passages, self._embed = passages, shared_embedder(language)
        lead, opening = _FOLLOW_UPS.get(language, _FOLLOW_UPS["en"])
        self._follow_up = re.compile(rf"(?i)\W*(?:(?:ok(?:ay)?|oh|ah|{lead})\W+)*(?:{opening})\b")
        keys = [passage.keys for passage in passages]
        self._first_keys = np.cumsum([0, *map(len, keys[:-1])])
        self._vectors = embedded([key for own in keys for key in own], self._embed)
        self._words = WordIndex(
            [" ".join([p.topic, *p.titles * _TITLE_WEIGHT, p.text]) for p in passages], language
        )
        foreign = [language != "en" and is_foreign(p.text, language) for p in passages]
        self._foreign = np.array(foreign)
        self._scores = functools.lru_cache(256)(self._score)  # a turn is the next one's topic

    @classmethod
    def of_folder(cls, folder: Path, language: str = "en") -> Self:
        passages = [each for file in read_folder(folder) for each in passages_of(*file)]
        if not passages:
            raise TrunklineError(f"{folder} has no text in a .md, .txt, .html or .pdf file.")
        return cls(passages, language)

    def search(self, said: Sequence[str]) -> list[Passage]:
        """The passages for the last of the caller's turns, best first.

        A follow-up cannot always be told from a new question, so the best passage for the other
        reading comes after the three for the likelier.
        """
        alone, topic = self._scores(said[-1]), self._topic(said)
        rankings = [alone, alone + _TOPIC_WEIGHT * self._scores(topic)] if topic else [alone]
        likelier, *other = rankings[::-1] if self._follow_up.match(said[-1]) else rankings
        found = _best(likelier, _FOUND)
        for scores in other:
            found += [place for place in _best(scores, 2) if place not in found][:1]
        return [self.passages[place] for place in found]

    def answer(self, said: Sequence[str]) -> FaqMatch | None:
        """The entry to read out, if one fits. A follow-up's must fit both it and its topic.

        The multilingual model finds entries in any language, but the voice has only one.
        """
        alone = np.where(self._foreign, -1, self._scores(said[-1]))
        place, fit = int(alone.argmax()), float(alone.max())
        if self._follow_up.match(said[-1]) and (topic := self._topic(said)):
            before = self._scores(topic)
            place = int((alone + _TOPIC_WEIGHT * before).argmax())
            fit = float(alone[place])
            if min(fit, before[place]) >= _FOLLOWS and self._words.scores(said[-1])[place]:
                fit = max(fit, _FITS)
        passage = self.passages[place]
        fits = fit >= _FITS and not self._is_near_miss(said[-1], passage)
        return FaqMatch(passage, fit) if fits else None

    def _is_near_miss(self, question: str, passage: Passage) -> bool:
        """Whether it asks the entry's question about another thing, which scores high too."""
        asked = self._words.words_by_stem(question)
        known = self._words.words_by_stem(" ".join([passage.topic, *passage.titles, passage.text]))
        new = [word for stem, word in asked.items() if stem not in known]
        titles = [self._words.words_by_stem(title) for title in passage.titles]
        left = [[title[stem] for stem in title.keys() - asked - _LIGHT_VERBS] for title in titles]
        unsaid = min(left, key=len, default=[])
        if any(map(str.isdigit, new)) and any(map(str.isdigit, unsaid)):
            return True
        return len(new) == len(unsaid) == 1 and np.dot(*self._embed(new + unsaid)) < _SYNONYMS

    def _score(self, text: str) -> NDArray[np.float32]:
        text = text[-_MOST_CHARS:]
        meaning = np.maximum.reduceat(self._vectors @ self._embed([text])[0], self._first_keys)
        return np.asarray(meaning + _WORDS_WEIGHT * self._words.scores(text), np.float32)

    def _topic(self, said: Sequence[str]) -> str:
        """The latest earlier turn that stands by itself, unlike "and hats?" or "okay"."""
        earlier = said[-2 : -_MOST_TURNS - 1 : -1]
        whole = (t for t in earlier if len(t.split()) > 2 and not self._follow_up.match(t))
        return next(whole, earlier[0] if earlier else "")


def _best(scores: NDArray[np.float32], count: int) -> list[int]:
    return [int(place) for place in np.argsort(-scores)[:count] if scores[place] >= _RELATED]
