"""Keeps connections to a model's server open between requests.

httpx's shared pool leaves some open after a cancellation, and the server then goes on speaking to
nobody. So each connection here has a client of its own, which is closed with a request cut short.
"""

import asyncio
import contextlib
import socket
import ssl
import time
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

import httpx

_IDLE_S = 120  # httpx's own 5 s is less than a caller's turn
_SWEEP_S = 1
_CLOSED_BY_PEER = (httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError)
_TCP_KEEPALIVE = [  # holds a NAT's mapping, and finds within 30 s a machine that has vanished
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 15),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5),
    (socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 3),
]


class _Idle(NamedTuple):
    client: httpx.AsyncClient
    stream: Any  # httpcore's
    since_s: float

    @property
    def usable(self) -> bool:
        """Between requests, there is nothing to read but the server's hang-up."""
        fresh = time.monotonic() < self.since_s + _IDLE_S
        return fresh and not self.stream.get_extra_info("is_readable")


class KeptConnections:
    """The connections to one server. Idle ones are closed when the loop's tasks are cancelled."""

    def __init__(self, tls: ssl.SSLContext, headers: dict[str, str]) -> None:
        self._tls, self._headers = tls, headers
        self._idle: list[_Idle] = []
        self._busy = 0
        self._sweeper: asyncio.Task[None] | None = None

    @property
    def connected(self) -> bool:
        """Whether one is in use, or is idle and open. This sends nothing."""
        return bool(self._busy) or any(each.usable for each in self._idle)

    @contextlib.asynccontextmanager
    async def request(
        self, method: str, url: httpx.URL, **content: Any
    ) -> AsyncIterator[httpx.Response]:
        """Streams a response, whose connection is kept if the block reads it to its end."""
        self._busy += 1
        try:
            client, response = await self._send(method, url, content)
            try:
                yield response
            finally:
                if response.is_closed:
                    self._keep(client, response)
                else:
                    await client.aclose()
        finally:
            self._busy -= 1

    async def _send(
        self, method: str, url: httpx.URL, content: dict[str, Any]
    ) -> tuple[httpx.AsyncClient, httpx.Response]:
        async def on(client: httpx.AsyncClient) -> tuple[httpx.AsyncClient, httpx.Response]:
            try:
                request = client.build_request(method, url, **content)
                return client, await client.send(request, stream=True)
            except BaseException:
                await client.aclose()
                raise

        if idle := next((each for each in reversed(self._idle) if each.usable), None):
            self._idle.remove(idle)
            with contextlib.suppress(*_CLOSED_BY_PEER):  # as the request was on its way
                return await on(idle.client)
        limits = httpx.Limits(keepalive_expiry=None)
        transport = httpx.AsyncHTTPTransport(
            self._tls, limits=limits, socket_options=_TCP_KEEPALIVE
        )
        return await on(httpx.AsyncClient(headers=self._headers, transport=transport, timeout=None))

    def _keep(self, client: httpx.AsyncClient, response: httpx.Response) -> None:
        self._idle.append(_Idle(client, response.extensions["network_stream"], time.monotonic()))
        if not self._sweeper or self._sweeper.done():
            self._sweeper = asyncio.create_task(self._sweep())

    async def _sweep(self) -> None:
        try:
            while self._idle:
                await asyncio.sleep(_SWEEP_S)
                while stale := next((each for each in self._idle if not each.usable), None):
                    self._idle.remove(stale)
                    await stale.client.aclose()
        finally:
            while self._idle:
                await self._idle.pop().client.aclose()
