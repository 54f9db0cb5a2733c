"""SRTP keys in a=crypto lines (RFC 4568)."""

import base64
import binascii
import re
import secrets
from typing import NamedTuple

from trunkline.media.rtp.srtp import SUITES

_OFFERED = ("AES_CM_128_HMAC_SHA1_80", "AES_CM_128_HMAC_SHA1_32")
# One key, perhaps with a lifetime. A key index, or a parameter that matters, is no match.
_LINE = re.compile(
    r"([0-9]{1,9})\s+(\w+)\s+inline:([\w+/]+)=*(?:\|(?:2\^)?[0-9]*)?(?:\s+(?:WSH=|-)\S+)*+",
    re.I | re.A,
)


class Crypto(NamedTuple):
    """One a=crypto line."""

    tag: int
    suite: str
    key: bytes

    @classmethod
    def new(cls, tag: int, suite: str) -> "Crypto":
        return cls(tag, suite, secrets.token_bytes(SUITES[suite][1]))

    def line(self) -> str:
        return f"a=crypto:{self.tag} {self.suite} inline:{base64.b64encode(self.key).decode()}"


def new_offer() -> list[Crypto]:
    return [Crypto.new(tag, suite) for tag, suite in enumerate(_OFFERED, 1)]


def first_usable(lines: list[str]) -> Crypto | None:
    for parts in filter(None, map(_LINE.fullmatch, lines)):
        try:
            suite, key = parts[2].upper(), base64.b64decode(parts[3] + "==")
        except binascii.Error:
            continue
        if suite in SUITES and len(key) == SUITES[suite][1]:
            return Crypto(int(parts[1]), suite, key)
    return None
