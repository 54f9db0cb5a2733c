"""Each call's pair of UDP sockets: an even port for RTP, and the next for RTCP (RFC 3550, 11)."""

import contextlib
import errno
import functools
import itertools
import logging
import secrets
import socket
import struct
import time

from trunkline.common.network import Address, new_socket

log = logging.getLogger(__name__)

_EXPEDITED = 46 << 2
_SO_TIMESTAMPNS = 35  # sockets are read once a tick, so only the kernel knows when a packet came
_STAMP = struct.Struct("ll")
_STAMP_SPACE = socket.CMSG_SPACE(_STAMP.size)
_address = functools.lru_cache(8192)(Address.of)


class Ports:
    """A process's range of RTP ports."""

    def __init__(self, first: int, last: int) -> None:
        self._evens = range(first + first % 2, last, 2)
        # So that a new call gets no packets of the last one, nor of one from before a restart.
        start = secrets.randbelow(len(self._evens) or 1)
        self._next = itertools.islice(itertools.cycle(self._evens), start, None)

    def open(self, host: str, count: int) -> list[socket.socket]:
        """Binds `count` sockets from an even port up. The list is empty if it cannot."""
        for port in itertools.islice(self._next, len(self._evens)):
            with contextlib.ExitStack() as stack:
                try:
                    sockets = [_bind(host, port + n, stack) for n in range(count)]
                except OSError as error:
                    if error.errno == errno.EADDRINUSE:
                        continue
                    log.warning("Cannot open a socket for RTP: %s", error)
                    break
                stack.pop_all()
                return sockets
        return []


def _bind(host: str, port: int, stack: contextlib.ExitStack) -> socket.socket:
    sock = stack.enter_context(new_socket(host, socket.SOCK_DGRAM))
    sock.bind((host, port))
    stamp_arrivals(sock)
    with contextlib.suppress(OSError):
        sock.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, _EXPEDITED)
        sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_TCLASS, _EXPEDITED)
    return sock


def stamp_arrivals(sock: socket.socket) -> None:
    with contextlib.suppress(OSError):
        sock.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)


def receive(sock: socket.socket) -> tuple[bytes, Address, float]:
    """Reads a packet, its source and its Unix time. Raises OSError when there is none."""
    data, notes, _, source = sock.recvmsg(2048, _STAMP_SPACE)
    seconds, nanoseconds = _STAMP.unpack(notes[0][2]) if notes else (time.time(), 0)
    return data, _address(source), seconds + nanoseconds / 1e9
