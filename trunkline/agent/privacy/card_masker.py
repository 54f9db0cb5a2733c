"""Masks one call's card numbers in whatever leaves it. It does no I/O.

A conversation keeps what was really said, and shows others a masked copy. So a number that comes in
pieces is masked in the earlier turns too, once its last piece has come.
"""

import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from trunkline.agent.privacy import dictation
from trunkline.agent.privacy.cards import masked, written_cards
from trunkline.agent.privacy.dictation import Dictated, Piece
from trunkline.agent.privacy.numbers import (
    Number,
    in_any_spacing,
    is_an_amount,
    part_of,
    replaced,
    runs_in,
)
from trunkline.agent.transcript import Turn

MASK = re.compile(r"(?:[*•xX][ -]?){6,19}([0-9]{4})|[0-9]{4}\*{3,}")
_TELLING = 5  # digits in a row, as more than the last four
_MOST_WRITTEN = 100
_Edits = defaultdict[int, dict[Number, str]]  # by the turn's place


class Cut(NamedTuple):
    """The loss of a gateway, at a moment when the caller may have been giving a card."""

    at_s: float
    of_cards: bool  # there was talk of one, and not only digits that may start one


class CardMasker:
    """Knows the cards that it has masked, so that a tool can be given the real digits.

    With `in_place`, each piece keeps its length. Otherwise the last piece gets the whole mask,
    which a model can then pass to a tool.
    """

    def __init__(self, in_place: bool = False) -> None:
        self.cut: Cut | None = None
        self._in_place = in_place
        self._written: dict[str, None] = {}
        self._begun: dict[str, str] = {}  # digits that may start a card, by their mask
        self._pieces: list[Piece] = []
        self._dictated: list[Dictated] = []
        self._unfinished: Dictated | None = None
        self._finder = dictation.PieceFinder()
        self._cards_in = functools.lru_cache(4096)(written_cards)
        self._digits_in = functools.lru_cache(4096)(_digits_in)
        self._masked = functools.lru_cache(4096)(_with_masks)

    @property
    def known(self) -> tuple[str, ...]:
        return *self._written, *(each.card for each in self._dictated)

    @property
    def unfinished(self) -> bool:
        """Whether the caller's last digits, as of the last turns masked, may start a card."""
        return self._unfinished is not None

    def text(self, text: str) -> str:
        cards = self._learn_from(text)
        return self._masked(text, (*self.known, *cards))

    def revealed(self, text: str) -> str:
        """Puts the digits back for each mask. Of two cards that end alike, it takes the later."""

        def real(mask: re.Match[str]) -> str:
            alike = [card for card in self.known if card[-4:] == mask[1]]
            return alike[-1] if alike else self._begun.get(mask[0], mask[0])

        return MASK.sub(real, text)

    def for_record(self, turns: Sequence[Turn], now_s: float | None) -> list[Turn]:
        """What may still become a card is `provisional`. For a call that is over, give no time."""
        return self._mask(
            turns,
            lambda begun: now_s is not None and now_s < begun.pieces[-1].end_s + dictation.PAUSE_S,
            self.cut,
        )

    def for_model(self, turns: Sequence[Turn]) -> list[Turn]:
        """It needs other numbers, so a card's first groups are masked only amid talk of cards."""

        def is_likely(begun: Dictated) -> bool:
            last = begun.pieces[-1]
            lately = sum(turn.role == "caller" for turn in turns[last.place :]) <= 2
            return lately and last.of_cards and dictation.ends_a_group(begun.card)

        return self._mask(turns, is_likely, self.cut if self.cut and self.cut.of_cards else None)

    def _mask(
        self,
        turns: Sequence[Turn],
        hides: Callable[[Dictated], bool],
        cut: Cut | None,
    ) -> list[Turn]:
        self._read(turns)
        edits: _Edits = defaultdict(dict)
        echoed: dict[int, str] = {}  # digits that the agent may have repeated between their pieces
        for found in self._dictated:
            self._note_edits(edits, turns, found, masked(found.card))
            echoed |= dict.fromkeys(
                range(found.pieces[0].place, found.pieces[-1].place), found.card
            )
        first_provisional = len(turns)
        if (begun := self._unfinished) and hides(begun):
            self._begun[mask := begun.card[:4] + "*" * (len(begun.card) - 4)] = begun.card
            self._note_edits(edits, turns, begun, mask)
            first_provisional = begun.pieces[0].place
            echoed |= dict.fromkeys(range(first_provisional, len(turns)), begun.card)
        if cut:
            self._star_rest(edits, dictation.rest_of_a_card(self._pieces, turns, cut.at_s))
        written = [self._learn_from(*_programs_texts(turn)) for turn in turns]
        if not (known := self.known) and not edits:
            return list(turns)
        shown, guesses = [], ""
        for place, turn in enumerate(turns):
            guesses += self._digits_in(turn.text) if turn.role == "caller" else ""
            cards = (*known, *written[place])
            turn = self._masked_turn(turn, edits[place], cards, echoed.get(place), guesses)
            shown.append(replace(turn, provisional=place >= first_provisional))
        return shown

    def _star_rest(self, edits: _Edits, rest: Sequence[Piece]) -> None:
        """A whole card keeps its mask, which a model can pass to a tool."""
        whole = [piece for found in self._dictated for piece in found.pieces]
        for place, number, *_ in itertools.takewhile(lambda piece: piece not in whole, rest):
            for part in [each for each in edits[place] if number.start <= each.start < number.end]:
                del edits[place][part]
            edits[place][number] = "*" * len(number.digits)

    def _read(self, turns: Sequence[Turn]) -> None:
        if (pieces := self._finder.pieces(turns)) != self._pieces:
            self._pieces, self._dictated = pieces, dictation.dictated_cards(pieces)
            after = pieces.index(self._dictated[-1].pieces[-1]) + 1 if self._dictated else 0
            self._unfinished = dictation.begun_card(pieces[after:])

    def _masked_turn(
        self,
        turn: Turn,
        edits: dict[Number, str],
        cards: tuple[str, ...],
        echoed: str | None,
        guesses: str,
    ) -> Turn:
        """`guesses` has all digits that the caller has said. Stars would confirm the right ones to
        a browser's visitor or an LLM, so these are starred only as parts of the caller's own cards.
        """
        own = tuple(each.card for each in self._dictated)

        def mask(text: str) -> str:
            text = self._masked(self._masked(text, cards, guesses), own)
            return _starred(text, [echoed], 3) if echoed and turn.role == "agent" else text

        tools = [replace(u, arguments=mask(u.arguments), result=mask(u.result)) for u in turn.tools]
        return replace(turn, text=mask(replaced(turn.text, edits)), tools=tools)

    def _learn_from(self, *texts: str) -> list[str]:
        cards = [card for text in texts for card in self._cards_in(text)]
        if cards and len(self._written) < _MOST_WRITTEN:
            self._written |= dict.fromkeys(cards[:_MOST_WRITTEN])
        return cards

    def _note_edits(self, edits: _Edits, turns: Sequence[Turn], found: Dictated, mask: str) -> None:
        at, last = -found.skip, found.pieces[-1]
        start = next(piece.number.start for piece in found.pieces if piece.place == last.place)
        for piece in found.pieces:
            first, end = max(-at, 0), min(len(mask) - at, len(piece.number.digits))
            part, before, after = part_of(piece.number, turns[piece.place].text, first, end)
            if self._in_place:
                edits[piece.place][part] = mask[at + first : at + end]
            elif piece.place != last.place:
                edits[piece.place][part] = "*" * (end - first)
            elif piece is last:
                part = part._replace(start=start) if start < piece.number.start else part
                edits[piece.place][part] = before + mask + after
            at += len(piece.number.digits)


def _digits_in(text: str) -> str:
    return "".join(number.digits for number in runs_in(text))


def _with_masks(text: str, cards: tuple[str, ...], spared: str = "") -> str:
    if not cards or not (numbers := runs_in(text)):
        return text
    everything = "".join(number.digits for number in numbers)
    for card in dict.fromkeys(cards):
        if card in everything:
            text = re.sub(in_any_spacing(card), masked(card), text)
    return _starred(text, cards[-_MOST_WRITTEN:], _TELLING, spared)


def _starred(text: str, cards: Sequence[str], fewest: int, spared: str = "") -> str:
    """Hides each number that is a part of one of the cards, or has one in it in words."""
    edits = {}
    for number in runs_in(text):
        if text[number.start - 1 : number.start] == "*" and len(number.digits) > 4:
            number = part_of(number, text, 4, len(number.digits))[0]  # after a mask's last four
        if len(number.digits) < fewest or is_an_amount(number, text):
            continue
        for card in cards:
            if number.digits in card and number.digits not in spared:
                edits[number] = "*" * len(number.digits)
            if card in number.digits and len(card) > 12:
                edits[number] = number.digits.replace(card, masked(card))
    return replaced(text, edits)


def _programs_texts(turn: Turn) -> list[str]:
    tools = [text for use in turn.tools for text in (use.arguments, use.result)]
    return [turn.text, *tools] if turn.role == "agent" else tools
