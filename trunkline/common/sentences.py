"""Cuts text into the pieces that a voice speaks in one go."""

import bisect
import itertools
import re

MAX_WEIGHT = 220
"""Speech models lose the thread on long inputs, so a longer sentence is cut at a clause."""
TYPICAL_WEIGHT_PER_S = 15

_END = re.compile(
    r"""[.!?…]+["'\u201d\u2019)\]]*\s+(?=\S)|[。\uff01\uff1f।]+\s*(?=\w)|\n\s*(?=\S)"""
)
_ABBREVIATION = re.compile(
    r"(?:\b(?:Mr|Mrs|Ms|Dr|Prof|St|Jr|Sr|vs|e\.g|i\.e)|(?<!\S)[A-HJ-Z]|^\s*\d{1,2})$"
)
_CLAUSE = re.compile(r"[,;:—]\s+|[\uff0c、]")
_WORD = re.compile(r"\s+")


def weight(text: str) -> int:
    """How long the text takes to say, in Latin letters. Digits and ideographs are whole words."""
    return len(text.encode(errors="replace")) + 4 * sum(map(str.isdigit, text))


def take_sentence(text: str) -> tuple[str, str]:
    """Splits off the first piece, or "" while more text could still belong to it."""
    weights = list(itertools.accumulate(map(weight, text[:MAX_WEIGHT])))
    limit = bisect.bisect_right(weights, MAX_WEIGHT)
    for end in _END.finditer(text, 0, limit + 1):
        before = text[: end.start()]
        goes_on = text[end.start()] == "." and (
            _ABBREVIATION.search(before)
            or text[end.end()].islower()
            or (re.search(r"\w No$", before) and text[end.end()].isdigit())
        )
        if before.strip() and not goes_on:
            return text[: end.end()], text[end.end() :]
    if len(text) <= limit:
        return "", text
    for pattern in (_CLAUSE, _WORD):
        if cuts := [match.end() for match in pattern.finditer(text, limit // 4, limit)]:
            return text[: cuts[-1]], text[cuts[-1] :]
    return text[:limit], text[limit:]


def split_sentences(text: str) -> list[str]:
    """Returns pieces that join up to exactly `text`."""
    pieces = []
    while text:
        piece, text = take_sentence(text)
        if not piece:
            piece, text = text, ""
        pieces.append(piece)
    return pieces


def without_sound_notes(text: str) -> str:
    """Recognisers describe a noise in brackets: "(coughs)", "[music]"."""
    return re.sub(r"\([^)]*\)|\[[^\]]*\]|\*[^*]*\*", "", text)


def speakable(text: str) -> bool:
    return any(map(str.isalnum, text))
