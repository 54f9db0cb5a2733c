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
    """A host and transport, which DNS turns into hops (RFC 3263)."""

    transport: str
    host: str
    port: int | None = None

    def hop(self, address: Address) -> Hop:
        return Hop(self.transport, address, self.host if self.transport == "tls" else "")

    def __str__(self) -> str:
        return bracketed(self.host) + (f":{self.port}" if self.port else "")


class NextHop(NamedTuple):
    """Where a request is to go: over `flow` while that is open, and else to `target`."""

    target: Target
    flow: Hop | None = None
    familiar: Hop | None = None  # comes first if DNS names it
    reopens: bool = False  # `flow` is tried even if it is closed


class Timer(Protocol):
    """A callback that is waiting for its time."""

    def cancel(self) -> None: ...


class Clock(Protocol):
    """The time, and timers. An asyncio loop is one."""

    def time(self) -> float: ...

    def call_later(self, delay: float, callback: Callable[[], object], /) -> Timer: ...


class NoTimer:
    """Stands in where no timer is running."""

    def cancel(self) -> None:
        pass


Failed = Callable[[str], None]


class Network(Protocol):
    """The sockets and DNS, as the state machines use them."""

    def send(self, data: bytes, hop: Hop, failed: Failed | None = None) -> None:
        """Sends data. If the hop proves out of reach, `failed` is told why, after this returns."""

    def locate(self, target: Target, found: Callable[[list[Hop]], None], failed: Failed) -> None:
        """Finds at least one hop, the best first."""

    def is_open(self, hop: Hop) -> bool: ...

    def own_address(self, hop: Hop) -> Address:
        """Where that hop can reach us."""

    def own_host(self, peer_host: str) -> str | None:
        """Where that host can send us RTP. None if it is of an address family that we lack."""
