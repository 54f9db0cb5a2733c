"""Turns bytes into checked messages, and builds requests and responses."""

import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from http import HTTPStatus
from typing import cast

from sipmessage import URI, Message, Request, Response
from sipmessage.message import COMPACT_FORMS

from trunkline.common.network import Address
from trunkline.common.text import printable
from trunkline.gateway.sip.interfaces import Hop
from trunkline.gateway.sip.syntax.fields import Party, Uri, Via, items

METHODS = (
    "INVITE",
    "ACK",
    "BYE",
    "CANCEL",
    "OPTIONS",
    "UPDATE",
    "PRACK",
    "INFO",
    "NOTIFY",
    "REFER",
)
EXTENSIONS = ("100rel", "timer", "replaces")
CAPABILITIES = {
    "Allow": ", ".join(METHODS),
    "Supported": ", ".join(EXTENSIONS),
    "Accept": "application/sdp",
}
RAW = "surrogateescape"
"""Carries bytes that are not UTF-8, in which older PBXs write names, through to their echo."""
MAX_BYTES = 32 * 1024
MAX_HEADERS = 256
MAX_COMMAS = 512  # a list within a header costs as much as that many headers
_PHRASES = {  # the others are HTTP's (21)
    100: "Trying",
    180: "Ringing",
    302: "Moved Temporarily",
    416: "Unsupported URI Scheme",
    420: "Bad Extension",
    422: "Session Interval Too Small",
    481: "Call/Transaction Does Not Exist",
    482: "Loop Detected",
    486: "Busy Here",
    487: "Request Terminated",
    488: "Not Acceptable Here",
    489: "Bad Event",
    491: "Request Pending",
    500: "Server Internal Error",
    504: "Server Time-out",
    513: "Message Too Large",
    603: "Decline",
}
_REQUEST_LINE = re.compile(r"([\w.!%*+`'~-]+) (\S+) SIP/2\.0", re.I | re.A)
_STATUS_LINE = re.compile(r"SIP/2\.0 ([1-6][0-9]{2})(?: (.*))?")
_IDENTITY = re.compile(rb"^(?:via|v|from|f|to|t|call-id|i|cseq) *:[^\r\n]{0,512}", re.I | re.M)


class TooLargeError(ValueError):
    """A message is past one of the limits, and gets a 513."""


@dataclass(frozen=True)
class MatchKeys:
    """What matches a message to its transaction and dialog. Every valid message has these."""

    via: Via
    call_id: str
    sender: Party  # From
    recipient: Party  # To
    sequence: int
    method: str


def parse(data: bytes) -> Request | Response:
    """Reads a message. Raises ValueError unless the data has the outline of one."""
    if len(data) > MAX_BYTES:
        raise TooLargeError
    head, *body = re.split(rb"\r?\n\r?\n", data.lstrip(b"\r\n"), maxsplit=1)
    text = head.decode(errors=RAW)
    lines = re.split(r"\r?\n", re.sub(r"\r?\n[ \t]+", " ", text).strip())  # unfolded (7.3.1)
    if len(lines) > MAX_HEADERS + 1 or text.count(",") > MAX_COMMAS:
        raise TooLargeError
    first, *headers = (re.sub(r"[\x00-\x1f]", " ", line) for line in lines)
    message: Request | Response
    if start := _REQUEST_LINE.fullmatch(first.strip()):
        message = Request(start[1], cast(URI, start[2]), b"".join(body))  # `fields` reads the URI
    elif start := _STATUS_LINE.fullmatch(first):
        message = Response(int(start[1]), printable(start[2] or ""), b"".join(body))
    else:
        raise ValueError("Bad first line")
    for name, value in (line.split(":", 1) for line in headers):
        message.headers.add(COMPACT_FORMS.get(name.lower().rstrip(), name.rstrip()), value.strip())
    return message


def encode(message: Request | Response) -> bytes:
    """The message as it is sent. What it echoes has the bytes that came."""
    if isinstance(message, Request):
        first = f"{message.method} {message.uri} SIP/2.0"
    else:
        first = f"SIP/2.0 {message.code} {message.phrase}"
    return f"{first}\r\n{message.headers}".encode(errors=RAW) + message.body


def outline(data: bytes) -> bytes:
    """As much of an unusable request as a refusal needs."""
    first, _, rest = data.lstrip()[:65536].partition(b"\n")
    return b"\r\n".join([first.strip()[:512], *_IDENTITY.findall(rest)[:32], b"", b""])


def check(message: Request | Response) -> MatchKeys:
    """Trims a message's body and reads its keys. Raises ValueError, with a reason phrase."""
    for name in ("Via", "From", "To", "Call-ID", "CSeq"):
        if not items(message, name):
            raise ValueError(f"Missing {name}")
    cseq = re.fullmatch(r"([0-9]{1,10}) +(\S+)", message.headers["CSeq"])
    if not cseq or (isinstance(message, Request) and cseq[2] != message.method):
        raise ValueError("Bad CSeq")
    length = message.headers.get("Content-Length") or str(len(message.body))
    if not re.fullmatch("[0-9]{1,9}", length) or int(length) > len(message.body):
        raise ValueError("Bad Content-Length")
    message.body = message.body[: int(length)]  # 18.3
    if isinstance(message, Request):
        Uri.parse(str(message.uri))
    if cseq[2] == "INVITE":
        for value in (*items(message, "Contact")[:1], *items(message, "Record-Route")):
            Party.parse(value)
    sender, recipient = (Party.parse(message.headers[name]) for name in ("From", "To"))
    via = Via.parse(items(message, "Via")[0])
    return MatchKeys(via, message.call_id, sender, recipient, int(cseq[1]), cseq[2])


def note_source(request: Request, hop: Hop) -> Hop:
    """Writes into the top Via where the request came from, and says where responses go.

    RFC 3261 18.2.1 and 18.2.2, and RFC 3581. Raises ValueError without a usable Via.
    """
    top, *others = items(request, "Via") or [""]
    via, source = Via.parse(top), hop.address
    symmetric = "rport" in via.parameters
    if symmetric or via.sent_by.host != source.host:
        top = re.sub(r";\s*(rport|received)\s*(=[^;]*)?(?=;|$)", "", top, flags=re.I)
        top += f";received={source.host}" + (f";rport={source.port}" if symmetric else "")
    request.headers.setlist("Via", [top, *others])
    return hop if symmetric or hop.reliable else Hop("udp", Address(source.host, via.sent_by.port))


def new_token(seed: str | None = None) -> str:
    """A random token, or with a `seed` always the same one."""
    return sha256(seed.encode(errors=RAW)).hexdigest()[:16] if seed else secrets.token_hex(8)


def response_to(
    request: Request,
    code: int,
    tag: str | None = None,
    headers: Mapping[str, str | list[str]] = {},
    sdp: bytes = b"",
    phrase: str | None = None,
) -> Response:
    """Builds a response. `tag` is for a request whose To header has none."""
    response = Response(code, phrase or _PHRASES.get(code) or HTTPStatus(code).phrase)
    copied = ["Via", "From", "To", "Call-ID", "CSeq"]
    for name in copied + ["Record-Route"] * (100 < code < 300):
        for value in request.headers.getlist(name):
            response.headers.add(name, value)
    if tag:
        response.headers.set("To", f"{request.headers['To']};tag={tag}")
    _finish(response, {**headers, "Server": "Trunkline"}, sdp)
    return response


def new_request(method: str, uri: str, headers: Mapping[str, str], body: bytes = b"") -> Request:
    request = Request(method, cast(URI, uri))
    _finish(request, {**headers, "Max-Forwards": "70", "User-Agent": "Trunkline"}, body)
    return request


def merged(*headers: Mapping[str, str]) -> dict[str, str]:
    """Joins sets of headers. A later one replaces an earlier one of that name, in any case."""
    by_name = {name.lower(): (name, value) for each in headers for name, value in each.items()}
    return dict(by_name.values())


def new_via(transport: str, own: Address, seed: str | None = None) -> str:
    return f"SIP/2.0/{transport.upper()} {own};branch=z9hG4bK{new_token(seed)};rport"


def follow_up(invite: Request, method: str, to: str) -> Request:
    """A CANCEL, or the ACK of a failure: both belong to the INVITE's own hop (9.1, 17.1.1.3)."""
    headers = {name: ", ".join(items(invite, name)) for name in ("Via", "Route", "From", "Call-ID")}
    headers |= {"To": to, "CSeq": f"{invite.cseq.sequence} {method}"}
    return new_request(method, str(invite.uri), headers)


def _finish(message: Message, headers: Mapping[str, str | list[str]], body: bytes) -> None:
    for name, values in headers.items():
        for value in filter(None, [values] if isinstance(values, str) else values):
            message.headers.add(name, re.sub(r"[\r\n]", " ", value))
    if body and "Content-Type" not in headers:
        message.headers.set("Content-Type", "application/sdp")
    message.body, message.content_length = body, len(body)
