"""The calling side of a call, up to its final response."""

import contextlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import quote

import msgspec
from sipmessage import Request, Response

from trunkline.common.network import Address, bracketed
from trunkline.gateway.sip.interfaces import Hop, NextHop, Target
from trunkline.gateway.sip.profile import Profile
from trunkline.gateway.sip.request_sender import RequestSender
from trunkline.gateway.sip.sessions.dialog import Dialog
from trunkline.gateway.sip.sessions.offer_answer import Negotiator
from trunkline.gateway.sip.sessions.refer import Outcome
from trunkline.gateway.sip.sessions.session import Session, SessionOwner
from trunkline.gateway.sip.syntax import bodies, messages
from trunkline.gateway.sip.syntax.fields import Party, Uri, items, number, options
from trunkline.gateway.sip.syntax.identity import Identity
from trunkline.gateway.sip.syntax.sdp import SdpError
from trunkline.gateway.sip.transactions import ClientTransaction, Unanswered
from trunkline.media.control import Route

_MAX_FORKS, _MAX_PRACKS = 32, 256


@dataclass(frozen=True)
class Invitation:
    """Whom an INVITE is for and from, and how it is sent."""

    uri: str
    caller: str  # a URI
    target: Target
    profile: Profile = field(default_factory=Profile)
    headers: Mapping[str, str] = field(default_factory=dict)
    caller_name: str = ""
    signalling: Mapping[str, str] = field(default_factory=dict)
    """The header with the caller ID, unless From has that."""
    caller_id: str | None = None  # as it was asked for, since each trunk words it differently
    referred: bool = False  # a peer has asked for it, so it must stay on that peer's trunk

    @property
    def sender(self) -> str:
        """The From header, without its tag."""
        name = re.sub(r'["\\]', "", self.caller_name)
        return f'"{name}" <{self.caller}>' if name else f"<{self.caller}>"

    @property
    def shown(self) -> Uri:
        """The caller ID, wherever it is carried. From may have only the account's name."""
        if identity := next(iter(self.signalling.values()), None):
            return Party.parse(identity).uri
        caller = Uri.parse(self.caller)
        name = quote(self.caller_name, safe="+*")
        return Uri.parse(f"sip:{name}@{bracketed(caller.host)}") if name else caller


@dataclass
class _Fork:
    """One of the phones that a proxy has made ring."""

    dialog: Dialog
    answer: bytes = b""
    last_reliable: int | None = None
    accepted: bool = False


class Outbound(Session):
    """The session of a call that we place, which a proxy may fork."""

    def __init__(self, stack: SessionOwner, invitation: Invitation) -> None:
        uri, target = invitation.uri, invitation.target
        caller = f"{invitation.sender};tag={messages.new_token()}"
        call_id = messages.new_token() + messages.new_token()
        flow = Hop(target.transport, Address(target.host, 0))  # until one is found
        self._opening = Dialog(call_id, caller, f"<{uri}>", uri, flow, secure=uri[:5] == "sips:")
        super().__init__(stack, self._opening, invitation.profile)
        self.caller, self.callee = invitation.shown, Uri.parse(uri)
        self.dialled, self.headers = self.callee, invitation.headers
        self.far_end, self.likely_codec = Identity(self.callee), invitation.profile.codecs[0]
        self.ringing, self._placed = False, True
        self.on_refusal: Callable[[Response], bool] = lambda response: False
        """Returns True to keep the session open, and must then see to `redirect` or `hang_up`."""
        self.invitation = invitation
        self._pracks = 0
        self._forks: dict[str, _Fork] = {}
        self._sender: RequestSender | None = None

    def start(self, rtp_port: int) -> None:
        if self.ended:
            return
        self._media.port, credentials = rtp_port, self.profile.credentials
        to = NextHop(self.invitation.target)
        self._sender = RequestSender(self._stack, to, self._build, self._progress, credentials)
        self._sender.on_stray = self._stray
        self._sender.start()

    def redirect(self, invitation: Invitation) -> None:
        """Tries elsewhere after a refusal, with the same Call-ID and tag (8.1.3.4)."""
        uri, port, opening = invitation.uri, self._media.port, self._opening
        opening.local_party = f"{invitation.sender};tag={self.key[1]}"
        opening.remote_party, opening.target, opening.secure = f"<{uri}>", uri, uri[:5] == "sips:"
        self.invitation, self.profile = invitation, invitation.profile
        self._media = Negotiator(self.profile, self._stack.network.own_host)
        self.far_end = Identity(Uri.parse(uri))
        self.start(port)

    def knows(self, remote_tag: str) -> bool:
        """Whether the tag is its peer's. Until the answer, whichever fork speaks is followed."""
        if not self.confirmed and (fork := self._forks.get(remote_tag)):
            self.dialog = fork.dialog
        return self.dialog is not self._opening and super().knows(remote_tag)

    def hang_up(self, reason: str = "local_hangup", detail: str = "") -> None:
        super().hang_up(reason, detail)
        if not self._sender:
            self._close()

    def _end(self, reason: str, detail: str = "") -> bool:
        if self._sender and not self.confirmed:
            self._sender.cancel()
        return super()._end(reason, detail)

    def _build(self, hop: Hop) -> Request:
        self.dialog, self._offering = self._opening, True
        self._opening.flow, self._media.signalling_host = hop, hop.address.host
        self._first_hop = hop
        self._forks.clear()
        given = self.invitation.headers, self.invitation.signalling, self.profile.headers
        headers = messages.merged(*given, self._asking(hop))
        return self._opening.request("INVITE", self._via(hop), headers, self._media.offer())

    def _progress(self, response: Response) -> None:
        if response.code == 422 and not self.ended and self._timer.raise_to(response):
            self.start(self._media.port)
        elif response.code >= 300:
            self._fail(response)
        elif self._sender and (attempt := self._sender.attempt):
            self.ringing = True
            if response.code >= 200:
                self._answered(response, attempt)
            elif response.code > 100 and Party.parse(response.headers["To"]).tag:
                self._provisional(response, attempt)

    def _fork(self, response: Response, attempt: ClientTransaction) -> _Fork | None:
        to = response.headers["To"]
        if (tag := Party.parse(to).tag) not in self._forks:
            if len(self._forks) >= _MAX_FORKS * (2 if response.code >= 200 else 1):
                return None
            self._forks[tag] = _Fork(replace(self._opening, remote_party=to, flow=attempt.hop))
        if not (fork := self._forks[tag]).accepted:
            fork.dialog.routes = items(response, "Record-Route")[::-1]
            fork.dialog.refresh_target(response)
        return fork

    def _provisional(self, response: Response, attempt: ClientTransaction) -> None:
        if not (fork := self._fork(response, attempt)):
            return
        if "100rel" in options(response, "Require") and (order := number(response, "RSeq")):
            if fork.last_reliable not in (None, order - 1) or self._pracks >= _MAX_PRACKS:
                return  # a repeat, or out of turn (RFC 3262, 4)
            fork.last_reliable, self._pracks = order, self._pracks + 1
            receipt = {"RAck": f"{order} {attempt.request.cseq.sequence} INVITE"}
            self._request("PRACK", lambda _: None, lambda _: receipt, dialog=fork.dialog).start()
        if (answer := bodies.description(response)) and answer != fork.answer and not self.ended:
            with contextlib.suppress(SdpError):  # the 200, or another fork, may do better
                route = self._media.accept(answer)
                fork.answer, self.dialog, self._offering = answer, fork.dialog, False
                self._connect(route)

    def _answered(self, response: Response, attempt: ClientTransaction) -> None:
        if self.confirmed:
            return self._stray(response, attempt)
        if not (fork := self._fork(response, attempt)):
            return None
        settled = fork.last_reliable and fork.answer and self.dialog is fork.dialog and self._route
        self.dialog, self.confirmed, self._offering = fork.dialog, True, False
        fork.accepted = True
        self._send_ack(self.dialog, attempt.request)
        if self.ended:  # the answer crossed our CANCEL
            self._owes_bye = True
            return self._bye()
        self._note_abilities(response)
        self._asserted = None  # whoever has answered is the first party
        self._note_identity(response, attempt.hop)
        self._timer.accept(response)
        answer, self._route = bodies.description(response), None
        if settled and answer in (b"", fork.answer):  # an UPDATE may have come since
            return self._connect(settled)
        return self._take_answer(answer or fork.answer)

    def _stray(self, response: Response, attempt: ClientTransaction) -> None:
        """Acknowledges a late 2xx. One from another phone gets a BYE too (13.2.2.4)."""
        if 200 <= response.code < 300 and (fork := self._fork(response, attempt)):
            self._send_ack(fork.dialog, attempt.request)
            if not fork.accepted:
                fork.accepted = True
                self._request("BYE", lambda _: None, dialog=fork.dialog).start()

    def _connect(self, route: Route) -> None:
        if not self.confirmed:
            self._route, route = route, msgspec.structs.replace(route, early=True)
        super()._connect(route)

    def _fail(self, response: Response) -> None:
        self._sender, self._route, self.dialog = None, None, self._opening
        self._forks.clear()
        if not self.ended:
            if self.on_refusal(response):
                return
            unanswered = isinstance(response, Unanswered)
            refusal = Outcome.of(response.code, response.phrase)
            self._end(*(Outcome("failed", response.phrase) if unanswered else refusal))
        self._close()
