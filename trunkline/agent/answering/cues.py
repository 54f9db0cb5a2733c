"""What a greeting's words say about who speaks them.

All languages are tried, since a network's announcement need not be in the agent's.
"""

import functools
import re
from dataclasses import dataclass

from trunkline.agent.answering import phrases, topics
from trunkline.agent.answering.actions import Answerer
from trunkline.common.text import unaccented

_OFFER_WORDS = 8
_HELLO_WORDS = 8
_FAREWELL_WORDS = 4  # before it, since a lone "hi" is often heard as "bye"
_OPTION_CHARS = 20  # between an option and its key


@dataclass(frozen=True)
class GreetingCues:
    """What was found in a greeting."""

    answerer: Answerer | None = None  # if the words leave no doubt
    hints: int = 0  # how many of a voicemail's topics it has
    unanswered: bool = False  # it says that nobody has picked up
    present: bool = False  # it has words that a recording has no use for
    promises_beep: bool = False
    asks: bool = False  # it ends in a question
    hails: bool = False  # it ends in a hello


def find_cues(text: str) -> GreetingCues:
    words = _plain(text)
    words = _pattern("offers", rf"(?: \w+){{0,{_OFFER_WORDS}}}").sub("can i help", words)
    asks = text.rstrip().endswith("?")
    if (answerer := _answerer(words)) == "queue" and asks:
        answerer = "person"  # as in "Thanks for holding, what is your account number?"
    return GreetingCues(
        answerer,
        hints=_hints(words),
        unanswered=_last("unanswered", words) >= 0,
        present=_last("present", words) >= 0,
        promises_beep=_last("tone", words) >= 0,
        asks=asks,
        hails=bool(_pattern("hello", "$").search(words)),
    )


def picks_up(text: str) -> bool:
    """Whether these words, in the middle of our message, are someone's who has picked up."""
    cues, words = find_cues(text), _plain(text)
    hello = _last("hello", words) >= 0 and len(words.split()) <= _HELLO_WORDS
    return cues.answerer == "person" or (hello and not cues.answerer and not cues.hints)


def _hints(words: str) -> int:
    found = sum(_last(each, words) >= 0 for each in ("unanswered", "reached", "absent", "instead"))
    farewell = _pattern("farewell", "$").search(words)
    found += bool(farewell and words[: farewell.start()].count(" ") >= _FAREWELL_WORDS)
    return found + (found > 0 and _last("times", words) >= 0)


def _answerer(words: str) -> Answerer | None:
    """A voicemail offers keys too, and a menu may offer a voicemail or ask how it can help."""
    live, tone, menu = _last("live", words), _last("tone", words), _last("menu", words)
    voicemail, queue = _last("voicemail", words), _last("queue", words)
    if _last("screening", words) > voicemail:
        return "screening"
    if _last("no_mailbox", words) > live:
        return "no_mailbox" if menu < 0 or voicemail >= 0 else "menu"
    if tone > live or (voicemail > max(live, queue) and not _is_an_option(words, voicemail)):
        return "voicemail"
    if menu >= 0 and not 0 <= queue < menu:  # a queue may offer a key to be called back
        return "menu"
    if queue > live:
        return "queue"
    return "person" if live >= 0 else None


def _is_an_option(words: str, voicemail: int) -> bool:
    """Whether the mention is one of a menu's, as in "for sales press 1, for voicemail press 2"."""
    keys = [found.start() - voicemail for found in _pattern("menu").finditer(words)]
    return min(keys, default=0) < 0 and any(abs(at) < _OPTION_CHARS for at in keys)


def _last(kind: str, words: str) -> int:
    """Where the last phrase of that kind starts, or -1."""
    return max((found.start() for found in _pattern(kind).finditer(words)), default=-1)


@functools.cache
def _pattern(kind: str, then: str = "") -> re.Pattern[str]:
    languages = phrases.LANGUAGES if hasattr(phrases.LANGUAGES[0], kind) else topics.LANGUAGES
    return re.compile(rf"\b(?:{'|'.join(getattr(each, kind) for each in languages)})\b{then}")


def _plain(text: str) -> str:
    bare = re.sub("['\u2019]", "", unaccented(text))
    return " ".join(re.findall(r"\w+", bare))
