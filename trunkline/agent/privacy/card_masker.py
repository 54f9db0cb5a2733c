"""Masks one call's card numbers in whatever leaves it. It does no I/O.

A conversation keeps what was really said, and shows others a masked copy. So a number that comes in
pieces is masked in the earlier turns too, once its last piece has come.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from trunkline.agent.privacy.cards import is_card, lengths_for, masked, usual_card
from trunkline.agent.privacy.numbers import Number, in_any_spacing, pieces_in, replaced, runs_in
from trunkline.agent.transcript import Turn

PAUSE_S = 20
"""The longest pause between two pieces of one number."""
MASK = re.compile(r"(?:[*•xX][ -]?){6,19}([0-9]{4})(?![0-9])|[0-9]{4}\*{3,}")
_TELLING = 5  # digits in a row, as more than the last four
_ISSUER = 6  # the first digits, which only name the bank
_MOST_CARDS = 100
_OF_CARDS = re.compile(r"(?i)card|visa\b|amex|tarjeta|carte\b|karte|carta\b|cartão")
_Edits = defaultdict[int, dict[Number, str]]  # by the turn's place


class _Piece(NamedTuple):
    place: int
    turn: Turn
    number: Number


class CardMasker:
    """Remembers each card that it has masked, so that a tool can be given the real digits."""

    def __init__(self) -> None:
        self.known: dict[str, re.Pattern[str]] = {}
        self._begun: dict[str, str] = {}  # digits that may start a card, by their mask
        self._pieces = functools.lru_cache(1024)(pieces_in)
        self._learn_from = functools.lru_cache(1024)(self._learn_written)
        self._masked = functools.lru_cache(1024)(self._mask_known)

    def text(self, text: str) -> str:
        self._learn_from(text)
        return self._masked(text) if self.known else text

    def revealed(self, text: str) -> str:
        """Puts the digits back for each mask. Of two cards that end alike, it takes the later."""

        def real(mask: re.Match[str]) -> str:
            alike = [card for card in self.known if card[-4:] == mask[1]]
            return alike[-1] if alike else self._begun.get(mask[0], mask[0])

        return MASK.sub(real, text)

    def for_record(self, turns: Sequence[Turn], now_s: float | None) -> list[Turn]:
        """What may still become a card is `provisional`. For a call that is over, give no time."""

        def is_likely(digits: str, last: Turn) -> bool:
            unfinished = now_s is not None and now_s < (last.end_s or 0) + PAUSE_S
            keyed = last.text[-1].isdigit() and last.text.isdigit()
            return unfinished and (keyed or _ends_a_group(digits) or _speaks_of_cards(turns))

        return self._mask(turns, is_likely)

    def for_model(self, turns: Sequence[Turn]) -> list[Turn]:
        """It needs other numbers, so a card's first groups are masked only amid talk of cards."""

        def is_likely(digits: str, last: Turn) -> bool:
            newest = last is next(turn for turn in reversed(turns) if turn.role == "caller")
            return newest and _ends_a_group(digits) and _speaks_of_cards(turns)

        return self._mask(turns, is_likely)

    def _mask(self, turns: Sequence[Turn], is_likely: Callable[[str, Turn], bool]) -> list[Turn]:
        edits: _Edits = defaultdict(dict)
        echoed: dict[int, str] = {}  # digits that the agent may have repeated between their pieces
        rest = self._mask_dictated(turns, edits, echoed)
        first_provisional = len(turns)
        for chain, digits in (each for at in range(len(rest)) for each in _chains(rest, at)):
            begins_card = _ISSUER < len(digits) < max(lengths_for(digits)[:1], default=0)
            if chain[-1] is rest[-1] and begins_card and is_likely(digits, chain[-1].turn):
                self._begun[mask := digits[:4] + "*" * (len(digits) - 4)] = digits
                _note_edits(edits, chain, mask)
                first_provisional = chain[0].place
                echoed |= dict.fromkeys(range(first_provisional, len(turns)), digits)
                break
        for text in (text for turn in turns for text in _texts(turn)):
            self._learn_from(text)
        return [
            self._masked_turn(turn, edits[place], echoed.get(place, ""), place >= first_provisional)
            if self.known or place >= first_provisional
            else turn
            for place, turn in enumerate(turns)
        ]

    def _mask_dictated(
        self, turns: Sequence[Turn], edits: _Edits, echoed: dict[int, str]
    ) -> list[_Piece]:
        """Finds the caller's cards. Returns the last few pieces that follow them."""
        pieces = [
            _Piece(place, turn, number)
            for place, turn in enumerate(turns)
            if turn.role == "caller"
            for number in self._pieces(turn.text)
        ]
        at = after = 0
        while at < len(pieces):
            for chain, digits in _chains(pieces, at):
                if card := _dictated_card(digits, len(chain)):
                    self._learn(card)
                    _note_edits(edits, chain, digits.replace(card, masked(card)))
                    echoed |= dict.fromkeys(range(chain[0].place, chain[-1].place), card)
                    after = at + len(chain)
                    break
            at = max(at + 1, after)
        return pieces[after:][-15:]

    def _masked_turn(
        self, turn: Turn, edits: dict[Number, str], echoed: str, provisional: bool
    ) -> Turn:
        def mask(text: str) -> str:
            if echoed and turn.role == "agent":
                text = _starred(text, [echoed], 3)
            return self._masked(text)

        tools = [replace(u, arguments=mask(u.arguments), result=mask(u.result)) for u in turn.tools]
        text = mask(replaced(turn.text, edits))
        return replace(turn, text=text, tools=tools, provisional=provisional)

    def _learn(self, card: str) -> None:
        if card not in self.known:
            if len(self.known) < _MOST_CARDS:
                self.known[card] = re.compile(rf"{in_any_spacing(card)}")
            self._masked.cache_clear()

    def _learn_written(self, text: str) -> None:
        for card in _written_cards(text).values():
            self._learn(card)

    def _mask_known(self, text: str) -> str:
        for card, pattern in self.known.items():
            text = pattern.sub(masked(card), text)
        edits = {n: n.digits.replace(c, masked(c)) for n, c in _written_cards(text).items()}
        return _starred(replaced(text, edits), list(self.known), _TELLING)


def _chains(pieces: Sequence[_Piece], first: int) -> Iterator[tuple[list[_Piece], str]]:
    """Yields each row of pieces from the `first` that could be one number, and its digits."""
    chain: list[_Piece] = []
    digits = ""
    for piece in pieces[first : first + 16]:
        pause_s = (piece.turn.start_s or 0) - (chain[-1].turn.end_s or 0) if chain else 0
        if pause_s > PAUSE_S or len(digits) >= 16 or (len(digits) > 3 and not lengths_for(digits)):
            return
        chain, digits = [*chain, piece], digits + piece.number.digits
        yield chain, digits


def _dictated_card(digits: str, pieces: int) -> str:
    """One piece may start with a menu's key, or a slip of the tongue."""
    if pieces > 1:
        return usual_card(digits, with_more=False)
    if is_card(digits):
        return digits
    after_a_slip = (usual_card(digits[skip:], with_more=False) for skip in (1, 2))
    return usual_card(digits, with_more=len(digits) < 21) or next(filter(None, after_a_slip), "")


def _written_cards(text: str) -> dict[Number, str]:
    cards = {}
    for number in pieces_in(text):
        if re.fullmatch(r"[0-9]\.", text[max(number.start - 2, 0) : number.start]):
            continue  # a fraction
        in_groups = number.end - number.start > len(number.digits)
        whole = number.digits if is_card(number.digits) else ""
        if card := whole or usual_card(number.digits, with_more=in_groups):
            cards[number] = card
    return cards


def _note_edits(edits: _Edits, chain: Sequence[_Piece], mask: str) -> None:
    """The last piece gets the whole mask, which a model can then pass to a tool."""
    for piece in chain:
        edits[piece.place][piece.number] = "*" * len(piece.number.digits)
    in_one_turn = [piece.number for piece in chain if piece.place == chain[-1].place]
    for number in in_one_turn:
        del edits[chain[-1].place][number]
    edits[chain[-1].place][Number(in_one_turn[0].start, in_one_turn[-1].end, "")] = mask


def _starred(text: str, cards: Sequence[str], fewest: int) -> str:
    """Hides each number that is a part of one of the cards, or has one in it."""
    edits = {}
    for number in runs_in(text):
        for card in cards:
            if card in number.digits and is_card(card):
                edits[number] = number.digits.replace(card, masked(card))
            elif len(number.digits) >= fewest and number.digits in card:
                edits[number] = "*" * len(number.digits)
    return replaced(text, edits)


def _texts(turn: Turn) -> Iterator[str]:
    if turn.role == "agent":
        yield turn.text
    for use in turn.tools:
        yield from (use.arguments, use.result)


def _ends_a_group(digits: str) -> bool:
    return len(digits) in ((10,) if lengths_for(digits) == (15,) else (8, 12))


def _speaks_of_cards(turns: Sequence[Turn]) -> bool:
    return any(_OF_CARDS.search(turn.text) for turn in turns[-8:])
