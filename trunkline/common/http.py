"""Serves HTTP on a socket that is already listening, and reads bearer tokens."""

import asyncio
import contextlib
import hmac
import socket
import ssl
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING

from trunkline.common.network import ANY_HOSTS, Address

if TYPE_CHECKING:
    from fastapi import FastAPI

_LAST_REQUESTS_S = 2


def bears(authorization: str, token: str) -> bool:
    """Whether an Authorization header has the token."""
    given = bearer(authorization)
    return given.isascii() and hmac.compare_digest(given.encode(), token.encode())


def bearer(authorization: str) -> str:
    scheme, _, given = authorization.partition(" ")
    return given.strip() if scheme.lower() == "bearer" else ""


def reachable_at(sock: socket.socket) -> Address:
    """The address that other processes are told to connect to, unless a setting names one."""
    bound = Address.of(sock.getsockname())
    return Address(socket.gethostname(), bound.port) if bound.host in ANY_HOSTS else bound


@contextlib.asynccontextmanager
async def serve_http(
    app: "FastAPI",
    sock: socket.socket,
    max_frame_bytes: int = 2**20,
    keep_alive_s: int = 5,
    tls: ssl.SSLContext | None = None,
) -> AsyncIterator[None]:
    import uvicorn

    class Server(uvicorn.Server):
        @contextlib.contextmanager
        def capture_signals(self) -> Iterator[None]:
            yield  # the command that owns the process decides what a signal means

    server = Server(
        uvicorn.Config(
            app,
            lifespan="off",
            log_config=None,
            access_log=False,
            ws="websockets-sansio",
            ws_max_size=max_frame_bytes,
            ws_per_message_deflate=False,
            ws_ping_interval=None,
            timeout_keep_alive=keep_alive_s,
            timeout_graceful_shutdown=_LAST_REQUESTS_S,
            ssl_context_factory=(lambda *_: tls) if tls else None,
        )
    )

    def cut_off() -> None:
        """Frees the requests whose clients have stopped reading, before uvicorn cancels them."""
        for connection in list(server.server_state.connections):
            connection.transport.abort()

    serving = asyncio.create_task(server.serve([sock]))
    try:
        yield
    finally:
        server.should_exit = True
        timer = asyncio.get_running_loop().call_later(_LAST_REQUESTS_S - 0.2, cut_off)
        await serving
        timer.cancel()
