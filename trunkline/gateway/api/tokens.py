"""Short-lived tokens with which a site's visitor may call one agent, and do nothing else."""

import base64
import hashlib
import secrets
import time

import jwt
import msgspec
from cryptography.fernet import Fernet, InvalidToken

_ALGORITHM = "HS256"
_MOST_BYTES = 2048  # of variables. The token goes in a header, which proxies limit to 8 kB
_PADDED_TO = 256  # or a token's length would tell a "true" from a "false"


class Grant(msgspec.Struct, frozen=True):
    """The claims of a call token. In the token, `variables` is encrypted."""

    agent: str
    caller: str
    headers: dict[str, str]
    exp: int
    jti: str
    variables: dict[str, str] = {}


def fit_a_token(variables: dict[str, str]) -> dict[str, str]:
    """Returns them, or raises ValueError."""
    if len(msgspec.json.encode(variables)) > _MOST_BYTES:
        raise ValueError(f"a token holds {_MOST_BYTES} bytes of them. Let the lookup give the rest")
    return variables


class Tokens:
    """Issues and reads call tokens. Gateways that share the API's token accept each other's."""

    def __init__(self, api_token: str | None) -> None:
        secret = api_token.encode() if api_token else secrets.token_bytes(32)
        # Every visitor holds something signed with it, so guessing the API's token must be slow.
        keys = hashlib.scrypt(secret, salt=b"trunkline calls", n=2**14, r=8, p=1, dklen=64)
        self._key, self._cipher = keys[:32], Fernet(base64.urlsafe_b64encode(keys[32:]))

    def issue(
        self,
        agent: str,
        caller: str,
        headers: dict[str, str],
        variables: dict[str, str],
        ttl_s: int,
    ) -> str:
        grant = Grant(agent, caller, headers, int(time.time()) + ttl_s, secrets.token_hex(8))
        plain = msgspec.json.encode(variables)
        sealed = self._cipher.encrypt(plain + b" " * (-len(plain) % _PADDED_TO)).decode()
        claims = msgspec.structs.asdict(grant) | {"variables": sealed}
        return jwt.encode(claims, self._key, _ALGORITHM)

    def read(self, token: str, leeway_s: float = 0) -> Grant | None:
        """Its claims, unless it is not ours or expired more than `leeway_s` ago."""
        try:
            claims = jwt.decode(token, self._key, [_ALGORITHM], leeway=leeway_s)
            if "variables" in claims:
                claims["variables"] = msgspec.json.decode(self._cipher.decrypt(claims["variables"]))
            return msgspec.convert(claims, Grant)
        except (jwt.InvalidTokenError, InvalidToken, msgspec.ValidationError):
            return None
