"""Says what an answer should be, and finds it among the recogniser's hypotheses."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import regex

from trunkline.agent.text import english_terms
from trunkline.agent.text.dates import dates
from trunkline.agent.text.digits import find_number
from trunkline.agent.text.emails import emails
from trunkline.agent.text.spelling import codes, spellings
from trunkline.agent.text.words.lookup import word_lists
from trunkline.common.prose.phrases import sign_names
from trunkline.contracts.wire import Expected

AskKind = Literal["code", "spelling", "email", "date", "yes_no"]
Kind = Literal[AskKind, "digits", "text"]
Progress = Literal["none", "short", "open", "whole"]
"""How much of the value has come. An `open` one will do, but there may be more of it."""

_MOST_CHARS = 600  # of an answer's end that are searched
_NEXT_CHARS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"


@dataclass(frozen=True)
class Wanted:
    """The value that a question asks for."""

    kind: Kind
    count: int | None = None  # of its digits
    pattern: regex.Pattern[str] | None = None
    day_first: bool = False  # in a date of digits

    @property
    def expected(self) -> Expected | None:
        """What to tell the recogniser."""
        return None if self.kind in ("text", "yes_no") else self.kind

    def values(self, hypotheses: Sequence[str], language: str = "en") -> list[str]:
        """All that fit, likeliest first."""
        found = (value for text in hypotheses for value in self.readings(text, language))
        unique = list(dict.fromkeys(filter(self.fits, found)))
        if self.kind == "spelling" and not self.pattern:  # "Z" is heard as "3", and "A" as "8"
            unique.sort(key=lambda value: bool(re.search(r"\d", value)))
        return unique

    def readings(self, text: str, language: str = "en") -> Iterable[str]:
        """What the words may stand for, likeliest first, whether that fits or not."""
        if self.kind == "text":
            return [text.rstrip(" .!?") if self.pattern else text]
        text = text[-_MOST_CHARS:]
        if self.kind == "digits":
            counts = (self.count, *range(1, 20)) if self.pattern else (self.count,)
            numbers = (find_number(text, count, language) for count in counts)
            return dict.fromkeys(filter(None, numbers))
        if self.kind == "date":
            return dates(english_terms.as_a_date(text, language), day_first=self.day_first)
        if self.kind == "email":
            return emails(english_terms.as_an_email(text, language))
        if self.kind == "yes_no":
            return filter(None, [yes_or_no(text, language)])
        read = codes if self.kind == "code" else spellings
        return read(english_terms.with_digits(text, language))

    def fits(self, value: str) -> bool:
        right_length = not self.count or len(value) == self.count
        return bool(value and right_length and (not self.pattern or self.pattern.fullmatch(value)))

    def progress(self, text: str, language: str = "en") -> Progress:
        if not (readings := list(self.readings(text, language))):
            return "none"
        if not (value := next(filter(self.fits, readings), "")):
            if self.count:
                return "short" if len(readings[0]) < self.count else "open"
            return "short" if any(map(self._begins, readings)) else "open"
        if self.count or self.kind in ("date", "email", "yes_no"):
            return "whole"
        may_go_on = not self.pattern or any(self._begins(value + char) for char in _NEXT_CHARS)
        return "open" if may_go_on else "whole"

    def read_back(self, value: str, language: str = "en") -> str:
        """The value as it is written for the voice to say it clearly."""
        names = sign_names(language)
        if self.kind == "email":
            user, _, domain = value.partition("@")
            domain = domain.replace(".", f" {names['.']} ")
            return f"{_apart(user, names)}, {names['@']} {domain}"
        spelled = self.kind in ("digits", "code", "spelling")
        return _apart(value, names) if spelled else value.rstrip(".!?")

    def _begins(self, value: str) -> bool:
        return bool(self.pattern and self.pattern.fullmatch(value, partial=True))


def yes_or_no(text: str, language: str = "en") -> str:
    """Returns "yes", "no", or "" for anything in doubt. The keys 1 and 2 are yes and no."""
    words = word_lists(language).verdicts
    text = re.sub(r"[^\w' -]+", "", text.lower().replace("\u2019", "'")).strip()
    text = re.split(rf"\b{words.retraction}", text)[-1]
    text = re.sub(rf"\b({words.not_a_no})\b", "", re.sub(rf"\b({words.idioms})\b", "yes", text))

    def has(pattern: str) -> bool:
        return bool(re.search(rf"\b({pattern})\b", text))

    if has(words.unsure) and not re.match(words.opening_no, text):
        return ""
    yes = has(f"yes|{words.yes}")
    if has(words.no) or text == "2" or (has(words.negation) and not yes):
        return "no"
    agrees = yes or has(words.assent) or text == "1"
    return "yes" if agrees and not has(f"{words.negation}|{words.reservation}") else ""


def _apart(value: str, names: Mapping[str, str]) -> str:
    return ", ".join(names.get(char, char.upper()) for char in value)
