"""Holds a trunk's limit across gateways: each call has a slot in a sorted set, scored by expiry."""

import asyncio
import contextlib
import secrets
from collections import defaultdict
from collections.abc import Iterable

from redis.asyncio import Redis
from redis.exceptions import RedisError

from trunkline.contracts import registry
from trunkline.gateway.fleet.presence import ALIVE_S, Presence
from trunkline.gateway.trunks.trunk import Trunk

_WAIT_S = 0.5


class TrunkLimits:
    """Each trunk's `max_calls` across the fleet. It alone writes a trunk's `calls_elsewhere`."""

    def __init__(self, redis: Redis, presence: Presence, trunks: Iterable[Trunk]) -> None:
        self._redis, self._presence = redis, presence
        self._slots = defaultdict[str, dict[str, asyncio.Event]](dict)  # by the trunk's name
        self._lock = asyncio.Lock()
        self.follow(trunks)

    def follow(self, trunks: Iterable[Trunk]) -> None:
        """Takes the trunks of a new config. Calls under way count against their new limits."""
        self._limited = {trunk.name: trunk for trunk in trunks if trunk.settings.max_calls}

    async def take(self, trunk: Trunk, over: asyncio.Event) -> bool:
        """Takes a slot until `over` is set. Without Redis, the others' last known calls count."""
        slot, held = secrets.token_hex(8), self._slots[trunk.name]
        trunk = self._limited.get(trunk.name, trunk)
        if not (most := trunk.settings.max_calls):
            held[slot] = over  # a reload may bring a limit
            return True
        with contextlib.suppress(RedisError, TimeoutError):
            if self._presence.connected:
                async with asyncio.timeout(_WAIT_S), self._lock:
                    if await self._count(trunk, [slot]) > most:
                        await self._redis.zrem(registry.trunk_key(trunk.name), slot)
                        return False
                    held[slot] = over
                    return True
        if fits := len(self._live(trunk.name)) + trunk.calls_elsewhere < most:
            held[slot] = over
        return fits

    def keep(self, trunk: Trunk, over: asyncio.Event) -> None:
        """Takes a slot for a call that has moved here, which no limit may refuse."""
        self._slots[trunk.name][secrets.token_hex(8)] = over

    async def write(self, renew: bool) -> None:
        for name in self._slots.keys() - self._limited.keys():
            self._forget_ended(name)
        for name, trunk in self._limited.items():
            if renew or len(self._live(name)) < len(self._slots[name]):
                async with self._lock:
                    await self._count(trunk, self._live(name))

    def forget_ended(self) -> None:
        """Drops ended calls' slots while Redis is away, where they expire on their own."""
        for name in self._slots:
            self._forget_ended(name)

    def _forget_ended(self, name: str) -> None:
        for slot in self._slots[name].keys() - self._live(name):
            del self._slots[name][slot]

    def _live(self, name: str) -> list[str]:
        return [slot for slot, over in self._slots[name].items() if not over.is_set()]

    async def _count(self, trunk: Trunk, slots: list[str]) -> int:
        """Writes `slots`, frees those of calls that have ended, and counts all, as one step."""
        key, now_s = registry.trunk_key(trunk.name), self._presence.now_s()
        pipe, held = self._redis.pipeline(), self._slots[trunk.name]
        if ended := held.keys() - self._live(trunk.name):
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
