"""Places one SIP call within its trunk's limits, and follows it where it is redirected."""

import asyncio

from sipmessage import Response

from trunkline.common.tasks import first_of, in_time
from trunkline.gateway.fleet.pacing import Pacer
from trunkline.gateway.fleet.trunk_limits import TrunkLimits
from trunkline.gateway.sip.sessions.outbound import Invitation, Outbound
from trunkline.gateway.trunks.dial_plan import DialPlan
from trunkline.gateway.trunks.redirects import Redirects
from trunkline.gateway.trunks.trunk import Trunk

MAX_BACKLOG_S = 30
_MAX_WAIT_S = 60  # other gateways take turns too


class TrunkSlot:
    """A call's place under a trunk's `max_calls`, or under none if it has no trunk."""

    def __init__(self, trunk: Trunk | None, limits: TrunkLimits) -> None:
        self._limits = limits
        self._count_on(trunk)

    async def reserve(self) -> bool:
        """Takes the place across the fleet, and says if there was one."""
        return not self.trunk or await self._limits.take(self.trunk, self._released)

    def keep(self) -> None:
        """Takes it even past the limit, for a call that is on the trunk already."""
        if self.trunk:
            self._limits.keep(self.trunk, self._released)

    async def move(self, trunk: Trunk | None) -> bool:
        """Changes it for a place on that trunk, and says if there was one."""
        if trunk is self.trunk:
            return True
        if self._released.is_set() or (trunk and not trunk.has_room):
            return False
        self.release()
        self._count_on(trunk)
        return await self.reserve()

    def release(self) -> None:
        if self.trunk and not self._released.is_set():
            self.trunk.calls -= 1
            self.trunk.waiting.discard(self)
        self._released.set()

    def _count_on(self, trunk: Trunk | None) -> None:
        self.trunk, self._released = trunk, asyncio.Event()
        if trunk:
            trunk.calls += 1


class Dialling:
    """Gets an outbound session answered or ended. `slot` follows it from trunk to trunk.

    It is `urgent` if someone is on the line, waiting for it.
    """

    def __init__(
        self, session: Outbound, slot: TrunkSlot, plan: DialPlan, pacer: Pacer, urgent: bool
    ) -> None:
        self._session, self._slot, self._plan = session, slot, plan
        self._redirects = Redirects(plan, session.invitation)
        self._next: asyncio.Queue[Invitation] = asyncio.Queue(1)
        self.status = 503, "Service Unavailable"
        """Why it was not answered, for a peer that has asked for the call."""
        self._pacer, self._urgent = pacer, urgent
        session.on_refusal = self._refused
        if slot.trunk and not urgent:
            slot.trunk.waiting.add(slot)

    async def run(self, rtp_port: int, ring_s: float, settled: asyncio.Event) -> None:
        """Returns once `settled` is set by the session's listener, or it has been hung up."""
        session = self._session
        try:
            await in_time(first_of(settled.wait(), self._turn(self._urgent)), _MAX_WAIT_S)
        except TimeoutError:
            session.hang_up("failed", f"the trunk's calls_per_s gave no turn in {_MAX_WAIT_S} s")
        session.start(rtp_port)
        try:
            await in_time(first_of(settled.wait(), self._follow()), ring_s)
        except TimeoutError:
            reason, what = ("no_answer", "answer") if session.ringing else ("failed", "response")
            self.status = 408, "Request Timeout"
            session.hang_up(reason, f"no {what} within {ring_s:g} s")

    async def _turn(self, urgent: bool) -> None:
        if trunk := self._slot.trunk:
            await self._pacer.turn(trunk, urgent)
            trunk.waiting.discard(self._slot)

    def _refused(self, response: Response) -> bool:
        if response.code >= 400:
            self.status = response.code, response.phrase
        if invitation := self._redirects.after(response):
            self._next.put_nowait(invitation)
        elif response.code < 400 and (problem := self._redirects.problem):
            self._session.hang_up("rejected", f"{response.code} {response.phrase}, but {problem}")
        else:
            return False
        return True

    async def _follow(self) -> None:
        while True:
            invitation = await self._next.get()
            name = invitation.profile.trunk
            if not await self._slot.move(self._plan.trunks.get(name)):
                return self._session.hang_up("failed", f"the trunk {name} is at its max_calls")
            await self._turn(urgent=True)  # its time to ring is running
            self._session.redirect(invitation)
