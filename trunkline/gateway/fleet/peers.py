"""Asks other gateways over HTTP for what only they have: their calls, records and recordings."""

import asyncio
import logging
import ssl
from collections.abc import Mapping, Sequence
from typing import Any

import httpx

from trunkline.gateway.fleet.presence import Presence

log = logging.getLogger(__name__)

HEADER = "X-Trunkline-Gateway"
"""Names the gateway that a request is meant for, which then answers for itself alone."""
ANSWER_S = 2.0


class Peers:
    """An HTTP client for the fleet's other gateways."""

    def __init__(
        self, presence: Presence, token: str | None, tls: ssl.SSLContext | bool = True
    ) -> None:
        self.name, self._presence = presence.name, presence
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._client = httpx.AsyncClient(headers=headers, trust_env=False, verify=tls)
        self._distrusted: set[str] = set()

    @property
    def names(self) -> list[str]:
        return list(self._presence.peers)

    async def aclose(self) -> None:
        await self._client.aclose()

    async def ask(
        self,
        name: str,
        method: str,
        path: str,
        *,
        wait_s: float = ANSWER_S,
        headers: Mapping[str, str] = {},
        stream: bool = False,
        **content: Any,
    ) -> httpx.Response | None:
        """Sends a request to one gateway. Returns None if that cannot be reached."""
        if not (url := self._presence.peers.get(name)):
            return None
        try:
            limits = httpx.Timeout(wait_s, connect=ANSWER_S)
            request = self._client.build_request(
                method, url + path, headers={**headers, HEADER: name}, timeout=limits, **content
            )
            response = await self._client.send(request, stream=stream)
            # A challenge is the guard's. Any other 403 is the route's answer.
            if response.status_code != 421 and "www-authenticate" not in response.headers:
                return response
            await response.aclose()
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error) and name not in self._distrusted:
                self._distrusted.add(name)
                mend = "Check http.tls_ca, and that its certificate names its http.advertise."
                log.warning("Gateway %s at %s: %s. %s", name, url, error, mend)
        return None

    async def ask_each(
        self, names: Sequence[str], method: str, path: str, **content: Any
    ) -> dict[str, httpx.Response | None]:
        answers = await asyncio.gather(*(self.ask(n, method, path, **content) for n in names))
        return dict(zip(names, answers, strict=True))
