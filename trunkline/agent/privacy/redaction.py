"""Remembers what a caller entered securely, so that it can be kept out of every text."""

import functools
import math
import re
from collections.abc import Callable, Iterable, Sequence

from trunkline.agent.privacy.card_masker import CardMasker
from trunkline.agent.privacy.dictation import OF_CARDS
from trunkline.agent.privacy.numbers import (
    Number,
    in_any_spacing,
    is_an_amount,
    pieces_in,
    replaced,
    runs_in,
)
from trunkline.agent.privacy.secret_words import COUNTS_OR_NAMES, JUDGED, NAMED, REPEATED, SECRET
from trunkline.agent.text.questions import asks_for_a_value
from trunkline.agent.transcript import Turn

HIDDEN = "[secure entry]"
_SHORTEST = 3  # fewer digits are in any text by chance
_TELLING = 5  # and so many are not
_LONG = 8
_DIGITS_LAST = re.compile(r"\d{3}\W*$")


class Redactor:
    """Hides one call's secure entries in any text, however they are spaced or worded."""

    def __init__(self, on_entry: Callable[[], None] = lambda: None) -> None:
        self.secure_entry = False
        """True during secure entry, when the caller's words and DTMF are not stored."""
        self.used = False
        """Whether the call has had a secure entry."""
        self.cards = CardMasker()
        """For the card numbers that come outside one."""
        self._secrets: set[str] = set()
        self._lost_lengths: set[int] = set()  # of those that another gateway took
        self._on_entry = on_entry
        self._redacted = functools.lru_cache(256, typed=True)(self._redact)

    @property
    def lengths(self) -> list[int]:
        """All that another gateway may know of the secrets. A PIN's hash would give it away."""
        return sorted({*map(len, self._secrets), *self._lost_lengths})

    def restore(self, used: bool, lengths: Iterable[int]) -> None:
        self.used, self._lost_lengths = used, {each for each in lengths if each >= _SHORTEST}

    def begin_entry(self) -> None:
        self.secure_entry = self.used = True
        self._on_entry()

    def end_entry(self) -> None:
        self.secure_entry = False

    def remember(self, digits: str) -> None:
        if len(digits) >= _SHORTEST:
            self._secrets.add(digits)

    def redact(self, text: str) -> str:
        """Reads each text once, since variables and notes come here at each change of a call."""
        return self._redacted(text, len(self._secrets)) if self.lengths else text

    def redact_answer(self, text: str, before: Sequence[Turn]) -> str:
        """For the caller's words, in which a lost secret's length may tell by itself."""
        if self._lost_lengths:
            return self._redact(text, len(self._secrets), _shortest_repeat(text, before))
        return self.redact(text)

    def for_others(self, text: str) -> str:
        """Hides secure entries and masks cards, for a log or another system."""
        return self.cards.text(self.redact(text))

    def _redact(self, text: str, secrets_known: int, shortest: float = math.inf) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            if len(secret) >= _LONG:
                text = re.sub(in_any_spacing(secret), HIDDEN, text)
        for numbers_in in (runs_in, pieces_in, _numerals_in):
            telling = [each for each in numbers_in(text) if self._tells(each, text, shortest)]
            text = replaced(text, dict.fromkeys(telling, HIDDEN))
            shortest = math.inf  # for a run's pieces, since a card's groups have a PIN's length
        return text

    def _tells(self, number: Number, text: str, shortest: float) -> bool:
        digits, before = number.digits, text[max(number.start - 60, 0) : number.start]
        if is_an_amount(number, text):
            return False
        lost = len(digits) in self._lost_lengths and (
            len(digits) >= shortest or bool(NAMED.search(before) and SECRET.search(before))
        )
        if len(digits) >= _TELLING:
            within = any(len(secret) >= _LONG and secret in digits for secret in self._secrets)
            return lost or within or any(digits in secret for secret in self._secrets)
        if not (lost or digits in self._secrets) or re.search(r"\d[.,:/-]$", before):
            return False
        # Hiding the number of "123 Main Street" would give away that it is the secret.
        written = text[number.start : number.end]
        if "." in written and len(written) == len(digits) + 1:
            return False
        read_out = len(re.split(r"[ ,.-]+", written)) == len(digits)
        by_itself = REPEATED.search(before) and not COUNTS_OR_NAMES.match(text, number.end)
        return read_out or bool(by_itself or NAMED.search(before) or JUDGED.match(text, number.end))


def _shortest_repeat(text: str, before: Sequence[Turn]) -> float:
    """From how many digits on a number in the caller's words may be a secret that they repeat."""
    *_, earlier, asking = (Turn("agent"),) * 2 + _turns_of("agent", before)
    *_, own = Turn("caller"), *_turns_of("caller", before)
    if SECRET.search(asking.text):
        return 0
    goes_on = OF_CARDS.search(f"{own.text} {asking.text} {text}") or _DIGITS_LAST.search(own.text)
    if goes_on or asks_for_a_value(asking.text, asking.language or "en"):
        return math.inf
    return _TELLING if "?" in asking.text and not SECRET.search(earlier.text) else 0


def _turns_of(role: str, turns: Sequence[Turn]) -> tuple[Turn, ...]:
    return tuple(turn for turn in turns if turn.role == role and turn.text)


def _numerals_in(text: str) -> list[Number]:
    return [Number(*found.span(), found[0]) for found in re.finditer("[0-9]+", text)]
