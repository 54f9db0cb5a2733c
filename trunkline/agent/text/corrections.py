"""Applies a caller's corrections of themselves: "four five two, no, sorry, five"."""

import re

_MARK = r"(?:no|nope|sorry|oops|i meant?|rather|actually|correction|make that|scratch that)"
_AFRESH = r"(?:let me |i'll )?(?:start|begin) (?:again|over)"
_IT_IS = r"(?:it|that)(?:'s| is| was| should be)(?: an?(?= (?:\d|[a-z]{3})))?"
_LEAD_IN = rf"(?:[ ,.]+(?:u+[hm]+|wait|{_IT_IS})\b)*"
_CORRECTION = re.compile(rf"(?<![\w.@-])(?:{_MARK}|({_AFRESH}))(?![\w@-]|\.\w){_LEAD_IN}", re.I)
_DENIED = re.compile(r"\bnot (?:the \w+|\d[\d -]*|\w+(?=,|\.?$))", re.I)  # "five, not nine"
_MOST_READINGS = 8


def attempts(text: str) -> list[str]:
    """Cuts the text at each correction. What the caller has taken back whole is left out."""
    parts = _CORRECTION.split(_DENIED.sub(" ", text))
    afresh = [at for at in range(1, len(parts), 2) if parts[at]]
    return parts[afresh[-1] + 1 if afresh else 0 :: 2]


def corrected(pieces: list[str]) -> list[str]:
    """What a value may be, likeliest first, when each of its pieces corrects those before."""
    readings = [""]
    for piece in filter(None, pieces):
        mended = (new for old in readings for new in _mended(old, piece))
        readings = list(dict.fromkeys(mended))[:_MOST_READINGS]
    return readings


def _mended(old: str, new: str) -> list[str]:
    """People go back to the start, or to a little before the slip, or to the slip itself."""

    def agreement(back: int) -> int:
        same = sum(a == b for a, b in zip(old[-back:], new, strict=False))
        return same if 2 * same >= back else 0

    if not old:
        return [new]
    backs = range(1, min(len(old), len(new)) + 1)
    best = max(reversed(backs), key=agreement)
    likely = best if agreement(best) else 1 if old[-1].isalpha() else len(new)
    return [old[:-back] + new for back in (likely, 1, len(old), *backs, -len(old))]
