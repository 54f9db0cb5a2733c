"""A SIP session and its RTP line, joined."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Mapping
from typing import NamedTuple

import msgspec

from trunkline.common.network import as_ip
from trunkline.common.tasks import in_time
from trunkline.common.text import printable
from trunkline.gateway.fleet.pacing import Pacer
from trunkline.gateway.fleet.trunk_limits import TrunkLimits
from trunkline.gateway.legs.base import Ending, Leg, Parties
from trunkline.gateway.legs.dialling import MAX_BACKLOG_S, Dialling, TrunkSlot
from trunkline.gateway.media_pool.media_line import LineSpec
from trunkline.gateway.records.call_record import Record
from trunkline.gateway.sip.network.transport import SipTransport
from trunkline.gateway.sip.sessions.inbound import Inbound
from trunkline.gateway.sip.sessions.outbound import Invitation, Outbound
from trunkline.gateway.sip.sessions.refer import Outcome
from trunkline.gateway.sip.sessions.session import Connected, Event, InfoDtmf
from trunkline.gateway.sip.syntax.fields import Uri
from trunkline.gateway.trunks.dial_plan import DialPlan, ForbiddenError
from trunkline.media import control
from trunkline.media.audio.codecs import FORMATS

log = logging.getLogger(__name__)

_CLOSE_S = 1
_ONE_WAY = {
    "nothing_received": "no RTP came from the far end. Check sip.advertise, and that the firewall "
    "lets UDP in to media.first_port and up. If the record counts rtp_stray, the far end may send "
    "from another address than it names: set symmetric_rtp = true on its trunk",
    "nothing_delivered": "our RTP did not reach the far end. If it is behind a NAT, set "
    "symmetric_rtp = true on its trunk",
}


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


class SipLeg(Leg):
    """A leg on SIP, in either direction. It counts against its trunk's limit until it ends."""

    kind = "sip"

    def __init__(self, session: Inbound | Outbound, factory: SipLegFactory) -> None:
        self._plan = factory.plan
        self._slot = TrunkSlot(self._plan.trunks.get(session.profile.trunk), factory.limits)
        spec = LineSpec(FORMATS[session.likely_codec].encode_hz)  # any other codec is resampled
        super().__init__(self._parties_of(session), spec)
        self.session, self._first = session, session
        self._note_far_end()
        self._locator, self._forgotten = factory.transport.locator, asyncio.Event()
        self._look_up: asyncio.Task[None] | None = None
        session.listener, session.on_forgotten = self._signal, self._forgotten.set

    def describe(self, record: Record) -> None:
        sip = self.session
        record.sip_call_id, record.sip = printable(sip.dialog.call_id), sip.ladder.steps
        first = self._first
        record.caller, record.callee = first.caller.without_password, first.callee.without_password
        if sip.far_end.claimed not in (first.caller, first.callee) and not sip.far_end.private:
            record.connected_to = sip.far_end.claimed.without_password
        record.asserted_from = None if self.parties.private else self.parties.asserted_caller
        record.trunk = self.trunk_name or None
        if route := self.route:
            record.srtp = route.keys.suite if route.keys else None

    async def reserve(self) -> bool:
        return await self._slot.reserve()

    def hang_up(self, reason: str = "local_hangup", detail: str = "") -> None:
        self.session.hang_up(reason, detail)

    def refer(
        self, to: str, headers: Mapping[str, str], ring_s: float, done: Callable[[Outcome], None]
    ) -> bool:
        self.session.refer(self._plan.refer_target(to, self.session), headers, ring_s, done)
        return True

    def one_way_advice(self, side: str) -> str:
        return _ONE_WAY[side]

    async def wait_closed(self) -> None:
        """Gives the reply to a BYE a moment to reach the ladder."""
        with contextlib.suppress(TimeoutError):
            await in_time(self._forgotten.wait(), _CLOSE_S)

    def _note_far_end(self) -> None:
        self.trunk_name, self.far_end = self.session.profile.trunk, self.session.far_end.shown

    def _parties_of(self, session: Inbound | Outbound) -> Parties:
        def number(uri: Uri) -> str:
            return self._slot.trunk.international(uri.user) if self._slot.trunk else uri.user

        _, asserted, private = session.far_end
        caller, callee = number(session.caller), number(session.dialled)
        return Parties(caller, callee, session.headers, asserted and number(asserted), private)

    def _send_digit(self, digit: str) -> None:
        if self.session.profile.dtmf == "info":
            self.session.send_dtmf(digit)
        else:
            super()._send_digit(digit)

    def _relay_digit(self, digit: str) -> None:
        self.session.send_dtmf(digit)

    def _signal(self, event: Event) -> None:
        if isinstance(event, InfoDtmf):
            if self.line:
                self.line.send(control.SignalledDtmf(event.digit))
            return
        if self._look_up:
            self._look_up.cancel()
        self._note_far_end()
        if isinstance(event, Connected):
            self._connect(event.route)
            return
        self._slot.release()
        reason = "caller_hangup" if event.reason == "remote_hangup" else event.reason
        self._ended(Ending(reason, event.detail))

    def _connect(self, route: control.Route) -> None:
        if not as_ip(route.host):
            self._look_up = asyncio.create_task(self._connect_by_name(route))
        elif self.line:
            self.had_early_media |= route.early
            self._routed(route)

    async def _connect_by_name(self, route: control.Route) -> None:
        if hosts := await self._locator.addresses(route.host):
            self._connect(msgspec.structs.replace(route, host=hosts[0]))
        else:
            self.hang_up("no_common_codec", f"DNS has no address for {route.host}")


class InboundSipLeg(SipLeg):
    """The leg of a SIP call that came to us."""

    session: Inbound

    def ring(self) -> None:
        self.session.ring()

    async def connect(self) -> None:
        assert self.line
        if route := self.session.answer(self.line.port):  # silence, until the ACK has come
            self._connect(msgspec.structs.replace(route, early=True))

    def redirect(self, to: str) -> bool:
        try:
            self.session.redirect(self._plan.refer_target(to, self.session), "overflow")
        except ForbiddenError as error:
            log.warning("Cannot send a call to its overflow: %s", error)
        return True


class OutboundSipLeg(SipLeg):
    """The leg of a SIP call that we place, which may ring for `ring_s`."""

    session: Outbound

    def __init__(
        self, session: Outbound, factory: SipLegFactory, ring_s: float, urgent: bool
    ) -> None:
        super().__init__(session, factory)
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
