"""A session that another gateway had, and the re-INVITE that brings it here."""

from collections.abc import Callable
from dataclasses import replace

import msgspec
from sipmessage import Response

from trunkline.common.network import Address, as_ip, is_private
from trunkline.gateway.sip.interfaces import DEFAULT_PORTS, Hop, NoTimer, Target, Timer
from trunkline.gateway.sip.profile import Profile
from trunkline.gateway.sip.request_sender import RequestSender
from trunkline.gateway.sip.sessions.saved import SavedSession
from trunkline.gateway.sip.sessions.session import Session, SessionOwner
from trunkline.gateway.sip.syntax import bodies
from trunkline.gateway.sip.transactions import Unanswered
from trunkline.media.control import Route

RESUME_S = 8  # over UDP, five tries
STRIDE = 10_000
"""The CSeq numbers and SDP versions that each of a call's gateways has to itself."""


class Resumed(Session):
    """A saved session, which takes no offers until it is started.

    `move` rises with each claim of the call. Its numbers are then above all that went before,
    however old `saved` is, and the peer refuses a former gateway's requests (RFC 3261 12.2.2).
    """

    def __init__(
        self,
        stack: SessionOwner,
        saved: SavedSession,
        profile: Profile,
        server: Target | None,
        move: int,
        exact: bool = False,
    ) -> None:
        """`server` is the trunk's. `exact` says that no SDP can have been sent since `saved`."""
        headers = {name: v for name, v in profile.headers.items() if name in saved.trunk_headers}
        credentials = profile.credentials if saved.signs else None
        dialog = saved.dialog.restored()
        super().__init__(stack, dialog, replace(profile, credentials=credentials, headers=headers))
        dialog.local_sequence = max(dialog.local_sequence, move * STRIDE)
        self._media.restore(saved.media, least_version=0 if exact else move * STRIDE)
        self._timer.restore(saved.timer)
        self.far_end, self._asserted = saved.far_end.restored()
        self._first_hop, self._placed = saved.first_hop, saved.placed
        self.likely_codec = saved.media.codec
        self.confirmed = self.suspended = self._moving = True
        self._failed: Callable[[str], None] = lambda cause: None
        self._limit: Timer = NoTimer()
        self._reinvite: RequestSender | None = None
        if dialog.flow.reliable and not stack.network.is_open(dialog.flow):
            self._find_way_back(server)

    @property
    def steady(self) -> bool:
        return super().steady and not self._moving

    def keep_key(self, key: bytes) -> None:
        """For the gateway that still has the stream: some peers never take another key."""
        self._media.keep_key(key)

    def start(self, rtp_port: int, failed: Callable[[str], None]) -> None:
        """Sends the re-INVITE. `Connected` or `Ended` follows, or else `failed` is told why."""
        if not self.ended:
            self._media.port, self._failed, self.suspended = rtp_port, failed, False
            late = f"the peer did not take the re-INVITE within {RESUME_S} s"
            self._limit = self._stack.clock.call_later(RESUME_S, lambda: self._fail(late))
            self._offer()

    def _find_way_back(self, server: Target | None) -> None:
        """Chooses a connection to open, in place of the one that was the old gateway's."""
        dialog, to = self.dialog, self.dialog.next_hop()
        if not (flow := to.flow):
            return
        host, port = flow.address
        at_server = server is not None and server.transport == flow.transport
        at_server = at_server and self.profile.owns(host)
        server_port = server and (server.port or DEFAULT_PORTS[server.transport])
        dialled = self._placed and flow == self._first_hop
        if dialog.reopens or dialled or flow.name or (at_server and port == server_port):
            dialog.reopens = True  # we opened it, so something listens there
        elif as_ip(to.target.host):
            if not is_private(to.target.host) or is_private(host):  # else it is behind a NAT
                host = to.target.host
            address = Address(host, to.target.port or DEFAULT_PORTS[flow.transport])
            if address == flow.address and dialog.listening_port and not dialog.routes:
                address = Address(host, dialog.listening_port)
            # A carrier's certificate has its name, and seldom the address in its Contact.
            name = server.host if server and at_server and flow.transport == "tls" else ""
            dialog.flow, dialog.reopens = Hop(flow.transport, address, name), True

    def _offer(self) -> None:
        if self._moving and (self._invite or self._offering):
            self._retry_after_glare(self._offer)
        elif self._moving:
            # Even on hold it offers sendrecv, and leaves the hold to the peer (RFC 6337, 5.3).
            self._reinvite = self._change("INVITE", self._media.offer(), self._responded)
            self._reinvite.start()

    def _responded(self, response: Response) -> None:
        code, attempt = response.code, self._reinvite and self._reinvite.attempt
        if self.ended or (code >= 300 and not self._moving):
            return
        if code < 300:
            if attempt and attempt.hop.reliable and self.dialog.flow != attempt.hop:
                self.dialog.flow, self.dialog.reopens = attempt.hop, True
            self._note_abilities(response)
            self._timer.accept(response)
            self._take_answer(bodies.description(response))
        elif code == 481:  # it has hung up, and its BYE went to the old gateway
            self._end("remote_hangup")
            self._close()
        elif code == 422 and self._timer.raise_to(response):
            self._offer()
        elif code == 491 or (code == 500 and response.headers.get("Retry-After")):
            self._retry_after_glare(self._offer)
        elif isinstance(response, Unanswered):
            self._fail(response.phrase)
        else:
            self._timer.accept(response)
            self._fail(f"the re-INVITE got {code} {response.phrase.strip()}")

    def _fail(self, cause: str) -> None:
        self._stop_moving()
        if self._reinvite:
            self._reinvite.give_up()
        self._failed(cause)

    def _stop_moving(self) -> None:
        if self._moving:
            self._moving = False
            self._limit.cancel()
            self._retry.cancel()

    def _connect(self, route: Route) -> None:
        self._stop_moving()  # an offer of the peer's own does as well as ours
        super()._connect(msgspec.structs.replace(route, moved=True))

    def _end(self, reason: str, detail: str = "") -> bool:
        if self._moving and self._reinvite:
            self._reinvite.give_up()
        self._stop_moving()
        return super()._end(reason, detail)
