"""The config file's keys for the lines other than SIP: WebRTC, Twilio and AudioSocket."""

import ipaddress
import re
from typing import Annotated, Self

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

from trunkline.common.network import ANY_HOSTS, Address
from trunkline.settings.value_types import HostPort, Section, checked_url

_HOST = r"[\w.-]+(:[0-9]{1,5})?"
_ICE_URL = rf"stun:{_HOST}|turn:{_HOST}(\?transport=(udp|tcp))?|turns:{_HOST}(\?transport=tcp)?"


def _ip(text: str) -> str:
    try:
        host = str(ipaddress.ip_address(text.strip()))
    except ValueError:
        raise ValueError(f"{text!r} is not an IP address") from None
    if host in ANY_HOSTS:
        raise ValueError(f"browsers cannot send to {host}. Give the address that they can reach")
    return host


def _ice_url(text: str) -> str:
    if not re.fullmatch(_ICE_URL, text := text.strip(), re.A):
        raise ValueError(f"{text!r} is not a URL such as stun:HOST:3478 or turn:HOST:3478")
    _, _, *port = text.partition("?")[0].split(":")
    if port and not 0 < int(port[0]) < 2**16:
        raise ValueError(f"the port in {text!r} is not from 1 to 65535")
    return text


def _split_commas(value: object) -> object:
    return [part for part in value.split(",") if part] if isinstance(value, str) else value


def _stream_url(text: str) -> str:
    mistake = f"{text.strip()!r} is not a URL such as wss://voice.example.com/twilio"
    return checked_url(text, "ws", mistake, query=False)


class WebRtcSettings(Section):
    """`[webrtc]`: calls from browsers, and their STUN and TURN servers."""

    advertise: Annotated[str, AfterValidator(_ip)] | None = None
    ice_servers: Annotated[
        list[Annotated[str, AfterValidator(_ice_url)]], BeforeValidator(_split_commas)
    ] = []
    turn_username: str | None = None
    turn_password_env: str | None = None
    turn_secret_env: str | None = None
    relay_only: bool = False
    processes: int = Field(1, ge=1, le=64)

    @pydantic.model_validator(mode="after")
    def _turn_is_whole(self) -> Self:
        turn = any(url.startswith("turn") for url in self.ice_servers)
        if bool(self.turn_username) != bool(self.turn_password_env):
            raise ValueError("turn_username and turn_password_env go together")
        if turn and bool(self.turn_username) == bool(self.turn_secret_env):
            raise ValueError("TURN needs either turn_secret_env, or turn_username and its password")
        if not turn and (self.relay_only or self.turn_username or self.turn_secret_env):
            raise ValueError("relay_only and TURN's credentials need a turn: URL in ice_servers")
        return self


class TwilioSettings(Section):
    """`[twilio]`: calls by Twilio Media Streams."""

    listen: HostPort = Address("127.0.0.1", 8082)
    url: Annotated[str, AfterValidator(_stream_url)]
    auth_token_env: str


class AudioSocketSettings(Section):
    """`[audiosocket]`: calls by Asterisk's AudioSocket."""

    listen: HostPort = Address("127.0.0.1", 9092)
