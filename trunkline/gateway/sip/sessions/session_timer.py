"""Session timers (RFC 4028). We run one whenever the peer or a proxy asks for it."""

from collections.abc import Callable

from sipmessage import Message, Request, Response

from trunkline.gateway.sip.interfaces import Clock, Timer
from trunkline.gateway.sip.syntax.fields import number, options, parameters

LEAST_S = 90
_EARLY_BYE_S = 32


class SessionTimer:
    """One call's session timer. "uac" and "uas" are roles in a transaction, not in the call."""

    def __init__(
        self, clock: Clock, refresh: Callable[[], None], expire: Callable[[], None]
    ) -> None:
        self._clock, self._refresh, self._expire = clock, refresh, expire
        self._interval_s = self._least_s = 0
        self._ours = False
        self._timers: list[Timer] = []

    @staticmethod
    def too_short(request: Request) -> bool:
        asked_s = number(request, "Session-Expires")
        return asked_s is not None and asked_s < LEAST_S and _supports(request)

    def answer(self, request: Request) -> dict[str, str]:
        """Starts afresh as the request asks, and returns the headers for its 2xx."""
        self._least_s = max(self._least_s, number(request, "Min-SE") or 0)
        asked_s, supports = number(request, "Session-Expires"), _supports(request)
        if not asked_s and not (self._ours and self._interval_s):
            self._run(0, False)
            return {}
        ours = not asked_s or not supports or _refresher(request) == "uas"
        self._run(asked_s or self._interval_s, ours)
        expires = f"{self._interval_s};refresher={'uas' if ours else 'uac'}"
        return {"Session-Expires": expires, "Require": "timer" * supports}

    def ask(self) -> dict[str, str]:
        """The headers for an INVITE or UPDATE of ours."""
        interval_s = max(self._interval_s, self._least_s)
        return {
            "Session-Expires": f"{interval_s};refresher=uac" if interval_s else "",
            "Min-SE": str(self._least_s or ""),
        }

    def raise_to(self, refusal: Response) -> bool:
        """Takes a 422's least interval, and returns whether asking again could help."""
        before_s = self._least_s
        self._least_s = max(before_s, number(refusal, "Min-SE") or 0)
        return self._least_s > before_s

    def accept(self, response: Response) -> None:
        """Restarts by a response. If the peer names no timer, a proxy may still need ours."""
        if interval_s := number(response, "Session-Expires"):
            self._run(interval_s, ours=_refresher(response) != "uas")
        else:
            self._run(self._interval_s, ours=True)

    def saved(self) -> tuple[int, int]:
        return self._interval_s, self._least_s

    def restore(self, saved: tuple[int, int]) -> None:
        """Takes what to ask for. The next refresh starts it."""
        self._interval_s, self._least_s = saved

    def stop(self) -> None:
        while self._timers:
            self._timers.pop().cancel()

    def _run(self, interval_s: int, ours: bool) -> None:
        self.stop()
        self._interval_s, self._ours = interval_s and max(interval_s, 2), ours
        if interval_s := self._interval_s:
            early_s = 0 if ours else min(_EARLY_BYE_S, interval_s / 3)  # 10
            self._timers.append(self._clock.call_later(interval_s - early_s, self._expire))
            if ours:
                self._timers.append(self._clock.call_later(interval_s / 2, self._refresh))


def _supports(request: Request) -> bool:
    return "timer" in options(request, "Supported") | options(request, "Require")


def _refresher(message: Message) -> str:
    return parameters(message.headers.get("Session-Expires")).get("refresher", "").lower()
