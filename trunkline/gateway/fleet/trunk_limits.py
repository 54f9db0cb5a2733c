"""Holds a trunk's limit across gateways: each call has a seat in a sorted set, scored by expiry."""

import asyncio
import contextlib
import secrets
from collections import defaultdict

from redis.asyncio import Redis
from redis.exceptions import RedisError

from trunkline.contracts import registry
from trunkline.gateway.fleet.presence import ALIVE_S, Presence
from trunkline.gateway.legs.base import Leg
from trunkline.gateway.legs.sip_leg import SipLeg
from trunkline.gateway.trunks.trunk import Trunk

_WAIT_S = 0.5


class TrunkLimits:
    def __init__(self, redis: Redis, presence: Presence, trunks: list[Trunk]) -> None:
        self._redis, self._presence = redis, presence
        self._trunks = [trunk for trunk in trunks if trunk.settings.max_calls]
        self._held: dict[Trunk, dict[str, Leg]] = defaultdict(dict)
        self._turn = asyncio.Lock()

    async def take(self, leg: Leg) -> bool:
        """It is held until the leg ends. Without Redis, the others' last known calls count."""
        if not (isinstance(leg, SipLeg) and (trunk := leg.trunk) and trunk.settings.max_calls):
            return True
        seat, most = secrets.token_hex(8), trunk.settings.max_calls
        with contextlib.suppress(RedisError, TimeoutError):
            if self._presence.steady_since_s is not None:
                async with asyncio.timeout(_WAIT_S), self._turn:
                    if await self._count(trunk, [seat]) > most:
                        await self._redis.zrem(registry.trunk_key(trunk.name), seat)
                        return False
                    self._held[trunk][seat] = leg
                    return True
        ours = sum(not each.ending for each in self._held[trunk].values())
        if seated := ours + trunk.calls_elsewhere < most:
            self._held[trunk][seat] = leg
        return seated

    async def write(self, renew: bool) -> None:
        for trunk in self._trunks:
            held = self._held[trunk]
            if renew or any(leg.ending for leg in held.values()):
                async with self._turn:
                    await self._count(trunk, [s for s, leg in held.items() if not leg.ending])

    def forget_ended(self) -> None:
        """While Redis is away. Their seats expire there on their own."""
        for held in self._held.values():
            for seat in [seat for seat, leg in held.items() if leg.ending]:
                del held[seat]

    async def _count(self, trunk: Trunk, seats: list[str]) -> int:
        """Writes `seats`, frees those of calls that have ended, and counts all, as one step."""
        key, held, now_s = registry.trunk_key(trunk.name), self._held[trunk], self._presence.now_s()
        pipe = self._redis.pipeline()
        if ended := [seat for seat, leg in held.items() if leg.ending]:
            pipe.zrem(key, *ended)
        if seats:
            pipe.zadd(key, dict.fromkeys(seats, now_s + ALIVE_S))
            pipe.expire(key, 2 * ALIVE_S)
        pipe.zremrangebyscore(key, 0, now_s)
        pipe.zcard(key)
        *_, count = await pipe.execute()
        for seat in ended:
            held.pop(seat, None)
        ours, least = (
            len(held.keys() | seats),
            0 if self._presence.settled else trunk.calls_elsewhere,
        )
        trunk.calls_elsewhere = max(count - ours, least)
        return ours + trunk.calls_elsewhere
