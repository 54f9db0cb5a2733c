"""All TCP and TLS connections: accepts and opens them, limits them, and closes the idle ones."""

import asyncio
import contextlib
import logging
import socket
import ssl
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any

from trunkline.common.network import ANY_HOSTS, Address, new_socket
from trunkline.gateway.sip.interfaces import Hop
from trunkline.gateway.sip.network.connection import OPENING_S, Connection, explain
from trunkline.gateway.sip.syntax.framing import PING
from trunkline.gateway.sip.user_agent import UserAgent

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 2048
MAX_STRANGERS = 256  # so that there is always room for the trunks
MAX_PER_STRANGER = 32
IDLE_S = 600


class ConnectionPool:
    """The open connections by hop. Unknown hosts may have only a share of them."""

    def __init__(
        self,
        agent: UserAgent,
        host: str,
        client_tls: Callable[[], ssl.SSLContext],
        spawn: Callable[[Coroutine[Any, Any, None]], object],
    ) -> None:
        self.open: dict[Hop, Connection] = {}
        self.is_known: Callable[[str], bool] = lambda host: True
        self.on_lost: Callable[[Hop], None] = lambda hop: None
        self._agent, self._host, self._client_tls, self._spawn = agent, host, client_tls, spawn
        self._strangers: set[Hop] = set()

    def to(self, hop: Hop) -> Connection:
        """The connection to a hop, opened if need be. Raises OSError if it cannot be."""
        if hop not in self.open:
            if len(self.open) >= MAX_CONNECTIONS:
                raise OSError(f"{MAX_CONNECTIONS} connections are open")
            with contextlib.ExitStack() as stack:
                sock = stack.enter_context(new_socket(hop.address.host, socket.SOCK_STREAM))
                sock.bind(("" if self._host in ANY_HOSTS else self._host, 0))
                stack.pop_all()
            self._spawn(self._connect(self._add(hop, sock), sock))
        return self.open[hop]

    async def accept(self, listener: socket.socket, tls: ssl.SSLContext | None) -> None:
        """Accepts connections, applying the limits before a TLS handshake can cost anything."""
        while True:
            try:
                sock, name = await asyncio.get_running_loop().sock_accept(listener)
            except OSError as error:
                log.debug("Cannot accept a SIP connection: %s", error)
                await asyncio.sleep(0.1)
                continue
            hop = Hop("tls" if tls else "tcp", Address.of(name))
            if self._admits(hop):
                self._spawn(self._attach(self._add(hop, sock), sock, tls))
            else:
                self._agent.dropped["sip_connections"] += 1
                sock.close()
            await asyncio.sleep(0)  # a flood must not hold up the loop

    def keep_alive(self, needed: set[Hop]) -> None:
        for hop, connection in list(self.open.items()):
            if hop in needed:
                connection.write(PING)
            elif time.monotonic() - connection.active_s > IDLE_S:
                connection.close("it was idle")

    def close(self) -> None:
        self.on_lost = lambda hop: None
        for connection in list(self.open.values()):
            connection.close("we are stopping")

    def _admits(self, hop: Hop) -> bool:
        if len(self.open) >= MAX_CONNECTIONS or hop in self.open:
            return False
        if not self.is_known(host := hop.address.host):
            alike = sum(other.address.host == host for other in self._strangers)
            if len(self._strangers) >= MAX_STRANGERS or alike >= MAX_PER_STRANGER:
                return False
            self._strangers.add(hop)
        return True

    def _add(self, hop: Hop, sock: socket.socket) -> Connection:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # A peer that has vanished is noticed half a minute after a keep-alive to it.
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 30_000)
        self.open[hop] = Connection(hop, Address.of(sock.getsockname()), self._agent, self._remove)
        return self.open[hop]

    def _remove(self, connection: Connection) -> None:
        del self.open[connection.hop]
        self._strangers.discard(connection.hop)
        self.on_lost(connection.hop)

    async def _connect(self, connection: Connection, sock: socket.socket) -> None:
        loop, hop = asyncio.get_running_loop(), connection.hop
        async with _opening(connection, sock):
            await loop.sock_connect(sock, hop.address)
            tls = self._client_tls() if hop.transport == "tls" else None
            name = (hop.name or hop.address.host) if tls else None
            await loop.create_connection(
                lambda: connection, sock=sock, ssl=tls, server_hostname=name
            )

    async def _attach(
        self, connection: Connection, sock: socket.socket, tls: ssl.SSLContext | None
    ) -> None:
        async with _opening(connection, sock):
            loop = asyncio.get_running_loop()
            await loop.connect_accepted_socket(lambda: connection, sock, ssl=tls)


@contextlib.asynccontextmanager
async def _opening(connection: Connection, sock: socket.socket) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(OPENING_S):
            yield
    except (OSError, UnicodeError, asyncio.CancelledError) as error:
        asyncio.get_running_loop().call_soon(sock.close)  # after any transport has let go of it
        if isinstance(error, asyncio.CancelledError):
            raise
        log.debug("The SIP connection %s failed: %s", connection.hop, error)
        connection.close(explain(error))
