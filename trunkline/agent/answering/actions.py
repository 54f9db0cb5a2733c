"""What answering machine detection asks of a call."""

from dataclasses import dataclass
from typing import Literal

AnsweredBy = Literal["person", "machine", "menu", "unknown"]
Answerer = Literal["person", "silence", "voicemail", "no_mailbox", "menu", "screening", "queue"]
"""`no_mailbox` is a machine that takes no message: it is full, not set up, or out of service."""

ANSWERED_BY: dict[Answerer, AnsweredBy] = {
    "person": "person",
    "silence": "unknown",
    "voicemail": "machine",
    "no_mailbox": "machine",
    "menu": "menu",
    "screening": "menu",
    "queue": "menu",
}


@dataclass(frozen=True)
class TranscribeGreeting:
    """Asks for the words of a stretch of speech."""

    request: int
    pcm: bytes


@dataclass(frozen=True)
class AnswerVerdict:
    """Says who is on the line, as soon as that is known. A later one replaces it."""

    answerer: Answerer

    @property
    def answered_by(self) -> AnsweredBy:
        return ANSWERED_BY[self.answerer]


@dataclass(frozen=True)
class GreetingOver:
    """It is our turn to speak. `text` is what the far end has said, as far as it is recognised."""

    answerer: Answerer
    text: str


@dataclass(frozen=True)
class GreetingResumed:
    """Takes back `GreetingOver`: what we are saying is to be cut. Another will follow."""


AnswerAction = TranscribeGreeting | AnswerVerdict | GreetingOver | GreetingResumed
