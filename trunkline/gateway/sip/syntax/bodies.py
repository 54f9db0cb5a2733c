"""Reads the message bodies that we act on."""

import email
import email.errors
import re

from sipmessage import Message

from trunkline.gateway.sip.syntax.messages import RAW
from trunkline.media.events import DTMF_DIGITS

SDP = "application/sdp"
DTMF_TYPES = ("application/dtmf-relay", "application/dtmf")
_MAX_PARTS, _MAX_LINES, _MAX_PARAMETERS = 16, 400, 200  # the email package is slow


def kind(message: Message) -> str:
    return (message.headers.get("Content-Type") or "").partition(";")[0].strip().lower()


def readable(message: Message) -> bool:
    """Whether an INVITE's or UPDATE's body is one that we understand, or may ignore."""
    if not message.body.strip():
        return True
    if (message.headers.get("Content-Encoding") or "identity").lower() != "identity":
        return False
    optional = "handling=optional" in (message.headers.get("Content-Disposition") or "").lower()
    return optional or kind(message) in ("", SDP) or kind(message).startswith("multipart/")


def description(message: Message) -> bytes:
    """The SDP, alone or beside ISUP or a location (RFC 5621). Empty if there is none."""
    if not kind(message).startswith("multipart/"):
        return message.body.strip() if kind(message) in ("", SDP) else b""
    data = f"Content-Type: {message.headers['Content-Type']}\r\n\r\n".encode(errors=RAW)
    data += message.body
    if (
        data.lower().count(b"content-type") > _MAX_PARTS
        or len(data.splitlines()) > _MAX_LINES
        or data.count(b";") > _MAX_PARAMETERS
    ):
        return b""
    try:
        for part in email.message_from_bytes(data).walk():
            if part.get_content_type() == SDP:
                payload = part.get_payload(decode=True)
                return payload.strip() if isinstance(payload, bytes) else b""
    except (ValueError, TypeError, RecursionError, email.errors.MessageError):
        pass
    return b""


def dtmf(message: Message) -> str | None:
    """The digit in an INFO of one of `DTMF_TYPES`. It may be given by its event code."""
    text = message.body.decode(errors="replace").upper()
    found = re.search(r"(?:SIGNAL[ \t]*=[ \t]*|\A\s*)([0-9]{1,2}|[*#A-D])(?!\w)", text)
    if not found or not found[1].isdigit():
        return found[1] if found else None
    return DTMF_DIGITS[int(found[1])] if int(found[1]) < len(DTMF_DIGITS) else None


def status(message: Message) -> tuple[int, str] | None:
    """The status line in a message/sipfrag body (RFC 3420)."""
    found = re.match(rb"\s*SIP/2\.0 +([1-6][0-9]{2})\b *([^\r\n]{0,100})", message.body, re.I)
    return (int(found[1]), found[2].decode(errors="replace")) if found else None
