"""Short-lived tokens with which a site's visitor may call one agent, and do nothing else."""

import hashlib
import secrets
import time

import jwt
import msgspec

_ALGORITHM = "HS256"


class Grant(msgspec.Struct, frozen=True):
    """The claims of a call token."""

    agent: str
    caller: str
    headers: dict[str, str]
    exp: int
    jti: str


class Tokens:
    """Issues and reads call tokens. Gateways that share the API's token accept each other's."""

    def __init__(self, api_token: str | None) -> None:
        secret = api_token.encode() if api_token else secrets.token_bytes(32)
        # Every visitor holds something signed with it, so guessing the API's token must be slow.
        self._key = hashlib.scrypt(secret, salt=b"trunkline calls", n=2**14, r=8, p=1, dklen=32)

    def issue(self, agent: str, caller: str, headers: dict[str, str], ttl_s: int) -> str:
        grant = Grant(agent, caller, headers, int(time.time()) + ttl_s, secrets.token_hex(8))
        return jwt.encode(msgspec.structs.asdict(grant), self._key, _ALGORITHM)

    def read(self, token: str) -> Grant | None:
        try:
            return msgspec.convert(jwt.decode(token, self._key, [_ALGORITHM]), Grant)
        except (jwt.InvalidTokenError, msgspec.ValidationError):
            return None
