"""A REFER that the peer has sent, and the NOTIFYs that report on it (RFC 3515, RFC 5589)."""

import contextlib
from collections import deque
from collections.abc import Callable, Mapping
from urllib.parse import unquote

from sipmessage import Response

from trunkline.gateway.sip.syntax.fields import Party, items
from trunkline.gateway.sip.syntax.replaces import Replaces
from trunkline.gateway.sip.transactions import Deliver, ServerTransaction

_SUBSCRIPTION_S = 180  # longer than a call can wait for its turn and ring
_UNSUBSCRIBED = {404, 405, 408, 410, 416, *range(480, 486), 489, 501, 604}  # RFC 6665, 4.2.2
Notify = Callable[[Mapping[str, str], bytes, Deliver], None]


class IncomingRefer:
    """The peer's wish that we call `target` in its place. Raises ValueError if it is malformed."""

    def __init__(self, transaction: ServerTransaction, contact: str, notify: Notify) -> None:
        (refer_to,) = items(transaction.request, "Refer-To")  # exactly one (2.4.2)
        self.target = Party.parse(refer_to).uri
        self.replaces: Replaces | None = None
        self.referred_by = ""
        # Of the headers that the address asks for, any but this could change the call's meaning.
        for header in self.target.text[len(self.target.bare) + 1 :].split("&"):
            name, _, value = header.partition("=")
            if unquote(name).lower() == "replaces":
                self.replaces = Replaces.parse(unquote(value))
        with contextlib.suppress(ValueError):
            referrer = transaction.request.headers.get("Referred-By") or ""
            self.referred_by = Party.parse(referrer).uri.without_password
        self._transaction, self._contact, self._notify = transaction, contact, notify
        self._unreported: deque[tuple[int, str]] = deque()
        self._subscribed = False

    def refuse(self, code: int) -> None:
        self._transaction.respond(code)

    def accept(self) -> None:
        self._transaction.respond(200, {"Contact": self._contact})  # no longer 202 (RFC 7647, 5)
        self._subscribed = True
        self.report(100, "Trying")

    def report(self, code: int, phrase: str) -> None:
        """Tells the peer how the call is going. Each NOTIFY waits for the answer to the last."""
        if self._subscribed:
            self._unreported.append((code, phrase))
            if len(self._unreported) == 1:
                self._send()

    def _send(self) -> None:
        code, phrase = self._unreported[0]
        state = (
            f"active;expires={_SUBSCRIPTION_S}" if code < 200 else "terminated;reason=noresource"
        )
        headers = {
            "Event": f"refer;id={self._transaction.keys.sequence}",
            "Subscription-State": state,
            "Content-Type": "message/sipfrag;version=2.0",
            "Contact": self._contact,
        }
        self._notify(headers, f"SIP/2.0 {code} {phrase}\r\n".encode(), self._answered)

    def _answered(self, response: Response) -> None:
        if response.code >= 200 and self._unreported:
            self._unreported.popleft()
            if response.code in _UNSUBSCRIBED:
                self._subscribed = False
            elif self._unreported:
                self._send()
