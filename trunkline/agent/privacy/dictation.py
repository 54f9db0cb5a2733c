"""Finds the cards that a caller has said or keyed, whole or in pieces. It does no I/O.

One number in ten has a card's check digit. So pieces are joined freely only amid talk of cards, and
otherwise only if they are a card's groups, or if nothing else was said or asked for between them.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from trunkline.agent.privacy import cards
from trunkline.agent.privacy.numbers import Number, pieces_in, replaced
from trunkline.agent.text.questions import asks_for_a_value
from trunkline.agent.transcript import Turn
from trunkline.common.prose.sentences import split_sentences

PAUSE_S = 20
"""The longest pause between two pieces of one number."""
OF_CARDS = re.compile(r"(?i)card|visa\b|amex|tarjeta|carte\b|karte|carta\b|cartão")
_TALK_TURNS, _MOST_PIECES, _LONGEST_TAIL = 12, 16, 12
_ISSUER = 6  # the first digits, which only name the bank
_SHOWN = 4  # the last ones
_GROUP_ENDS = {14: (4, 10), 15: (4, 10), 16: (4, 8, 12)}


class Piece(NamedTuple):
    """A number in a caller's turn, and what was said around it."""

    place: int  # the turn's
    number: Number
    start_s: float
    end_s: float
    bare: bool  # the turn has no other words
    keying: bool  # nor a full stop or a #, so more digits may come
    of_cards: bool  # there has lately been talk of cards
    asked: bool  # it answers a question for some other value


class Dictated(NamedTuple):
    """Pieces whose digits, after the first `skip` of them, start with `card`."""

    pieces: list[Piece]
    card: str
    skip: int = 0


class PieceFinder:
    """Finds the numbers in a call's turns. It reads each text once, since it is asked often."""

    def __init__(self) -> None:
        self._numbers = functools.lru_cache(None)(_numbers_and_bareness)
        self._of_cards = functools.lru_cache(4096)(lambda text: bool(OF_CARDS.search(text)))
        self._asks = functools.lru_cache(None)(asks_for_a_value)

    def pieces(self, turns: Sequence[Turn]) -> list[Piece]:
        pieces: list[Piece] = []
        talk_at, question = -_TALK_TURNS, ""
        for place, turn in enumerate(turns):
            talk_at = place if self._of_cards(turn.text) else talk_at
            if turn.role == "agent":
                question = turn.text
                continue
            numbers, bare, keying = self._numbers(turn.text, turn.language)
            for number in numbers:
                asked = place - talk_at > 1 and self._asks(question)
                times_s = turn.start_s or 0, turn.end_s or 0
                of_cards = place - talk_at < _TALK_TURNS
                pieces.append(Piece(place, number, *times_s, bare, keying, of_cards, asked))
            question = ""
        return pieces


def _numbers_and_bareness(text: str, language: str | None) -> tuple[list[Number], bool, bool]:
    numbers = [number for number in pieces_in(text, language) if cards.may_be_a_card(number, text)]
    letters = sum(map(str.isalpha, replaced(text, dict.fromkeys(numbers, ""))))
    return numbers, not letters, text.replace(" ", "").isdigit()


def dictated_cards(pieces: Sequence[Piece]) -> list[Dictated]:
    found, at = [], 0
    while at < len(pieces):
        if card := next(filter(None, map(_card_in, _chains(pieces, at))), None):
            found.append(card)
            at = pieces.index(card.pieces[-1], at)
        at += 1
    return found


def begun_card(pieces: Sequence[Piece]) -> Dictated | None:
    """The last of the pieces, if they may be the first digits of a card."""
    for at in range(max(len(pieces) - _MOST_PIECES, 0), len(pieces)):
        for chain in _chains(pieces, at):
            digits, later = _digits(chain), pieces[pieces.index(chain[-1], at) + 1 :]
            length = cards.usual_length(digits)
            if length and len(digits) > _ISSUER and all(map(_is_an_aside, later)):
                likely = chain[-1].of_cards or ends_a_group(digits)
                if chain[-1].keying or (likely and len(digits) < length):
                    return Dictated(chain, digits)
    return None


def rest_of_a_card(pieces: Sequence[Piece], turns: Sequence[Turn], cut_s: float) -> list[Piece]:
    """Those that may finish a card whose first digits were lost with a gateway at `cut_s`."""
    rest: list[Piece] = []
    for piece in pieces:
        if piece.end_s <= cut_s or _is_an_aside(piece):
            continue
        late = piece.start_s > (rest[-1].end_s if rest else cut_s) + PAUSE_S
        if late or len(rest) == _MOST_PIECES or _asks_for_no_card(turns[piece.place - 1]):
            break
        rest.append(piece)
    return rest if len(_digits(rest)) > _SHOWN else []


def ends_a_group(digits: str) -> bool:
    return len(digits) in _GROUP_ENDS.get(cards.usual_length(digits), ())


def _chains(pieces: Sequence[Piece], first: int) -> Iterator[list[Piece]]:
    """Yields each row of pieces from the `first` that could be one number."""
    following = pieces[first + 1 : first + 2 * _MOST_PIECES]
    without_asides = [piece for piece in following if not _is_an_aside(piece)]
    yield [pieces[first]]
    for row in (following, without_asides)[: 1 + (len(without_asides) < len(following))]:
        chain = [pieces[first]]
        for piece in row:
            if not _goes_on(chain, piece):
                break
            yield (chain := [*chain, piece])


def _goes_on(chain: list[Piece], piece: Piece) -> bool:
    digits, last = _digits(chain), chain[-1]
    if piece.start_s - last.end_s > PAUSE_S:
        return False
    if len(digits) > 3 and len(digits) >= cards.usual_length(digits):
        return False
    if piece.asked and piece.place != last.place:
        return False
    return piece.of_cards or piece.bare or ends_a_group(digits)


def _card_in(chain: list[Piece]) -> Dictated | None:
    digits, sure = _digits(chain), chain[-1].of_cards
    unfinished = chain[0].keying and len(digits) < cards.usual_length(digits)
    if len(chain) == 1 and not unfinished and cards.is_card(digits):
        return Dictated(chain, digits)
    card = digits[: cards.usual_length(digits)]
    tail = len(digits) - len(card)
    may_follow = tail <= _LONGEST_TAIL if sure else tail in cards.AFTER_A_CARD
    in_groups = len(chain) == 1 or ends_a_group(_digits(chain[:-1]))
    if len(card) == cards.usual_length(card) and cards.is_card(card):
        return Dictated(chain, card) if not tail or (may_follow and (sure or in_groups)) else None
    if len(chain) > 1:
        return None
    for skip in range(1, min(len(digits) - 13, 16)):  # a menu's key, or a false start
        rest = digits[skip:]
        explained = sure or rest.startswith(digits[:skip]) or (skip == 1 and chain[0].bare)
        if explained and len(rest) == cards.usual_length(rest) and cards.is_card(rest):
            return Dictated(chain, rest, skip)
    misheard = sure and not chain[0].asked and len(digits) == cards.usual_length(digits)
    return Dictated(chain, digits) if misheard else None


def _asks_for_no_card(turn: Turn) -> bool:
    others = (each for each in split_sentences(turn.text) if not OF_CARDS.search(each))
    return turn.role == "agent" and asks_for_a_value(" ".join(others), turn.language or "en")


def _digits(chain: Sequence[Piece]) -> str:
    return "".join(piece.number.digits for piece in chain)


def _is_an_aside(piece: Piece) -> bool:
    """Such as the 8 of "the last 8 are"."""
    return len(piece.number.digits) <= 2 and not piece.bare
