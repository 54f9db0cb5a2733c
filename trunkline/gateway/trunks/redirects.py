"""Chooses where a redirected call goes next (RFC 3261 8.1.3.4)."""

import contextlib

from sipmessage import Response

from trunkline.gateway.sip.sessions.outbound import Invitation
from trunkline.gateway.sip.syntax.fields import Party, Uri, items
from trunkline.gateway.trunks.dial_plan import BadAddressError, DialPlan, ForbiddenError

MAX_HOPS = 5
_FOLLOWED = (300, 301, 302)  # 305 names a proxy, and 380 another service
_MAX_CONTACTS = 16


class Redirects:
    """One call's redirections. `problem` says why the last address was passed over."""

    def __init__(self, plan: DialPlan, first: Invitation) -> None:
        self.problem = ""
        self._plan, self._tried = plan, [first]
        self._offered: list[tuple[Uri, Invitation]] = []  # each with the call that was sent there

    def after(self, refusal: Response) -> Invitation | None:
        """The next call to try. After a failure, that is any address that is left."""
        self.problem = ""
        if refusal.code in _FOLLOWED:
            self._offered[:0] = [(uri, self._tried[-1]) for uri in _contacts(refusal)]
        while self._offered and refusal.code < 600:  # which speaks for everywhere
            try:
                self._tried.append(self._route(*self._offered.pop(0)))
                return self._tried[-1]
            except (BadAddressError, ForbiddenError) as error:
                self.problem = str(error)
        return None

    def _route(self, uri: Uri, before: Invitation) -> Invitation:
        if len(self._tried) > MAX_HOPS:
            raise ForbiddenError(f"the call has been redirected {MAX_HOPS} times already")
        new = self._plan.onward(uri, before.profile.trunk, before)
        if any((new.uri, new.target) == (old.uri, old.target) for old in self._tried):
            raise ForbiddenError(f"{new.uri} has been tried already")
        if self._tried[0].referred and new.profile.trunk != before.profile.trunk:
            raise ForbiddenError(f"{new.uri} is not on the trunk that asked for the call")
        if before.target.transport == "tls" != new.target.transport or (
            before.profile.srtp and not new.profile.srtp
        ):
            raise ForbiddenError(f"a call to {new.uri} would lose its encryption")
        return new


def _contacts(response: Response) -> list[Uri]:
    """The addresses that it offers, the most preferred first."""
    ranked = []
    for item in items(response, "Contact")[:_MAX_CONTACTS]:
        with contextlib.suppress(ValueError):
            contact = Party.parse(item)
            ranked.append((float(contact.parameters.get("q", 1)), contact.uri))
    return [uri for _, uri in sorted(ranked, key=lambda each: -each[0])]
