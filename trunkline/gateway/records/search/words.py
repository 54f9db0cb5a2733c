"""Turns a transcript, and the words that someone looks for in it, into comparable terms."""

import re
import unicodedata

import regex

from trunkline.agent.privacy.redaction import HIDDEN

Choice = list[list[str]]
"""Alternatives, each of which is terms that must all be there."""

_APOSTROPHES = re.compile("[`\u00b4\u02bc\u2018\u2019\u2032]")
_IGNORED = re.compile(  # accents, Hebrew and Arabic vowel points, and what is invisible
    "[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670"
    "\u00ad\u200c-\u200f\u2060\ufe00-\ufe0f]"
)
_UNDECOMPOSED = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe"}
)
_UNSPACED = re.compile(  # Thai, Lao, Burmese, Khmer, kana, Han, and Hangul with its particles
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3"
    "\U00020000-\U0003ffff]+)"
)
_PIECE = regex.compile(r"[\p{L}\p{N}\p{M}]+")
_JOINTS = (
    r"['\u2010&-]",  # o'brien, e-mail, at&t
    r"(?<=\d)(?:[ .,:]|\) ?)(?=\d)",  # 1,200 and (555) 0123
    r"(?<=\b\d), (?=\d\b)",  # 4, 7, 1, 1
    r"(?<=\b\p{L})\.(?=\p{L}\b)",  # u.s.a.
)
_WORD = regex.compile(rf"{_PIECE.pattern}(?:(?:{'|'.join(_JOINTS)}){_PIECE.pattern})*")
"""Pieces that may also be written as one."""


def terms_in(text: str) -> set[str]:
    terms: set[str] = set()
    for word in set(_words(text.replace(HIDDEN, "\n"))):
        if word.isascii() and word.isalnum():
            terms.add(word)
            continue
        pieces = _PIECE.findall(word)
        for part in (part for each in {*pieces, "".join(pieces)} for part in _split(each)):
            terms.update(_pairs(part), part if _UNSPACED.match(part) else ())
    return terms


def choices_for(text: str) -> list[Choice]:
    """One for each word. Text that has no word is found nowhere."""
    choices = []
    for word in dict.fromkeys(_words(text)):
        pieces = _PIECE.findall(word)
        spellings = [["".join(pieces)], pieces] if pieces[1:] else [pieces]
        choices.append([[t for p in s for e in _split(p) for t in _pairs(e)] for s in spellings])
    return choices or ([[]] if text.strip() else [])


def ascii_digits(text: str) -> str:
    return re.sub(r"(?![0-9])\d", lambda digit: str(int(digit[0])), text)


def _words(text: str) -> list[str]:
    if not text.isascii():
        text = unicodedata.normalize("NFKD", _APOSTROPHES.sub("'", ascii_digits(text))).casefold()
        text = unicodedata.normalize("NFC", _IGNORED.sub("", text).translate(_UNDECOMPOSED))
    return _WORD.findall(text.lower().replace("`", "'"))


def _split(piece: str) -> list[str]:
    return list(filter(None, _UNSPACED.split(piece)))


def _pairs(part: str) -> list[str]:
    """In a script without spaces, each two characters in a row stand for a word."""
    if not _UNSPACED.match(part):
        return [part]
    return [part[start : start + 2] for start in range(max(len(part) - 1, 1))]
