"""Finds the servers of a SIP domain, by its SRV records or else its addresses (RFC 3263)."""

import asyncio
import contextlib
import socket
from typing import TYPE_CHECKING, Any

from cachetools import LRUCache

from trunkline.common.network import Address, as_ip, split_host
from trunkline.common.tasks import in_time
from trunkline.gateway.sip.interfaces import DEFAULT_PORTS, Hop, Target

if TYPE_CHECKING:
    from dns.asyncresolver import Resolver

_SERVICES = {"udp": "_sip._udp", "tcp": "_sip._tcp", "tls": "_sips._tcp"}
_LOOKUP_S = 4
_MAX_SERVERS = 16
_MAX_REMEMBERED = 1024


class NotFoundError(Exception):
    """A target has no address that we can reach."""


class Locator:
    """Resolves targets. While DNS is away, a name keeps the hops that it last had."""

    def __init__(self, bound_host: str, server: str | None = None) -> None:
        six = ":" in bound_host
        self._families = {4, 6} if bound_host == "::" else {6} if six else {4}
        self._server = split_host(server) if server else None
        self._resolver: Resolver | None = None
        self._last = LRUCache[Target, list[Hop]](_MAX_REMEMBERED)

    def reaches(self, host: str) -> bool:
        return (ip := as_ip(host)) is not None and ip.version in self._families

    def literal(self, target: Target) -> list[Hop]:
        """The hop of a target that is an IP address."""
        if not self.reaches(target.host):
            raise NotFoundError(
                f"{target.host} is out of reach of sip.listen, which is of the other IP version"
            )
        return [target.hop(Address(target.host, target.port or DEFAULT_PORTS[target.transport]))]

    def last_known(self, target: Target) -> list[Hop]:
        return self._last.get(target, [])

    async def locate(self, target: Target) -> list[Hop]:
        if as_ip(target.host):
            return self.literal(target)
        servers = [] if target.port else await self._services(target)
        servers = servers or [Address(target.host, target.port or DEFAULT_PORTS[target.transport])]
        found = await asyncio.gather(*(self.addresses(server.host) for server in servers))
        hops = [
            target.hop(Address(host, server.port))
            for server, hosts in zip(servers, found, strict=True)
            for host in hosts
        ]
        if not (hops := list(dict.fromkeys(hops)) or self.last_known(target)):
            kinds = " or ".join(f"IPv{version}" for version in sorted(self._families))
            raise NotFoundError(f"DNS gave no {kinds} address for {target.host}")
        self._last[target] = hops
        return hops

    async def addresses(self, name: str) -> list[str]:
        hosts = []
        if self._server and name != "localhost":
            for version in sorted(self._families):
                if answer := await self._ask(name, "A" if version == 4 else "AAAA"):
                    hosts += [record.address for record in answer]
        else:  # the system's way, which knows the hosts file too
            with contextlib.suppress(OSError, UnicodeError, TimeoutError):
                look_up = asyncio.get_running_loop().getaddrinfo(name, None, type=socket.SOCK_DGRAM)
                hosts = [str(each[4][0]) for each in await in_time(look_up, _LOOKUP_S)]
        return [host for host in hosts if self.reaches(host)]

    async def _services(self, target: Target) -> list[Address]:
        """The SRV targets, by priority and then at random by weight (RFC 2782)."""
        if target.host == "localhost":
            return []
        answer = await self._ask(f"{_SERVICES[target.transport]}.{target.host}", "SRV")
        records = answer.rrset.processing_order()[:_MAX_SERVERS] if answer else []
        usable = (record for record in records if record.port and len(record.target) > 1)
        return [Address(str(record.target).rstrip("."), record.port) for record in usable]

    async def _ask(self, name: str, kind: str) -> Any:
        import dns.asyncresolver  # only now, as it slows the start of every command

        with contextlib.suppress(dns.exception.DNSException, OSError):
            if not self._resolver:
                self._resolver = dns.asyncresolver.Resolver(configure=not self._server)
                self._resolver.cache = dns.resolver.LRUCache(_MAX_REMEMBERED)
                if self._server:
                    self._resolver.port = self._server[1] or 53
                    self._resolver.nameservers = [self._server[0]]
            return await self._resolver.resolve(name, kind, lifetime=_LOOKUP_S)
        return None
