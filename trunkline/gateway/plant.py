"""What all of a gateway's calls share."""

from dataclasses import dataclass, field

from trunkline.gateway.apologies import Apologies
from trunkline.gateway.fleet.member import Member
from trunkline.gateway.media_link import Media
from trunkline.gateway.pool import Pool
from trunkline.gateway.sessions import Sessions
from trunkline.gateway.sip.network.transport import Transport
from trunkline.gateway.sip.outbound import Invitation
from trunkline.gateway.sip_leg import SipLeg
from trunkline.gateway.trunks.dial_plan import DialPlan


class TrunkFullError(Exception):
    pass


@dataclass(frozen=True)
class Plant:
    transport: Transport
    plan: DialPlan
    pool: Pool
    media: Media
    sessions: Sessions
    fleet: Member
    max_call_s: float
    apologies: Apologies = field(default_factory=Apologies)

    def new_leg(self, invitation: Invitation, ring_s: float) -> SipLeg:
        """Nothing is sent until it is dialled. It must be hung up even if it never is."""
        trunk = self.plan.trunks.get(invitation.profile.trunk)
        if trunk and not trunk.has_room:
            raise TrunkFullError(f"the trunk {trunk.name} is at its max_calls")
        return SipLeg(self.transport.agent.dial(invitation), trunk, self.transport.locator, ring_s)
