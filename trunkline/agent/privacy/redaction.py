"""Remembers what a caller entered securely, so that it can be kept out of every text."""

import functools
import re
from collections.abc import Callable, Iterable

from trunkline.agent.privacy.card_masker import CardMasker
from trunkline.agent.privacy.numbers import (
    Number,
    in_any_spacing,
    is_an_amount,
    pieces_in,
    replaced,
    runs_in,
)
from trunkline.agent.privacy.secret_words import COUNTS_OR_NAMES, JUDGED, NAMED, REPEATED
from trunkline.agent.text.questions import asks_for_a_value

HIDDEN = "[secure entry]"
_SHORTEST = 3  # fewer digits are in any text by chance
_TELLING = 5  # and so many are not
_LONG = 8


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

    def redact_answer(self, text: str, question: str) -> str:
        """A lost secret's length tells too, unless `question` has asked for some other value."""
        if self._lost_lengths and (NAMED.search(question) or not asks_for_a_value(question)):
            return self._redact(text, len(self._secrets), by_length=True)
        return self.redact(text)

    def for_others(self, text: str) -> str:
        """Hides secure entries and masks cards, for a log or another system."""
        return self.cards.text(self.redact(text))

    def _redact(self, text: str, secrets_known: int, by_length: bool = False) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            if len(secret) >= _LONG:
                text = re.sub(in_any_spacing(secret), HIDDEN, text)
        for numbers_in in (runs_in, pieces_in, _numerals_in):
            telling = [each for each in numbers_in(text) if self._tells(each, text, by_length)]
            text = replaced(text, dict.fromkeys(telling, HIDDEN))
        return text

    def _tells(self, number: Number, text: str, by_length: bool) -> bool:
        digits, before = number.digits, text[max(number.start - 60, 0) : number.start]
        if is_an_amount(number, text):
            return False
        lost = len(digits) in self._lost_lengths and (by_length or bool(NAMED.search(before)))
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


def _numerals_in(text: str) -> list[Number]:
    return [Number(*found.span(), found[0]) for found in re.finditer("[0-9]+", text)]
