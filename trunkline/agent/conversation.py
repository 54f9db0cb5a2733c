"""What a gateway and a conversation know of each other, whichever kind of model is speaking."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple, Protocol

from trunkline.agent.interfaces import Line
from trunkline.agent.persona import Persona
from trunkline.agent.state import ConversationState
from trunkline.agent.transcript import LlmRequest, Turn
from trunkline.settings.telephony import TransferSettings

FAR_END_BUFFER_S = 0.3  # a phone drops what is still in its jitter buffer when the call ends
_FIRST_STORED_CLIP = 2**30  # beyond any of a conversation's own

TransferredBy = Literal["agent", "operator"]


class Telephony(Protocol):
    """What a conversation asks of the telephone network."""

    async def transfer(
        self,
        persona: Persona,
        to: str,
        place: TransferSettings,
        summary: str,
        warm: bool | None,
        headers: Mapping[str, str],
        by: TransferredBy,
    ) -> None:
        """Returns once the caller has been handed to `place`, or raises `TransferError`."""

    async def send_dtmf(self, keys: str) -> None:
        """Returns once the digits have been sent."""


class SteeringError(Exception):
    """What a supervisor or a program has asked of a call cannot be done now. Its text says why."""


class Spoken(NamedTuple):
    """What the caller heard of a text."""

    heard: str
    interrupted: bool


class Steerable(Protocol):
    """What a conversation does for someone who steps in. It may refuse, with `SteeringError`."""

    @property
    def stopped(self) -> bool:
        """Whether the agent is hanging up, or has left the call."""

    def in_a_lull(self) -> bool:
        """Whether text could be said now, without talking over anybody."""

    async def changed(self) -> None:
        """Returns when `stopped` or `in_a_lull` may have changed."""

    async def interject(self, text: str) -> Spoken:
        """Says the text as a turn of the agent's, and returns when it is over."""

    def step_aside(self) -> None:
        """Stops the agent's speech, its reply and its tools, for a supervisor."""

    def resume(self) -> bool:
        """Has the agent go on after that, and says if it will tell the caller so."""


class Conversation(Protocol):
    """An agent's side of one call, from the greeting to the goodbye."""

    ready: asyncio.Event
    """Set once the call may be answered: the greeting has audio, or there is none."""
    failure: asyncio.Future[tuple[str, str]]
    """An end reason and its detail, once the conversation cannot go on."""
    handed_over: asyncio.Event
    """Set whenever another agent gets the call, or its language changes."""
    dropped_s: float
    """The caller's audio that a duplex model was too slow to take."""

    @property
    def steering(self) -> Steerable: ...

    @property
    def persona(self) -> Persona:
        """The agent that has the call now."""

    @property
    def language(self) -> str:
        """The one of its languages that it speaks now."""

    @property
    def dtmf(self) -> str:
        """The digits that the caller has pressed, without secure entries and card numbers."""

    @property
    def llm_requests(self) -> list[LlmRequest]:
        """Every request that its brains have made, whether or not the reply was spoken."""

    @property
    def ending(self) -> bool:
        """Whether the agent has hung up, though it may still be saying goodbye."""

    @property
    def end_reason(self) -> str:
        """Why the agent hung up, once `run` has returned."""

    def transcript(self) -> list[Turn]:
        """The turns so far, with card numbers masked."""

    async def run(self) -> None:
        """Holds the conversation. Returns when the agent has hung up and has been heard out."""

    def state(self) -> ConversationState | None:
        """What it needs, with its record, to go on elsewhere. None if it cannot be resumed."""

    async def stand_still(self) -> bool:
        """Waits for a pause, and from then on hears and does nothing. False if none will come."""

    def carry_on(self) -> None:
        """Ends a standstill, and hears what the caller has said meanwhile."""

    def leave(self) -> None:
        """Stops for good, with no end hook, since the call is now another gateway's."""

    async def force_transfer(
        self, name: str, place: TransferSettings, summary: str, warm: bool | None
    ) -> None:
        """Stops the agent and transfers the caller, for an operator. Raises `TransferError`."""

    def answer_menu(self, text: str, now_s: float, screening: bool) -> None:
        """Drops the greeting, and answers what a menu or a phone's call screening has said."""

    def greet_again(self) -> bool:
        """Greets a person who has come after a machine or a menu, and says if it will speak."""

    def add_turn(self, turn: Turn) -> None:
        """Puts into the transcript what was said while it did not have the line."""

    async def tools_done(self) -> None:
        """Returns when no tool is running."""

    async def play_last(self, text: str, pcm: bytes) -> None:
        """Plays stored speech, after `run` has been cancelled."""

    def close(self) -> None:
        """Takes the line's last reports, which say where the agent was cut off."""

    async def run_end_hooks(self, end_reason: str) -> None:
        """Runs the end hook of each agent that has had the call."""


async def play_stored(
    line: Line, number: int, pcm: bytes, turn: Turn, now_s: float, played: Callable[[Turn], None]
) -> None:
    """Plays stored speech as `turn`, the call's turn of that number, and gives it its times."""
    line.pause(False)
    line.play(_FIRST_STORED_CLIP + number, pcm, last=True)
    await asyncio.sleep(length_s := len(pcm) / 2 / line.rate_hz)
    turn.start_s, turn.end_s = round(now_s, 3), round(now_s + length_s, 3)
    played(turn)
    await asyncio.sleep(FAR_END_BUFFER_S)
