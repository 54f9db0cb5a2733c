"""Says in Redis that this gateway lives and where, and reads which others do."""

import itertools
import re
import secrets
import socket
import time
from collections.abc import Mapping

from redis.asyncio import Redis

from trunkline.contracts import registry

ALIVE_S = 8
_SETTLE_S = 6


class Presence:
    """This gateway's heartbeat in Redis, and its view of the others'."""

    def __init__(self, redis: Redis, name: str, url: str) -> None:
        self.name, self.url = name, url
        self.peers: dict[str, str] = {}  # their URLs, as last known
        self.dead: list[str] = []
        self._steady_since_s: float | None = None  # None while Redis is away
        self._redis = redis
        self._counter, self._written = itertools.count(), b""
        self._offset_s = time.time() - time.monotonic()

    @property
    def connected(self) -> bool:
        return self._steady_since_s is not None

    def lose_connection(self) -> None:
        self._steady_since_s = None

    @property
    def settled(self) -> bool:
        """Whether Redis has been back long enough for the other gateways to have reconnected."""
        return self.steady_s > _SETTLE_S

    @property
    def steady_s(self) -> float:
        """For how long Redis has been there, with all that we wrote to it."""
        return 0 if self._steady_since_s is None else time.monotonic() - self._steady_since_s

    def meet(self, peers: Mapping[str, str]) -> None:
        """Adds the gateways that another knows of, while Redis cannot tell us."""
        self.peers = {name: url for name, url in peers.items() if name != self.name} | self.peers

    def now_s(self) -> float:
        """The time by Redis's clock, which is the one that all gateways share."""
        return time.monotonic() + self._offset_s

    async def renew(self) -> bool:
        """Writes the heartbeat. Returns False if Redis has lost or rolled back the last one."""
        key, expected = registry.gateway_key(self.name), self._written
        self._written = f"{self.url} {next(self._counter)}".encode()
        pipe = self._redis.pipeline()
        pipe.get(key)
        pipe.time()
        pipe.smembers(registry.GATEWAYS)
        pipe.set(key, self._written, ex=ALIVE_S)
        pipe.sadd(registry.GATEWAYS, self.name)
        found, (seconds, microseconds), members, *_ = await pipe.execute()
        self._offset_s = seconds + microseconds / 1e6 - time.monotonic()
        if not (intact := found == expected) or not self.connected:
            self._steady_since_s = time.monotonic()

        names = sorted(set(map(registry.text, members)) - {self.name})
        values = await self._redis.mget(map(registry.gateway_key, names)) if names else []
        peers = {n: registry.text(v).split()[0] for n, v in zip(names, values, strict=True) if v}
        self.dead = [name for name in names if name not in peers]
        self.peers = peers if self.settled else self.peers | peers
        return bool(intact)

    async def leave(self) -> None:
        """Leaves the fleet. Records that the disk refused stay, for another gateway to save."""
        await self._redis.delete(*(registry.gateway_key(self.name, p) for p in ("address", "beat")))
        if not await self._redis.exists(registry.gateway_key(self.name, "calls")):
            await self._redis.srem(registry.GATEWAYS, self.name)


def new_name() -> str:
    host = re.sub(r"[^\w.-]", "-", socket.gethostname(), flags=re.ASCII)
    return f"{host}-{secrets.token_hex(3)}"
