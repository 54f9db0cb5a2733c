"""ICE for one call, on an address and a port of our choosing, where aioice would take any."""

import asyncio
import socket
from collections.abc import Sequence

import aioice
from aioice import ice
from aioice.candidate import candidate_foundation, candidate_priority
from aiortc import RTCIceCandidate, RTCIceServer
from aiortc.rtcicetransport import candidate_to_aioice, connection_kwargs

from trunkline.common.network import ANY_HOSTS, Address, as_ip
from trunkline.media.control import IceServer

_GATHER_S = 1  # for STUN and TURN. Browsers offer their own, so a slow one is left out.
_MAX_CANDIDATES = 32


class Ice(aioice.Connection):
    """One call's ICE agent. It is also the transport that aiortc's DTLS runs on."""

    role = "controlled"

    def __init__(
        self, sockets: Sequence[socket.socket], advertise: str, servers: Sequence[IceServer]
    ) -> None:
        given = [RTCIceServer(s.urls, s.username or None, s.credential or None) for s in servers]
        super().__init__(ice_controlling=False, **connection_kwargs(given))
        self._sockets, self._advertise = sockets, advertise
        self._recv, self._send = self.recv, self.send
        self.problems: list[str] = []

    async def add_offered(self, candidates: Sequence[RTCIceCandidate]) -> None:
        """Adds the peer's candidates, but no `.local` names: its own checks show where it is."""
        usable = [c for c in candidates if as_ip(c.ip) and c.component == 1]
        for candidate in usable[:_MAX_CANDIDATES]:
            await self.add_remote_candidate(candidate_to_aioice(candidate))

    async def get_component_candidates(
        self, component: int, addresses: list[str], timeout: int = 5
    ) -> list[aioice.Candidate]:
        candidates: list[aioice.Candidate] = []
        for sock in self._sockets:
            _, protocol = await asyncio.get_running_loop().create_datagram_endpoint(
                lambda: ice.StunProtocol(self), sock=sock
            )
            self._protocols.append(protocol)
            bound = Address.of(sock.getsockname())
            protocol.local_candidate = _host_candidate(*bound)
            for host in self._hosts(bound.host, addresses):
                candidates.append(_host_candidate(host, bound.port, len(candidates)))
        return candidates + await self._from_servers()

    async def close(self) -> None:
        await super().close()
        for sock in self._sockets:
            sock.close()

    def _hosts(self, bound: str, addresses: list[str]) -> list[str]:
        if bound not in ANY_HOSTS:
            return [bound]
        hosts = [self._advertise] if self._advertise else addresses or ["127.0.0.1"]
        return [host for host in hosts if (":" in host) == (":" in bound)]

    async def _from_servers(self) -> list[aioice.Candidate]:
        asked: dict[str, asyncio.Task[tuple[aioice.Candidate, ice.StunProtocol | None]]] = {}
        if self.stun_server:
            asking = ice.server_reflexive_candidate(self._protocols[0], self.stun_server)
            asked[f"the STUN server {self.stun_server[0]}"] = asyncio.create_task(asking)
        if self.turn_server:
            relaying = ice.relayed_candidate(
                component=1,
                hide_related_address=False,
                protocol_factory=lambda: ice.StunProtocol(self),
                turn_server=self.turn_server,
                turn_username=self.turn_username,
                turn_password=self.turn_password,
                turn_ssl=self.turn_ssl,
                turn_transport=self.turn_transport,
            )
            asked[f"the TURN server {self.turn_server[0]}"] = asyncio.create_task(relaying)
        candidates = []
        try:
            if asked:
                await asyncio.wait(asked.values(), timeout=_GATHER_S)
            for name, task in asked.items():
                if not task.done():
                    self.problems.append(f"{name} did not answer within {_GATHER_S} s")
                elif error := task.exception():
                    self.problems.append(f"{name} failed: {error}")
                else:
                    candidate, relay = task.result()
                    candidates.append(candidate)
                    self._protocols += [relay] if relay else []
        finally:
            for task in asked.values():
                task.cancel()
        return candidates


def _host_candidate(host: str, port: int, rank: int = 0) -> aioice.Candidate:
    return aioice.Candidate(
        foundation=candidate_foundation("host", "udp", host),
        component=1,
        transport="udp",
        priority=candidate_priority(1, "host", 65535 - rank),
        host=host,
        port=port,
        type="host",
    )
