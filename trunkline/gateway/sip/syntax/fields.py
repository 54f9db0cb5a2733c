"""Reads the parts of URIs, addresses and Vias that a user agent acts on.

Headers are kept as text and echoed as they came. sipmessage's typed views would rewrite their
parameters, and refuse things that real peers send: the host "pbx1", a "#" in a number, accents.
"""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from sipmessage import Message

from trunkline.common.network import Address, split_host
from trunkline.common.text import printable
from trunkline.gateway.sip.interfaces import DEFAULT_PORTS, Target

_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_HOST_PORT = r"(?P<host>\[[0-9a-f:.]+\]|[a-z0-9_.-]+)(?: ?: ?(?P<port>[0-9]{1,5}))?"
# An unclosed quote takes the rest of the line, or each later one would scan it again.
_ITEM = re.compile(rf'(?:[^,"<]++|{_QUOTED}?|<[^<>]*+>|<)++')
_PARAMETER = re.compile(rf";\s*([^;=\s]+)\s*(?:=\s*({_QUOTED}|[^;\s]*))?")
_NAME_ADDRESS = re.compile(rf'(?:{_QUOTED}|[^"<])*+<(?P<uri>[^<>]+)>(?P<rest>.*)')
_SIP_URI = re.compile(
    rf"(?:(?P<user>[^@\s]+)@)?{_HOST_PORT}(?P<rest>;[^?\s]*)?(?P<headers>\?\S*)?", re.I | re.A
)
_VIA = re.compile(
    rf"SIP ?/ ?2\.0 ?/ ?(?P<transport>[\w-]+) {_HOST_PORT} ?(?P<rest>;.*)?", re.I | re.A
)

Parameters = dict[str, str]


@dataclass(frozen=True)
class Uri:
    """A URI, with the parts that a SIP one has."""

    text: str
    bare: str  # without any headers, which a Request-URI may not have (19.1.1)
    scheme: str
    user: str
    host: str  # empty unless the scheme is sip or sips
    port: int | None
    parameters: Parameters

    @classmethod
    def parse(cls, text: str) -> "Uri":
        scheme, _, rest = text.partition(":")
        scheme = scheme.lower()
        if "<" in rest or ">" in rest:
            raise ValueError("Bad URI")
        if scheme not in ("sip", "sips"):
            if not re.fullmatch(r"[a-z][a-z0-9+.-]*", scheme) or not re.fullmatch(r"\S+", rest):
                raise ValueError("Bad URI")
            user = unquote(printable(rest).partition(";")[0])
            return cls(text, text, scheme, _number(user) if scheme == "tel" else user, "", None, {})
        if not (parts := _SIP_URI.fullmatch(rest)):
            raise ValueError("Bad URI")
        user = unquote(re.split("[:;]", printable(parts["user"] or ""))[0])
        text = text.replace(" ", "")
        bare = text.removesuffix(parts["headers"] or "")
        given = parameters(parts["rest"])
        user = _number(user) if given.get("user", "").lower() == "phone" else user
        return cls(text, bare, scheme, user, *_host(parts), given)

    @property
    def without_password(self) -> str:
        return printable(re.sub(r"^(\w+:[^:@]*):[^@]*@", r"\1@", self.text))

    def target(self) -> Target | None:
        """Where it leads, or None if no transport of ours can reach it."""
        transport = self.parameters.get("transport", "udp").lower()
        if not self.host or transport not in DEFAULT_PORTS:
            return None
        return Target("tls" if self.scheme == "sips" else transport, self.host, self.port)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Party:
    """The value of a From, To, Contact or Route header."""

    uri: Uri
    parameters: Parameters

    @property
    def tag(self) -> str:
        return self.parameters.get("tag", "")

    @classmethod
    def parse(cls, text: str) -> "Party":
        if parts := _NAME_ADDRESS.fullmatch(text):
            uri, rest = parts["uri"], parts["rest"]
        else:  # without brackets, the parameters are the header's and not the URI's (20.10)
            uri = text.partition(";")[0]
            rest = text[len(uri) :]
        return cls(Uri.parse(uri.strip()), parameters(rest))


@dataclass(frozen=True)
class Via:
    """The value of a Via header."""

    sent_by: Address
    parameters: Parameters

    @classmethod
    def parse(cls, text: str) -> "Via":
        if not (parts := _VIA.fullmatch(" ".join(text.split()))):
            raise ValueError("Bad Via")
        host, port = _host(parts)
        port = port or DEFAULT_PORTS.get(parts["transport"].lower(), 5060)
        return cls(Address(host, port), parameters(parts["rest"]))


def items(message: Message, name: str) -> list[str]:
    """The values of a header that may be repeated, or be a list with commas, or both."""
    lines = message.headers.getlist(name)
    return [value for line in lines for item in _ITEM.findall(line) if (value := item.strip())]


def options(message: Message, name: str) -> set[str]:
    """The words of a header such as Supported, in lower case."""
    return {item.lower() for item in items(message, name)}


def number(message: Message, name: str) -> int | None:
    return leading_number(message.headers.get(name))


def leading_number(text: str | None) -> int | None:
    found = re.match(r"[0-9]{1,10}(?![0-9])", text or "")
    return int(found[0]) if found else None


def parameters(text: str | None) -> Parameters:
    return {name.lower(): value for name, value in _PARAMETER.findall(text or "")}


def _number(user: str) -> str:
    """A telephone number without its separators, which mean nothing (RFC 3966, 5.1.1)."""
    return re.sub(r"[().-]", "", user) if re.fullmatch(r"\+?[0-9().-]+", user) else user


def _host(parts: re.Match[str]) -> tuple[str, int | None]:
    port = int(parts["port"]) if parts["port"] else None
    if port is not None and not 0 < port < 65536:
        raise ValueError("Bad Port")
    try:
        return split_host(parts["host"])[0], port
    except ValueError:
        raise ValueError("Bad Host") from None
