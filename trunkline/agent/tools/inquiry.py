"""Gets one value from the caller: asks, checks the answer, reads it back, and asks again."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import get_args

import regex

from trunkline.agent.privacy.redaction import Redactor
from trunkline.agent.text.values import AskKind, Kind, Wanted
from trunkline.agent.tools.functions import UserFunction
from trunkline.agent.variables import Variables
from trunkline.agent.verbalization.spoken import puts_day_first
from trunkline.settings.agents import PhraseSettings

Accept = Callable[[str], object]
Listen = Callable[[Sequence[str], Wanted], Awaitable[Sequence[str]]]
"""Says some texts, and returns the hypotheses of the answer: none after a silence."""

_YES_OR_NO = Wanted("yes_no")
_MOST_CANDIDATES = 5  # that `accept` is asked about


@dataclass(frozen=True)
class Question:
    """The arguments of `Call.ask` or `Call.collect_digits`."""

    text: str
    wanted: Wanted
    accept: Accept | None
    confirm: bool
    attempts: int
    wait_s: float
    secure: bool = False

    def __post_init__(self) -> None:
        if not self.wait_s > 0:
            raise ValueError("wait_s must be more than 0")
        if not (isinstance(self.attempts, int) and self.attempts >= 1):
            raise ValueError("attempts must be a whole number, 1 or more")
        if self.accept is not None and not callable(self.accept):
            raise TypeError("accept must be a function that takes the value")

    def in_language(self, language: str) -> "Question":
        """The same, with a date's digits in that language's order."""
        if self.wanted.kind == "date" and puts_day_first(language):
            return replace(self, wanted=replace(self.wanted, day_first=True))
        return self


def checked_kind(kind: AskKind | None) -> Kind:
    if kind is not None and kind not in get_args(AskKind):
        raise ValueError(
            f"kind must be one of {', '.join(get_args(AskKind))}, not {kind!r}. "
            "For a number, use collect_digits."
        )
    return kind or "text"


def compiled(pattern: str | re.Pattern[str] | None) -> regex.Pattern[str] | None:
    if pattern is None:
        return None
    try:
        plain = re.compile(pattern)
    except re.error as error:
        raise ValueError(f"pattern is not a regular expression: {error}") from None
    return regex.compile(plain.pattern, plain.flags & (re.I | re.M | re.S | re.X))


class Inquiry:
    """Runs one question's attempts. The redactor learns a secret before anything else sees it.

    It is put in `language`. `answered_in` gives that of the latest answer, which may be another.
    """

    def __init__(
        self,
        question: Question,
        phrases: PhraseSettings,
        listen: Listen,
        redactor: Redactor,
        variables: Variables,
        language: str = "en",
        answered_in: Callable[[], str] | None = None,
    ) -> None:
        self._language, self._answered_in = language, answered_in or (lambda: language)
        self._fill = variables.for_speech
        self._question, self._phrases, self._listen = question, phrases, listen
        self._heard = redactor.remember if question.secure else lambda value: None
        self._accept = question.accept and UserFunction(question.accept)

    async def run(self, answer: Sequence[str] = ()) -> str:
        """Returns the value, or "". `answer` is one that came before the question."""
        question, phrases = self._question, self._phrases
        for attempt in range(1, question.attempts + 1):
            asking = [self._fill(phrases.try_again)] * (attempt > 1) + [question.text]
            answer = answer or await self._listen(asking, question.wanted)
            value, likeliest = await self._choose(answer, last=attempt == question.attempts)
            answer = ()
            if value and (question.confirm or not likeliest):  # a near miss may be another's
                agreed, answer = await self._confirm(value)
                value = value if agreed else ""
            if value:
                return value
        return ""

    async def _choose(self, answer: Sequence[str], last: bool) -> tuple[str, bool]:
        """Returns a value, and whether it is the likeliest that fits."""
        wanted, secure = self._question.wanted, self._question.secure
        values = wanted.values(answer, self._answered_in())
        as_heard = list(wanted.readings(answer[0], self._answered_in()))[:1] if answer else []
        for value in {*values[:1], *as_heard}:
            self._heard(value)
        if last and not wanted.pattern:
            values = values or as_heard  # a count is advice, and does not withhold the digits
        # Each try at a secret may count against the caller, and none can be read back.
        for rank, value in enumerate(values[: 1 if secure else _MOST_CANDIDATES]):
            if not self._accept or await self._accept(value):
                return value, rank == 0
        return "", False

    async def _confirm(self, value: str) -> tuple[bool, Sequence[str]]:
        """Returns whether the caller agrees, and any other value that they give in its place."""
        wanted, phrases = self._question.wanted, self._phrases
        if self._question.secure:
            asking = self._fill(phrases.confirm_secure)
            again = wanted.values(await self._listen([asking], wanted), self._answered_in())[:1]
            for each in again:
                self._heard(each)
            return again == [value], ()
        read_back = wanted.read_back(value, self._language)
        asking = self._fill(phrases.confirm, lambda text: text.replace("{value}", read_back))
        for _ in range(2):
            answer = await self._listen([asking], _YES_OR_NO)
            verdict = _YES_OR_NO.values(answer[:1], language := self._answered_in())
            given = _restated(wanted, value, answer, language)
            if given and given != value:  # "no, it is 4 5 2 2"
                return False, answer
            if verdict:  # the same value is no yes: "Did you say 4521?"
                return verdict == ["yes"], ()
        return False, ()


def _restated(wanted: Wanted, value: str, answer: Sequence[str], language: str) -> str:
    """A whole value within an answer to "Is that right?". "Correct" is no spelling."""
    if not answer or wanted.kind in ("text", "yes_no"):
        return ""
    if wanted.kind == "spelling" and len(re.findall(r"(?<!')\b\w\b", answer[0])) < 2:
        return ""
    agreed = _YES_OR_NO.values(answer[:1], language) == ["yes"]
    least = len(value) if agreed else max(len(value) - 1, 2)
    values = wanted.values(answer[:1], language)
    return next((given for given in values[:1] if len(given) >= least), "")
