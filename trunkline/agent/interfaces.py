"""What a conversation needs: a line, a worker's speech models, and a brain."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from trunkline.agent.api import Call
from trunkline.agent.transcript import ToolUse, Turn
from trunkline.common.errors import TrunklineError
from trunkline.contracts import wire
from trunkline.media.events import LineEvent


class Line(Protocol):
    """A caller's audio, whatever carries it. Each clip gets one `Played` event that has ended."""

    rate_hz: int
    events: asyncio.Queue[LineEvent]

    def play(self, clip: int, pcm: bytes, last: bool) -> None: ...

    def pause(self, paused: bool) -> None: ...

    def flush(self) -> None: ...

    def conceal(self, concealed: bool) -> None:
        """Keeps the caller out of any recording."""

    def tap(self, tapped: bool) -> None:
        """Whether there are `Sound` events."""

    def ignore_below(self, level_db: float) -> None:
        """Speech that is fainter than this gives no events."""


Spawn = Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]


class Fixed(str):
    """Text that is the same on every call, so that the worker may keep its audio."""


class Reprompt(Fixed):
    """Says that the caller has not been understood. Only so many are said in a row."""


HANG_UP = Fixed("")
"""A brain yields this very object to end the call after what it has said."""


class SpeechError(TrunklineError):
    """The worker could not do one request."""


class SpeechMovedError(SpeechError):
    """The worker has gone in mid-request. Asking again reaches another."""


MOST_MOVES = 2  # for one request, which may itself be what kills workers


class SpeechStream(Protocol):
    def __aiter__(self) -> AsyncIterator[bytes]: ...

    def report(self, position: int, credit: int, due_s: float, paused: bool) -> None: ...


class Speech(Protocol):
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
    ) -> AbstractContextManager[SpeechStream]: ...

    async def transcribe(
        self, pcm: bytes, *, language: str | None, hint: wire.Hint
    ) -> wire.Transcript: ...


class DuplexStream(Protocol):
    def __aiter__(self) -> AsyncIterator[wire.DuplexEvent]:
        """It ends when the model's context is full."""

    def hear(self, pcm: bytes) -> None: ...

    def ask(self, reply: int, pcm: bytes, history: list[tuple[str, str]]) -> None: ...

    def heard(self, reply: int, samples: int) -> None: ...

    def result(self, call_id: str, output: str) -> None: ...


class DuplexSpeech(Protocol):
    @property
    def hears(self) -> bool:
        """Whether there is a recogniser beside the model."""

    def converse(self, order: wire.Converse) -> AbstractContextManager[DuplexStream]:
        """The order's ids are filled in."""

    async def transcribe(
        self, pcm: bytes, *, language: str | None, hint: wire.Hint
    ) -> wire.Transcript: ...


UseTool = Callable[[str, str], Awaitable[ToolUse]]
"""Runs the tool of that name on JSON arguments."""


class BrainError(Exception):
    pass


class Brain(Protocol):
    """One serves all of an agent's calls: whatever it knows of a call is in `history`."""

    def reply(
        self, history: Sequence[Turn], call: Call, use_tool: UseTool
    ) -> AsyncGenerator[str, None]:
        """Yields the reply to the last turn, each part as soon as it can be spoken."""
