"""The SIP headers that users may add to a call, a transfer or a trunk."""

import re
from collections.abc import Mapping

_NAME = re.compile(r"X-[a-z0-9_.-]{1,60}|User-to-User|Diversion", re.I | re.A)
_TRUNK_NAME = re.compile(rf"{_NAME.pattern}|P-[a-z0-9_.-]{{1,60}}|Privacy", re.I | re.A)
_MAX_BYTES = 2048


def checked(headers: Mapping[str, str]) -> dict[str, str]:
    """Copies headers. Raises ValueError if one could change a request's meaning or add a header."""
    return _checked(headers, _NAME, "User-to-User, Diversion or an X- header")


def checked_for_trunk(headers: Mapping[str, str]) -> dict[str, str]:
    """Also allows the headers that speak for the account, which one call must not set."""
    return _checked(headers, _TRUNK_NAME, "Privacy, User-to-User, Diversion, or a P- or X- header")


def _checked(headers: Mapping[str, str], names: re.Pattern[str], kinds: str) -> dict[str, str]:
    for name, value in headers.items():
        if not names.fullmatch(name):
            raise ValueError(f"the header {name!r} is not {kinds}")
        if not (isinstance(value, str) and value.isprintable()):
            raise ValueError(f"the header {name} must be one line of text")
    if sum(len(f"{name}{value}".encode()) for name, value in headers.items()) > _MAX_BYTES:
        raise ValueError(f"the headers are longer than {_MAX_BYTES} bytes together")
    return dict(headers)
