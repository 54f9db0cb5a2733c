"""One trunk: its rules, and what is known of it just now."""

import contextlib
import fnmatch
import math
import re
from dataclasses import dataclass
from urllib.parse import quote

import msgspec
import phonenumbers
from phonenumbers import PhoneNumberFormat, ValidationResult

from trunkline.common.errors import TrunklineError
from trunkline.common.network import as_ip, split_host
from trunkline.gateway.sip.digest import Credentials
from trunkline.gateway.sip.interfaces import Target
from trunkline.gateway.sip.profile import Profile
from trunkline.gateway.sip.registration import Registration
from trunkline.settings.loading import secret
from trunkline.settings.telephony import TrunkSettings

_ACCOUNT = {"host", "proxy", "transport", "username", "password_env"}


class TrunkStatus(msgspec.Struct):
    """A trunk as the API shows it. `reachable` and `registered` are null until they are tried."""

    name: str
    calls: int
    calls_elsewhere: int | None
    max_calls: int | None
    reachable: bool | None
    registered: bool | None
    problem: str | None


@dataclass
class _Count:
    calls: int = 0


class Trunk:
    """A carrier or PBX. Its legs count its calls, and the monitor notes its health."""

    def __init__(self, name: str, settings: TrunkSettings) -> None:
        self.name, self.settings = name, settings
        self._count, self.calls_elsewhere = _Count(), 0  # the second only under a limit
        self.waiting: set[object] = set()  # the calls here that have yet to be dialled
        self.hosts: dict[str, float] = {}  # its addresses, and when DNS last named each
        self.reachable: bool | None = None
        self.problem = ""
        self.registration: Registration | None = None
        self.domain, self.target = (
            Target(settings.transport, *split_host(host)) if host else None
            for host in (settings.host, settings.proxy or settings.host)
        )
        credentials = None
        if settings.username and settings.password_env:
            password = secret(f"trunks.{name}.password_env", settings.password_env)
            credentials = Credentials(settings.username, password)
        media = tuple(settings.codecs), settings.srtp, settings.symmetric_rtp, settings.dtmf
        self.profile = Profile(
            name, credentials, *media, self.owns, settings.headers, settings.trust_identity
        )
        self._country = settings.country and settings.country.upper()
        if self._country and self._country not in phonenumbers.SUPPORTED_REGIONS:
            raise TrunklineError(
                f"trunks.{name}.country: {self._country} is not a country code such as US or GB."
            )

    @property
    def calls(self) -> int:
        return self._count.calls

    @calls.setter
    def calls(self, count: int) -> None:
        self._count.calls = count

    def count_with(self, former: "Trunk") -> None:
        """Shares the count of the trunk that it replaces, on which calls may still be under way."""
        self._count, self.waiting = former._count, former.waiting
        self.calls_elsewhere = former.calls_elsewhere

    def take_account_of(self, former: "Trunk") -> bool:
        """Takes over the registration of the trunk that it replaces, if nothing in that changes."""
        ours, theirs = (each.settings.model_dump(include=_ACCOUNT) for each in (self, former))
        if (ours, self.registers) != (theirs, former.registers):
            return False
        self.registration, self.hosts = former.registration, former.hosts | self.hosts
        self.reachable = former.reachable if self.settings.ping_s else None
        if self.registration or self.settings.ping_s:  # or nothing would ever clear it
            self.problem = former.problem
        return True

    @property
    def registers(self) -> bool:
        """Whether we register with it. One that we challenge is a peer, and not a registrar."""
        settings = self.settings
        usual = bool(settings.host and settings.username) and not settings.challenge
        return usual if settings.registers is None else settings.registers

    @property
    def has_room(self) -> bool:
        """Whether this gateway's own calls leave room under its limit."""
        return self.settings.max_calls is None or self.calls < self.settings.max_calls

    @property
    def backlog_s(self) -> float:
        """How long the calls that wait here will take to dial, if no other gateway has any."""
        return len(self.waiting) / (self.settings.calls_per_s or math.inf)

    @property
    def looks_full(self) -> bool:
        most = self.settings.max_calls
        return most is not None and self.calls + self.calls_elsewhere >= most

    def closeness(self, host: str) -> int | None:
        """How narrowly the trunk's addresses include `host`. None if they do not."""
        if self.settings.allow is not None:
            ip = as_ip(host)
            return max((n.prefixlen for n in self.settings.allow if ip and ip in n), default=None)
        if self.target:
            return (128 if ":" in host else 32) if host in self.hosts else None
        return -1  # anyone may try its password

    def owns(self, host: str) -> bool:
        return host in self.hosts or (self.closeness(host) or 0) > 0

    def may_dial(self, user: str, named: bool) -> bool:
        """Whether its patterns allow `user`. Without any, only what the config has `named` is."""
        if self.settings.dial is None:
            return named
        return any(fnmatch.fnmatchcase(user, pattern) for pattern in self.settings.dial)

    def international(self, user: str) -> str:
        """The number in E.164 if it is whole and the trunk has a country, or else unchanged."""
        if not (self._country and re.fullmatch(r"[+(]*[0-9][0-9 ().-]{6,30}", user)):
            return user
        with contextlib.suppress(phonenumbers.NumberParseException):
            number = phonenumbers.parse(user, self._country)
            if phonenumbers.is_possible_number_with_reason(number) == ValidationResult.IS_POSSIBLE:
                return phonenumbers.format_number(number, PhoneNumberFormat.E164)
        return user

    def uri(self, user: str, host: str) -> str:
        """The address of `user` at `host`, marked as a number if the trunk wants that."""
        is_number = self.settings.user_phone and re.fullmatch(r"\+?[0-9*#]+", user)
        return sip_uri(user, host) + ";user=phone" * bool(is_number)

    def summary(self) -> TrunkStatus:
        return TrunkStatus(
            name=self.name,
            calls=self.calls,
            calls_elsewhere=None if self.settings.max_calls is None else self.calls_elsewhere,
            max_calls=self.settings.max_calls,
            reachable=self.reachable,
            registered=self.registration.registered if self.registration else None,
            problem=self.problem or None,
        )


def sip_uri(user: str, host: str) -> str:
    return f"sip:{quote(user, safe='+*')}@{host}" if user else f"sip:{host}"
