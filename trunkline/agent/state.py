"""What another gateway needs, beside a call's record, to go on with its conversation."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

import msgspec

from trunkline.agent.transcript import LlmRequest, Turn

Stored = Callable[[], Awaitable[None]]
"""Returns once the latest record and state are where another gateway would find them."""


async def nothing_to_store() -> None:
    """The `Stored` of a call that cannot move."""


class ConversationState(msgspec.Struct, frozen=True, omit_defaults=True):
    """A cascade's state, without what its record has. It holds no secure entry and no card.

    A tool's use is given by its number among all those of the record's turns.
    """

    agents: list[str]  # that have had the call, and last the one that has it
    language: str
    greeted: bool = False
    variables: dict[str, str] = {}  # without the defaults
    notes: list[str] = []  # for the system prompt, such as what the start hooks returned
    replying: bool = False  # the brain has more to say
    unsaid: list[str] = []  # sentences that the caller has not heard to their end
    question: str | None = None  # that a tool is asking
    in_start_hook: bool = False
    running_tools: list[int] = []
    unheard_tools: list[int] = []  # whose results the caller has yet to be told
    in_secure_entry: bool = False
    had_secure_entry: bool = False
    secret_lengths: list[int] = []
    cards: list[str] = []  # the last four digits of each
    card_cut_s: float | None = None  # when a loss may have cut one in two
    with_supervisor: bool = False
    reprompts: int = 0  # in a row
    silences: int = 0
    patience_s: float = 0  # what is left of the time that the caller has asked for
    end_reason: str | None = None  # once the agent has hung up
    transferred: bool = False

    @property
    def agent(self) -> str:
        return self.agents[-1]


@dataclass(frozen=True)
class Resumption:
    """Where a conversation is to go on from: its state, and the record that was stored with it."""

    state: ConversationState
    turns: Sequence[Turn] = ()
    llm_requests: Sequence[LlmRequest] = ()
    dtmf: str = ""
    at_s: float = 0
    """The call's time at which the new line's clock reads zero."""
    planned: bool = False
    """Whether it was handed over at a pause, so that there is nothing to apologise for."""
    stale: bool = False
    """Whether a tool may have run since. None then starts for a turn that was open."""
