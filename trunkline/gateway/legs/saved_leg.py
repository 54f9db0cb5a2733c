"""A SIP leg as plain data, from which another gateway can resume it."""

import msgspec

from trunkline.gateway.legs.base import Parties
from trunkline.gateway.sip.sessions.saved import SavedSession


class CallOrigin(msgspec.Struct, frozen=True):
    """How a leg began, as its record has it. A transfer by the far end does not change this."""

    outbound: bool
    caller: str
    callee: str
    asserted_from: str | None


class SavedLeg(msgspec.Struct, frozen=True):
    """An answered SIP leg. It has no keys, but does name a caller who has asked for privacy."""

    session: SavedSession
    origin: CallOrigin
    parties: Parties
    new_party: bool  # the far end is no longer the one that it began with

    @property
    def outbound(self) -> bool:
        return self.origin.outbound

    @property
    def trunk(self) -> str:
        return self.session.trunk
