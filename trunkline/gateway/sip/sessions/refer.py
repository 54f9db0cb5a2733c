"""Follows one REFER to its single outcome (RFC 3515, RFC 5589)."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from sipmessage import Request, Response

from trunkline.gateway.sip.interfaces import Clock
from trunkline.gateway.sip.syntax import bodies
from trunkline.gateway.sip.syntax.fields import parameters
from trunkline.gateway.sip.transactions import Unanswered

GRACE_S = 2.0
"""How long the last NOTIFY may come after the BYE, or after the end of its subscription."""


class Outcome(NamedTuple):
    """How a call that we placed or asked for turned out."""

    name: str
    detail: str = ""

    @classmethod
    def of(cls, code: int, phrase: str) -> "Outcome":
        name = "answered" if code < 300 else _OUTCOMES.get(code, "rejected")
        return cls(name, f"{code} {phrase}".strip())


_OUTCOMES = {408: "no_answer", 480: "no_answer", 487: "no_answer", 486: "busy", 600: "busy"}


class Referral:
    """One REFER and its subscription. `done` is called exactly once."""

    def __init__(self, clock: Clock, limit_s: float, done: Callable[[Outcome], None]) -> None:
        self.pending, self._failed = True, False
        self.subscribed = False
        self.sequences: set[str] = set()  # of each attempt at the REFER
        self._clock, self._done = clock, done
        late = Outcome("no_answer", f"no outcome was reported within {limit_s:g} s")
        self._timers = [clock.call_later(limit_s, lambda: self._finish(late))]

    def responded(self, response: Response) -> None:
        self.subscribed = self.pending and 200 <= response.code < 300
        if isinstance(response, Unanswered):
            self._finish(Outcome("failed", response.phrase))
        elif response.code >= 300:
            refusal = f"the REFER got {response.code} {response.phrase.strip()}"
            self._finish(Outcome("failed", refusal))

    def notified(self, request: Request) -> bool:
        """Returns whether it reports a success after a failure has been reported."""
        if (status := bodies.status(request)) and status[0] >= 200:
            self.subscribed = False
            self._finish(Outcome.of(*status))
            return status[0] < 300 and self._failed
        if (request.headers.get("Subscription-State") or "").lower().startswith("terminated"):
            self.subscribed = False
            self.wind_up("the far end stopped reporting before anyone answered")
        return False

    def wind_up(self, cause: str) -> None:
        if self.pending and len(self._timers) == 1:
            outcome = Outcome("unconfirmed", cause)
            self._timers.append(self._clock.call_later(GRACE_S, lambda: self._finish(outcome)))

    def _finish(self, outcome: Outcome) -> None:
        if self.pending:
            self.pending, self._failed = False, outcome.name != "answered"
            for timer in self._timers:
                timer.cancel()
            self._done(outcome)


def notify(referrals: Sequence[Referral], request: Request) -> bool:
    """Gives a NOTIFY to its referral. The first REFER's may have no id (2.4.6)."""
    if which := parameters(request.headers.get("Event")).get("id"):
        return any(each.notified(request) for each in referrals if which in each.sequences)
    return next((each for each in referrals if each.subscribed), referrals[-1]).notified(request)
