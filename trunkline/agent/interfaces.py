"""What a conversation needs: a line, a worker's speech models, and a brain."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol

from trunkline.agent.privacy.card_masker import CardMasker
from trunkline.agent.text.language_follower import has_words
from trunkline.agent.transcript import LlmRequest, ToolUse, Turn
from trunkline.agent.variables import Variables
from trunkline.common.errors import TrunklineError
from trunkline.common.prose.languages import base_language
from trunkline.contracts import wire
from trunkline.media.events import LineEvent


class Line(Protocol):
    """A caller's audio, whatever carries it. Each clip gets one `Played` event that has ended."""

    rate_hz: int
    events: asyncio.Queue[LineEvent]

    def play(self, clip: int, pcm: bytes, last: bool, cushion_s: float | None = None) -> None:
        """Adds to a clip. The `cushion_s` that comes with its first audio replaces the usual."""

    def pause(self, paused: bool) -> None: ...

    def flush(self) -> None: ...

    def mute_recording(self, muted: bool) -> None:
        """Keeps the caller out of any recording, or lets them in again."""

    def silence_recording(self, from_s: float, until_s: float, both_sides: bool) -> None:
        """Erases the caller's side of any recording between two times, or both sides."""

    def tap(self, tapped: bool) -> None:
        """Starts or stops `Sound` events, which carry all of the caller's audio."""

    def ignore_below(self, level_db: float) -> None:
        """Has speech that is fainter than this give no events."""

    def backlog_s(self) -> float:
        """How far its events lag. In that last stretch, no event does not mean silence."""


class Fixed(str):
    """Text that the agent's author wrote, which alone has variables filled in as it is said.

    Without any, it is the same on every call, so the worker may keep its audio.
    """


class Reprompt(Fixed):
    """Text that says that the caller has not been understood. Only so many are said in a row."""


class Sources(str):
    """No text, but the names of the passages that a reply is made from, for its turn's record."""

    names: list[str]

    def __new__(cls, names: list[str]) -> "Sources":
        sources = super().__new__(cls)
        sources.names = names
        return sources


HANG_UP = Fixed("")
"""A brain yields this very object to end the call after what it has said."""
CUT_OFF = Fixed("")
"""And this one, when the rest of its reply has been lost."""
OUTCOME_UNKNOWN = (
    "Its outcome is unknown: a technical fault cut it off, and it may or may not have taken "
    "effect. Do not run it again unless the caller knows that, and wants it."
)
"""The result of a tool that was running when its gateway was lost."""


class SpeechError(TrunklineError):
    """The worker could not do one request."""


class SpeechMovedError(SpeechError):
    """The worker has gone in mid-request. Asking again reaches another."""


MOST_MOVES = 2  # for one request, which may itself be what kills workers


class SpeechStream(Protocol):
    """One sentence's audio as it is made. Reports of its playout set the voice's pace."""

    @property
    def cushion_s(self) -> float:
        """How much of it should be in hand before it starts to play."""

    def __aiter__(self) -> AsyncIterator[bytes]: ...

    def report(self, position: int, credit: int, due_s: float, paused: bool) -> None: ...


class Speech(Protocol):
    """A worker's voice and recogniser, as one call may use them."""

    language: str  # of an agent that names none

    def speak(
        self,
        text: str,
        rate_hz: int,
        credit: int,
        due_s: float,
        fixed: bool,
        *,
        speaker: str | None,
        language: str,
    ) -> AbstractContextManager[SpeechStream]: ...

    async def transcribe(
        self, pcm: bytes, *, language: str | None, hint: wire.Hint
    ) -> wire.Transcript: ...


class DuplexStream(Protocol):
    """One call's session with a duplex model."""

    def __aiter__(self) -> AsyncIterator[wire.DuplexEvent]:
        """Yields the model's events, until its context is full."""

    def hear(self, pcm: bytes) -> None: ...

    def ask(self, reply: int, pcm: bytes, history: list[tuple[str, str]]) -> None: ...

    def heard(self, reply: int, samples: int) -> None: ...

    def result(self, call_id: str, output: str) -> None: ...


class DuplexSpeech(Protocol):
    """A worker's duplex model, as one call may use it."""

    language: str  # of an agent that names none

    @property
    def hears(self) -> bool:
        """Whether there is a recogniser beside the model."""

    def converse(self, order: wire.Converse) -> AbstractContextManager[DuplexStream]:
        """Opens a session. The ids in `order` are filled in here."""

    async def transcribe(
        self, pcm: bytes, *, language: str | None, hint: wire.Hint
    ) -> wire.Transcript: ...


UseTool = Callable[[str, str], Awaitable[ToolUse]]
"""Runs the tool of that name on JSON arguments."""


class BrainError(Exception):
    """A brain could not reply, for a reason that needs no traceback."""


@dataclass(frozen=True)
class BrainContext:
    """What a brain may know of a call, beside its history."""

    call_id: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    hanging_up: Callable[[], bool] = lambda: False
    hook_results: list[ToolUse] = field(default_factory=list)  # of the start hooks
    language: str = "en"  # to answer in
    languages: Sequence[str] = ("en",)  # all that the agent speaks
    cards: CardMasker = field(default_factory=CardMasker)  # for all that is sent to a model
    kept: dict[str, Any] = field(default_factory=dict)  # by each kind of brain, between its replies
    variables: Variables = field(default_factory=Variables)
    outbound: bool = False
    at_menu: Callable[[], bool] = lambda: False  # or at a phone's call screening
    note_request: Callable[[LlmRequest], None] = lambda request: None  # as it starts

    def is_foreign(self, turn: Turn) -> bool:
        """Whether it has words in a language that the agent does not speak."""
        spoken = (None, *map(base_language, self.languages))
        return turn.language not in spoken and has_words(turn.text)


class Brain(Protocol):
    """Decides what an agent says. One serves all of its calls, so it keeps nothing itself."""

    def reply(
        self, history: Sequence[Turn], context: BrainContext, use_tool: UseTool
    ) -> AsyncGenerator[str, None]:
        """Yields the reply to the last turn, each part as soon as it can be spoken."""
