"""The config file's keys for SIP, RTP, trunks and transfers."""

import ipaddress
import re
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

from trunkline.common.network import Address, split_host
from trunkline.common.sip_headers import checked, checked_for_trunk
from trunkline.settings.hours import Hours
from trunkline.settings.value_types import (
    FilePath,
    HostPort,
    Networks,
    Port,
    Positive,
    PositiveSeconds,
    Seconds,
    Section,
)

IDENTITY_HEADERS = {"pai": "P-Asserted-Identity", "ppi": "P-Preferred-Identity"}


def _host(text: str) -> str:
    split_host(text)
    return text.strip()


def _ip_host(text: str) -> str:
    try:
        ipaddress.ip_address(split_host(text)[0])
    except ValueError:
        raise ValueError(f"{text!r} is not an IP address, with or without a port") from None
    return text.strip()


def _pattern(text: str) -> str:
    if not re.fullmatch(r"\+?[\w*?#.\[\]!-]+", text, re.A):
        raise ValueError(f"{text!r} is not a pattern such as +1555* or 2??")
    return text


def _user(text: str) -> str:
    if re.search(r"[@:<>\s]", text):
        raise ValueError(f"{text!r} must be only the part of the address before the @")
    return text


def _caller_id(text: str) -> str:
    user = re.sub(r"(?i)^tel:", "", text.strip())
    if re.search(r"[@:<>]", user):
        raise ValueError(f'{text!r} must be the number alone, such as "+15555550199"')
    return re.sub(r"[\s().-]", "", user) if re.fullmatch(r"[0-9+\s().-]+", user) else user


def _lower(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


def _codec(value: object) -> object:
    name = str(value).upper().replace(".", "")
    return {"ULAW": "PCMU", "ALAW": "PCMA", "OPUS": "opus"}.get(name, name)


Host = Annotated[str, AfterValidator(_host)]
Codec = Annotated[Literal["PCMU", "PCMA", "G722", "opus"], BeforeValidator(_codec)]
Word = Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$")]


class SipSettings(Section):
    """`[sip]`: where and how a gateway takes SIP calls."""

    listen: HostPort = Address("127.0.0.1", 5060)
    advertise: Annotated[str, AfterValidator(_ip_host)] | None = None
    local_networks: Networks = []
    tls_port: int = Field(5061, ge=0, le=65535)
    tls_certificate: FilePath | None = None
    tls_key: FilePath | None = None
    tls_ca: FilePath | None = None
    tls_verify_clients: bool = False
    dns_server: Annotated[str, AfterValidator(_ip_host)] | None = None
    max_call_s: PositiveSeconds = 4 * 3600
    max_calls_per_s: Positive = 500

    @pydantic.model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        unused = {"tls_port", "tls_key"} & self.model_fields_set
        if self.tls_verify_clients:
            unused.add("tls_verify_clients")
        if unused and not self.tls_certificate:
            raise ValueError(f"{min(unused)} needs tls_certificate")
        return self


class MediaSettings(Section):
    """`[media]`: the media processes and their RTP ports."""

    processes: int = Field(1, ge=1, le=64)
    first_port: Port = 20000
    last_port: Port = 29999
    timeout_s: PositiveSeconds = 300
    hold_timeout_s: PositiveSeconds = 1800
    vad_model: FilePath | None = None

    @pydantic.model_validator(mode="after")
    def _room_for_each_process(self) -> Self:
        if self.last_port - self.first_port < 2 * self.processes:
            raise ValueError("first_port to last_port must span two ports for each process")
        return self


class TrunkSettings(Section):
    """`[trunks.NAME]`: a carrier or PBX that calls come from and go to."""

    host: Host | None = None
    proxy: Host | None = None
    transport: Annotated[Literal["udp", "tcp", "tls"], BeforeValidator(_lower)] = "udp"
    username: Word | None = None
    password_env: str | None = None
    registers: bool | None = Field(None, alias="register")
    ping_s: Seconds = Field(30, ge=0, le=3600)
    allow: Networks | None = None
    challenge: bool = False
    digest: Literal["MD5", "SHA-256"] = "MD5"
    max_calls: int | None = Field(None, ge=0)
    calls_per_s: float | None = Field(None, ge=0.01, le=1000)
    dial: list[Annotated[str, AfterValidator(_pattern)]] | None = None
    caller_id: Annotated[Word, AfterValidator(_caller_id)] | None = None
    from_user: Annotated[Word, AfterValidator(_user)] | None = None
    identity: Annotated[Literal["from", "pai", "ppi"], BeforeValidator(_lower)] | None = None
    trust_identity: bool | None = None
    user_phone: bool = False
    headers: Annotated[dict[str, str], AfterValidator(checked_for_trunk)] = {}
    country: str | None = Field(None, pattern="^[A-Za-z]{2}$")
    codecs: list[Codec] = Field(["PCMU", "PCMA", "G722", "opus"], min_length=1)
    srtp: bool | None = None
    symmetric_rtp: bool | None = None
    dtmf: Literal["auto", "info", "inband"] = "auto"

    @property
    def identity_header(self) -> str | None:
        """The header that carries the caller ID, unless From does."""
        return IDENTITY_HEADERS.get(self.identity or ("pai" if self.from_user else "from"))

    @pydantic.model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not (self.host or self.allow or self.challenge):
            raise ValueError("a trunk needs a host, an allow list or challenge = true")
        if bool(self.username) != bool(self.password_env):
            raise ValueError("username and password_env go together")
        if (self.challenge or self.registers) and not self.username:
            raise ValueError("register and challenge need username and password_env")
        if not self.host and (self.proxy or self.registers):
            raise ValueError("proxy and register need a host")
        if (name := self.identity_header) and name.lower() in map(str.lower, self.headers):
            raise ValueError(f"headers cannot have {name}, in which identity puts the caller ID")
        return self


def _one_key(given: object) -> str:
    if not re.fullmatch("[0-9*#]", key := str(given).strip()):
        raise ValueError('this must be one key of a phone: "0" to "9", "*" or "#"')
    return key


class TransferSettings(Section):
    """`[agents.NAME.transfers.PLACE]`: a place that an agent may transfer to."""

    to: Word
    description: str = ""
    warm: bool = False
    accept_key: Annotated[str, BeforeValidator(_one_key)] | None = None
    detect_machines: bool = True
    ring_s: Seconds = Field(30, gt=0, le=600)
    trunk: str | None = None
    show_caller: bool = False
    headers: Annotated[dict[str, str], AfterValidator(checked)] = {}
    hours: Hours | None = None

    @pydantic.model_validator(mode="before")
    @classmethod
    def _may_be_the_address_alone(cls, value: Any) -> Any:
        return {"to": str(value)} if isinstance(value, str | int) else value

    @pydantic.model_validator(mode="before")
    @classmethod
    def _a_key_makes_it_warm(cls, value: Any) -> Any:
        keyed = isinstance(value, dict) and value.get("accept_key") is not None
        return {"warm": True} | value if keyed else value

    @pydantic.model_validator(mode="after")
    def _a_key_is_not_cold(self) -> Self:
        if self.accept_key and not self.warm:
            raise ValueError("accept_key needs a warm transfer. Remove warm = false")
        return self
