"""Lets a stopping gateway give its listening sockets to its replacement on the same machine.

Only a process that `offer`s a socket can lose it, and only to one process of the same user, so
two running gateways never share a port. They meet at an abstract Unix socket named for the port.
"""

import asyncio
import contextlib
import logging
import os
import socket
import struct
from collections.abc import Callable

from trunkline.common import network
from trunkline.common.network import Address

log = logging.getLogger(__name__)

_REPLY_S = 5
_CREDENTIALS = struct.Struct("iII")  # pid, uid and gid
_MAX_BYTES = 2**17


class _Inherited(socket.socket):
    predecessor: socket.socket

    def close(self) -> None:
        self.predecessor.close()
        super().close()


def listen(address: Address, kind: socket.SocketKind, purpose: str, flag: str) -> socket.socket:
    """Binds a socket, or inherits the one that a stopping gateway offers at that address."""
    with contextlib.suppress(OSError):
        sock = _inherit(address, kind)
        log.info("Taking over %s on %s from a gateway that is stopping.", purpose, address)
        return sock
    return network.listen(address, kind, purpose, flag)


def take(sock: socket.socket) -> socket.socket | None:
    """Tells the process that a socket came from, if any, that we serve it. Returns their link."""
    if isinstance(sock, _Inherited):
        with contextlib.suppress(OSError):
            sock.predecessor.send(b"serving")
            return sock.predecessor
    return None


async def offer(
    sock: socket.socket,
    taken: Callable[[bool], None] = lambda taken: None,
    passed: Callable[[bytes], None] = lambda message: None,
) -> None:
    """Offers a listening socket until it is cancelled.

    `taken` gets True when a successor serves it, and False if that then dies. `passed` gets what
    the successor sends on their link.
    """
    loop = asyncio.get_running_loop()
    name = _meeting_place(Address.of(sock.getsockname()), sock.type)
    while True:
        try:
            successor = await _meet(name)
        except OSError as error:
            log.warning("Cannot offer a port to a replacement: %s", error.strerror)
            return
        serving = False
        with successor, contextlib.suppress(OSError):
            socket.send_fds(successor, [b"."], [sock.fileno()])
            if serving := bool(await loop.sock_recv(successor, _MAX_BYTES)):
                taken(True)
                while message := await loop.sock_recv(successor, _MAX_BYTES):
                    passed(message)
                    await asyncio.sleep(0)
        if serving:
            taken(False)


async def _meet(name: str) -> socket.socket:
    """Waits for one successor. Once it has come, any other finds the port in use."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as place:
        place.setblocking(False)
        place.bind(name)
        place.listen(1)
        while True:
            visitor, _ = await asyncio.get_running_loop().sock_accept(place)
            if _is_ours(visitor):
                return visitor
            visitor.close()


def _inherit(address: Address, kind: socket.SocketKind) -> socket.socket:
    with contextlib.ExitStack() as stack:
        link = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        link.settimeout(_REPLY_S)
        link.connect(_meeting_place(address, kind))
        if not (_is_ours(link) and (descriptors := socket.recv_fds(link, 1, 1)[1])):
            raise ConnectionRefusedError
        sock = _Inherited(fileno=descriptors[0])
        sock.predecessor = link
        sock.set_inheritable(False)
        for each in (sock, link):
            each.setblocking(False)
        stack.pop_all()
    return sock


def _meeting_place(address: Address, kind: socket.SocketKind) -> str:
    return f"\0trunkline {kind.name} {address}"


def _is_ours(link: socket.socket) -> bool:
    credentials = link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return bool(_CREDENTIALS.unpack(credentials)[1] == os.geteuid())
