"""The called side of a call, up to its final response."""

import contextlib
import secrets

from trunkline.common.text import printable
from trunkline.gateway.sip.profile import Profile
from trunkline.gateway.sip.sessions.dialog import Dialog
from trunkline.gateway.sip.sessions.session import Session, SessionOwner
from trunkline.gateway.sip.syntax import bodies
from trunkline.gateway.sip.syntax.fields import Party, Uri, items, options
from trunkline.gateway.sip.syntax.identity import Identity
from trunkline.gateway.sip.transactions import ServerTransaction
from trunkline.media.control import Route

RETRY_AFTER = {"Retry-After": "1"}


class Inbound(Session):
    """The session of a call that came to us. Raises SdpError for an offer that cannot be met."""

    def __init__(self, stack: SessionOwner, invite: ServerTransaction, profile: Profile) -> None:
        request, keys = invite.request, invite.keys
        self.dialled = Uri.parse(str(request.uri))
        dialog = Dialog(
            keys.call_id,
            f"{request.headers['To']};tag={invite.tag}",
            request.headers["From"],
            f"sip:{invite.peer.address}",
            invite.peer,
            items(request, "Record-Route"),
            alias=keys.via.sent_by,
            secure=self.dialled.scheme == "sips",
            remote_sequence=keys.sequence,
        )
        dialog.refresh_target(request)
        super().__init__(stack, dialog, profile)
        self.far_end = Identity.of(request, profile.believes(invite.peer.address.host))
        self.caller, self._asserted = self.far_end.public, self.far_end.asserted
        self.callee = keys.recipient.uri
        offer = bodies.description(request)
        self.likely_codec = self._media.preview(offer) if offer else profile.codecs[0]
        self.request = request
        self._first = self._invite = invite
        self._ringing_number: int | None = None
        self._answer: tuple[dict[str, str], bytes] | None = None
        invite.on_cancel = lambda: self.refuse(487, "cancelled")
        invite.on_no_ack = lambda: self.refuse(504, "no_ack")

    @property
    def numbers(self) -> list[str]:
        """Every number that may be the dialled one. A registered trunk's URI may be our name."""
        numbers = [self.dialled.user, self.callee.user]
        with contextlib.suppress(ValueError):
            numbers += [Party.parse(p).uri.user for p in items(self.request, "P-Called-Party-ID")]
        return numbers

    @property
    def answered(self) -> bool:
        return self._first.code == 200

    @property
    def resumable(self) -> bool:
        """With an offer in the INVITE, that is before the 200 goes out."""
        return self.confirmed or bool(self._route)

    @property
    def headers(self) -> dict[str, str]:
        """The INVITE's headers, without its credentials or a private caller's identity."""
        headers = self.request.headers
        names = (name for name in headers.keys() if not name.lower().endswith("authorization"))  # noqa: SIM118
        shown = {printable(name): printable(", ".join(headers.getlist(name))) for name in names}
        return self.far_end.screen(shown)

    def ring(self) -> None:
        headers = {"Contact": self._contact(self._first.peer)}
        if "100rel" in options(self.request, "Require"):
            if not bodies.description(self.request):
                return  # it would have to carry an offer (RFC 3262, 5), which can wait for the 200
            self._ringing_number = 1 + secrets.randbits(30)
            headers |= {"Require": "100rel", "RSeq": str(self._ringing_number)}
        self._first.respond(180, headers)

    def prepare_answer(self, rtp_port: int) -> None:
        if not (self._first.answered or self._answer):
            self._media.port = rtp_port
            headers, description, self._route = self._negotiate(self._first)
            self._answer = headers, description

    def answer(self, rtp_port: int) -> Route | None:
        """Sends the 200, and returns where media may flow before the ACK makes it `Connected`."""
        self.prepare_answer(rtp_port)
        if self._first.answered or not self._answer:
            return None
        self._first.respond(200, *self._answer)
        return self._route

    def redirect(self, uri: str, reason: str) -> None:
        self._decline(302, {"Contact": f"<{uri}>"}, reason)

    def refuse(self, code: int, reason: str = "refused") -> None:
        self._decline(code, RETRY_AFTER if code == 503 else {}, reason)

    def _decline(self, code: int, headers: dict[str, str], reason: str) -> None:
        if not self._first.answered:
            self._first.on_no_ack = None
            self._first.respond(code, headers)
            self._end(reason)
            self._close()

    def let_go(self) -> None:
        self.refuse(503, "moved")  # or a caller whose 200 was never sent would ring on
        super().let_go()

    def hang_up(self, reason: str = "local_hangup", detail: str = "") -> None:
        self.refuse(503, reason)  # which tells a carrier to try its next gateway
        super().hang_up(reason, detail)

    def _receive_prack(self, transaction: ServerTransaction) -> None:
        wanted = [str(self._ringing_number), str(self._first.keys.sequence), "INVITE"]
        if (transaction.request.headers.get("RAck") or "").split() != wanted:
            return transaction.respond(481)
        if not self._first.answered:
            self._first.stop_repeating()
        return transaction.respond(200)
