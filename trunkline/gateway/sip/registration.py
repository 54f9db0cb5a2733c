"""Keeps one account registered (RFC 3261 10.2)."""

import contextlib
import random
from collections.abc import Callable
from urllib.parse import quote

from sipmessage import Request, Response

from trunkline.common.network import Address, split_host
from trunkline.gateway.sip.digest import Credentials
from trunkline.gateway.sip.interfaces import Hop, NextHop, NoTimer, Target, Timer
from trunkline.gateway.sip.request_sender import RequestSender
from trunkline.gateway.sip.syntax import messages
from trunkline.gateway.sip.syntax.fields import Party, Via, items, leading_number, number
from trunkline.gateway.sip.transactions import Stack

_EXPIRES_S = 300
_REFRESH_SHARE = 0.75
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 2, 300
_REFUSED_PAUSE_S = 60  # carriers ban an address that keeps trying a wrong password


class Registration:
    """One account's binding at a registrar. `changed` gets every final response."""

    def __init__(
        self,
        stack: Stack,
        domain: str,
        target: Target,
        credentials: Credentials,
        changed: Callable[[Response], None],
    ) -> None:
        self.registered = False
        self.flow: Hop | None = None
        self.line = messages.new_token(f"{credentials.username}@{domain}")
        """It is in our Contact, so a call to that says which account it is for."""
        self._stack, self._domain, self._target = stack, domain, target
        self._credentials, self._changed = credentials, changed
        self._user = quote(credentials.username.partition("@")[0], safe="+")
        self._call_id, self._tag, self._sequence = messages.new_token(), messages.new_token(), 0
        self._expires_s, self._failures = _EXPIRES_S, 0
        self._bound: Address | None = None  # what the registrar may have for us
        self._named: Address | None = None  # what the last request said
        self._seen: tuple[Hop, Address] | None = None  # how that hop sees us, through a NAT
        self._timer: Timer = NoTimer()
        self._busy = self._stopped = self._moved = False

    def refresh(self) -> None:
        if not (self._busy or self._stopped):
            self._busy = True
            self._timer.cancel()
            self._send(self._expires_s, self._answered)

    def flow_lost(self, hop: Hop) -> None:
        """Registers again if its connection has closed, since calls cannot come over that."""
        if hop == self.flow:
            self.flow = self._seen = None
            if self.registered and not self._stopped:
                self.registered = False
                self._after(random.uniform(1, 3))

    def stop(self, done: Callable[[], None]) -> None:
        self._stopped, was, self.registered = True, self.registered, False
        self._timer.cancel()
        if not was:
            return done()
        return self._send(0, lambda response: done() if response.code >= 200 else None)

    def query(self, done: Callable[[Response], None]) -> None:
        """Proves the password without changing what is registered (10.2.3)."""
        self._send(None, lambda response: done(response) if response.code >= 200 else None)

    def _send(self, expires_s: int | None, deliver: Callable[[Response], None]) -> None:
        def build(hop: Hop) -> Request:
            own, self._sequence, self.flow = network.own_address(hop), self._sequence + 1, hop
            self._named = self._seen[1] if self._seen and self._seen[0] == hop else own
            contacts = [self._contact(self._named)]
            if self._bound and self._bound != self._named:
                contacts.append(f"{self._contact(self._bound)};expires=0")
            account = f"<sip:{self._user}@{self._domain}>"
            headers = {
                "Via": messages.new_via(hop.transport, own),
                "From": f"{account};tag={self._tag}",
                "To": account,
                "Call-ID": self._call_id,
                "CSeq": f"{self._sequence} REGISTER",
            }
            if expires_s is not None:
                headers |= {"Contact": ", ".join(contacts), "Expires": str(expires_s)}
            return messages.new_request("REGISTER", f"sip:{self._domain}", headers)

        network = self._stack.network
        next_hop = NextHop(self._target, familiar=self.flow if self.registered else None)
        RequestSender(self._stack, next_hop, build, deliver, self._credentials).start()

    def _contact(self, own: Address) -> str:
        transport = self._target.transport
        extra = f";transport={transport}" * (transport != "udp")
        return f"<sip:{self._user}@{own}{extra};line={self.line}>"

    def _answered(self, response: Response) -> None:
        if response.code < 200 or self._stopped:
            return
        self._busy = False
        least_s = number(response, "Min-Expires") or 0
        if response.code == 423 and least_s > self._expires_s:
            self._expires_s = least_s
            self._after(1 if self._expires_s > 3600 else 0)
            return
        self.registered = response.code < 300
        if self.registered:
            self._failures, self._bound = 0, self._named
            self._moved = self._learn_address(response) and not self._moved
            self._after(0 if self._moved else max(self._granted_s(response) * _REFRESH_SHARE, 1))
        else:
            first_s = _REFUSED_PAUSE_S if response.code in (401, 403, 407) else _FIRST_PAUSE_S
            pause_s = min(first_s * 2 ** min(self._failures, 10), _LONGEST_PAUSE_S)
            self._failures += 1
            asked_s = min(number(response, "Retry-After") or 0, 3600)
            self._after(max(asked_s, random.uniform(pause_s / 2, pause_s)))
        self._changed(response)

    def _learn_address(self, response: Response) -> bool:
        """Returns whether the registrar sees us at another address than the one we gave."""
        via = Via.parse(items(response, "Via")[0]).parameters
        if not (self.flow and self._named and (via.get("received") or via.get("rport"))):
            return False
        with contextlib.suppress(ValueError):
            host = split_host(via.get("received") or self._named.host)[0]
            port = leading_number(via.get("rport")) or self._named.port
            self._seen = (self.flow, Address.parse(str(Address(host, port))))  # fit for a URI
            return self._seen[1] != self._named
        return False

    def _granted_s(self, response: Response) -> int:
        """The lifetime of our own binding, among those of other devices."""
        granted = []
        for contact in items(response, "Contact"):
            with contextlib.suppress(ValueError):
                party = Party.parse(contact)
                line = party.uri.parameters.get("line")
                if line == self.line or (not line and self._named and str(self._named) in contact):
                    granted.append(leading_number(party.parameters.get("expires")) or 0)
        granted_s = max(granted, default=0) or number(response, "Expires") or self._expires_s
        return min(granted_s, self._expires_s)

    def _after(self, wait_s: float) -> None:
        self._timer.cancel()
        self._timer = self._stack.clock.call_later(wait_s, self.refresh)
