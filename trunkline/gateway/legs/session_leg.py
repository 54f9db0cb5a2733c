"""A SIP session and its RTP line, joined."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import msgspec

from trunkline.common.network import as_ip
from trunkline.common.tasks import in_time
from trunkline.common.text import printable
from trunkline.gateway.legs.base import Ending, Leg, Parties
from trunkline.gateway.legs.dialling import TrunkSlot
from trunkline.gateway.legs.peer_transfers import PeerTransfers, Successor
from trunkline.gateway.legs.saved_leg import CallOrigin, SavedLeg
from trunkline.gateway.media_pool.media_line import LineSpec, MediaLine, MediaPool
from trunkline.gateway.records.call_record import Record
from trunkline.gateway.sip.sessions.inbound import Inbound
from trunkline.gateway.sip.sessions.outbound import Outbound
from trunkline.gateway.sip.sessions.refer import Outcome
from trunkline.gateway.sip.sessions.resumed import Resumed
from trunkline.gateway.sip.sessions.session import Connected, Event, InfoDtmf, Session
from trunkline.gateway.sip.syntax.fields import Uri
from trunkline.gateway.sip.syntax.identity import Identity
from trunkline.media import control
from trunkline.media.audio.codecs import FORMATS

if TYPE_CHECKING:
    from trunkline.gateway.legs.sip_leg import SipLegFactory

log = logging.getLogger(__name__)

_CLOSE_S = 1
_ONE_WAY = {
    "nothing_received": "no RTP came from the far end. Check sip.advertise, and that the firewall "
    "lets UDP in to media.first_port and up. If the record counts rtp_stray, the far end may send "
    "from another address than it names: set symmetric_rtp = true on its trunk",
    "nothing_delivered": "our RTP did not reach the far end. If it is behind a NAT, set "
    "symmetric_rtp = true on its trunk",
}


class SipLeg(Leg):
    """A leg on SIP, in either direction. It counts against its trunk's limit until it ends."""

    kind = "sip"

    def __init__(
        self,
        session: Inbound | Outbound | Resumed,
        factory: "SipLegFactory",
        parties: Parties,
        origin: CallOrigin,
    ) -> None:
        self._plan, self._agent, self._origin = factory.plan, factory.transport.agent, origin
        self._slot = TrunkSlot(self._plan.trunks.get(session.profile.trunk), factory.limits)
        spec = LineSpec(FORMATS[session.likely_codec].encode_hz)  # any other codec is resampled
        super().__init__(parties, spec)
        self._first_party: Identity | None = session.far_end
        self._locator, self._forgotten = factory.transport.locator, asyncio.Event()
        self._look_up: asyncio.Task[None] | None = None
        self._answering = False
        self._left: Ending | None = None  # how the session ended, while a successor is on its way
        self._transfers = PeerTransfers(
            factory.transport.agent, factory.plan, factory.limits, factory.pacer, self._transferred
        )
        self._use(session)

    def describe(self, record: Record) -> None:
        sip = self.session
        record.sip_call_id, record.sip = printable(sip.dialog.call_id), sip.ladder.steps
        record.caller, record.callee = self._origin.caller, self._origin.callee
        if sip.far_end is not self._first_party:
            record.connected_to = sip.far_end.public.without_password
        record.asserted_from = self._origin.asserted_from
        record.trunk = self.trunk_name or None
        if route := self.route:
            record.srtp = route.keys.suite if route.keys else None

    async def reserve(self) -> bool:
        return await self._slot.reserve()

    def hang_up(self, reason: str = "local_hangup", detail: str = "") -> None:
        self.session.hang_up(reason, detail)
        if self._left:
            self._finish(Ending(reason, detail))

    def saved(self) -> SavedLeg | None:
        if not (self.session.resumable and (self.route or self._answering)) or self.session.ended:
            return None
        new_party = self.session.far_end is not self._first_party
        return SavedLeg(self.session.saved(), self._origin, self.parties, new_party)

    @property
    def can_follow(self) -> bool:
        return not (self.route and self.route.keys and self.session.keeps_first_key)

    @property
    def steady(self) -> bool:
        return super().steady and self.session.steady and not self._transfers.candidate

    def suspend(self) -> None:
        self.session.suspended = True
        self._reroute(leaving=True)

    def take_back(self, move: int) -> None:
        if not (self.line and (saved := self.saved())):
            return
        old, server = self.session, self._slot.trunk.target if self._slot.trunk else None
        old.detach()
        old.let_go()
        new = self._agent.adopt(Resumed(self._agent, saved.session, old.profile, server, move))
        new.far_end, new.ladder = old.far_end, old.ladder
        if self.route and self.route.keys and not self.line.deserted:
            new.keep_key(self.route.keys.ours)
        self._use(new)
        self._reroute()
        new.start(self.line.port, lambda cause: log.info("A call stays as it was: %s.", cause))

    def let_go(self) -> None:
        if not self.session.resumable:  # nobody else can have it
            return self.hang_up("moved")
        self._reroute(sending=False, receiving=False, rtcp_port=0)
        self.session.detach()
        self.session.let_go()
        self._forgotten.set()
        if self._look_up:
            self._look_up.cancel()
        return None if self.ending else self._finish(Ending("moved"))

    @contextlib.asynccontextmanager
    async def open_line(
        self, media: MediaPool, beside: MediaLine | None = None
    ) -> AsyncIterator[MediaLine]:
        async with super().open_line(media, beside) as line, self._transfers.running(line.port):
            yield line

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

    def _reroute(self, **changes: object) -> None:
        """Changes how the audio flows, with nothing said to the peer."""
        if self.line and self.route:
            self.line.send(msgspec.structs.replace(self.route, **changes))

    def _use(self, session: Session) -> None:
        self.session, self._left = session, None
        self._forgotten.clear()
        session.listener, session.on_forgotten = self._signal, self._forgotten.set
        session.on_new_party, session.on_change = self._meet_new_party, lambda: self.on_change()
        self._transfers.watch(session)
        self._note_far_end()

    def _transferred(self, successor: Successor | None) -> None:
        """Moves the line to the far end's new session. The call itself goes on."""
        if not successor:
            return self._finish(self._left) if self._left else None
        if successor.slot:
            self._slot.release()
            self._slot = successor.slot
        self._use(successor.session)
        self._meet_new_party()
        return self._signal(Connected(successor.route))

    def _meet_new_party(self) -> None:
        party = self.session.far_end
        number = self._number(party.public)
        if self._origin.outbound:
            self.parties = replace(self.parties, callee=number)
        else:
            vouched = self._number(party.asserted) if party.asserted else None
            self.parties = replace(
                self.parties, caller=number, asserted_caller=vouched, private=party.private
            )
        self._note_far_end()
        self.on_new_party()
        self.on_change()

    def _note_far_end(self) -> None:
        self.trunk_name, shown = self.session.profile.trunk, self.session.far_end.shown
        self.far_end = self._slot.trunk.international(shown) if self._slot.trunk else shown

    def _number(self, uri: Uri) -> str:
        return self._slot.trunk.international(uri.user) if self._slot.trunk else uri.user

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
        reason = "caller_hangup" if event.reason == "remote_hangup" else event.reason
        if not self._transfers.candidate:
            self._finish(Ending(reason, event.detail))
            return
        self._left = Ending(reason, event.detail)  # a blind transfer does not wait for the answer
        if self.route:
            self._routed(msgspec.structs.replace(self.route, sending=False, receiving=False))

    def _finish(self, ending: Ending) -> None:
        self._left = None
        self._slot.release()
        self._ended(ending)
        self._transfers.cancel()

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
