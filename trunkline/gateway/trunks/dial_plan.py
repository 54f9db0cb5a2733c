"""Turns what someone wants dialled into an INVITE's or a REFER's address, if it is allowed."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from trunkline.common.errors import TrunklineError
from trunkline.common.network import ANY_HOSTS, Address, bracketed
from trunkline.gateway.sip.interfaces import DEFAULT_PORTS, Target
from trunkline.gateway.sip.sessions.outbound import Invitation
from trunkline.gateway.sip.sessions.session import Session
from trunkline.gateway.sip.sessions.transferee import IncomingRefer
from trunkline.gateway.sip.syntax.fields import Uri
from trunkline.gateway.trunks.trunk import Trunk, sip_uri
from trunkline.settings.sections import Settings

_USER = re.compile(r"\+?[\w*#.-]{1,64}", re.A)
_URI = re.compile(r"sips?:([\w+*#.%-]{1,64}@)?[\w.:\[\]-]{1,260}(;[\w.=-]{1,64}){0,8}", re.I | re.A)


class BadAddressError(ValueError):
    """What was to be dialled is not a number or a SIP address."""


class ForbiddenError(Exception):
    """The config does not allow the address to be dialled."""


class Destination(NamedTuple):
    """A number or a SIP address that someone wants dialled."""

    user: str
    uri: Uri | None = None  # None for a number alone

    @classmethod
    def parse(cls, text: str) -> "Destination":
        text = text.strip()
        number = _without_separators(re.sub(r"(?i)^tel:", "", text))
        try:
            if _USER.fullmatch(number):
                return cls(number)
            uri = Uri.parse(text) if _URI.fullmatch(text) else None
            if uri and uri.target() and _USER.fullmatch(uri.user or "-"):
                return cls(_without_separators(uri.user), uri)
        except ValueError:
            pass
        raise BadAddressError(
            f"{text[:100]!r} is neither a number nor an address such as sip:100@pbx.example"
        )


def _without_separators(user: str) -> str:
    """Strips a number's separators, which a carrier ignores and a pattern would not."""
    return user if re.search(r"[^0-9+*#() .-]", user) else re.sub(r"[ ().-]", "", user)


class DialPlan:
    """The trunks, and the rules by which one is chosen for a destination."""

    def __init__(self, trunks: Mapping[str, Trunk], own: Address) -> None:
        self.trunks, self.own = trunks, own

    def invitation(
        self,
        to: str,
        *,
        trunk: str | None = None,
        caller_id: str | None = None,
        headers: Mapping[str, str] = {},
        named: bool = False,
        prefer: str = "",
    ) -> Invitation:
        """Routes a call. `named` is for a destination that the config file itself gives."""
        user, uri = Destination.parse(to)
        if caller_id and (caller := Destination.parse(caller_id)).uri:
            raise BadAddressError(f"the caller id {caller_id!r} must be a number")
        caller_id = caller_id and caller.user
        if trunk is not None and not (trunk in self.trunks and self.trunks[trunk].target):
            raise BadAddressError(f"there is no trunk {trunk!r} with a host")
        able = [t for t in self.trunks.values() if trunk in (None, t.name) and _leads_to(t, uri)]
        if not able and uri and trunk is None and (target := uri.target()):
            if not (named or (self.own.loopback and Address(uri.host, 0).loopback)):
                raise ForbiddenError(f"no trunk has the host {uri.host}")
            host = "trunkline.invalid" if self.own.host in ANY_HOSTS else bracketed(self.own.host)
            from_uri = sip_uri(caller_id or "trunkline", host)
            return Invitation(uri.text, from_uri, target, headers=headers, caller_id=caller_id)
        if not able:
            wanted = f"the host {uri.host}" if uri else "a host"
            raise ForbiddenError(f"no trunk has {wanted} to dial through")
        ranked = sorted(able, key=lambda t: (t.looks_full, t.reachable is False, t.name != prefer))
        allowed = (t for t in ranked if t.may_dial(t.international(user), named))
        if not (best := next(allowed, None)):
            keys = " or ".join(f"trunks.{t.name}.dial" for t in able)
            number = able[0].international(user)
            raise ForbiddenError(
                f"{number} matches no pattern in {keys}, which lists what may be dialled"
            )
        return _through(best, best.international(user), caller_id, headers, uri)

    def onward(
        self, uri: Uri, trunk_name: str, after: Invitation | None = None, replaces: bool = False
    ) -> Invitation:
        """Routes a call to where a peer on that trunk sends us. `after` is a redirected call.

        One that `replaces` another may be to a Contact, which has any name (RFC 5589, 7.3).
        """
        if uri.scheme not in ("sip", "sips", "tel") or not _USER.fullmatch(uri.user or "-"):
            raise BadAddressError(f"{uri.bare[:100]!r} is neither a number nor a SIP address")
        caller_id, headers = (after.caller_id, after.headers) if after else (None, {})
        trunk, user = self.trunks.get(trunk_name), _without_separators(uri.user)
        if not (trunk and trunk.target and self._is_at(trunk, uri)):
            to = _plain(uri) if uri.host else user
            return self.invitation(to, caller_id=caller_id, headers=headers)
        user = trunk.international(user)
        as_before = after is not None and user == Uri.parse(after.uri).user
        is_contact = replaces and trunk.settings.dial and (not user or user[0].isalpha())
        if not (as_before or is_contact or trunk.may_dial(user, named=False)):
            raise ForbiddenError(f"{user} matches no pattern in trunks.{trunk.name}.dial")
        invitation = _through(trunk, user, caller_id, headers, uri)
        if not uri.host or _leads_to(trunk, uri) or (_is_server(trunk, uri) and not as_before):
            return invitation
        return _beside(trunk, user, Target(trunk.target.transport, uri.host, uri.port), invitation)

    def referred(self, refer: IncomingRefer, session: Session) -> Invitation:
        """Routes the call that a REFER asks for. A peer may send us only along its own trunk."""
        if refer.target.parameters.get("method", "INVITE").upper() != "INVITE":
            raise ForbiddenError("it asks for something other than a call")
        invitation = self.onward(refer.target, session.profile.trunk, replaces=bool(refer.replaces))
        if invitation.profile.trunk != session.profile.trunk:
            raise ForbiddenError(f"{invitation.uri} is not on the trunk that asked for the call")
        headers = {"Replaces": str(refer.replaces), "Require": "replaces"} if refer.replaces else {}
        if refer.referred_by and not session.far_end.private:
            headers["Referred-By"] = f"<{refer.referred_by}>"
        return replace(invitation, headers=headers, referred=True)

    def _is_at(self, trunk: Trunk, uri: Uri) -> bool:
        """Whether the address is the trunk's own, and is not rather another trunk's."""
        if not uri.host or _leads_to(trunk, uri):
            return True
        owned = _is_server(trunk, uri) or trunk.owns(uri.host)
        return owned and not any(_leads_to(other, uri) for other in self.trunks.values())

    def refer_target(self, to: str, session: Session) -> str:
        """The URI for a REFER. Its receiver will dial it, so that trunk's patterns apply."""
        user, uri = Destination.parse(to)
        trunk = self.trunks.get(session.profile.trunk)
        if trunk and (uri is None or _leads_to(trunk, uri)):
            user = trunk.international(user)
            if not trunk.may_dial(user, named=True):
                raise ForbiddenError(f"{user} matches no pattern in trunks.{trunk.name}.dial")
        if uri:
            return uri.text
        if trunk and trunk.domain:
            return trunk.uri(user, str(trunk.domain))
        return sip_uri(user, str(session.dialog.next_hop().target))


def plan_for(settings: Settings, own: Address) -> DialPlan:
    """Builds the plan, and checks the config's addresses so that none fails in mid-call."""
    plan = DialPlan({name: Trunk(name, each) for name, each in settings.trunks.items()}, own)
    for agent, described in settings.agents.items():
        for name, place in described.transfers.items():
            try:
                Destination.parse(place.to)
                if place.warm or place.trunk:
                    plan.invitation(place.to, trunk=place.trunk, named=True)
            except (BadAddressError, ForbiddenError) as error:
                raise TrunklineError(f"agents.{agent}.transfers.{name}: {error}.") from None
    return plan


def _leads_to(trunk: Trunk, uri: Uri | None) -> bool:
    if not (trunk.domain and uri):
        return bool(trunk.domain)
    port = trunk.domain.port or DEFAULT_PORTS[trunk.domain.transport]
    return trunk.domain.host == uri.host and uri.port in (None, port)


def _is_server(trunk: Trunk, uri: Uri) -> bool:
    """Whether it names the server that the trunk's calls are sent to, by name or by address."""
    assert trunk.target
    port = trunk.target.port or DEFAULT_PORTS[trunk.target.transport]
    return uri.host in (trunk.target.host, *trunk.hosts) and uri.port in (None, port)


def _plain(uri: Uri) -> str:
    """The address without the parameters that a peer adds for its own use."""
    transport = uri.parameters.get("transport")
    address = sip_uri(uri.user, str(Target("", uri.host, uri.port))).removeprefix("sip")
    return uri.scheme + address + f";transport={transport}" * bool(transport)


def _beside(trunk: Trunk, user: str, server: Target, invitation: Invitation) -> Invitation:
    """Aims a call at another of the trunk's addresses, which is told nothing of the account."""
    privacy = {name: v for name, v in trunk.profile.headers.items() if name.lower() == "privacy"}
    return replace(
        invitation,
        uri=_request_uri(trunk, user, server),
        target=invitation.target if trunk.settings.proxy else server,
        profile=replace(trunk.profile, credentials=None, headers=privacy),
    )


def _request_uri(trunk: Trunk, user: str, host: Target) -> str:
    return trunk.uri(user, str(host)) + f";transport={host.transport}" * (host.transport != "udp")


def _through(
    trunk: Trunk, user: str, caller_id: str | None, headers: Mapping[str, str], asked: Uri | None
) -> Invitation:
    assert trunk.domain and trunk.target
    settings, transport = trunk.settings, trunk.target.transport
    if asked and asked.scheme == "sips" and transport != "tls":
        raise ForbiddenError(f"a sips address needs TLS, which trunks.{trunk.name} does not use")
    uri = _request_uri(trunk, user, trunk.domain)
    host, shown = bracketed(trunk.domain.host), caller_id or settings.caller_id
    shown = shown and trunk.international(shown)
    account = trunk.international((settings.username or "trunkline").partition("@")[0])
    from_uri, name, identity = trunk.uri(settings.from_user or shown or account, host), "", {}
    if shown and settings.identity_header:
        identity[settings.identity_header] = f"<{trunk.uri(shown, host)}>"
    elif shown and settings.from_user:
        name = shown  # all the room that From has left
    return Invitation(
        uri, from_uri, trunk.target, trunk.profile, headers, name, identity, caller_id
    )
