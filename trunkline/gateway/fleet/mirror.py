"""Copies live calls to Redis, for every gateway to show, and to take if theirs is lost."""

import asyncio
import contextlib
import functools
import logging

import msgspec
from redis.asyncio import Redis
from redis.asyncio.client import Pipeline
from redis.exceptions import RedisError

from trunkline.contracts import registry
from trunkline.gateway.fleet.erasures import SharedErasures
from trunkline.gateway.fleet.ownership.owners import Owners, decode_owner
from trunkline.gateway.fleet.ownership.rules import Owner
from trunkline.gateway.records import call_record
from trunkline.gateway.records.call_record import Record
from trunkline.gateway.records.call_store import CallStore
from trunkline.gateway.records.search.query import CallQuery

log = logging.getLogger(__name__)

_CLAIM_S, _AT_ONCE = 5, 100
_ENDED_KEPT_S = 24 * 3600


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
        ids = sorted(dirty)
        try:
            write = functools.partial(self._write, ids)
            await self._redis.transaction(write, *map(registry.owner_key, ids))
        except BaseException:
            self._dirty |= dirty
            raise

    async def _write(self, ids: list[str], pipe: Pipeline) -> None:
        """Leaves alone what another gateway has claimed, even if it does so at this moment."""
        owners = await pipe.mget(map(registry.owner_key, ids)) if ids else []
        pipe.multi()  # type: ignore[no-untyped-call]
        if self._store.live:
            pipe.set(self._alive, call_record.now().isoformat())
            pipe.sadd(registry.GATEWAYS, self._name)  # or an emptied Redis has calls nobody watches
        else:
            pipe.delete(self._alive)
        for call_id, owner in zip(ids, map(decode_owner, owners), strict=True):
            queue = self._queue_copy if call_id in self._store.live else self._queue_removal
            queue(pipe, call_id, owner)

    def _queue_copy(self, pipe: Pipeline, call_id: str, owner: Owner | None) -> None:
        ours = Owner(self._name, self._store.epochs.get(call_id, 0))
        if owner and owner.supersedes(ours):
            return
        if call_id in self._store.epochs and (not owner or owner.epoch < ours.epoch):
            pipe.set(registry.owner_key(call_id), msgspec.json.encode(ours))
        pipe.set(registry.call_key(call_id), self._store.live_copy(call_id))
        pipe.zadd(registry.CALLS, {call_id: 0})
        pipe.sadd(self._ours, call_id)

    def _queue_removal(self, pipe: Pipeline, call_id: str, owner: Owner | None) -> None:
        """A call that has moved keeps its owner for a while, for its former gateways to see."""
        if owner and owner.gateway == self._name and call_id not in self._store.finished:
            return  # it is being claimed, or will be
        pipe.srem(self._ours, call_id)
        if owner and owner.gateway != self._name:
            return
        pipe.zrem(registry.CALLS, call_id)
        pipe.delete(registry.call_key(call_id), key := registry.owner_key(call_id))
        if owner and owner.epoch:
            pipe.set(key, msgspec.json.encode(owner.at("ended")), ex=_ENDED_KEPT_S)

    async def adopt_calls_of(self, gateway: str) -> None:
        """Finishes a dead gateway's calls that cannot move, unless another is doing that."""
        parts = "claim", "calls", "alive"
        claim, theirs, alive = (registry.gateway_key(gateway, part) for part in parts)
        if not await self._redis.set(claim, 1, nx=True, ex=_CLAIM_S):
            return
        if not await self._redis.exists(registry.gateway_key(gateway)):
            movable = await Owners(self._redis, self._name).calls_of(gateway)
            ids = sorted(set(map(registry.text, await self._redis.smembers(theirs))) - {*movable})
            owners = await self._redis.mget(map(registry.owner_key, ids)) if ids else []
            if unowned := [id_ for id_, owner in zip(ids, owners, strict=True) if not owner]:
                log.warning("Gateway %s has died with %d calls", gateway, len(unowned))
            stamp = registry.text(await self._redis.get(alive) or b"").encode()
            for record in await self._fetch(unowned):
                await self._store.adopt(record, stamp)
            if ids:
                await self._redis.srem(theirs, *ids)
            if not await self._redis.exists(theirs):
                await self._redis.delete(alive, registry.gateway_key(gateway, "beat"))
                await self._redis.srem(registry.GATEWAYS, gateway)
        await self._redis.delete(claim)

    async def get(self, call_id: str) -> list[Record]:
        """Leaves out our own copy of a call that we have ended, which may not have gone yet."""
        with contextlib.suppress(RedisError):
            copies = await self._fetch([call_id])
            held = self._store.live.get(call_id)
            over = held.state == "ended" if held else call_id in self._store.finished
            return [copy for copy in copies if not (over and copy.gateway == self._name)]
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
