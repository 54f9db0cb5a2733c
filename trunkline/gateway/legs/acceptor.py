"""Accepts connections, and gives each a few seconds to show that it is a call."""

import asyncio
import contextlib
import logging
import socket
from collections.abc import Awaitable, Callable

from trunkline.common.network import Address
from trunkline.common.tasks import in_time
from trunkline.gateway.legs.stream_leg import StreamLeg

log = logging.getLogger(__name__)

_HANDSHAKE_S = 5
_DRAIN_S = 1
_MAX_WAITING = 256


class RefusedError(Exception):
    """A connection is not a call. The arguments are the reason to count, and the cause."""


class Acceptor:
    """A listening socket for calls that come as streams. A subclass speaks each protocol."""

    name: str

    def __init__(self, listener: socket.socket) -> None:
        self.address, self.listener = Address.of(listener.getsockname()), listener

    async def admit(self, sock: socket.socket) -> StreamLeg:
        raise NotImplementedError

    def refuse(self, sock: socket.socket) -> None:
        """Tells an admitted connection, in its own protocol, that the call is refused."""
        raise NotImplementedError

    async def run(
        self, take: Callable[[StreamLeg], Awaitable[None]], refused: Callable[[str], None]
    ) -> None:
        """Gives each call to `take`, and the reason for each refusal to `refused`."""
        loop, waiting = asyncio.get_running_loop(), dict[socket.socket, asyncio.Task[None]]()

        async def serve(sock: socket.socket, peer: str) -> None:
            with sock:
                try:
                    try:
                        leg = await in_time(self.admit(sock), _HANDSHAKE_S)
                    finally:
                        waiting.pop(sock, None)
                except RefusedError as error:
                    refused(error.args[0])
                    log.warning("%s: refused %s: %s.", self.name, peer, error.args[1])
                    return
                except OSError:  # or it has timed out. Port checks end here too.
                    return
                await take(leg)
                if not leg.line:
                    with contextlib.suppress(OSError):
                        self.refuse(sock)
                        await in_time(_drain(sock), _DRAIN_S)

        async with asyncio.TaskGroup() as group:
            while True:
                try:
                    sock, peer = await loop.sock_accept(self.listener)
                except OSError as error:
                    log.warning("%s: cannot accept a connection: %s", self.name, error)
                    await asyncio.sleep(1)
                    continue
                if len(waiting) >= _MAX_WAITING:  # idle ones must not keep calls out
                    waiting.pop(next(iter(waiting))).cancel()
                waiting[sock] = group.create_task(serve(sock, Address.of(peer).host))
                await asyncio.sleep(0)


async def _drain(sock: socket.socket) -> None:
    """Reads to the end: closing on unread audio is a reset, and Asterisk drops its caller."""
    sock.shutdown(socket.SHUT_WR)
    while await asyncio.get_running_loop().sock_recv(sock, 4096):
        await asyncio.sleep(0)  # or a far end that never pauses would hold the loop


async def receive(sock: socket.socket, most: int) -> bytes:
    if not (data := await asyncio.get_running_loop().sock_recv(sock, most)):
        raise ConnectionError
    return data
