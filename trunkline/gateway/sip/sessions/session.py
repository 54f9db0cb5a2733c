"""One SIP call: sorts the requests in its dialog, and transfers it or lets it go."""

from collections import deque
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from trunkline.gateway.sip.interfaces import Hop
from trunkline.gateway.sip.ladder import Ladder
from trunkline.gateway.sip.profile import Profile
from trunkline.gateway.sip.sessions.dialog import Dialog
from trunkline.gateway.sip.sessions.dialog_client import SessionOwner
from trunkline.gateway.sip.sessions.events import Connected, Ended, Event, InfoDtmf
from trunkline.gateway.sip.sessions.invite_usage import InviteUsage
from trunkline.gateway.sip.sessions.refer import GRACE_S, Outcome, Referral, notify
from trunkline.gateway.sip.sessions.saved import SavedDialog, SavedParty, SavedSession
from trunkline.gateway.sip.sessions.transferee import IncomingRefer
from trunkline.gateway.sip.syntax import bodies, messages
from trunkline.gateway.sip.syntax.fields import Party
from trunkline.gateway.sip.transactions import Deliver, ServerTransaction

if TYPE_CHECKING:
    from trunkline.gateway.sip.sessions.inbound import Inbound

__all__ = ["Connected", "Ended", "Event", "InfoDtmf", "Session", "SessionOwner", "while_moving"]


class Session(InviteUsage):
    """One SIP call, in either direction. `listener` gets its events."""

    def __init__(self, stack: SessionOwner, dialog: Dialog, profile: Profile) -> None:
        super().__init__(stack, dialog, profile)
        self.detach()
        self.ladder = Ladder(stack.clock)
        self.key = (dialog.call_id, Party.parse(dialog.local_party).tag)
        self._referrals: deque[Referral] = deque(maxlen=8)
        self._over = False

    def detach(self) -> None:
        """Leaves it with nobody to tell, as when it is new."""
        self.listener = lambda event: None
        self.on_new_party = self.on_change = lambda: None
        self.on_forgotten: Callable[[], None] = lambda: None
        self.on_transfer: Callable[[IncomingRefer], None] = lambda refer: refer.refuse(403)
        self.on_replace: Callable[[Inbound], None] = lambda successor: successor.refuse(403)

    @property
    def steady(self) -> bool:
        """Whether it is up, with no offer or REFER under way."""
        busy = self._invite or self._offering or any(each.pending for each in self._referrals)
        return self.confirmed and not (self.ended or busy)

    @property
    def resumable(self) -> bool:
        """Whether its dialog and media are settled, so that it can be `saved`."""
        return self.confirmed

    def knows(self, remote_tag: str) -> bool:
        return Party.parse(self.dialog.remote_party).tag == remote_tag

    def saved(self) -> SavedSession:
        """What another gateway needs to go on with it."""
        return SavedSession(
            dialog=SavedDialog.of(self.dialog),
            media=self._media.saved(),
            timer=self._timer.saved(),
            far_end=SavedParty.of(self.far_end, self._asserted),
            first_hop=self._first_hop,
            placed=self._placed,
            trunk=self.profile.trunk,
            signs=self.profile.credentials is not None,
            trunk_headers=tuple(self.profile.headers),
        )

    def let_go(self) -> None:
        """Ends it without a word to the peer, whose call goes on at another gateway."""
        self._silence()
        if self._invite:
            self._invite.acknowledge()
        self._invite, self._owes_bye = None, False
        self._end("moved")
        self._stack.forget(self, moved=True)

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
        if self._silenced or (self.suspended and method in ("INVITE", "UPDATE", "REFER")):
            return transaction.respond(*while_moving(method))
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

    def _end(self, reason: str, detail: str = "") -> bool:
        for referral in self._referrals:
            referral.wind_up("the call ended before an outcome was reported")
        return super()._end(reason, detail)

    def _close(self) -> None:
        self._over = True
        self._release()

    def _release(self) -> None:
        if self._over and not any(referral.pending for referral in self._referrals):
            self._stack.forget(self)


def while_moving(method: str) -> tuple[int, Mapping[str, str]]:
    """The response in a dialog that another gateway has or may get. A 481 would end it."""
    if method in ("BYE", "OPTIONS"):
        return 200, {}
    return (491, {}) if method in ("INVITE", "UPDATE") else (500, {"Retry-After": "1"})
