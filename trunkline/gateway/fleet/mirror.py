"""Copies live calls to Redis, for every gateway to show, and to finish if theirs is killed."""

import asyncio
import contextlib
import logging

import msgspec
from redis.asyncio import Redis
from redis.exceptions import RedisError

from trunkline.contracts import registry
from trunkline.gateway.fleet.erasures import SharedErasures
from trunkline.gateway.records import call_record
from trunkline.gateway.records.call_record import Record
from trunkline.gateway.records.call_store import CallStore
from trunkline.gateway.records.search.query import CallQuery

log = logging.getLogger(__name__)

_CLAIM_S, _AT_ONCE = 5, 100


class Mirror:
    """The copies of live calls in Redis."""

    def __init__(self, redis: Redis, store: CallStore, name: str) -> None:
        self._redis, self._store, self._name = redis, store, name
        self._ours = registry.gateway_key(name, "calls")
        self._alive = registry.gateway_key(name, "alive")
        self._dirty = store.new_dirty_set()
        self.erasures = SharedErasures(redis, store)

    async def rebuild(self) -> None:
        self.erasures.forget_shared()
        await self.erasures.exchange()  # before any event of theirs is written or delivered
        self._dirty.update(self._store.live)
        self._dirty.update(map(registry.text, await self._redis.smembers(self._ours)))

    async def write(self) -> None:
        await self.erasures.exchange()
        if not ((dirty := self._dirty.copy()) or self._store.live):
            return
        self._dirty.clear()
        pipe = self._redis.pipeline()
        if self._store.live:
            pipe.set(self._alive, call_record.now().isoformat())
        else:
            pipe.delete(self._alive)
        if live := dirty & self._store.live.keys():
            for call_id in live:
                pipe.set(registry.call_key(call_id), call_record.encode(self._store.live[call_id]))
            pipe.zadd(registry.CALLS, dict.fromkeys(live, 0))
            pipe.sadd(self._ours, *live)
        if gone := dirty - live:
            pipe.zrem(registry.CALLS, *gone)
            pipe.srem(self._ours, *gone)
            pipe.delete(*map(registry.call_key, gone))
        try:
            await pipe.execute()
        except BaseException:
            self._dirty |= dirty
            raise

    async def adopt_calls_of(self, gateway: str) -> None:
        """Finishes a dead gateway's calls, unless another gateway is doing that."""
        parts = "claim", "calls", "alive"
        claim, theirs, alive = (registry.gateway_key(gateway, part) for part in parts)
        if not await self._redis.set(claim, 1, nx=True, ex=_CLAIM_S):
            return
        if not await self._redis.exists(registry.gateway_key(gateway)):
            ids = sorted(map(registry.text, await self._redis.smembers(theirs)))
            if ids:
                log.warning("Gateway %s has died with %d calls", gateway, len(ids))
            stamp = registry.text(await self._redis.get(alive) or b"").encode()
            for record in await self._fetch(ids):
                await self._store.adopt(record, stamp)
            await self._redis.delete(theirs, alive)
            await self._redis.srem(registry.GATEWAYS, gateway)
        await self._redis.delete(claim)

    async def get(self, call_id: str) -> list[Record]:
        with contextlib.suppress(RedisError):
            return await self._fetch([call_id])
        return []

    async def newest(self, before: str, limit: int, query: CallQuery) -> list[Record]:
        """Finds other gateways' calls. A copy of one of ours may be out of date, so is left out."""
        found: list[Record] = []
        matches = query.matcher()
        with contextlib.suppress(RedisError):
            ids = await self._redis.zrevrangebylex(registry.CALLS, f"({before}", "-")
            others = [i for i in map(registry.text, ids) if i not in self._store.live]
            while others and len(found) < limit:
                copies = [
                    r for r in await self._fetch(others[:_AT_ONCE]) if r.gateway != self._name
                ]
                found += await asyncio.to_thread(list, filter(matches, copies))
                del others[:_AT_ONCE]
        return found[:limit]

    async def _fetch(self, ids: list[str]) -> list[Record]:
        found = []
        for value in await self._redis.mget(map(registry.call_key, ids)) if ids else []:
            with contextlib.suppress(msgspec.DecodeError):
                found += [call_record.decode(value)] if value else []
        return [record for record in found if record.id not in self._store.erased]
