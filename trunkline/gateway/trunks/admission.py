"""Decides which trunk a new call comes from, by its address and its password."""

import logging
from collections.abc import Callable, Sequence

from cachetools import LRUCache
from sipmessage import Request

from trunkline.common.network import Address
from trunkline.common.rate_limit import TokenBucket
from trunkline.gateway.sip import digest
from trunkline.gateway.sip.interfaces import Clock, Hop
from trunkline.gateway.sip.profile import Profile
from trunkline.gateway.sip.sessions.session import Session
from trunkline.gateway.sip.syntax.fields import Uri
from trunkline.gateway.sip.user_agent import StatelessResponse
from trunkline.gateway.trunks.trunk import Trunk

log = logging.getLogger(__name__)

_FAILURES_PER_S, _FAILURES_AT_ONCE = 0.2, 20
_MAX_HOSTS = 4096


class TrunkAdmission:
    """Admits, challenges or refuses each new INVITE, and slows the guessing of passwords."""

    def __init__(
        self, trunks: Sequence[Trunk], bound: Address, clock: Clock, refused: Callable[[str], None]
    ) -> None:
        self.trunks, self._bound, self._clock, self._refused = trunks, bound, clock, refused
        self._digest = digest.DigestServer(clock.time)
        self._failures = LRUCache[str, TokenBucket](_MAX_HOSTS)  # wrong passwords, by host
        self._log_room = TokenBucket(0.2, 10)

    def knows(self, host: str) -> bool:
        """Whether the address alone vouches for a peer."""
        return self._bound.loopback or any(trunk.owns(host) for trunk in self.trunks)

    def admit(self, request: Request, hop: Hop) -> Profile | StatelessResponse:
        host = hop.address.host
        near = {t: rank for t in self.trunks if (rank := t.closeness(host)) is not None}
        if not near:
            cause = "no trunk has that address in its allow list or as its host"
            return Profile() if self._bound.loopback else self._refuse(hop, "no_trunk", cause)
        usable = [t for t in near if t.settings.transport != "tls" or hop.transport == "tls"]
        if not usable:
            return self._refuse(hop, "no_trunk", f"trunks.{next(iter(near)).name} needs TLS")
        uri = Uri.parse(str(request.uri))
        usable.sort(key=lambda t: (near[t], _affinity(t, uri, hop)), reverse=True)
        guarded = [trunk for trunk in usable if trunk.settings.challenge]
        if guarded and (claim := self._digest.claim(request)):
            return self._verify(request, hop, guarded, claim["username"])
        return self._challenge(host, guarded) if usable[0].settings.challenge else usable[0].profile

    def may_replace(self, old: Session, profile: Profile, hop: Hop) -> bool:
        """Whether an admitted INVITE has proved that it is from the trunk of the call it names."""
        if profile.trunk != old.profile.trunk:
            return False
        if trunk := next((each for each in self.trunks if each.name == profile.trunk), None):
            return trunk.settings.challenge or trunk.owns(hop.address.host)
        return self._bound.loopback

    def _verify(
        self, request: Request, hop: Hop, trunks: list[Trunk], username: str
    ) -> Profile | StatelessResponse:
        host, now_s = hop.address.host, self._clock.time()
        allowance = self._failures.get(host) or TokenBucket(_FAILURES_PER_S, _FAILURES_AT_ONCE)
        if not allowance.has_room(now_s):
            return self._refuse(hop, "wrong_password", "it has tried too many wrong passwords")
        # An unknown name takes the same path as a wrong password, so that the two look alike.
        trunk = next((t for t in trunks if t.settings.username == username), trunks[0])
        credentials = trunk.profile.credentials
        assert credentials
        verdict = self._digest.verify(request, host, credentials.password, trunk.settings.digest)
        if verdict == "stale":
            return self._challenge(host, trunks, stale=True)
        if verdict == "right" and credentials.username == username:
            return trunk.profile
        allowance.take(now_s)
        self._failures[host] = allowance
        return self._refuse(hop, "wrong_password", f"the password for {username[:64]!r} is wrong")

    def _challenge(self, host: str, trunks: list[Trunk], stale: bool = False) -> StatelessResponse:
        algorithms = sorted({trunk.settings.digest for trunk in trunks}, reverse=True)
        lines = [self._digest.challenge(host, name, stale) for name in algorithms]
        return StatelessResponse(401, {"WWW-Authenticate": lines})

    def _refuse(self, hop: Hop, reason: str, cause: str) -> StatelessResponse:
        self._refused(reason)
        if self._log_room.take(self._clock.time()):
            log.warning("Refused a call from %s with 403: %s", hop, cause)
        return StatelessResponse(403)


def _affinity(trunk: Trunk, uri: Uri, hop: Hop) -> tuple[bool, ...]:
    """Tells trunks apart that share an address: two accounts at a carrier, or two ports."""
    return (
        bool(trunk.registration and trunk.registration.line == uri.parameters.get("line")),
        uri.user == trunk.settings.username,
        bool(trunk.target and trunk.target.port == hop.address.port),
        trunk.settings.transport == hop.transport,
    )
