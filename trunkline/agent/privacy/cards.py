"""What a payment card's number looks like (ISO/IEC 7812)."""

import re

_NETWORKS = [
    (r"4", (16, 13, 19)),  # Visa
    (r"5[1-5]|222[1-9]|22[3-9]|2[3-6]|27[01]|2720", (16,)),  # Mastercard
    (r"3[47]", (15,)),  # American Express
    (r"36|30[0-5]", (14, 16)),  # Diners Club
    (r"3[89]", (14, 16)),
    (r"352[89]|35[3-8]", (16, 17, 18, 19)),  # JCB
    (r"6011|64[4-9]|65|62|81", (16, 17, 18, 19)),  # Discover, UnionPay
    (r"50|5[6-8]|6|220[0-5]|82|9792", (16, 18, 19)),  # Maestro, RuPay, Elo, Mir, Troy
]
_PREFIXES = [(re.compile(prefix), lengths) for prefix, lengths in _NETWORKS]
_AFTER_A_CARD = (1, 2, 3, 4, 7, 8)  # digits of an expiry date, a security code, or both


def lengths_for(digits: str) -> tuple[int, ...]:
    """The lengths that a card which starts like this may have, the usual one first."""
    return next((lengths for prefix, lengths in _PREFIXES if prefix.match(digits)), ())


def is_card(digits: str) -> bool:
    if len(digits) not in lengths_for(digits):
        return False
    doubled = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return sum(value // 10 + value % 10 for value in doubled) % 10 == 0


def usual_card(digits: str, with_more: bool) -> str:
    """The card of its network's usual length that the digits are, or start with, or else ""."""
    card = digits[: next(iter(lengths_for(digits)), 0)]
    fits = card == digits or (with_more and len(digits) - len(card) in _AFTER_A_CARD)
    return card if fits and is_card(card) else ""


def masked(card: str) -> str:
    return "*" * (len(card) - 4) + card[-4:]
