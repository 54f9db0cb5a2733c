"""Rewrites a transcript as it would be if an expected phrase had been misheard in it."""

import itertools
import re
from difflib import SequenceMatcher

from trunkline.agent.text.digits import with_numerals
from trunkline.agent.text.words.lookup import word_lists

_Words = list[re.Match[str]]

_WORD = re.compile(r"\w+(?:'\w+)?")
_LEAST_ALIKE = 0.3  # of the letters. This only saves work, since the sound decides.


def rivals(transcript: str, phrase: str, language: str = "en") -> list[str]:
    """The transcript with `phrase` in place of words that are like it, in a few ways.

    Its other words and its punctuation stay, since a recogniser weighs those too.
    """
    heard, wanted, found = _words(transcript), _words(phrase), list[str]()

    def alike(words: _Words) -> float:
        return SequenceMatcher(None, "".join(_lower(words)), "".join(_lower(wanted))).ratio()

    for size in range(max(len(wanted) - 1, 1), len(wanted) + 3):  # "goodbye" may be "go to buy"
        windows = (heard[at : at + size] for at in range(len(heard) - size + 1))
        near = sorted((w for w in windows if alike(w) >= _LEAST_ALIKE), key=alike, reverse=True)
        swapped = (_swapped(each, wanted, language) for each in near)
        found += itertools.islice(filter(None, swapped), 1)
    return list(dict.fromkeys(found))


def _swapped(heard: _Words, wanted: _Words, language: str) -> str | None:
    text, theirs, ours = heard[0].string, _lower(heard), _lower(wanted)
    for change, i, j, k, m in reversed(SequenceMatcher(None, theirs, ours).get_opcodes()):
        if change == "equal":
            continue
        if not _may_be_misheard(theirs[i:j], ours[k:m], language):
            return None
        before, words = text[: heard[i].start()], " ".join(word[0] for word in wanted[k:m])
        if before.rstrip()[-1:] in ".?!¿¡":
            words = words[0].upper() + words[1:]
        text = before + words + text[heard[j - 1].end() :]
    return text


def _may_be_misheard(theirs: list[str], ours: list[str], language: str) -> bool:
    """Not where a small difference in sound is a large one in meaning."""
    shorter, longer = sorted(map("".join, (theirs, ours)), key=len)
    if shorter in longer:  # a word more or less, or "available" and "unavailable"
        return False
    verdicts = word_lists(language).verdicts
    exact = rf"\d|\b({verdicts.no}|{verdicts.negation}|cannot)\b"
    return not any(
        max(map(len, side)) == 1 or re.search(exact, with_numerals(" ".join(side), language))
        for side in (theirs, ours)
    )


def _words(text: str) -> _Words:
    return list(_WORD.finditer(text.replace("\u2019", "'")))


def _lower(words: _Words) -> list[str]:
    return [word[0].lower() for word in words]
