"""Keys that open one recording each, since an <audio> element cannot send the API's token."""

import hashlib
import re
import secrets
import time
from typing import Annotated

import jwt
import pydantic
from fastapi import APIRouter, Path, Request

from trunkline.gateway.records.call_record import ID

_ALGORITHM = "HS256"
_LASTS_S = 3600
_RECORDING = re.compile(rf"/v1/calls/({ID.pattern})/recording")


class RecordingKey(pydantic.BaseModel):
    """As the parameter `key`, it opens one call's recording without the API's token."""

    key: str
    expires_in_s: int


class RecordingKeys:
    """Issues and checks the keys. Gateways that share the API's token accept each other's."""

    def __init__(self, api_token: str | None) -> None:
        secret = api_token.encode() if api_token else secrets.token_bytes(32)
        # A URL can end up in a proxy's log, so guessing the API's token from one must be slow.
        self._secret = hashlib.scrypt(secret, salt=b"trunkline recordings", n=2**14, r=8, p=1)

    def issue(self, call_id: str, lasts_s: int = _LASTS_S) -> RecordingKey:
        claims = {"sub": call_id, "exp": int(time.time()) + lasts_s}
        return RecordingKey(key=jwt.encode(claims, self._secret, _ALGORITHM), expires_in_s=lasts_s)

    def opens(self, request: Request) -> bool:
        """Whether the request is for a recording, and has that recording's key."""
        wanted = request.method == "GET" and _RECORDING.fullmatch(request.scope["path"])
        try:
            key = request.query_params.get("key", "")
            return bool(wanted and jwt.decode(key, self._secret, [_ALGORITHM])["sub"] == wanted[1])
        except jwt.InvalidTokenError:
            return False


def routes(keys: RecordingKeys) -> APIRouter:
    router = APIRouter()

    @router.post("/calls/{call_id}/recording/key")
    async def create_recording_key(
        call_id: Annotated[str, Path(pattern=f"^{ID.pattern}$")],
    ) -> RecordingKey:
        """Gives a key with which a player can stream the recording, for an hour."""
        return keys.issue(call_id)

    return router
