"""Sorts each message to its transaction or session, and answers the rest (RFC 3261 8)."""

import contextlib
import logging
import math
import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, MutableMapping
from types import MappingProxyType
from typing import NamedTuple, TypeVar

from cachetools import TTLCache
from sipmessage import Request

from trunkline.common.network import Address
from trunkline.common.rate_limit import TokenBucket
from trunkline.gateway.sip.interfaces import Clock, Failed, Hop, Network
from trunkline.gateway.sip.profile import Profile
from trunkline.gateway.sip.sessions.inbound import RETRY_AFTER, Inbound
from trunkline.gateway.sip.sessions.invite_usage import warning
from trunkline.gateway.sip.sessions.outbound import Invitation, Outbound
from trunkline.gateway.sip.sessions.session import Session, while_moving
from trunkline.gateway.sip.sessions.session_timer import LEAST_S, SessionTimer
from trunkline.gateway.sip.syntax import bodies, messages
from trunkline.gateway.sip.syntax.fields import Uri, Via, items
from trunkline.gateway.sip.syntax.messages import MatchKeys
from trunkline.gateway.sip.syntax.replaces import Replaces
from trunkline.gateway.sip.syntax.sdp import SdpError
from trunkline.gateway.sip.transactions import ClientTransaction, Deliver, ServerTransaction

log = logging.getLogger(__name__)

MAX_TRANSACTIONS = 40_000
_USUAL_BYTES = 4096  # a larger request counts as several
MAX_HALF_OPEN = 2000
_FAILED_HOP_S = 120
_MOVED_S = 120  # outlasts any request that the peer began before it learned of the move
_KNOWN = {"REGISTER", "SUBSCRIBE", "MESSAGE", "PUBLISH"}
_CALL_ID = re.compile(rb"\r\nCall-ID: ([^\r]*)")
_Call = TypeVar("_Call", bound=Session)


class StatelessResponse(NamedTuple):
    """A response of which nothing is remembered (8.2.7), so that no flood can fill the memory."""

    code: int
    headers: Mapping[str, str | list[str]] = MappingProxyType({})


class UserAgent:
    """The SIP stack's core: every transaction and session, and the limits on them."""

    def __init__(self, clock: Clock, network: Network, calls_per_s: float = 500) -> None:
        self.clock, self.network = clock, network
        self.admit: Callable[[Request, Hop], Profile | StatelessResponse] = lambda *_: Profile()
        self.on_call: Callable[[Inbound], None] = lambda session: session.refuse(404)
        self.may_replace: Callable[[Session, Profile, Hop], bool] = lambda *_: False
        self.available: Callable[[], bool] = lambda: True
        self.when_sure: Callable[[Callable[[], None]], None] = lambda step: step()
        """Runs each step that could harm a call that another gateway has claimed meanwhile."""
        self.pass_on: Callable[[bytes, Hop], bool] = lambda data, source: False
        """Gives a message of an unknown call to the process that had our port, if there is one."""
        self.claiming_until_s = -math.inf
        """Until then, an unknown dialog may be one that we are about to resume."""
        self.dropped: Counter[str] = Counter()
        self.sessions: dict[str, list[Session]] = {}  # by Call-ID: we may be both ends
        self.failed_hops: MutableMapping[Hop, bool] = TTLCache(4096, _FAILED_HOP_S, clock.time)
        self._moved = TTLCache[tuple[str, str], bool](MAX_TRANSACTIONS, _MOVED_S, clock.time)
        self._pace = TokenBucket(calls_per_s, max(calls_per_s, 1))
        self._held = 0
        self._half_open: set[Session] = set()
        self._server: dict[Hashable, ServerTransaction] = {}
        self._client: dict[tuple[str, str], ClientTransaction] = {}
        self._new_calls: dict[tuple[str, str, int], ServerTransaction] = {}

    @property
    def idle(self) -> bool:
        return not (self.sessions or self._server or self._client or self._new_calls)

    def flows(self) -> set[Hop]:
        return {session.dialog.flow for each in self.sessions.values() for session in each}

    def dial(self, invitation: Invitation) -> Outbound:
        """Makes a session to call out with. Give it its listener, and then `start` it."""
        return self.adopt(Outbound(self, invitation))

    def adopt(self, session: _Call) -> _Call:
        self.sessions.setdefault(session.dialog.call_id, []).append(session)
        self._moved.pop(session.key, None)
        return session

    def start(self, request: Request, hop: Hop, deliver: Deliver) -> ClientTransaction:
        key = (Via.parse(request.headers["Via"]).parameters["branch"], request.method)

        def forget() -> None:
            del self._client[key]

        self._client[key] = ClientTransaction(request, hop, self, forget, deliver)
        return self._client[key]

    def send(self, data: bytes, hop: Hop, failed: Failed | None = None) -> None:
        if found := _CALL_ID.search(data):
            self._trace(found[1].decode(errors=messages.RAW), "out", data, hop)
        self.network.send(data, hop, failed)

    def forget(self, session: Session, moved: bool = False) -> None:
        if moved:
            self._moved[session.key] = True
        if session in (each := self.sessions.get(session.key[0], [])):
            each.remove(session)
            if not each:
                del self.sessions[session.key[0]]
            self._half_open.discard(session)
            session.on_forgotten()

    def receive(self, data: bytes, source: Hop) -> None:
        if not data.strip(b"\r\n\0 "):
            return  # a keep-alive
        message, peer = None, None
        try:
            message = messages.parse(data)
            if isinstance(message, Request):
                peer = messages.note_source(message, source)
            keys = messages.check(message)
        except messages.TooLargeError:
            self.refuse_unread(data, source, 513)
            return
        except ValueError as error:
            self.dropped["sip_malformed"] += 1
            log.debug("Malformed SIP from %s: %s", source, error)
            if peer and isinstance(message, Request):
                self._reply(message, peer, StatelessResponse(400), str(error))
            return
        self._trace(keys.call_id, "in", data, source)
        if isinstance(message, Request):
            if not (self._foreign(keys) and self.pass_on(data, source)):
                self._request(message, keys, peer or source, data)
        elif client := self._client.get((keys.via.parameters.get("branch", ""), keys.method)):
            client.receive(message)
        elif not self.pass_on(data, source):
            self.dropped["sip_stray"] += 1

    def refuse_unread(self, start: bytes, source: Hop, code: int) -> None:
        self.dropped["sip_too_large" if code == 513 else "sip_malformed"] += 1
        with contextlib.suppress(ValueError):
            if isinstance(message := messages.parse(messages.outline(start)), Request):
                self._reply(message, messages.note_source(message, source), StatelessResponse(code))

    def _trace(self, call_id: str, direction: str, data: bytes, hop: Hop) -> None:
        for session in self.sessions.get(call_id, ()):
            session.ladder.note(direction, data, hop)

    def _reply(
        self, request: Request, peer: Hop, reply: StatelessResponse, phrase: str | None = None
    ) -> None:
        if request.method != "ACK":
            tagged = re.search(r";\s*tag\s*=", request.headers.get("To") or ";tag=", re.I)
            tag = None if tagged else messages.new_token(request.headers["Via"])
            response = messages.response_to(request, reply.code, tag, reply.headers, phrase=phrase)
            self.send(messages.encode(response), peer)

    def _foreign(self, keys: MatchKeys) -> bool:
        """Whether a request goes on with a call of which we have no session or transaction."""
        if keys.call_id in self.sessions or not (keys.recipient.tag or keys.method == "CANCEL"):
            return False
        return all((_branch(keys), each) not in self._server for each in ("INVITE", keys.method))

    def _request(self, request: Request, keys: MatchKeys, peer: Hop, data: bytes) -> None:
        branch = _branch(keys)
        key, invite = (branch, request.method), self._server.get((branch, "INVITE"))
        session = self._session(keys.call_id, keys.recipient.tag, keys.sender.tag)
        if request.method == "ACK":
            if invite and invite.code >= 300:
                invite.acknowledge()
            elif session:
                session.receive_ack(request, keys)
                if session.confirmed:
                    self._half_open.discard(session)
        elif repeated := self._server.get(key):
            repeated.resend()
        elif request.method == "CANCEL" and invite:
            transaction = self._open(key, request, keys, peer, len(data))
            transaction.tag = invite.tag
            transaction.respond(200)
            if invite.on_cancel:
                invite.on_cancel()
        elif request.method == "INVITE" and not keys.recipient.tag:
            self._new_call(key, request, keys, peer, data)
        elif reply := _fault(request, peer) or (None if session else self._outside(request, keys)):
            self._reply(request, peer, reply)
        elif self._held >= MAX_TRANSACTIONS and not _ends(session, keys):
            self._overloaded(request, peer, "sip_overload")
        elif session:
            transaction = self._open(key, request, keys, peer, len(data))
            self.when_sure(lambda: session.receive(transaction))

    def _outside(self, request: Request, keys: MatchKeys) -> StatelessResponse:
        """The response to a request that belongs to no call."""
        if request.method == "OPTIONS" and not keys.recipient.tag:
            return StatelessResponse(200 if self.available() else 503, messages.CAPABILITIES)
        claiming = self.clock.time() < self.claiming_until_s and request.method != "BYE"
        if keys.recipient.tag and (claiming or (keys.call_id, keys.recipient.tag) in self._moved):
            return StatelessResponse(*while_moving(request.method))
        return StatelessResponse(
            403 if request.method == "REFER" and not keys.recipient.tag else 481
        )

    def _new_call(
        self, key: Hashable, request: Request, keys: MatchKeys, peer: Hop, data: bytes
    ) -> None:
        if isinstance(profile := self.admit(request, peer), StatelessResponse):
            return self._reply(request, peer, profile)
        if reply := _fault(request, peer):
            return self._reply(request, peer, reply)
        if SessionTimer.too_short(request):
            return self._reply(request, peer, StatelessResponse(422, {"Min-SE": str(LEAST_S)}))
        if (earlier := self._new_calls.get(_call_key(keys))) and earlier.code < 300:
            return self._reply(request, peer, StatelessResponse(482))  # by a second path (8.2.2.2)
        if isinstance(old := self._replaced(request, profile, peer), StatelessResponse):
            return self._reply(request, peer, old)
        if len(self._half_open) >= MAX_HALF_OPEN:
            return self._overloaded(request, peer, "sip_half_open")
        if self._held >= 0.75 * MAX_TRANSACTIONS:  # the rest is for the calls under way
            return self._overloaded(request, peer, "sip_overload")
        if not self._pace.take(self.clock.time()):
            return self._overloaded(request, peer, "sip_too_fast")
        self._new_calls[_call_key(keys)] = invite = self._open(key, request, keys, peer, len(data))
        try:
            session = Inbound(self, invite, profile)
        except SdpError as error:
            log.info("Refused a call from %s with 488: %s", peer, error)
            return invite.respond(488, warning(error))
        self.sessions.setdefault(keys.call_id, []).append(session)
        self._half_open.add(session)
        session.ladder = old.ladder if old else session.ladder
        session.ladder.note("in", data, peer)
        invite.respond(100)
        return old.on_replace(session) if old else self.on_call(session)

    def _replaced(
        self, invite: Request, profile: Profile, peer: Hop
    ) -> Session | StatelessResponse | None:
        """The session whose place an INVITE is to take, or why it may not (RFC 3891, 3)."""
        if not (headers := invite.headers.getlist("Replaces")):
            return None
        try:
            named = Replaces.parse(",".join(headers))
        except ValueError:
            return StatelessResponse(400)
        old = self._session(named.call_id, named.to_tag, named.from_tag)
        if not old and named.from_tag == "0":  # which also stands for no tag (6.1)
            old = self._session(named.call_id, named.to_tag, "")
        if not old:
            return StatelessResponse(481)
        if not self.may_replace(old, profile, peer):
            return StatelessResponse(403)
        if old.ended:
            return StatelessResponse(603)
        if old.answered if isinstance(old, Inbound) else old.confirmed:
            return StatelessResponse(486) if named.early_only else old
        return old if isinstance(old, Outbound) else StatelessResponse(481)

    def _overloaded(self, request: Request, peer: Hop, counter: str) -> None:
        self.dropped[counter] += 1
        self._reply(request, peer, StatelessResponse(503, RETRY_AFTER))

    def _open(
        self, key: Hashable, request: Request, keys: MatchKeys, peer: Hop, size: int
    ) -> ServerTransaction:
        weight = 1 + size // _USUAL_BYTES
        self._held += weight

        def forget() -> None:
            self._held -= weight
            if self._new_calls.get(_call_key(keys)) is self._server.pop(key):
                del self._new_calls[_call_key(keys)]

        def send(data: bytes) -> None:
            if self.network.is_open(peer):
                return self.send(data, peer)
            host, port = keys.via.sent_by  # the connection has closed, so we open one (18.2.2)
            name = host if peer.transport == "tls" else ""
            return self.send(data, Hop(peer.transport, Address(peer.address.host, port), name))

        self._server[key] = ServerTransaction(request, keys, peer, self.clock, send, forget)
        return self._server[key]

    def _session(self, call_id: str, local_tag: str, remote_tag: str) -> Session | None:
        for session in self.sessions.get(call_id, ()):
            if session.key[1] == local_tag and session.knows(remote_tag):
                return session
        return None


def _fault(request: Request, peer: Hop) -> StatelessResponse | None:
    """The checks of 8.2.1 to 8.2.3."""
    if request.method not in messages.METHODS:
        return StatelessResponse(405 if request.method in _KNOWN else 501, messages.CAPABILITIES)
    if request.method == "CANCEL":
        return StatelessResponse(481)
    scheme = Uri.parse(str(request.uri)).scheme
    if scheme not in ("sip", "tel") and (scheme, peer.transport) != ("sips", "tls"):
        return StatelessResponse(416)
    if unknown := [n for n in items(request, "Require") if n.lower() not in messages.EXTENSIONS]:
        return StatelessResponse(420, {"Unsupported": ", ".join(unknown)})
    if request.method in ("INVITE", "UPDATE") and not bodies.readable(request):
        return StatelessResponse(415, {**messages.CAPABILITIES, "Accept-Encoding": "identity"})
    return None


def _ends(session: Session | None, keys: MatchKeys) -> bool:
    """Whether it is the one BYE that ends the call, for which there is always room."""
    if not session or session.ended:
        return False
    return keys.method == "BYE" and keys.sequence >= session.dialog.remote_sequence


def _branch(keys: MatchKeys) -> Hashable:
    """Call-ID and CSeq keep RFC 2543's requests apart, which have no unique branch (17.2.3)."""
    return keys.via.parameters.get("branch"), keys.via.sent_by, keys.call_id, keys.sequence


def _call_key(keys: MatchKeys) -> tuple[str, str, int]:
    return keys.call_id, keys.sender.tag, keys.sequence
