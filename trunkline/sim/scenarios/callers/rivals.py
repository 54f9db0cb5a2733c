"""Rewrites a transcript as it would be if an expected phrase had been misheard in it."""

import functools
import itertools
import re
from difflib import SequenceMatcher

from num2words import num2words

from trunkline.agent.text.words.lookup import word_lists
from trunkline.sim.scenarios.callers.matching import has_phrase

_Words = list[re.Match[str]]

_WORD = re.compile(r"\w+(?:'\w+)?")
_LEAST_ALIKE = 0.3  # of the letters. This only saves work, since the sound decides.
_MOST = 8  # each takes a pass of the recogniser's decoder


def rivals(transcript: str, phrase: str, language: str = "en") -> list[str]:
    """The transcript with `phrase` in place of words that are like it, in a few ways.

    Its other words and its punctuation stay, since a recogniser weighs those too.
    """
    if word_lists(language).language != language:  # so its negations are not known
        return []
    heard, found = _words(transcript), list[str]()
    for wanted in map(_words, phrase.split("|")):
        count = len(wanted)
        for size in count, count + 1, count + 2, count - 1:  # "goodbye" may be "go to buy"
            swapped = (_swapped(each, wanted, language) for each in _nearest(heard, wanted, size))
            whole = (text for text in swapped if text and has_phrase(text, phrase, language))
            found += itertools.islice(whole, 1)
    return list(dict.fromkeys(found))[:_MOST]


def _nearest(heard: _Words, wanted: _Words, size: int) -> list[_Words]:
    def alike(words: _Words) -> float:
        return SequenceMatcher(None, "".join(_lower(words)), "".join(_lower(wanted))).ratio()

    windows = (heard[at : at + size] for at in range(len(heard) - size + 1) if size > 0)
    return sorted((w for w in windows if alike(w) >= _LEAST_ALIKE), key=alike, reverse=True)


def _swapped(heard: _Words, wanted: _Words, language: str) -> str | None:
    text, theirs, ours = heard[0].string, _lower(heard), _lower(wanted)
    for change, i, j, k, m in reversed(SequenceMatcher(None, theirs, ours).get_opcodes()):
        if change == "equal":
            continue
        spelled = any(re.match("[A-Z]{2}", word[0]) for word in heard[i:j])
        if change != "replace" or spelled or _tells_apart(theirs[i:j], ours[k:m], language):
            return None
        before, words = text[: heard[i].start()], " ".join(word[0] for word in wanted[k:m])
        if before.rstrip()[-1:] in ".?!¿¡":
            words = words[0].upper() + words[1:]
        text = before + words + text[heard[j - 1].end() :]
    return text


def _tells_apart(theirs: list[str], ours: list[str], language: str) -> bool:
    """Whether a small difference in their sound would be a large one in meaning."""
    for short, long in (sorted(pair, key=len) for pair in itertools.product(theirs, ours)):
        if len(short) > 2 and re.fullmatch(rf"\w{{1,3}}{short}", long):  # as in "unable"
            return True
    if any(len("".join(side)) <= max(len(side), 2) for side in (theirs, ours)):  # letters, or "pm"
        return True
    return any(_exact_words(language).search(" ".join(side)) for side in (theirs, ours))


@functools.cache
def _exact_words(language: str) -> re.Pattern[str]:
    """Negations and numbers. A long number word is known by its stem, as it may be inflected."""
    cardinals = *range(100), *range(100, 1001, 100), 10**6, 10**9
    numbers = [num2words(n, lang=language) for n in cardinals]
    numbers += [num2words(n, lang=language, to="ordinal") for n in range(1, 32)]
    words = set(_lower(_words(" ".join(numbers))))
    stems = "|".join(rf"{word[:-2]}\w*" if len(word) > 6 else word for word in words)
    verdicts = word_lists(language).verdicts
    return re.compile(rf"\d|\b({stems}|{verdicts.no}|{verdicts.negation}|cannot)\b")


def _words(text: str) -> _Words:
    return list(_WORD.finditer(text.replace("\u2019", "'")))


def _lower(words: _Words) -> list[str]:
    return [word[0].lower() for word in words]
