"""Gives a call the kind of conversation that its agent needs."""

from collections.abc import Callable
from typing import Protocol

from trunkline.agent.api import CallDetails
from trunkline.agent.cascade.conversation import CascadeConversation
from trunkline.agent.conversation import Conversation, Telephony
from trunkline.agent.duplex.conversation import DuplexConversation
from trunkline.agent.interfaces import DuplexSpeech, Line, Speech
from trunkline.agent.persona import Persona


class Models(Speech, DuplexSpeech, Protocol):
    """A worker's models, for either kind of conversation."""


def new_conversation(
    line: Line,
    models: Models,
    telephony: Telephony,
    persona: Persona,
    details: CallDetails,
    changed: Callable[[], None],
) -> Conversation:
    """Returns one that has yet to be run. It calls `changed` when its transcript or DTMF has."""
    kind = DuplexConversation if persona.settings.duplex else CascadeConversation
    return kind(line, models, telephony, persona, details, changed)
