"""The SIP headers that users may add to a call or a transfer."""

import re
from collections.abc import Mapping

_NAME = re.compile(r"X-[a-z0-9_.-]{1,60}|User-to-User|Diversion", re.I | re.A)
_MAX_BYTES = 2048


def checked(headers: Mapping[str, str]) -> dict[str, str]:
    """Copies headers. Raises ValueError if one could change a request's meaning or add a header."""
    for name, value in headers.items():
        if not _NAME.fullmatch(name):
            raise ValueError(f"the header {name!r} is not User-to-User, Diversion or an X- header")
        if not (isinstance(value, str) and value.isprintable()):
            raise ValueError(f"the header {name} must be one line of text")
    if sum(len(f"{name}{value}".encode()) for name, value in headers.items()) > _MAX_BYTES:
        raise ValueError(f"the headers are longer than {_MAX_BYTES} bytes together")
    return dict(headers)
