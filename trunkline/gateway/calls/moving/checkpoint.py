"""What is kept beside a live record, so that another gateway can go on with the call."""

import contextlib

import msgspec

from trunkline.agent.answering.actions import AnsweredBy
from trunkline.agent.state import ConversationState
from trunkline.gateway.legs.base import Parties
from trunkline.gateway.legs.saved_leg import SavedLeg


class SavedBrowser(msgspec.Struct, frozen=True):
    """A browser's leg. Its page connects again, and shows the secret that has this digest."""

    rejoin_digest: str
    parties: Parties


class Checkpoint(msgspec.Struct, frozen=True, omit_defaults=True):
    """An answered call, on SIP or in a browser. It has no audio, key, password or secure entry.

    With no `conversation` and no bridge, it serves only to hang up.
    """

    sip: SavedLeg | None = None
    browser: SavedBrowser | None = None
    human: SavedLeg | None = None  # whom a transfer has reached
    bridged: bool = False
    conversation: ConversationState | None = None
    answered_by: AnsweredBy | None = None
    at_menu: bool = False
    recording: bool = False
    paused: bool = False  # for a handover


class _Beside(msgspec.Struct):
    checkpoint: Checkpoint | None = None


def checkpoint_in(live_copy: bytes) -> Checkpoint | None:
    with contextlib.suppress(msgspec.DecodeError):
        return msgspec.json.decode(live_copy, type=_Beside).checkpoint
    return None
