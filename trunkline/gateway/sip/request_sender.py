"""Gets one request answered: tries each server in turn (RFC 3263 4.3) and meets its challenges."""

from collections.abc import Callable

from sipmessage import Request, Response

from trunkline.gateway.sip import digest
from trunkline.gateway.sip.interfaces import Hop, NextHop, NoTimer, Timer
from trunkline.gateway.sip.transactions import ClientTransaction, Deliver, Stack, Unanswered

FAILOVER_S = 4.0
"""How long a silent server is waited for while there is another to try."""


class RequestSender:
    """Sends one request. `build` makes it afresh for each attempt, with a new branch and CSeq."""

    def __init__(
        self,
        stack: Stack,
        next_hop: NextHop,
        build: Callable[[Hop], Request],
        deliver: Deliver,
        credentials: digest.Credentials | None = None,
    ) -> None:
        self.attempt: ClientTransaction | None = None
        self.on_stray: Callable[[Response, ClientTransaction], None] = lambda *_: None
        """Gets what a server says after it has been given up on."""
        self.trusts: Callable[[Hop], bool] = lambda hop: True
        """Whether a hop's challenge is met."""
        self._stack, self._next_hop, self._build, self._deliver = stack, next_hop, build, deliver
        self._auth = digest.DigestClient(credentials)
        self._hops: list[Hop] = []
        self._located = self._cancelled = self._given_up = False
        self._failover_timer: Timer = NoTimer()

    def start(self, only: Hop | None = None) -> None:
        to = self._next_hop
        if self._given_up:
            return
        if only:
            self._located = True
            self._try(only)
        elif (flow := to.flow) and (to.reopens or self._stack.network.is_open(flow)):
            self._located = not flow.reliable
            self._try(flow)
        else:
            self._locate()

    def cancel(self) -> None:
        self._cancelled = True
        if self.attempt:
            self.attempt.cancel()

    def give_up(self) -> None:
        """Sends no more, but still delivers: a 2xx to an INVITE must be acknowledged."""
        self._cancelled = self._given_up = True
        if self.attempt:
            self.attempt.abandon(self.attempt.deliver)

    def abandon(self) -> None:
        """Sends no more, and delivers no more."""
        self._cancelled, self._deliver = True, lambda response: None
        if self.attempt:
            self.attempt.abandon(self._deliver)

    def _locate(self) -> None:
        self._located, target = True, self._next_hop.target
        self._stack.network.locate(target, self._found, lambda why: self._deliver(Unanswered(why)))

    def _found(self, hops: list[Hop]) -> None:
        if self._cancelled:
            return self._deliver(Unanswered("cancelled"))
        first, *self._hops = in_order(self._stack, hops, self._next_hop)
        return self._try(first)

    def _try(self, hop: Hop) -> None:
        request = self._build(hop)
        self._auth.sign(request)
        self.attempt = self._stack.start(request, hop, self._receive)
        if self._hops:
            self._failover_timer = self._stack.clock.call_later(FAILOVER_S, self._give_up_on_hop)

    def _give_up_on_hop(self) -> None:
        if (attempt := self.attempt) and not self._cancelled:
            attempt.abandon(lambda response: self.on_stray(response, attempt))
            self._fail_over(attempt.hop)

    def _fail_over(self, hop: Hop) -> None:
        self._stack.failed_hops[hop] = True
        self._auth.forget()
        self._try(self._hops.pop(0))

    def _receive(self, response: Response) -> None:
        attempt = self.attempt
        assert attempt
        self._failover_timer.cancel()
        hop, unanswered = attempt.hop, isinstance(response, Unanswered)
        if response.code >= 300:  # a proxy may still forward another fork's 2xx (16.7)
            attempt.deliver = lambda late: self.on_stray(late, attempt)
        if self._cancelled:
            self._deliver(response)
        elif (unanswered or response.code == 503) and self._hops:
            self._fail_over(hop)
        elif unanswered and not self._located and not self._stack.network.is_open(hop):
            self._locate()
        elif response.code in (401, 407) and self.trusts(hop) and self._auth.learn(response):
            self._try(hop)
        else:
            self._deliver(response)


def in_order(stack: Stack, hops: list[Hop], next_hop: NextHop) -> list[Hop]:
    return sorted(hops, key=lambda hop: (hop != next_hop.familiar, hop in stack.failed_hops))
