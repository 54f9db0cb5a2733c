"""Transactions (RFC 3261 17, with RFC 6026's Accepted state)."""

from collections.abc import Callable, Mapping, MutableMapping
from typing import Protocol

from sipmessage import Request, Response

from trunkline.gateway.sip.interfaces import Clock, Failed, Hop, Network, NoTimer, Timer
from trunkline.gateway.sip.syntax import messages
from trunkline.gateway.sip.syntax.messages import MatchKeys

T1_S, T2_S = 0.5, 4.0
TIMEOUT_S = 64 * T1_S


class Unanswered(Response):
    """Stands in for a response that never came (8.1.3.1). Its phrase is the cause."""

    def __init__(self, cause: str) -> None:
        super().__init__(408, cause)


Deliver = Callable[[Response], None]


class Stack(Protocol):
    """The user agent, as those who send requests use it."""

    clock: Clock
    network: Network
    failed_hops: MutableMapping[Hop, bool]  # which are tried last for a while

    def send(self, data: bytes, hop: Hop, failed: Failed | None = None) -> None: ...

    def start(self, request: Request, hop: Hop, deliver: Deliver) -> "ClientTransaction": ...


class Retransmitter:
    """Sends now and again at doubling intervals, until it is stopped or 64*T1 have passed.

    Without `cap_s` it sends only once, which is enough on a reliable transport.
    """

    def __init__(
        self,
        clock: Clock,
        send: Callable[[], None],
        cap_s: float | None,
        timed_out: Callable[[], None],
    ) -> None:
        self.interval_s = T1_S
        self._clock, self._send, self._cap_s, self._timed_out = clock, send, cap_s, timed_out
        self._limit = clock.call_later(TIMEOUT_S, self._expire)
        self._next: Timer = NoTimer()
        self._repeat()

    def stop(self) -> None:
        self._next.cancel()
        self._limit.cancel()

    def mute(self) -> None:
        self._next.cancel()

    def _repeat(self) -> None:
        if self._cap_s:
            self._next = self._clock.call_later(self.interval_s, self._repeat)
            self.interval_s = min(2 * self.interval_s, self._cap_s)
        self._send()

    def _expire(self) -> None:
        self.stop()
        self._timed_out()


class ServerTransaction:
    """A request that we have received, and its responses."""

    def __init__(
        self,
        request: Request,
        keys: MatchKeys,
        peer: Hop,
        clock: Clock,
        send: Callable[[bytes], None],
        forget: Callable[[], None],
    ) -> None:
        self.request, self.keys, self.peer = request, keys, peer
        self.tag = keys.recipient.tag or messages.new_token()
        self.code = 0
        self.on_cancel: Callable[[], None] | None = None
        self.on_no_ack: Callable[[], None] | None = None
        self._clock, self._send, self._forget = clock, send, forget
        self._last = b""
        self._retransmitter: Retransmitter | None = None

    @property
    def answered(self) -> bool:
        return self.code >= 200

    def respond(self, code: int, headers: Mapping[str, str] = {}, sdp: bytes = b"") -> None:
        """Sends a response, unless a final one has gone."""
        if self.answered:
            return
        tag = self.tag if code > 100 and not self.keys.recipient.tag else None
        self.code = code
        self._last = messages.encode(messages.response_to(self.request, code, tag, headers, sdp))
        self.stop_repeating()
        if self.answered and self.keys.method == "INVITE":  # timers G and H; for a 2xx, 13.3.1.4
            cap_s = None if self.peer.reliable and code >= 300 else T2_S
            self._retransmitter = Retransmitter(self._clock, self.resend, cap_s, self._no_ack)
        elif "RSeq" in headers:  # RFC 3262, 3
            self._retransmitter = Retransmitter(self._clock, self.resend, TIMEOUT_S, self._no_ack)
        else:
            self.resend()
        if self.answered:
            self.on_cancel = None
            self._clock.call_later(TIMEOUT_S, self._forget)  # absorbs repeats: timers J and L

    def resend(self) -> None:
        if self._last:
            self._send(self._last)

    def stop_repeating(self) -> None:
        if self._retransmitter:
            self._retransmitter.stop()

    def acknowledge(self) -> None:
        if self.answered:
            self.stop_repeating()
            self._last, self.on_no_ack = b"", None

    def _no_ack(self) -> None:
        if self.on_no_ack:
            self.on_no_ack()


class ClientTransaction:
    """A request of ours. `deliver` gets each 1xx, each 2xx to an INVITE, or one other final."""

    def __init__(
        self, request: Request, hop: Hop, stack: Stack, forget: Callable[[], None], deliver: Deliver
    ) -> None:
        self.request, self.hop, self.deliver = request, hop, deliver
        self.heard = False
        self._stack, self._forget = stack, forget
        self._invite = request.method == "INVITE"
        self._finished = self._cancelling = self._cancelled = False
        data = messages.encode(request)
        cap_s = TIMEOUT_S if self._invite else T2_S  # timers A and B, or E and F
        self._retransmitter = Retransmitter(
            stack.clock,
            lambda: stack.send(data, hop, self._unreachable),
            None if hop.reliable else cap_s,
            self._time_out,
        )

    def receive(self, response: Response) -> None:
        accepted = self._invite and 200 <= response.code < 300
        if self._invite and response.code >= 300:
            ack = messages.follow_up(self.request, "ACK", response.headers["To"])
            self._stack.send(messages.encode(ack), self.hop)
        if self._finished and not accepted:
            return
        self.heard = True
        if self._invite or response.code >= 200:
            self._retransmitter.stop()
        else:
            self._retransmitter.interval_s = T2_S
        if response.code >= 200 and not self._finished:
            self._finished = True
            self._stack.clock.call_later(TIMEOUT_S, self._forget)  # timers D, K and M
        if self._cancelling:
            self.cancel()
        self.deliver(response)

    def cancel(self) -> None:
        """Sends a CANCEL, once there has been a provisional response (9.1)."""
        self._cancelling = True
        if self._invite and self.heard and not (self._finished or self._cancelled):
            self._cancelled = True
            cancel = messages.follow_up(self.request, "CANCEL", self.request.headers["To"])
            self._stack.start(cancel, self.hop, lambda response: None)
            self._stack.clock.call_later(TIMEOUT_S, self._time_out)

    def abandon(self, deliver: Deliver) -> None:
        """Stops asking, but goes on listening in case the request did arrive."""
        self.deliver = deliver
        self._retransmitter.mute()
        self.cancel()

    def _unreachable(self, cause: str) -> None:
        if not self.heard:
            self._give_up(cause)

    def _time_out(self) -> None:
        self._give_up(f"no response from {self.hop}")

    def _give_up(self, cause: str) -> None:
        if not self._finished:
            self._finished = True
            self._retransmitter.stop()
            self._forget()
            self.deliver(Unanswered(cause))
