"""What all of a gateway's calls share."""

from dataclasses import dataclass, field

from trunkline.gateway.calls.apologies import Apologies
from trunkline.gateway.fleet.redis_sync import RedisSync
from trunkline.gateway.legs.sip_leg import SipLeg
from trunkline.gateway.media_pool.media_line import MediaPool
from trunkline.gateway.records.call_store import CallStore
from trunkline.gateway.sip.network.transport import SipTransport
from trunkline.gateway.sip.sessions.outbound import Invitation
from trunkline.gateway.trunks.dial_plan import DialPlan
from trunkline.gateway.workers.worker_pool import WorkerPool


class TrunkFullError(Exception):
    pass


@dataclass(frozen=True)
class Plant:
    transport: SipTransport
    plan: DialPlan
    pool: WorkerPool
    media: MediaPool
    sessions: CallStore
    fleet: RedisSync
    max_call_s: float
    apologies: Apologies = field(default_factory=Apologies)

    def new_leg(self, invitation: Invitation, ring_s: float) -> SipLeg:
        """Nothing is sent until it is dialled. It must be hung up even if it never is."""
        trunk = self.plan.trunks.get(invitation.profile.trunk)
        if trunk and not trunk.has_room:
            raise TrunkFullError(f"the trunk {trunk.name} is at its max_calls")
        return SipLeg(self.transport.agent.dial(invitation), trunk, self.transport.locator, ring_s)
