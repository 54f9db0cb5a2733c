"""Recognises a caller's request for time: "give me a minute, I'll find it"."""

import re

from trunkline.agent.text.digits import NUMBER_WORDS, find_number

PATIENCE_S = 90
_MOST_MINUTES = 10
_AMOUNT = rf"(?:an?|a few|a couple of|half a|\d+|{'|'.join(sorted(NUMBER_WORDS))})"
_A_WHILE = rf"(?!twenty second\b){_AMOUNT} (?:more )?(?:sec|second|moment|min|minute)s?\b"
_OPENS = r"(?:^|(?<=[,.!?] )|(?<=please )|(?<=okay )|(?<=just ))"
_ENDS = r"(?= *(?:$|[,.!?]|please))"
_FETCH = r"(?: just)?(?: go(?: and)?)? (?:find|get|grab|fetch|check|look|dig|pull)\b"
_PLAIN = re.compile(
    rf"\b(?:(?:can|could) (?:you|I) )?(?:(?:just|give me|gimme|wait|I need) )+{_A_WHILE}"
    rf"|\b(?:can|could) I have {_A_WHILE}|\bbear with me|\b(?:I'll )?be right back"
    rf"|{_OPENS}(?:one|1|a) (?:sec|second|moment|minute){_ENDS}"
    rf"|{_OPENS}(?:(?:can|could) you )?(?:hold|hang) on\b(?! to)(?:(?: for)? {_A_WHILE})?"
    rf"|\b(?:let me|I'll|I will|I (?:need|have) to){_FETCH}(?: for)?(?: it| that| them)?"
    rf"(?: up| out)?{_ENDS}"
    rf"|\bI'm (?:just |still )?looking(?: for it)?{_ENDS}",
    re.I,
)
_LIKELY = re.compile(rf"\b(?:let me|I'll){_FETCH}|{_OPENS}{_A_WHILE}{_ENDS}", re.I)
_ERRAND = re.compile(rf"\bI (?:need|have) to{_FETCH}", re.I)
_HESITATION = re.compile(
    rf"\b(?:{_A_WHILE}|please|let me (?:see|think)|(?:it's|I have it) here somewhere)\b", re.I
)


def time_asked_s(text: str, value_wanted: bool = False) -> float:
    """How long a person would wait after these words. 0 if they ask for no time.

    "I need to check my order" is a request for time only when a value has been asked for.
    """
    text = text.replace("\u2019", "'")
    if not (_PLAIN.search(text) or _LIKELY.search(text) or (value_wanted and _ERRAND.search(text))):
        return 0
    minutes = re.search(rf"\b({_AMOUNT}) (?:more )?min", text, re.I)
    count = int(find_number(minutes[1])[:3] or 1) if minutes else 1
    return PATIENCE_S + 60 * (min(max(count, 1), _MOST_MINUTES) - 1)


def without_requests(text: str) -> str:
    """The words that are left once requests for time, and plain hesitations, are taken out."""
    return " ".join(_HESITATION.sub("", _PLAIN.sub("", text.replace("\u2019", "'"))).split())


def plainly_asks(text: str) -> bool:
    return bool(_PLAIN.search(text.replace("\u2019", "'")))
