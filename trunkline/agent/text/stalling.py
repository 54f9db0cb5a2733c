"""Recognises a caller's request for time: "give me a minute, I'll find it"."""

import re

from trunkline.agent.text.digits import find_number
from trunkline.agent.text.words.lookup import word_lists

PATIENCE_S = 90
_MOST_MINUTES = 10
_MINUTES = re.compile(r"\b(\w+) (?:more )?min", re.I)  # as in all the languages that have lists


def time_asked_s(text: str, value_wanted: bool = False, language: str = "en") -> float:
    """How long a person would wait after these words. 0 if they ask for no time.

    "I need to check my order" is a request for time only when a value has been asked for.
    """
    stalls, text = word_lists(language).stalls, text.replace("\u2019", "'")
    requests = [stalls.plain, stalls.likely, *[stalls.errand] * value_wanted]
    if not any(re.search(request, text, re.I) for request in requests):
        return 0
    amounts = (find_number(word, language=language) for word in _MINUTES.findall(text))
    count = int(next(filter(None, amounts), "1")[:3])
    return PATIENCE_S + 60 * (min(max(count, 1), _MOST_MINUTES) - 1)


def without_requests(text: str, language: str = "en") -> str:
    """The words that are left once requests for time, and plain hesitations, are taken out."""
    stalls = word_lists(language).stalls
    rest = re.sub(stalls.plain, "", text.replace("\u2019", "'"), flags=re.I)
    return " ".join(re.sub(rf"\b(?:{stalls.padding})\b", "", rest, flags=re.I).split())


def plainly_asks(text: str, language: str = "en") -> bool:
    return bool(re.search(word_lists(language).stalls.plain, text.replace("\u2019", "'"), re.I))
