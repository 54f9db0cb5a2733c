"""What must hold for whatever we send, and for whatever is left after a call."""

import contextlib
import re

from trunkline.gateway.sip.syntax import messages
from trunkline.gateway.sip.syntax.fields import Party, items
from trunkline.media import control

_ECHOED = {"Via", "From", "To", "Call-ID", "CSeq", "Record-Route"}
_CREDENTIALS = {"WWW-Authenticate", "Authorization", "Proxy-Authorization"}
_ONCE = {
    *("Accept", "Accept-Encoding", "Allow", "Contact", "Content-Length", "Content-Type"),
    *("Expires", "Max-Forwards", "Min-SE", "RAck", "Refer-To", "Referred-By", "Require"),
    *("Retry-After", "Route", "RSeq", "Server", "Session-Expires", "Supported", "Unsupported"),
    *("User-Agent", "Warning"),
}


def header_names(data):
    """As a reader sees them that takes a lone CR or LF for the end of a line."""
    lines = data.partition(b"\r\n\r\n")[0].splitlines()
    return [line.partition(b":")[0].decode() for line in lines[1:]]


def well_formed(data):
    """Checks a message of ours and returns it, or None if its echoes have made it too large."""
    names = header_names(data)
    own = [name for name in names if name not in _ECHOED | _CREDENTIALS]
    assert set(own) <= _ONCE and len(own) == len(set(own)), data
    assert b"\0" not in data.partition(b"\r\n\r\n")[0], data
    with contextlib.suppress(messages.TooLargeError):
        message = messages.parse(data)
        assert message.content_length == len(message.body), data
        if getattr(message, "code", None) not in (400, 513):  # these echo what was wrong
            messages.check(message)
            for contact in items(message, "Contact"):
                Party.parse(contact)
        assert all(re.match(rb"[vosctma]=|Signal=|Duration=", x) for x in message.body.splitlines())
        return message
    return None


def carried(route):
    """The route as the media process gets it."""
    ((_, copy),) = control.decode_commands(control.frame([(1, route)])[control.LENGTH.size :])
    assert copy == route
    return copy


def at_rest(clock):
    """Whether no timer is waiting, not even a cancelled one."""
    return not clock._timers
