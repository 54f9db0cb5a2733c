"""Addresses, and listening sockets with errors that say what to do."""

import contextlib
import errno
import functools
import ipaddress
import re
import resource
import socket
from collections.abc import Iterable
from typing import Any, NamedTuple

from trunkline.common.errors import TrunklineError

Ip = ipaddress.IPv4Address | ipaddress.IPv6Address
Network = ipaddress.IPv4Network | ipaddress.IPv6Network
ANY_HOSTS = ("0.0.0.0", "::")
_HOST_PORT = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::([0-9]{1,5}))?", re.I | re.A)
_MAX_HOST_PORT = 260
_MAPPED = "::ffff:"  # how a socket of both families spells an IPv4 address
_PRIVATE_V4 = "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 169.254.0.0/16 192.0.0.0/29"
_PRIVATE = [ipaddress.ip_network(text) for text in (*_PRIVATE_V4.split(), "fc00::/7", "fe80::/10")]


class Address(NamedTuple):
    """A host and a port."""

    host: str  # an IPv6 address has no brackets
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        with contextlib.suppress(ValueError):
            host, port = split_host(text)
            if port is not None:
                return cls(host, port)
        raise ValueError(f"{text!r} is not HOST:PORT, such as 127.0.0.1:5060 or [::1]:5060")

    @classmethod
    def of(cls, name: tuple[Any, ...]) -> "Address":
        """Converts a socket's address, and unwraps an IPv4-mapped host."""
        host = name[0]
        return cls(host.removeprefix(_MAPPED) if "." in host else host, name[1])

    def __str__(self) -> str:
        return f"{bracketed(self.host)}:{self.port}"

    @property
    def loopback(self) -> bool:
        return ip.is_loopback if (ip := as_ip(self.host)) else self.host == "localhost"

    def for_socket(self, sock: socket.socket) -> tuple[str, int]:
        mapped = sock.family == socket.AF_INET6 and ":" not in self.host
        return (_MAPPED + self.host, self.port) if mapped else self


@functools.lru_cache(4096)
def as_ip(host: str) -> Ip | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def within(host: str, networks: Iterable[Network]) -> bool:
    return (ip := as_ip(host)) is not None and any(ip in network for network in networks)


def is_private(host: str) -> bool:
    """Whether the host is an IP address that means nothing beyond a NAT."""
    return within(host, _PRIVATE)


def bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def split_host(text: str) -> tuple[str, int | None]:
    """Reads HOST or HOST:PORT. An IP address comes back in its usual spelling."""
    text = text.strip()
    if len(text) > _MAX_HOST_PORT:  # `as_ip` would remember it
        raise ValueError(f"{text[:40]!r}... is too long for a host")
    if ip := as_ip(text):
        return str(ip), None
    parts = _HOST_PORT.fullmatch(text)
    if not parts or int(parts[3] or 0) > 65535 or (parts[1] and not as_ip(parts[1])):
        raise ValueError(f"{text!r} is not HOST or HOST:PORT, such as sip.example.com:5060")
    host = parts[1] or parts[2].lower()
    return str(as_ip(host) or host), int(parts[3]) if parts[3] else None


def new_socket(host: str, kind: socket.SocketKind) -> socket.socket:
    """Makes a non-blocking socket that can bind to `host`. With "::" it serves IPv4 too."""
    protocol = socket.IPPROTO_TCP if kind == socket.SOCK_STREAM else 0  # asyncio's cue for NODELAY
    sock = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, kind, protocol)
    if ":" in host:
        sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
    sock.setblocking(False)
    return sock


def listen(address: Address, kind: socket.SocketKind, purpose: str, flag: str) -> socket.socket:
    with contextlib.ExitStack() as stack:
        try:
            sock = stack.enter_context(new_socket(address.host, kind))
            if kind == socket.SOCK_STREAM:
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            sock.bind(address)
            if kind == socket.SOCK_STREAM:
                sock.listen(1024)
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                cause = "the port is in use. Stop the program that holds it, or"
            else:
                cause = f"{error.strerror}. Check that it is an address of this machine, or"
            raise TrunklineError(
                f"Cannot listen for {purpose} on {address}: {cause} choose another with {flag}."
            ) from None
        stack.pop_all()
    return sock


def allow_many_sockets() -> None:
    """Raises the limit on open files, which is usually 1024. Each call holds one or two."""
    with contextlib.suppress(ValueError, OSError):
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def local_host_toward(host: str) -> str:
    """The address that this machine sends from to reach the IP address `host`. Sends nothing."""
    with new_socket(host, socket.SOCK_DGRAM) as probe:
        probe.connect((host, 9))
        return Address.of(probe.getsockname()).host
