"""Gives a call the kind of conversation that its agent needs."""

from collections.abc import Callable
from typing import Protocol

from trunkline.agent.api import CallDetails
from trunkline.agent.cascade.conversation import CascadeConversation
from trunkline.agent.conversation import Conversation, Telephony
from trunkline.agent.duplex.conversation import DuplexConversation
from trunkline.agent.interfaces import DuplexSpeech, Line, Speech
from trunkline.agent.persona import Persona
from trunkline.agent.state import Resumption, Stored, nothing_to_store


class Models(Speech, DuplexSpeech, Protocol):
    """A worker's models, for either kind of conversation."""


def new_conversation(
    line: Line,
    models: Models,
    telephony: Telephony,
    persona: Persona,
    details: CallDetails,
    changed: Callable[[], None],
    stored: Stored = nothing_to_store,
    resumption: Resumption | None = None,
) -> Conversation:
    """Returns one that has yet to be run. It calls `changed` when its record or state has.

    It awaits `stored` before each tool. With a `resumption` it goes on from there, as `persona`.
    """
    parts = line, models, telephony, persona, details, changed
    if not persona.settings.duplex:
        return CascadeConversation(*parts, stored, resumption)
    if resumption:
        raise ValueError(f"{persona.name} is a duplex agent, which cannot resume a call")
    return DuplexConversation(*parts)
