"""Remembers what a caller entered securely, so that it can be kept out of every text."""

import re

from trunkline.agent.text.digits import longest_number

HIDDEN = "[secure entry]"
_SHORTEST = 3  # fewer digits are in any text by chance
_RUN = re.compile(r"\d(?:[ ,.-]{0,2}\d){4,}")
_CARD = 13


class Redactor:
    """Replaces one call's secure entries in any text, however they are spaced or worded."""

    def __init__(self) -> None:
        self.secure_entry = False
        """True during secure entry, when the caller's words and DTMF are not stored."""
        self.used = False
        """Whether the call has had a secure entry."""
        self._secrets: dict[str, re.Pattern[str]] = {}

    def begin_entry(self) -> None:
        self.secure_entry = self.used = True

    def end_entry(self) -> None:
        self.secure_entry = False

    def remember(self, digits: str) -> None:
        if len(digits) >= _SHORTEST:
            pattern = r"[\W_]{0,3}".join(digits)
            if len(digits) < 8:  # it must not be found within another number, or in a price
                pattern = rf"(?<![\d$€£])(?<![$€£]\d\.){pattern}(?!\d)"
            self._secrets[digits] = re.compile(pattern)

    def redact(self, text: str) -> str:
        if not self.used:
            return text
        for digits in sorted(self._secrets, key=len, reverse=True):
            text = self._secrets[digits].sub(HIDDEN, text)
        text = _RUN.sub(lambda run: HIDDEN if self._tells(run[0]) else run[0], text)
        in_words = longest_number(re.sub(r"[$€£]\S+", "", text))
        return HIDDEN if in_words in self._secrets or self._tells(in_words) else text

    def _tells(self, number: str) -> bool:
        """Whether it is a good part of a secret, or could be a card's that came too late."""
        digits = re.sub(r"\D", "", number)
        part = len(digits) > 4 and any(digits in secret for secret in self._secrets)
        return part or len(digits) >= _CARD
