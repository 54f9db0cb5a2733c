"""Copies a webhook's waiting events to Redis, for another gateway to deliver if this one goes."""

import asyncio
import contextlib
import time
from collections.abc import Container
from typing import Any

import msgspec
from redis.asyncio import Redis

from trunkline.contracts import registry
from trunkline.gateway.records.outbox import Outbox, WaitingEvent, decode_events

_MOST_BYTES = 16 * 2**20
_AT_ONCE, _CLAIM_S = 500, 10


class EventMirror:
    """A hash of one outbox's calls, of bounded size. What does not fit is only on the disk."""

    def __init__(self, redis: Redis, outbox: Outbox, gateway: str) -> None:
        self._redis, self._outbox, self._gateway = redis, outbox, gateway
        self._key = registry.events_key(outbox.name)
        self._ours, self._holders = self._copy_of(gateway), f"{self._key}:gateways"
        self._sizes: dict[str, int] = {}
        self._writing = asyncio.Lock()

    async def rebuild(self) -> None:
        async with self._writing:
            await self._redis.delete(self._ours)
            self._sizes.clear()
        self._outbox.changed.update(self._outbox.calls.keys() - self._outbox.spilled)

    async def write(self) -> None:
        async with self._writing:
            await self._write()

    async def _write(self) -> None:
        outbox = self._outbox
        if not (changed := outbox.changed.copy()):
            return
        outbox.changed.clear()
        pipe, room = self._redis.pipeline(), _MOST_BYTES - sum(self._sizes.values())
        for call_id in sorted(changed - outbox.spilled):
            before = self._sizes.get(call_id, 0)
            if not (events := outbox.calls.get(call_id)):
                pipe.hdel(self._ours, call_id)
                room += self._sizes.pop(call_id, 0)
            elif len(data := msgspec.json.encode(events)) - before <= room:
                pipe.hset(self._ours, call_id, data)
                self._sizes[call_id], room = len(data), room + before - len(data)
        (pipe.sadd if self._sizes else pipe.srem)(self._holders, self._gateway)
        try:
            await pipe.execute()
        except BaseException:
            outbox.changed |= changed
            raise

    async def adopt(self, alive: Container[str]) -> None:
        """Takes over the events that other gateways have left, unless one is doing that."""
        holders = set(map(registry.text, await self._redis.smembers(self._holders)))
        gone = [name for name in holders - {self._gateway} if name not in alive]
        if not (gone or await self._redis.xlen(self._key)):
            return
        if await self._redis.set(claim := f"{self._key}:claim", 1, nx=True, ex=_CLAIM_S):
            await self._adopt_stream()
            for name in gone:
                if not await self._redis.exists(registry.gateway_key(name)):
                    await self._adopt_copy(name)
            await self._redis.delete(claim)

    async def adopt_call(self, gateway: str, call_id: str) -> None:
        """Takes the events of a call that has moved here, so that its later ones follow them."""
        if gateway == self._gateway:
            return
        data: Any = await self._redis.hget(theirs := self._copy_of(gateway), call_id)
        if data:
            with contextlib.suppress(msgspec.DecodeError, UnicodeError):  # `adopt` reports it
                self._outbox.restore(decode_events(data))
                await self.write()
                await self._redis.hdel(theirs, call_id)

    async def _adopt_copy(self, gateway: str) -> None:
        calls: Any = await self._redis.hgetall(theirs := self._copy_of(gateway))
        for call_id, data in sorted(calls.items()):
            try:
                self._outbox.restore(decode_events(data))
            except (msgspec.DecodeError, UnicodeError):
                what = f"the events of call {registry.text(call_id)}"
                self._outbox.give_up([what], "dropped", "their copy in Redis is damaged")
        await self._keep()
        await self._redis.delete(theirs)
        await self._redis.srem(self._holders, gateway)

    async def _adopt_stream(self) -> None:
        """Migrates the Redis Stream in which earlier releases kept all gateways' events."""
        while True:
            entries: Any = await self._redis.xrange(self._key, count=_AT_ONCE)
            if not entries:
                return
            self._outbox.restore(
                WaitingEvent(registry.text(each[b"id"]), registry.text(each[b"body"]), time.time())
                for _, each in entries
            )
            await self._keep()
            await self._redis.xdel(self._key, *(entry_id for entry_id, _ in entries))

    async def _keep(self) -> None:
        await self.write()
        with contextlib.suppress(OSError):  # the journal reports it, and tries again
            await self._outbox.save_all()

    def _copy_of(self, gateway: str) -> str:
        return f"{self._key}:of:{gateway}"
