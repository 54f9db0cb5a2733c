"""Asks Linux which user has the other end of a loopback TCP connection. See sock_diag(7)."""

import contextlib
import socket
import struct

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_ANY, _LOOPBACK_INDEX, _TCP_LISTEN = 0xFFFFFFFF, 1, 10
_HEADER = struct.Struct("=IHH8x")  # nlmsghdr: length, type, flags
_REQUEST = struct.Struct("=BB2xI36sIII")  # inet_diag_req_v2
_ENDS = struct.Struct("!HH16s16s")
_REPLY = struct.Struct("=xB62xII")  # of inet_diag_msg: state, uid, inode


def owner_of(client: tuple[str, int], server: tuple[str, int]) -> int | None:
    """The client's user id, or None if no process on this machine holds its socket."""
    family = socket.AF_INET6 if ":" in client[0] else socket.AF_INET
    with (
        contextlib.suppress(OSError),
        socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel,
    ):
        hosts = (socket.inet_pton(family, host) for host, _ in (client, server))
        ends = _ENDS.pack(client[1], server[1], *hosts)
        body = _REQUEST.pack(family, socket.IPPROTO_TCP, _ANY, ends, _LOOPBACK_INDEX, _ANY, _ANY)
        size = _HEADER.size + len(body)
        kernel.send(_HEADER.pack(size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST) + body)
        reply = kernel.recv(4096, socket.MSG_DONTWAIT)  # it was queued during the send
        if _HEADER.unpack_from(reply)[1] == _SOCK_DIAG_BY_FAMILY:
            state, uid, inode = _REPLY.unpack_from(reply, _HEADER.size)
            if inode and state != _TCP_LISTEN:  # a closed socket has no inode, and shows as root's
                return int(uid)
    return None


def owners_are_known() -> bool:
    """Whether this kernel says who owns a socket. A sandbox may not."""
    with (
        contextlib.suppress(OSError),
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as client,
    ):
        return owner_of(client.getsockname(), server.getsockname()) is not None
    return False
