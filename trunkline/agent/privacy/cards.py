"""What a payment card's number looks like (ISO/IEC 7812), and where one is in a text."""

import re

from trunkline.agent.privacy.numbers import Number, pieces_in

_NETWORKS = [
    (r"4", (16, 13, 19)),  # Visa
    (r"5[1-5]|222[1-9]|22[3-9]|2[3-6]|27[01]|2720", (16,)),  # Mastercard
    (r"3[47]", (15,)),  # American Express
    (r"3[689]|30[0-5]", (14, 16)),  # Diners Club
    (r"352[89]|35[3-8]", (16, 19)),  # JCB
    (r"6|50|5[6-8]|220[0-5]|8[12]|9792", (16, 19)),  # Discover, UnionPay, Maestro, RuPay, Mir, Troy
]
_PREFIXES = [(re.compile(prefix), lengths) for prefix, lengths in _NETWORKS]
AFTER_A_CARD = (0, 1, 2, 3, 4, 7, 8)
"""How many digits may follow one: of an expiry date, a security code, or both."""
_BARCODE = 13


def lengths_for(digits: str) -> tuple[int, ...]:
    """The lengths that a card which starts like this may have, the usual one first."""
    return next((lengths for prefix, lengths in _PREFIXES if prefix.match(digits)), ())


def usual_length(digits: str) -> int:
    return next(iter(lengths_for(digits)), 0)


def is_card(digits: str) -> bool:
    if len(digits) not in lengths_for(digits):
        return False
    doubled = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return sum(value // 10 + value % 10 for value in doubled) % 10 == 0


def masked(card: str) -> str:
    return "*" * (len(card) - 4) + card[-4:]


def written_cards(text: str) -> list[str]:
    """Finds those that a program or a model wrote, whose 13 digits are likelier a barcode's."""
    cards = []
    for number in filter(lambda each: len(each.digits) > _BARCODE, pieces_in(text)):
        digits, card = number.digits, number.digits[: usual_length(number.digits)]
        in_groups = number.end - number.start > len(digits)
        if not may_be_a_card(number, text):
            continue
        if is_card(digits):
            cards.append(digits)
        elif in_groups and len(digits) - len(card) in AFTER_A_CARD and is_card(card):
            cards.append(card)
    return cards


def may_be_a_card(number: Number, text: str) -> bool:
    """A fraction, a phone number and an IBAN show by what stands before them."""
    before = text[max(number.start - 2, 0) : number.start]
    return not re.search(r"[0-9]\.$|\+$|^[A-Z]{2}$", before)
