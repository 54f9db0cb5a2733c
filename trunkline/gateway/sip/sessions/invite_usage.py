"""A dialog's invite usage (RFC 5057): its offers, refreshes and BYE, from either side."""

import random
import re
from collections.abc import Callable

from sipmessage import Message, Request, Response

from trunkline.common.text import printable
from trunkline.gateway.sip.interfaces import Hop, NoTimer, Timer
from trunkline.gateway.sip.profile import Profile
from trunkline.gateway.sip.request_sender import RequestSender
from trunkline.gateway.sip.sessions.dialog import Dialog
from trunkline.gateway.sip.sessions.dialog_client import DialogClient, SessionOwner
from trunkline.gateway.sip.sessions.events import Connected, Ended, Event
from trunkline.gateway.sip.sessions.offer_answer import Negotiator
from trunkline.gateway.sip.sessions.session_timer import LEAST_S, SessionTimer
from trunkline.gateway.sip.syntax import bodies, messages
from trunkline.gateway.sip.syntax.fields import Party, Uri, options
from trunkline.gateway.sip.syntax.identity import Identity, same_party
from trunkline.gateway.sip.syntax.messages import MatchKeys
from trunkline.gateway.sip.syntax.sdp import SdpError
from trunkline.gateway.sip.transactions import TIMEOUT_S, Deliver, ServerTransaction
from trunkline.media.control import Route

_KEEPS_FIRST_KEY = re.compile(r"baresip v([0-2]\.|3\.([0-9]|1[01])\.)")  # before 3.12


class InviteUsage(DialogClient):
    """The part of a session that keeps its media agreed and ends it (RFC 3261 13-15, UPDATE)."""

    far_end: Identity
    listener: Callable[[Event], None]
    on_new_party: Callable[[], None]  # `far_end` has changed
    on_change: Callable[[], None]  # so may its target, flow or timer have

    def __init__(self, stack: SessionOwner, dialog: Dialog, profile: Profile) -> None:
        super().__init__(stack, dialog, profile)
        self.ended = self.confirmed = False
        self.suspended = False
        """Whether it is between two gateways, and so neither makes nor takes offers."""
        self.keeps_first_key = False
        """Whether the peer is known to accept a re-INVITE, and yet ignore its new SRTP key."""
        self._media = Negotiator(profile, stack.network.own_host, dialog.flow.address.host)
        self._timer = SessionTimer(
            stack.clock,
            lambda: stack.when_sure(self._refresh),
            lambda: stack.when_sure(self._expire),
        )
        self._retry: Timer = NoTimer()
        self._invite: ServerTransaction | None = None  # the peer's, until its ACK
        self._route: Route | None = None  # for the first ACK
        self._asserted: Uri | None = None  # whom the peer last named as its party
        self._offering = False  # an offer of ours awaits its answer
        self._takes_update = self._owes_bye = self._placed = False  # placed: we chose the Call-ID

    @property
    def demands_srtp(self) -> bool:
        return self._media.secure

    def hang_up(self, reason: str = "local_hangup", detail: str = "") -> None:
        if self._end(reason, detail):
            self._owes_bye = True
            if self.confirmed:  # a BYE must wait for the first ACK, or for its timeout (15)
                self._bye()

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
            self.dialog.reopens, self._media.signalling_host = False, transaction.peer.address.host
        try:
            route = self._accept(transaction)
        except SdpError as error:
            return transaction.respond(488, warning(error))
        self.dialog.refresh_target(request)
        self._note_identity(request, transaction.peer)
        return self._connect(route) if route else self.on_change()

    def _accept(self, transaction: ServerTransaction) -> Route | None:
        """Answers an INVITE or UPDATE with 200."""
        headers, description, route = self._negotiate(transaction)
        transaction.respond(200, headers, description)
        return route

    def _negotiate(
        self, transaction: ServerTransaction
    ) -> tuple[dict[str, str], bytes, Route | None]:
        """Takes the request's offer and timer, and returns what its 200 must have."""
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
        return headers, description, route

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

    def _change(self, method: str, offer: bytes, done: Deliver) -> RequestSender:
        """Makes a re-INVITE or an UPDATE. `done` gets its first final response."""
        dialog, invite, settled = self.dialog, method == "INVITE", False

        def progress(response: Response) -> None:
            nonlocal settled
            if 200 <= response.code < 300 and request.attempt:
                if not settled:
                    dialog.refresh_target(response)
                if invite:
                    self._send_ack(dialog, request.attempt.request)
            if response.code >= 200 and not settled:
                settled, self._offering = True, self._offering and not invite
                limit.cancel()
                done(response)

        self._offering, request = invite, self._request(method, progress, self._asking, offer)
        limit = self._stack.clock.call_later(TIMEOUT_S, request.cancel)
        return request

    def _refresh(self) -> None:
        """Refreshes by UPDATE if the peer takes it, or by a re-INVITE that changes nothing."""
        if self.ended:
            return None
        if self._invite or self._offering or self.suspended or not self.confirmed:
            return self._refresh_later()
        invite = not self._takes_update
        method, offer = ("INVITE", self._media.description) if invite else ("UPDATE", b"")
        return self._change(method, offer, lambda answer: self._refreshed(answer, invite)).start()

    def _refreshed(self, response: Response, invite: bool) -> None:
        if self.ended:
            return
        if response.code < 300:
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
        self.on_change()

    def _refresh_later(self) -> None:
        self._retry_after_glare(self._refresh)

    def _retry_after_glare(self, retry: Callable[[], None]) -> None:
        """The two ends wait for different times (14.1)."""
        self._retry.cancel()
        wait_s = random.uniform(2.1, 4) if self._placed else random.uniform(0, 2)
        self._retry = self._stack.clock.call_later(wait_s, lambda: self._stack.when_sure(retry))

    def _expire(self) -> None:
        self.hang_up("session_expired")

    def _bye(self) -> None:
        def send() -> None:
            if self._owes_bye:
                self._owes_bye = False
                self._request("BYE", lambda r: self._close() if r.code >= 200 else None).start()

        self._stack.when_sure(send)

    # Shared steps

    def _asking(self, hop: Hop) -> dict[str, str]:
        return {"Contact": self._contact(hop), **messages.CAPABILITIES, **self._timer.ask()}

    def _note_abilities(self, message: Message) -> None:
        if allowed := options(message, "Allow"):
            self._takes_update = "update" in allowed
        if software := message.headers.get("User-Agent") or message.headers.get("Server"):
            self.keeps_first_key = bool(_KEEPS_FIRST_KEY.match(software))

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
        self.listener(Ended(reason, detail))
        return True

    def _close(self) -> None:
        """Notes that no more of its messages are due."""
        raise NotImplementedError


def warning(error: SdpError) -> dict[str, str]:
    return {"Warning": f'304 trunkline "{error}"'}
