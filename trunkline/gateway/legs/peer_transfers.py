"""Transfers that the far end makes: by a REFER, or by an INVITE with Replaces (RFC 5589)."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from typing import NamedTuple

from trunkline.common.tasks import background
from trunkline.gateway.fleet.pacing import Pacer
from trunkline.gateway.fleet.trunk_limits import TrunkLimits
from trunkline.gateway.legs.dialling import Dialling, TrunkSlot
from trunkline.gateway.sip.sessions.inbound import Inbound
from trunkline.gateway.sip.sessions.outbound import Outbound
from trunkline.gateway.sip.sessions.session import Connected, Ended, Event, Session
from trunkline.gateway.sip.sessions.transferee import IncomingRefer
from trunkline.gateway.sip.user_agent import UserAgent
from trunkline.gateway.trunks.dial_plan import BadAddressError, DialPlan, ForbiddenError
from trunkline.media.control import Route

log = logging.getLogger(__name__)

_RING_S, _MAX_REFERS = 60, 10


class Successor(NamedTuple):
    """The session that has taken a leg over."""

    session: Session
    route: Route
    slot: TrunkSlot | None  # None: it takes the place of the one before


class PeerTransfers:
    """Sets up a leg's next session, one at a time. `done` gets it, or None if that has failed."""

    def __init__(
        self,
        agent: UserAgent,
        plan: DialPlan,
        limits: TrunkLimits,
        pacer: Pacer,
        done: Callable[[Successor | None], None],
    ) -> None:
        self.candidate: Inbound | Outbound | None = None
        self._agent, self._plan, self._limits, self._pacer = agent, plan, limits, pacer
        self._done, self._refers = done, 0
        self._line: tuple[int, asyncio.TaskGroup] | None = None

    @contextlib.asynccontextmanager
    async def running(self, rtp_port: int) -> AsyncIterator[None]:
        """Takes transfers while the leg's line is open. Each session uses its port."""
        async with background() as group:
            self._line = rtp_port, group
            try:
                yield
            finally:
                self._line = None
                self.cancel()

    def watch(self, session: Session) -> None:
        session.on_transfer = lambda refer: self._referred(session, refer)
        session.on_replace = lambda new: self._replace(session, new)

    def cancel(self) -> None:
        if self.candidate:
            self.candidate.hang_up()

    def _replace(self, old: Session, new: Inbound) -> None:
        def settled(route: Route | None) -> None:
            self._done(Successor(new, route, None) if route else None)
            if route:
                old.hang_up("transferred")

        if self.candidate or not self._line:
            return new.refuse(491)
        self._await(old, new, settled)
        new.answer(self._line[0])
        return None

    def _referred(self, old: Session, refer: IncomingRefer) -> None:
        def settled(route: Route | None) -> None:
            over.set()
            refer.report(*((200, "OK") if route else dialling.status))
            self._done(Successor(new, route, slot) if route else None)
            if route:
                old.hang_up_soon("transferred")
            else:
                slot.release()

        async def dial(rtp_port: int) -> None:
            if await slot.move(self._plan.trunks.get(invitation.profile.trunk)):
                await dialling.run(rtp_port, _RING_S, over)
            else:
                new.hang_up()

        if self.candidate or not self._line:
            return refer.refuse(491)
        self._refers += 1
        if self._refers > _MAX_REFERS:
            return refer.refuse(603)
        try:
            invitation = self._plan.referred(refer, old)
        except (BadAddressError, ForbiddenError) as error:
            log.warning("Refused a transfer by the far end with 403: %s.", error)
            return refer.refuse(403)
        if old.demands_srtp:  # even where the trunk leaves that to each call
            invitation = replace(invitation, profile=replace(invitation.profile, srtp=True))
        new, slot = self._agent.dial(invitation), TrunkSlot(None, self._limits)
        dialling, over = Dialling(new, slot, self._plan, self._pacer, urgent=True), asyncio.Event()
        new.ladder = old.ladder
        self._await(old, new, settled)
        refer.accept()
        rtp_port, group = self._line
        group.create_task(dial(rtp_port))
        return None

    def _await(
        self, old: Session, new: Inbound | Outbound, settled: Callable[[Route | None], None]
    ) -> None:
        def signal(event: Event) -> None:
            route = event.route if isinstance(event, Connected) and not event.route.early else None
            if route:
                old.detach()
            if route or isinstance(event, Ended):
                self.candidate = None
                settled(route)

        self.candidate, new.listener = new, signal
