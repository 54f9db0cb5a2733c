"""Holds a trunk's limit across gateways: each call has a slot in a sorted set, scored by expiry."""

import asyncio
import contextlib
import secrets

from redis.asyncio import Redis
from redis.exceptions import RedisError

from trunkline.contracts import registry
from trunkline.gateway.fleet.presence import ALIVE_S, Presence
from trunkline.gateway.trunks.trunk import Trunk

_WAIT_S = 0.5


class TrunkLimits:
    """Each trunk's `max_calls` across the fleet. It alone writes a trunk's `calls_elsewhere`."""

    def __init__(self, redis: Redis, presence: Presence, trunks: list[Trunk]) -> None:
        self._redis, self._presence = redis, presence
        self._slots = {t: dict[str, asyncio.Event]() for t in trunks if t.settings.max_calls}
        self._lock = asyncio.Lock()

    async def take(self, trunk: Trunk, over: asyncio.Event) -> bool:
        """Takes a slot until `over` is set. Without Redis, the others' last known calls count."""
        if not (most := trunk.settings.max_calls):
            return True
        slot = secrets.token_hex(8)
        with contextlib.suppress(RedisError, TimeoutError):
            if self._presence.connected:
                async with asyncio.timeout(_WAIT_S), self._lock:
                    if await self._count(trunk, [slot]) > most:
                        await self._redis.zrem(registry.trunk_key(trunk.name), slot)
                        return False
                    self._slots[trunk][slot] = over
                    return True
        if fits := len(self._live(trunk)) + trunk.calls_elsewhere < most:
            self._slots[trunk][slot] = over
        return fits

    async def write(self, renew: bool) -> None:
        for trunk, held in self._slots.items():
            if renew or len(self._live(trunk)) < len(held):
                async with self._lock:
                    await self._count(trunk, self._live(trunk))

    def forget_ended(self) -> None:
        """Drops ended calls' slots while Redis is away, where they expire on their own."""
        for trunk, held in self._slots.items():
            for slot in held.keys() - self._live(trunk):
                del held[slot]

    def _live(self, trunk: Trunk) -> list[str]:
        return [slot for slot, over in self._slots[trunk].items() if not over.is_set()]

    async def _count(self, trunk: Trunk, slots: list[str]) -> int:
        """Writes `slots`, frees those of calls that have ended, and counts all, as one step."""
        key, now_s = registry.trunk_key(trunk.name), self._presence.now_s()
        pipe, held = self._redis.pipeline(), self._slots[trunk]
        if ended := held.keys() - self._live(trunk):
            pipe.zrem(key, *ended)
        if slots:
            pipe.zadd(key, dict.fromkeys(slots, now_s + ALIVE_S))
            pipe.expire(key, 2 * ALIVE_S)
        pipe.zremrangebyscore(key, 0, now_s)
        pipe.zcard(key)
        *_, count = await pipe.execute()
        for slot in ended:
            held.pop(slot, None)
        ours = len(held.keys() | slots)
        least = 0 if self._presence.settled else trunk.calls_elsewhere
        trunk.calls_elsewhere = max(count - ours, least)
        return ours + trunk.calls_elsewhere
