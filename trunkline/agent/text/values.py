"""Says what an answer should be, and finds it among the recogniser's hypotheses."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import regex

from trunkline.agent.text.dates import dates
from trunkline.agent.text.digits import find_number
from trunkline.agent.text.emails import emails
from trunkline.agent.text.spelling import codes, spellings
from trunkline.contracts.wire import Expected

AskKind = Literal["code", "spelling", "email", "date", "yes_no"]
Kind = Literal[AskKind, "digits", "text"]
Progress = Literal["none", "short", "open", "whole"]
"""How much of the value has come. An `open` one will do, but there may be more of it."""

_READERS: dict[Kind, Callable[[str], Iterable[str]]] = {
    "code": codes,
    "spelling": spellings,
    "email": emails,
    "yes_no": lambda text: filter(None, [yes_or_no(text)]),
}
_MOST_CHARS = 600  # of an answer's end that are searched
_NEXT_CHARS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
_UNSURE = (
    r"(\w+n't|not|cannot) (\w+ )?(know|remember|understand|sure|certain|say|hear|catch)|no idea"
    r"|maybe|perhaps|almost|nearly|what|pardon|repeat|(hold|hang) on|^is (it|that)"
)
_IDIOMS = r"no (problem|worries|doubt)|why not|(don't|do not) mind|not a problem"
_NOT_A_NO = r"no (longer|changes?|more|further)"
_NEGATION = r"not|never|\w+n't"
_YES = r"yes|yeah|yep|yup|yah|aye|uh.huh|mm.?hmm|affirmative"
_ASSENT = (
    r"sure|correct|right|alright|ok|okay|fine|good|perfect|exactly|absolutely|definitely|certainly"
    r"|of course|go ahead|please do|that's (it|me)|^(it is|i (do|am|did|have|would))$|think so"
)
_NO = (
    r"no|nope|nah|negative|wrong|incorrect|uh.uh|(don't|do not) think"
    r"|(not|isn't) (right|correct|it|quite|my|mine|me)"
)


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

    def values(self, hypotheses: Sequence[str]) -> list[str]:
        """All that fit, likeliest first."""
        found = (value for text in hypotheses for value in self.readings(text) if self.fits(value))
        unique = list(dict.fromkeys(found))
        if self.kind == "spelling" and not self.pattern:  # "Z" is heard as "3", and "A" as "8"
            unique.sort(key=lambda value: bool(re.search(r"\d", value)))
        return unique

    def readings(self, text: str) -> Iterable[str]:
        """What the words may stand for, likeliest first, whether that fits or not."""
        if self.kind == "text":
            return [text.rstrip(" .!?") if self.pattern else text]
        text = text[-_MOST_CHARS:]
        if self.kind == "digits":
            counts = (self.count, *range(1, 20)) if self.pattern else (self.count,)
            return dict.fromkeys(filter(None, (find_number(text, count) for count in counts)))
        if self.kind == "date":
            return dates(text, day_first=self.day_first)
        return _READERS[self.kind](text)

    def fits(self, value: str) -> bool:
        right_length = not self.count or len(value) == self.count
        return bool(value and right_length and (not self.pattern or self.pattern.fullmatch(value)))

    def progress(self, text: str) -> Progress:
        if not (readings := list(self.readings(text))):
            return "none"
        if not (value := next(filter(self.fits, readings), "")):
            if self.count:
                return "short" if len(readings[0]) < self.count else "open"
            return "short" if any(map(self._begins, readings)) else "open"
        if self.count or self.kind in ("date", "email", "yes_no"):
            return "whole"
        may_go_on = not self.pattern or any(self._begins(value + char) for char in _NEXT_CHARS)
        return "open" if may_go_on else "whole"

    def read_back(self, value: str) -> str:
        """The value as it is written for the voice to say it clearly."""
        if self.kind == "email":
            user, _, domain = value.partition("@")
            return f"{_apart(user)}, at {domain.replace('.', ' dot ')}"
        return _apart(value) if self.kind in ("digits", "code", "spelling") else value.rstrip(".!?")

    def _begins(self, value: str) -> bool:
        return bool(self.pattern and self.pattern.fullmatch(value, partial=True))


def yes_or_no(text: str) -> str:
    """Returns "yes", "no", or "" for anything in doubt. The keys 1 and 2 are yes and no."""
    text = re.sub(r"[^\w' -]+", "", text.lower().replace("\u2019", "'")).strip()
    text = re.split(r"\b(?:i meant?|sorry|actually|wait)\b(?=.*\b(?:yes|no)\b)", text)[-1]
    text = re.sub(rf"\b({_NOT_A_NO})\b", "", re.sub(rf"\b({_IDIOMS})\b", "yes", text))

    def has(words: str) -> bool:
        return bool(re.search(rf"\b({words})\b", text))

    if has(_UNSURE) and not re.match(r"no (?!idea)", text):
        return ""
    if has(_NO) or text == "2" or (has(_NEGATION) and not has(_YES)):
        return "no"
    agrees = has(_YES) or has(_ASSENT) or text == "1"
    return "yes" if agrees and not has(f"{_NEGATION}|but|except") else ""


def _apart(value: str) -> str:
    names = {".": "dot", "_": "underscore", "-": "dash", "+": "plus", " ": "space"}
    return ", ".join((names | {"'": "apostrophe"}).get(char, char.upper()) for char in value)
