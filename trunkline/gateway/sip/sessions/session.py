"""What either side of a call does within its dialog (RFC 3261 13-15, and UPDATE, INFO, REFER)."""

import random
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from sipmessage import Message, Request, Response

from trunkline.common.text import printable
from trunkline.gateway.sip.interfaces import Hop, NoTimer, Timer
from trunkline.gateway.sip.ladder import Ladder
from trunkline.gateway.sip.profile import Profile
from trunkline.gateway.sip.request_sender import RequestSender, in_order
from trunkline.gateway.sip.sessions.dialog import Dialog
from trunkline.gateway.sip.sessions.offer_answer import Negotiator
from trunkline.gateway.sip.sessions.refer import GRACE_S, Outcome, Referral, notify
from trunkline.gateway.sip.sessions.session_timer import LEAST_S, SessionTimer
from trunkline.gateway.sip.sessions.transferee import IncomingRefer
from trunkline.gateway.sip.syntax import bodies, messages
from trunkline.gateway.sip.syntax.fields import Party, Uri, options
from trunkline.gateway.sip.syntax.identity import Identity, same_party
from trunkline.gateway.sip.syntax.messages import MatchKeys
from trunkline.gateway.sip.syntax.sdp import SdpError
from trunkline.gateway.sip.transactions import TIMEOUT_S, Deliver, ServerTransaction, Stack
from trunkline.media.control import Route

if TYPE_CHECKING:
    from trunkline.gateway.sip.sessions.inbound import Inbound


@dataclass(frozen=True)
class Connected:
    """The event that media may flow. It comes again after each new offer and answer."""

    route: Route


@dataclass(frozen=True)
class InfoDtmf:
    """The event that a DTMF digit has come by INFO."""

    digit: str


@dataclass(frozen=True)
class Ended:
    """A session's last event."""

    reason: str
    detail: str = ""


Event = Connected | InfoDtmf | Ended


class SessionOwner(Stack, Protocol):
    """The user agent, as a session uses it."""

    def forget(self, session: "Session") -> None: ...


class Session:
    """One SIP call, in either direction. `listener` gets its events."""

    _GLARE_WAIT_S: tuple[float, float]  # the two ends wait for different times (14.1)
    far_end: Identity

    def __init__(self, stack: SessionOwner, dialog: Dialog, profile: Profile) -> None:
        self.detach()
        self.dialog, self.profile, self.ladder = dialog, profile, Ladder(stack.clock)
        self.key = (dialog.call_id, Party.parse(dialog.local_party).tag)
        self.ended = self.confirmed = False
        self._stack, self._first_host = stack, dialog.flow.address.host
        self._media = Negotiator(profile, stack.network.own_host, dialog.flow.address.host)
        self._timer = SessionTimer(stack.clock, self._refresh, self._expire)
        self._retry: Timer = NoTimer()
        self._invite: ServerTransaction | None = None  # the peer's, until its ACK
        self._route: Route | None = None  # for the first ACK
        self._referrals: deque[Referral] = deque(maxlen=8)
        self._asserted: Uri | None = None  # whom the peer last named as its party
        self._offering = False  # an offer of ours awaits its answer
        self._takes_update = self._owes_bye = self._over = False

    def detach(self) -> None:
        """Leaves it with nobody to tell, as when it is new."""
        self.listener: Callable[[Event], None] = lambda event: None
        self.on_forgotten: Callable[[], None] = lambda: None
        self.on_transfer: Callable[[IncomingRefer], None] = lambda refer: refer.refuse(403)
        self.on_replace: Callable[[Inbound], None] = lambda successor: successor.refuse(403)
        self.on_new_party: Callable[[], None] = lambda: None  # `far_end` has changed

    @property
    def demands_srtp(self) -> bool:
        return self._media.secure

    def knows(self, remote_tag: str) -> bool:
        return Party.parse(self.dialog.remote_party).tag == remote_tag

    def hang_up(self, reason: str = "local_hangup", detail: str = "") -> None:
        if self._end(reason, detail):
            self._owes_bye = True
            if self.confirmed:  # a BYE must wait for the first ACK, or for its timeout (15)
                self._bye()

    def hang_up_soon(self, reason: str) -> None:
        """Gives a peer that has transferred us the time to hang up first (RFC 5589, 6.1)."""
        self._stack.clock.call_later(GRACE_S, lambda: self.hang_up(reason))

    def refer(
        self, uri: str, headers: Mapping[str, str], limit_s: float, done: Callable[[Outcome], None]
    ) -> None:
        """Asks the peer to call `uri` in our place."""

        def finished(outcome: Outcome) -> None:
            request.abandon()  # or it could still arrive, and move the caller a second time
            done(outcome)
            self._release()

        def extra(hop: Hop) -> dict[str, str]:
            referral.sequences.add(str(self.dialog.local_sequence + 1))
            ours = {"Refer-To": f"<{uri}>", "Referred-By": f"<{us}>", "Contact": self._contact(hop)}
            return {**headers, **ours}

        us = Party.parse(self.dialog.local_party).uri.bare
        self._referrals.append(referral := Referral(self._stack.clock, limit_s, finished))
        request = self._request("REFER", referral.responded, extra)
        request.start()

    def send_dtmf(self, digit: str) -> None:
        """Sends a digit by INFO."""
        body, kind = f"Signal={digit}\r\nDuration=120\r\n", {"Content-Type": bodies.DTMF_TYPES[0]}
        if self.confirmed and not self.ended:
            self._request("INFO", lambda response: None, lambda hop: kind, body.encode()).start()

    def receive(self, transaction: ServerTransaction) -> None:
        method, sequence = transaction.keys.method, transaction.keys.sequence
        # A NOTIFY may be overtaken by the BYE, and a PRACK by what follows the answer.
        if sequence < self.dialog.remote_sequence and method not in ("NOTIFY", "PRACK"):
            return transaction.respond(500)
        self.dialog.remote_sequence = max(sequence, self.dialog.remote_sequence)
        if method == "BYE":
            return self._receive_bye(transaction)
        if method == "NOTIFY":
            return self._receive_notify(transaction)
        if self.ended:
            return transaction.respond(481)
        if method in ("INVITE", "UPDATE"):
            return self._receive_change(transaction)
        if method == "INFO":
            return self._receive_info(transaction)
        if method == "REFER":
            return self._receive_refer(transaction)
        if method == "PRACK":
            return self._receive_prack(transaction)
        return transaction.respond(200, messages.CAPABILITIES)

    def receive_ack(self, ack: Request, keys: MatchKeys) -> None:
        invite = self._invite
        if invite and invite.code == 200 and keys.sequence == invite.keys.sequence:
            self._acknowledged(bodies.description(ack))

    # The peer's requests

    def _receive_bye(self, transaction: ServerTransaction) -> None:
        transaction.respond(200)
        if self._invite:
            self._invite.acknowledge()
            self._invite.respond(487)
        self._invite, self._owes_bye = None, False
        self._end("remote_hangup", printable(transaction.request.headers.get("Reason") or ""))
        self._close()

    def _receive_notify(self, transaction: ServerTransaction) -> None:
        event = (transaction.request.headers.get("Event") or "refer").partition(";")[0]
        if event.strip().lower() != "refer":
            transaction.respond(489)
        elif not self._referrals:
            transaction.respond(481)
        else:
            transaction.respond(200)
            if notify(self._referrals, transaction.request):
                self.hang_up("transferred")  # or the peer would keep us on hold for good

    def _receive_refer(self, transaction: ServerTransaction) -> None:
        def send(headers: Mapping[str, str], body: bytes, deliver: Deliver) -> None:
            self._request("NOTIFY", deliver, lambda hop: headers, body).start()

        if not self.confirmed or any(referral.pending for referral in self._referrals):
            return transaction.respond(491)
        try:
            refer = IncomingRefer(transaction, self._contact(transaction.peer), send)
        except ValueError:
            return transaction.respond(400)
        return self.on_transfer(refer)

    def _receive_info(self, transaction: ServerTransaction) -> None:
        request = transaction.request
        if request.body.strip() and bodies.kind(request) not in bodies.DTMF_TYPES:
            return transaction.respond(415, {"Accept": ", ".join(bodies.DTMF_TYPES)})
        if digit := bodies.dtmf(request):
            self.listener(InfoDtmf(digit))
        return transaction.respond(200)

    def _receive_prack(self, transaction: ServerTransaction) -> None:
        transaction.respond(481)

    def _receive_change(self, transaction: ServerTransaction) -> None:
        request, invite = transaction.request, transaction.keys.method == "INVITE"
        negotiates = invite or bool(bodies.description(request))
        if negotiates and self._invite and not self._invite.answered:  # 14.2; RFC 3311, 5.2
            return transaction.respond(500, {"Retry-After": str(random.randint(0, 10))})
        if (negotiates and self._offering) or (invite and not (self._invite or self.confirmed)):
            return transaction.respond(491)
        if SessionTimer.too_short(request):
            return transaction.respond(422, {"Min-SE": str(LEAST_S)})
        if negotiates and self._invite:
            self._acknowledged(b"")  # it overtook the ACK, and so shows that our 200 arrived
        if transaction.peer.transport == self.dialog.flow.transport:  # its NAT may have moved it
            self.dialog.flow, self.dialog.alias = transaction.peer, transaction.keys.via.sent_by
            self._media.signalling_host = transaction.peer.address.host
        try:
            route = self._accept(transaction)
        except SdpError as error:
            return transaction.respond(488, warning(error))
        self.dialog.refresh_target(request)
        self._note_identity(request, transaction.peer)
        return self._connect(route) if route else None

    def _accept(self, transaction: ServerTransaction) -> Route | None:
        """Answers an INVITE or UPDATE with 200."""
        request, invite = transaction.request, transaction.keys.method == "INVITE"
        description, route = b"", None
        if offer := bodies.description(request):
            description, route = self._media.answer(offer)
        elif invite:
            description, self._offering = self._media.offer(), True
        if invite:
            self._invite, transaction.on_no_ack = transaction, self._no_ack
        self._note_abilities(request)
        headers = {"Contact": self._contact(transaction.peer), **messages.CAPABILITIES}
        if invite or self.confirmed:
            headers |= self._timer.answer(request)
        transaction.respond(200, headers, description)
        return route

    def _acknowledged(self, answer: bytes) -> None:
        assert self._invite
        self._invite.acknowledge()
        offered, route = self._offering, self._route
        self._invite, self._route, self._offering, self.confirmed = None, None, False, True
        if self.ended:
            self._bye()
        elif offered:
            self._take_answer(answer)
        elif route:
            self._connect(route)

    def _no_ack(self) -> None:
        self._invite, self.confirmed = None, True
        self.hang_up("no_ack")
        self._bye()

    # Our own requests

    def _request(
        self,
        method: str,
        deliver: Deliver,
        headers: Callable[[Hop], Mapping[str, str]] = lambda hop: {},
        body: bytes = b"",
        dialog: Dialog | None = None,
    ) -> RequestSender:
        within, credentials = dialog or self.dialog, self.profile.credentials

        def build(hop: Hop) -> Request:
            trunks = self.profile.headers if method == "INVITE" and trusts(hop) else {}
            return within.request(method, self._via(hop), {**trunks, **headers(hop)}, body)

        def trusts(hop: Hop) -> bool:
            return hop.address.host == self._first_host or self.profile.owns(hop.address.host)

        request = RequestSender(self._stack, within.next_hop(), build, deliver, credentials)
        request.trusts = trusts  # the peer can name any host as its Contact
        return request

    def _send_ack(self, dialog: Dialog, invite: Request) -> None:
        """Sends an ACK, with the INVITE's credentials (13.2.2.4) and always the same branch."""

        def send(hop: Hop) -> None:
            via = self._via(hop, seed=f"{invite.headers['Via']}{dialog.remote_party}")
            ack = dialog.request("ACK", via, sequence=invite.cseq.sequence)
            for name in ("Authorization", "Proxy-Authorization"):
                for value in invite.headers.getlist(name):
                    ack.headers.add(name, value)
            self._stack.send(messages.encode(ack), hop)

        stack, locate, to = self._stack, self._stack.network.locate, dialog.next_hop()
        if to.flow and stack.network.is_open(to.flow):
            send(to.flow)
        else:
            locate(to.target, lambda hops: send(in_order(stack, hops, to)[0]), lambda cause: None)

    def _refresh(self) -> None:
        """Refreshes by UPDATE if the peer takes it, or by a re-INVITE that changes nothing."""
        if self._invite or self._offering or not self.confirmed:
            return self._refresh_later()
        dialog, invite, settled = self.dialog, not self._takes_update, False

        def progress(response: Response) -> None:
            nonlocal settled
            if invite and 200 <= response.code < 300 and refresh.attempt:
                self._send_ack(dialog, refresh.attempt.request)
            if response.code >= 200 and not settled:
                settled, self._offering = True, self._offering and not invite
                limit.cancel()
                self._refreshed(response, invite)

        self._offering, body = invite, self._media.description if invite else b""
        refresh = self._request("INVITE" if invite else "UPDATE", progress, self._asking, body)
        limit = self._stack.clock.call_later(TIMEOUT_S, refresh.cancel)
        return refresh.start()

    def _refreshed(self, response: Response, invite: bool) -> None:
        if self.ended:
            return
        if response.code < 300:
            self.dialog.refresh_target(response)
            self._timer.accept(response)
            if invite and (answer := bodies.description(response)):
                self._take_answer(answer)
        elif response.code in (408, 481):  # the peer has gone, or has forgotten the call
            self._expire()
        elif response.code in (405, 501) and not invite:
            self._takes_update = False
            self._refresh()
        elif response.code == 422 and self._timer.raise_to(response):
            self._refresh()
        elif response.code in (491, 500):
            self._refresh_later()
        else:
            self._timer.accept(response)  # it refuses, but it is there

    def _refresh_later(self) -> None:
        self._retry.cancel()
        wait_s = random.uniform(*self._GLARE_WAIT_S)
        self._retry = self._stack.clock.call_later(wait_s, self._refresh)

    def _expire(self) -> None:
        self.hang_up("session_expired")

    def _bye(self) -> None:
        if self._owes_bye:
            self._owes_bye = False
            self._request("BYE", lambda r: self._close() if r.code >= 200 else None).start()

    # Shared steps

    def _asking(self, hop: Hop) -> dict[str, str]:
        return {"Contact": self._contact(hop), **messages.CAPABILITIES, **self._timer.ask()}

    def _contact(self, hop: Hop) -> str:
        return self.dialog.contact(self._stack.network.own_address(hop), hop)

    def _via(self, hop: Hop, seed: str | None = None) -> str:
        return messages.new_via(hop.transport, self._stack.network.own_address(hop), seed)

    def _note_abilities(self, message: Message) -> None:
        if allowed := options(message, "Allow"):
            self._takes_update = "update" in allowed

    def _note_identity(self, message: Message, hop: Hop) -> None:
        """A PBX that transfers a call inside itself only asserts another party (RFC 5876)."""
        _, named, private = Identity.of(message, self.profile.believes(hop.address.host))
        if not named or same_party(named, Party.parse(self.dialog.local_party).uri):
            return
        before, self._asserted = self._asserted, named
        if before and not same_party(before, named):
            self.far_end = Identity(named, named, private)
            self.on_new_party()

    def _take_answer(self, answer: bytes) -> None:
        try:
            route = self._media.accept(answer)
        except SdpError as error:
            return self.hang_up("no_common_codec", str(error))
        return self._connect(route)

    def _connect(self, route: Route) -> None:
        self.listener(Connected(route))

    def _end(self, reason: str, detail: str = "") -> bool:
        if self.ended:
            return False
        self.ended = True
        self._timer.stop()
        self._retry.cancel()
        for referral in self._referrals:
            referral.wind_up("the call ended before an outcome was reported")
        self.listener(Ended(reason, detail))
        return True

    def _close(self) -> None:
        self._over = True
        self._release()

    def _release(self) -> None:
        if self._over and not any(referral.pending for referral in self._referrals):
            self._stack.forget(self)


def warning(error: SdpError) -> dict[str, str]:
    return {"Warning": f'304 trunkline "{error}"'}
