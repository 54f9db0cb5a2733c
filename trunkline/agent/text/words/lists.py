"""What one language's word lists hold. All are in small letters, and a `str` is a regex."""

from collections.abc import Mapping
from dataclasses import dataclass, field

OPENS = r"(?:^|(?<=[,.!?] )|(?<=[¿¡]))"
ENDS = r"(?= *(?:$|[,.!?]))"
HUMS = "mm mmm mhm mhmm hm hmm hmmm ah aha oh ok okay"
"""What callers say in any language while they listen."""


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


@dataclass(frozen=True)
class Endings:
    """What a turn's last word says about whether more is to come."""

    hesitations: frozenset[str]
    never_last: frozenset[str]
    seldom_last: frozenset[str]
    second_thoughts: frozenset[str]  # after a value, they announce a correction
    whole_answers: frozenset[str]
    opener: str  # said alone, it only takes the floor


@dataclass(frozen=True)
class Overlaps:
    """What words mean when they are said over the agent."""

    backchannels: frozenset[str]
    objections: frozenset[str]
    agreements: frozenset[str]
    noises: frozenset[str]  # as a recogniser writes them


@dataclass(frozen=True)
class Stalls:
    """How a caller asks for time."""

    plain: str
    likely: str  # which may also begin something else
    errand: str  # which asks for time only when a value is wanted
    padding: str  # what else is said meanwhile


@dataclass(frozen=True)
class Verdicts:
    """How a caller says yes or no. These are matched in text without punctuation."""

    yes: str
    assent: str  # a yes, unless it is negated
    no: str
    negation: str
    unsure: str
    opening_no: str  # which stands, whatever doubt follows it
    idioms: str  # that hold a no and mean yes
    not_a_no: str
    reservation: str
    retraction: str  # before the answer that counts


@dataclass(frozen=True)
class Questions:
    """How an agent asks for something."""

    prompt: str  # invites an answer without a question mark
    request: str
    yes_or_no: str
    length: str  # its group is the number of digits
    letters: str
    a_value: str
    joiners: str  # between two values
    subjects: Mapping[str, str]  # by the names in questions.py, in the order that they are tried
    not_understood: str
    again: str


@dataclass(frozen=True)
class Numbers:
    """How numbers are dictated, besides the plain words up to 100. digits.py has English."""

    more: Mapping[str, int] = field(default_factory=dict)
    ambiguous: Mapping[str, int] = field(default_factory=dict)  # numbers only beside a number
    repeats: Mapping[str, str] = field(default_factory=dict)  # to "double" or "triple"
    corrections: frozenset[str] = frozenset()


@dataclass(frozen=True)
class WordLists:
    """One language's lists."""

    language: str
    endings: Endings
    overlaps: Overlaps
    stalls: Stalls
    verdicts: Verdicts
    questions: Questions
    numbers: Numbers = field(default_factory=Numbers)
