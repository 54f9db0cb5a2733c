"""What the state machines need from outside: a clock, and a network of hops."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from trunkline.common.network import Address, bracketed

DEFAULT_PORTS = {"udp": 5060, "tcp": 5060, "tls": 5061}


class Hop(NamedTuple):
    """Where a message goes or came from. Over TCP and TLS, it stands for a connection."""

    transport: str
    address: Address
    name: str = ""  # what its certificate must say, on a TLS connection that we open

    @property
    def reliable(self) -> bool:
        return self.transport != "udp"

    def __str__(self) -> str:
        return f"{self.transport}:{self.address}"


class Target(NamedTuple):
    """What DNS turns into hops (RFC 3263)."""

    transport: str
    host: str
    port: int | None = None

    def hop(self, address: Address) -> Hop:
        return Hop(self.transport, address, self.host if self.transport == "tls" else "")

    def __str__(self) -> str:
        return bracketed(self.host) + (f":{self.port}" if self.port else "")


class Way(NamedTuple):
    """To `target`. A `flow` that is still open is tried first."""

    target: Target
    flow: Hop | None = None
    familiar: Hop | None = None  # comes first if DNS names it


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock(Protocol):
    """An asyncio loop is one."""

    def time(self) -> float: ...

    def call_later(self, delay: float, callback: Callable[[], object], /) -> Timer: ...


class NoTimer:
    def cancel(self) -> None:
        pass


Failed = Callable[[str], None]


class Network(Protocol):
    def send(self, data: bytes, hop: Hop, failed: Failed | None = None) -> None:
        """If the hop proves out of reach, `failed` is told why, but never before this returns."""

    def locate(self, target: Target, found: Callable[[list[Hop]], None], failed: Failed) -> None:
        """Finds at least one hop, the best first."""

    def is_open(self, hop: Hop) -> bool: ...

    def own_address(self, hop: Hop) -> Address:
        """Where that hop can reach us."""

    def own_host(self, peer_host: str) -> str | None:
        """Where that host can send us RTP. None if it is of an address family that we lack."""
