"""Digest authentication, as the client and as the server (RFC 3261 22, RFC 7616, RFC 8760)."""

import hashlib
import hmac
import math
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from cachetools import TTLCache
from sipmessage import Request, Response

from trunkline.gateway.sip.syntax.messages import RAW

REALM = "trunkline"
_HASHES = {"MD5": "md5", "SHA-256": "sha256", "SHA-512-256": "sha512_256"}
_ANSWERS = {"WWW-Authenticate": "Authorization", "Proxy-Authenticate": "Proxy-Authorization"}
_FIELD = re.compile(r'(?<![\w-])([\w-]++)\s*=\s*(?:"((?:[^"\\]|\\.)*+)"|([^\s,]*))')
_MAX_ROUNDS, _MAX_REALMS = 4, 8
_NONCE_LIFE_S = 60

Fields = dict[str, str]


@dataclass(frozen=True)
class Credentials:
    """A SIP account's name and password."""

    username: str
    password: str = field(repr=False)


def fields(header: str) -> Fields:
    """The fields of a Digest header. Empty for any other scheme."""
    scheme, _, rest = header.partition(" ")
    found = _FIELD.findall(rest) if scheme.lower() == "digest" else []
    return {name.lower(): re.sub(r"\\(.)", r"\1", quoted) or bare for name, quoted, bare in found}


def usable(challenge: Fields) -> bool:
    algorithm = challenge.get("algorithm", "MD5").upper().removesuffix("-SESS")
    return algorithm in _HASHES and {"realm", "nonce"} <= challenge.keys()


def response(given: Fields, password: str, method: str, body: bytes) -> str:
    """Computes the digest. `given` are the other fields of its Authorization header."""
    algorithm = given.get("algorithm", "MD5").upper()

    def digest(*parts: str) -> str:
        data = ":".join(parts).encode(errors=RAW)
        return hashlib.new(_HASHES[algorithm.removesuffix("-SESS")], data).hexdigest()

    nonce, cnonce, qop = given["nonce"], given.get("cnonce", ""), given.get("qop", "")
    secret = digest(given["username"], given["realm"], password)
    if algorithm.endswith("-SESS"):
        secret = digest(secret, nonce, cnonce)
    covered = [digest(body.decode(errors=RAW))] if qop.lower() == "auth-int" else []
    action = digest(method, given["uri"], *covered)
    return digest(secret, nonce, *([given.get("nc", ""), cnonce, qop] if qop else []), action)


class DigestClient:
    """Answers the challenges to one request. There may be one for each proxy on its way."""

    def __init__(self, credentials: Credentials | None) -> None:
        self._credentials = credentials
        self._challenges: dict[tuple[str, str], Fields] = {}
        self._rounds = self._count = 0

    def learn(self, refusal: Response) -> bool:
        """Notes a refusal's challenges, and says if it is worth sending the request again."""
        fresh: dict[tuple[str, str], Fields] = {}
        for asking, answering in _ANSWERS.items():
            for challenge in map(fields, refusal.headers.getlist(asking)):
                if usable(challenge) and len(fresh) < _MAX_REALMS:
                    fresh.setdefault((answering, challenge["realm"]), challenge)  # the topmost
        worth = any(
            key not in self._challenges or challenge.get("stale", "").lower() == "true"
            for key, challenge in fresh.items()
        )
        self._challenges |= fresh
        self._rounds += 1
        return bool(self._credentials) and worth and self._rounds <= _MAX_ROUNDS

    def forget(self) -> None:
        """Drops the challenges, since another server knows nothing of their nonces."""
        self._challenges.clear()

    def sign(self, request: Request) -> None:
        if not (self._credentials and self._challenges):
            return
        self._count += 1
        for (header, _), challenge in self._challenges.items():
            given = {"username": self._credentials.username, "uri": str(request.uri)}
            given |= {k: challenge[k] for k in ("realm", "nonce", "opaque") if k in challenge}
            bare = {"algorithm": challenge.get("algorithm", "MD5")}
            offered = re.findall(r"[\w-]+", challenge.get("qop", "").lower())
            if qop := next((name for name in ("auth", "auth-int") if name in offered), None):
                given["cnonce"] = secrets.token_hex(8)
                bare |= {"qop": qop, "nc": f"{self._count:08x}"}
            password = self._credentials.password
            given["response"] = response(given | bare, password, request.method, request.body)
            parts = [f'{name}="{_escaped(value)}"' for name, value in given.items()]
            parts += [f"{name}={value}" for name, value in bare.items()]
            request.headers.add(header, f"Digest {', '.join(parts)}")


class DigestServer:
    """Challenges callers. Nonces are signed, so one without a password costs no memory."""

    def __init__(self, now_s: Callable[[], float]) -> None:
        self._secret, self._now_s = secrets.token_bytes(32), now_s
        self._used = TTLCache[tuple[str, str], bool](math.inf, _NONCE_LIFE_S + 1, now_s)

    def challenge(self, host: str, algorithm: str, stale: bool = False) -> str:
        nonce = self._signed(f"{int(self._now_s()):x}.{secrets.token_hex(6)}", host)
        fixed = f'Digest realm="{REALM}", nonce="{nonce}", algorithm={algorithm}, qop="auth"'
        return fixed + ", stale=true" * stale

    @staticmethod
    def claim(request: Request) -> Fields:
        """The request's answer to a challenge of ours, or else nothing."""
        headers = (h for name in _ANSWERS.values() for h in request.headers.getlist(name))
        needed = {"username", "nonce", "uri", "response"}
        claims = (f for f in map(fields, headers) if f.get("realm") == REALM and needed <= f.keys())
        return next(claims, {})

    def verify(
        self, request: Request, host: str, password: str, algorithm: str
    ) -> Literal["right", "wrong", "stale"]:
        given, now_s = self.claim(request), self._now_s()
        nonce, stem = given["nonce"], given["nonce"].rpartition(".")[0]
        use = (nonce, given.get("nc", "") if given.get("qop") else "")
        ours = nonce.isascii() and hmac.compare_digest(nonce, self._signed(stem, host))
        if not ours or now_s - int(stem.partition(".")[0], 16) > _NONCE_LIFE_S or use in self._used:
            return "stale"
        if given.get("algorithm", "MD5").upper() != algorithm:
            return "wrong"
        wanted = response(given, password, request.method, request.body)
        if not hmac.compare_digest(wanted.encode(), given["response"].lower().encode(errors=RAW)):
            return "wrong"
        self._used[use] = True
        return "right"

    def _signed(self, stem: str, host: str) -> str:
        return f"{stem}.{hmac.digest(self._secret, f'{stem} {host}'.encode(), 'sha256')[:12].hex()}"


def _escaped(text: str) -> str:
    return re.sub(r'(["\\])', r"\\\1", text)
