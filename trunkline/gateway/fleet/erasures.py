"""Shares the marks of erased calls through Redis, and deletes those calls' copies there."""

from collections.abc import AsyncIterator
from typing import Any

from redis.asyncio import Redis

from trunkline.contracts import registry
from trunkline.gateway.records.call_record import ID
from trunkline.gateway.records.call_store import CallStore

ERASED = "trunkline:v1:erased"
"""A set of marks. It only grows, and each gateway fills it again if Redis loses it."""


class SharedErasures:
    """Tells a gateway that was away of what has been erased meanwhile."""

    def __init__(self, redis: Redis, store: CallStore) -> None:
        self._redis, self._store = redis, store
        self._shared: set[str] = set()  # what Redis is known to have
        self._cleared = 0  # the number of marks at the last clearing

    def forget_shared(self) -> None:
        self._shared = set()

    async def exchange(self) -> None:
        """It costs one command while nothing is new."""
        marks = self._store.erased.marks
        if await self._redis.scard(ERASED) != len(self._shared):
            self._shared = set(map(registry.text, await self._redis.smembers(ERASED)))
            self._store.refuse(self._shared - marks)
        if (count := len(marks)) != self._cleared or count != len(self._shared):
            if ours := marks - self._shared:
                await self._redis.sadd(ERASED, *ours)
                self._shared |= ours
            if count != self._cleared:
                await self._clear()
                self._cleared = count

    async def _clear(self) -> None:
        """Deletes every gateway's copies, since a dead one cannot delete its own."""
        redis, erased = self._redis, self._store.erased
        calls: Any = await redis.zrange(registry.CALLS, 0, -1)
        if ids := [each for each in map(registry.text, calls) if each in erased]:
            await redis.delete(*map(registry.call_key, ids))
            await redis.zrem(registry.CALLS, *ids)
        async for key in self._event_keys("hash"):
            if ids := [
                each for each in map(registry.text, await redis.hkeys(key)) if each in erased
            ]:
                await redis.hdel(key, *ids)
        async for key in self._event_keys("stream"):  # of an earlier release
            entries: Any = await redis.xrange(key)
            for entry_id, event in entries:
                if (call := ID.match(registry.text(event[b"id"]))) and call[0] in erased:
                    await redis.xdel(key, entry_id)

    def _event_keys(self, kind: str) -> AsyncIterator[bytes]:
        return self._redis.scan_iter(registry.events_key("*"), count=1000, _type=kind)
