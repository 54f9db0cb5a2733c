"""Who may use the HTTP API. It can place calls, and calls cost money."""

import logging
import os
from urllib.parse import urlsplit

from fastapi import HTTPException, Request

from trunkline.common.errors import TrunklineError
from trunkline.common.http import bears
from trunkline.common.network import Address, split_host
from trunkline.gateway.api.openapi.responses import (
    Responses,
    refusal,
)
from trunkline.gateway.api.socket_owner import owner_of, owners_are_known
from trunkline.gateway.console.recording_keys import RecordingKeys
from trunkline.settings.loading import token
from trunkline.settings.sections import Settings

log = logging.getLogger(__name__)

_ROOT = 0
_PROXIED = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
_CHALLENGE = {"WWW-Authenticate": "Bearer"}  # by which a peer tells our 403 from a route's
REFUSALS: Responses = {
    401: refusal("The token is missing or wrong."),
    403: refusal("The gateway has no token, and this is not its own user on its own machine."),
}


class Access:
    """The API's guard, as a FastAPI dependency. Without a token, it serves only its own user."""

    def __init__(self, token: str | None, checks_user: bool = False) -> None:
        self.token, self._checks_user = token, checks_user
        self.recording_keys = RecordingKeys(token)

    @classmethod
    def of(cls, settings: Settings) -> "Access":
        if given := token("http.token_env", settings.http.token_env):
            return cls(given)
        exposed = {"http": settings.http, "audiosocket": settings.audiosocket}
        for name, section in exposed.items():
            if section and not section.listen.loopback:
                raise TrunklineError(
                    f"{name}.listen is {section.listen}, which other machines can reach, so a "
                    "token is needed. Put a long random one in an environment variable, and name "
                    "that variable in http.token_env."
                )
        if not (known := owners_are_known()):
            log.warning("Any user of this machine may use the HTTP API. Set http.token_env.")
        return cls(None, checks_user=known)

    async def __call__(self, request: Request) -> None:
        if self.token and self.recording_keys.opens(request):
            return
        await self.any_user(request)
        if self._checks_user and not _from_this_user(request):
            detail = "Only the user who runs the gateway needs no token. Set http.token_env."
            raise HTTPException(403, detail, _CHALLENGE)

    async def any_user(self, request: Request) -> None:
        """The guard of a route that, without a token, is open to all of this machine's users."""
        if self.token and not self.has_token(request):
            detail = "Send the header Authorization: Bearer TOKEN."
            raise HTTPException(401, detail, _CHALLENGE)
        if not (self.token or _from_this_machine(request)):
            detail = "Another host name, origin or a proxy needs a token. Set http.token_env."
            raise HTTPException(403, detail, _CHALLENGE)

    def has_token(self, request: Request) -> bool:
        return bool(self.token and bears(request.headers.get("authorization", ""), self.token))


def _from_this_user(request: Request) -> bool:
    client, server = request.scope.get("client"), request.scope.get("server")
    return bool(client and server and owner_of(client, server) in (os.geteuid(), _ROOT))


def _from_this_machine(request: Request) -> bool:
    """Whether a request is local, and not one that another site's page had a browser send."""
    headers = request.headers
    host, origin = headers.get("host", "localhost"), headers.get("origin")
    if any(name in headers for name in _PROXIED):
        return False
    if headers.get("sec-fetch-site") in ("cross-site", "same-site"):
        return False  # an <audio> element sends no Origin
    try:
        same_origin = not origin or urlsplit(origin).netloc == host
        return same_origin and Address(split_host(host)[0], 0).loopback
    except ValueError:
        return False
