"""The three ways in which a SIP leg begins: it comes to us, we place it, or we resume it."""

import logging
from typing import NamedTuple

import msgspec

from trunkline.gateway.fleet.pacing import Pacer
from trunkline.gateway.fleet.trunk_limits import TrunkLimits
from trunkline.gateway.legs.base import Ending, Parties
from trunkline.gateway.legs.dialling import MAX_BACKLOG_S, Dialling
from trunkline.gateway.legs.saved_leg import CallOrigin, SavedLeg
from trunkline.gateway.legs.session_leg import SipLeg
from trunkline.gateway.records.call_record import Record
from trunkline.gateway.sip.network.transport import SipTransport
from trunkline.gateway.sip.profile import Profile
from trunkline.gateway.sip.sessions.inbound import Inbound
from trunkline.gateway.sip.sessions.outbound import Invitation, Outbound
from trunkline.gateway.sip.sessions.refer import Outcome
from trunkline.gateway.sip.sessions.resumed import Resumed
from trunkline.gateway.sip.syntax.fields import Uri
from trunkline.gateway.trunks.dial_plan import DialPlan, ForbiddenError

__all__ = ["InboundSipLeg", "OutboundSipLeg", "SipLeg", "SipLegFactory", "TrunkFullError"]

log = logging.getLogger(__name__)


class TrunkFullError(Exception):
    """A call cannot be placed, since its trunk is at its max_calls or its calls_per_s."""


class SipLegFactory(NamedTuple):
    """Makes SIP legs, each under the rules of its trunk."""

    plan: DialPlan
    transport: SipTransport
    limits: TrunkLimits
    pacer: Pacer

    def inbound(self, session: Inbound) -> "InboundSipLeg":
        return InboundSipLeg(session, self)

    def outbound(
        self, invitation: Invitation, ring_s: float, urgent: bool = False
    ) -> "OutboundSipLeg":
        """Makes a leg that dials when it is connected. It must be hung up even if it never is."""
        trunk = self.plan.trunks.get(invitation.profile.trunk)
        if trunk and not trunk.has_room:
            raise TrunkFullError(f"the trunk {trunk.name} is at its max_calls")
        if trunk and trunk.backlog_s >= MAX_BACKLOG_S and not urgent:
            raise TrunkFullError(
                f"{len(trunk.waiting)} calls are waiting for trunks.{trunk.name}.calls_per_s"
            )
        return OutboundSipLeg(self.transport.agent.dial(invitation), self, ring_s, urgent)

    def resumed(self, saved: SavedLeg, move: int, planned: bool = False) -> "ResumedSipLeg":
        """Makes a leg of another gateway's. `move` must be higher with each claim of the call.

        If that was `planned`, the other gateway still has the call, and gets it back on a failure.
        """
        trunk, agent = self.plan.trunks.get(saved.trunk), self.transport.agent
        profile, server = (trunk.profile, trunk.target) if trunk else (Profile(saved.trunk), None)
        session = agent.adopt(Resumed(agent, saved.session, profile, server, move, exact=planned))
        return ResumedSipLeg(session, self, saved, planned)


class InboundSipLeg(SipLeg):
    """The leg of a SIP call that came to us."""

    def __init__(self, session: Inbound, factory: SipLegFactory) -> None:
        super().__init__(session, factory, *_beginning(session, factory.plan))
        self._first = session

    def ring(self) -> None:
        self._first.ring()

    async def connect(self) -> None:
        """Has the call stored first, so that no caller is answered whom nobody could take over."""
        assert self.line
        self._first.prepare_answer(self.line.port)
        self._answering = True
        await self.before_answer()
        if route := self._first.answer(self.line.port):  # silence, until the ACK has come
            self._connect(msgspec.structs.replace(route, early=True, answered=True))

    def redirect(self, to: str) -> bool:
        try:
            self._first.redirect(self._plan.refer_target(to, self._first), "overflow")
        except ForbiddenError as error:
            log.warning("Cannot send a call to its overflow: %s", error)
        return True


class OutboundSipLeg(SipLeg):
    """The leg of a SIP call that we place, which may ring for `ring_s`."""

    def __init__(
        self, session: Outbound, factory: SipLegFactory, ring_s: float, urgent: bool
    ) -> None:
        super().__init__(session, factory, *_beginning(session, factory.plan))
        self._ring_s = ring_s
        self._dialling = Dialling(session, self._slot, self._plan, factory.pacer, urgent)

    @property
    def outcome(self) -> Outcome | None:
        if self.route or not self.ending:
            return Outcome("answered") if self.route else None
        reason, detail = self.ending
        if reason in ("busy", "no_answer", "rejected", "failed"):
            return Outcome(reason, detail)
        return Outcome("cancelled" if reason == "api_hangup" else "failed", detail or reason)

    def describe(self, record: Record) -> None:
        super().describe(record)
        record.direction, record.outcome = "outbound", self.outcome and self.outcome.name

    async def connect(self) -> None:
        assert self.line
        await self._dialling.run(self.line.port, self._ring_s, self.settled)


class ResumedSipLeg(SipLeg):
    """The leg of a SIP call that another gateway had. Connecting it sends the re-INVITE."""

    def __init__(
        self, session: Resumed, factory: SipLegFactory, saved: SavedLeg, planned: bool
    ) -> None:
        super().__init__(session, factory, saved.parties, saved.origin)
        self._first, self._planned = session, planned
        self._slot.keep()
        self._first_party = None if saved.new_party else session.far_end

    def describe(self, record: Record) -> None:
        super().describe(record)
        if self._origin.outbound:
            record.direction, record.outcome = "outbound", "answered"

    async def reserve(self) -> bool:
        return True

    async def connect(self) -> None:
        assert self.line
        self._first.start(self.line.port, lambda cause: self.hang_up("move_failed", cause))
        await self.settled.wait()

    def hang_up(self, reason: str = "local_hangup", detail: str = "") -> None:
        if self._planned and not (self.route or self.ending):
            self._finish(Ending(reason, detail))
            self.let_go()
        else:
            super().hang_up(reason, detail)


def _beginning(session: Inbound | Outbound, plan: DialPlan) -> tuple[Parties, CallOrigin]:
    def number(uri: Uri) -> str:
        return trunk.international(uri.user) if trunk else uri.user

    trunk, (_, asserted, private) = plan.trunks.get(session.profile.trunk), session.far_end
    caller, callee, vouched = session.caller, session.callee, number(asserted) if asserted else None
    origin = CallOrigin(
        isinstance(session, Outbound),
        caller.without_password,
        callee.without_password,
        None if private else vouched,
    )
    headers = dict(session.headers)
    return Parties(number(caller), number(session.dialled), headers, vouched, private), origin
