"""Sends requests within a dialog (RFC 3261 12.2.1)."""

import weakref
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from sipmessage import Request

from trunkline.gateway.sip.interfaces import Hop
from trunkline.gateway.sip.profile import Profile
from trunkline.gateway.sip.request_sender import RequestSender, in_order
from trunkline.gateway.sip.sessions.dialog import Dialog
from trunkline.gateway.sip.syntax import messages
from trunkline.gateway.sip.transactions import Deliver, Stack


class SessionOwner(Stack, Protocol):
    """The user agent, as a session uses it."""

    when_sure: Callable[[Callable[[], None]], None]

    def forget(self, session: Any, moved: bool = False) -> None: ...


class DialogClient:
    """The part of a session that builds, routes and signs its requests."""

    def __init__(self, stack: SessionOwner, dialog: Dialog, profile: Profile) -> None:
        self.dialog, self.profile = dialog, profile
        self._stack, self._first_hop = stack, dialog.flow
        self._senders = weakref.WeakSet[RequestSender]()
        self._silenced = False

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
            return hop.address.host == self._first_hop.address.host or self.profile.owns(
                hop.address.host
            )

        request = RequestSender(self._stack, within.next_hop(), build, deliver, credentials)
        request.trusts = trusts  # the peer can name any host as its Contact
        self._senders.add(request)
        if self._silenced:
            request.give_up()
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
        if to.flow and (to.reopens or stack.network.is_open(to.flow)):
            send(to.flow)
        else:
            locate(to.target, lambda hops: send(in_order(stack, hops, to)[0]), lambda cause: None)

    def _silence(self) -> None:
        """Sends no more requests, nor repeats of those under way."""
        self._silenced = True
        for sender in list(self._senders):
            sender.give_up()

    def _contact(self, hop: Hop) -> str:
        return self.dialog.contact(self._stack.network.own_address(hop), hop)

    def _via(self, hop: Hop, seed: str | None = None) -> str:
        return messages.new_via(hop.transport, self._stack.network.own_address(hop), seed)
