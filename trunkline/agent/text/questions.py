"""Works out from an agent's own sentence what it asks the caller for."""

import functools
import re
from collections.abc import Mapping

import regex

from trunkline.agent.text.digits import with_numerals
from trunkline.agent.text.values import Wanted
from trunkline.agent.text.words.lookup import word_lists
from trunkline.common.prose.emotion_tags import without_tags
from trunkline.common.prose.sentences import split_sentences

_SUBJECTS = {
    "email": Wanted("email"),
    "birth date": Wanted("date"),
    "zip code": Wanted("digits", 5),
    "US or UK phone": Wanted("digits", pattern=regex.compile(r"[2-9]\d{6}|1?[2-9]\d{9}|0\d{10}")),
    "card": Wanted("digits", pattern=regex.compile(r"3[47]\d{13}|(?!3[47])\d{16}")),
    "numeric code": Wanted("digits"),
    "code": Wanted("code"),
    "number": Wanted("digits"),
    "spelling": Wanted("spelling"),
}


@functools.lru_cache(1024)
def asked_for(sentence: str, language: str = "en") -> Wanted | None:
    """The number, code, spelling, email address or birth date that it asks for, if any."""
    words = word_lists(language).questions
    text = with_numerals(_plain(sentence), language)

    def has(pattern: str) -> bool:
        return bool(re.search(rf"\b({pattern})\b", text))

    if not (re.search(r"\?\W*$", text) or has(words.request)) or re.search(words.yes_or_no, text):
        return None
    if has(words.letters):
        return Wanted("code")
    two_values = has(rf"({words.a_value})\b.*\b({words.joiners})\b.*\b({words.a_value})")
    if length := re.search(words.length, text):
        return Wanted("digits", None if two_values else int(length[1]) or None)
    found = [_SUBJECTS[name] for name, pattern in words.subjects.items() if has(pattern)]
    if found and two_values:  # "your zip code or order number"
        return Wanted(found[0].kind if found[0].kind in ("digits", "spelling") else "code")
    return found[0] if found else None


def asks_for_a_value(text: str, language: str = "en") -> bool:
    """Whether its last sentences ask for a new one, as opposed to the rest of one."""
    asking = (each for each in split_sentences(text[-200:], language) if asked_for(each, language))
    return any(not re.search(r"(?i)\b(rest|next|last|remaining|more|other)\b", s) for s in asking)


class QuestionTracker:
    """Follows what the agent says, to know which value the caller's next turn should hold."""

    def __init__(self) -> None:
        self.known: Mapping[str, Wanted] = {}
        """Sentences that the agent's settings say ask for a value."""
        self.wanted: Wanted | None = None
        self._answered: Wanted | None = None

    def agent_said(self, sentence: str, language: str = "en") -> None:
        wanted = self.known.get(sentence) or asked_for(without_tags(sentence), language)
        earlier, again = self.wanted, word_lists(language).questions.again
        if is_reprompt(sentence, language) or re.search(rf"\b({again})\b", _plain(sentence)):
            earlier = earlier or self._answered
            same = earlier and (not wanted or wanted == Wanted(earlier.kind))
            self.wanted = earlier if same else wanted
        elif wanted or without_tags(sentence).endswith("?"):
            self.wanted = wanted

    def caller_answered(self) -> None:
        self.wanted, self._answered = None, self.wanted


def is_reprompt(sentence: str, language: str = "en") -> bool:
    """Whether the agent says that it has not understood."""
    return bool(re.search(word_lists(language).questions.not_understood, _plain(sentence)))


def _plain(sentence: str) -> str:
    """French has a no-break space before a question mark."""
    return " ".join(sentence.lower().replace("\u2019", "'").split())
