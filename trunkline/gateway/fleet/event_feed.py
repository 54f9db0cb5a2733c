"""Sends the fleet's call events to whoever is listening, as server-sent events.

Gateways pass them to each other through a Redis channel, which stores nothing. Nor is any kept
here for a reader that comes back, so erasing a call leaves no copy behind.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable

from redis.asyncio import Redis
from redis.exceptions import RedisError

from trunkline.common.tasks import background, in_time, still_wanted
from trunkline.contracts import registry
from trunkline.gateway.fleet.presence import Presence
from trunkline.gateway.records.call_events import CallEvent, encode

MAX_READERS = 100
MAX_UNSENT_BYTES, MAX_UNSENT_S = 8 * 2**20, 30
KEEP_ALIVE_S = 10
_TICK_S, _REDIS_S = 1, 2


class EventReader:
    """The frames that one stream has yet to send. One that falls too far behind is ended."""

    def __init__(self, now_s: float) -> None:
        self.over = False
        self._unsent = bytearray(b"retry: 1000\n\n")
        self._since_s = now_s  # when the oldest of those came, or else the last that was sent
        self._changed = asyncio.Event()

    def add(self, frames: bytes, now_s: float) -> None:
        if len(self._unsent) > MAX_UNSENT_BYTES:
            self._give_up()
        elif not self.over:
            self._since_s = self._since_s if self._unsent else now_s
            self._unsent += frames
            self._changed.set()

    def tick(self, now_s: float) -> None:
        if self._unsent and now_s - self._since_s > MAX_UNSENT_S:
            self._give_up()
        elif not self._unsent and now_s - self._since_s >= KEEP_ALIVE_S:
            self.add(b": keep-alive\n\n", now_s)

    def end(self) -> None:
        self.over = True
        self._changed.set()

    async def frames(self) -> AsyncIterator[bytes]:
        try:
            while self._unsent or not self.over:
                self._changed.clear()
                if self._unsent:
                    data, self._unsent = bytes(self._unsent), bytearray()
                    yield data
                else:
                    await self._changed.wait()
        finally:
            self._give_up()

    def _give_up(self) -> None:
        self._unsent.clear()
        self.end()


class EventFeed:
    """A gateway's event streams. Without a `redis` that others share, it has only its own calls."""

    def __init__(
        self, redis: Redis | None, presence: Presence, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._redis, self._presence, self._clock = redis, presence, clock
        self._channel = registry.events_channel(redis) if redis else ""
        self._sender = f"{presence.name}\n".encode()
        self._readers: set[EventReader] = set()
        self._closed = False
        self._unpublished, self._has_unpublished = bytearray(), asyncio.Event()
        self._wanted, self._subscribed = asyncio.Event(), asyncio.Event()

    def add(self, event: CallEvent) -> None:
        shared = self._redis and self._presence.connected
        if not (shared or self._readers):
            return
        frame = f"id: {event.id}\nevent: {event.type}\ndata: {encode(event)}\n\n".encode()
        self._deliver(frame)
        if shared and len(self._unpublished) < MAX_UNSENT_BYTES:
            self._unpublished += frame
            self._has_unpublished.set()

    async def open(self) -> AsyncIterator[bytes] | None:
        """Returns a stream once it will miss nothing, or None if there can be no more."""
        if self._closed or sum(not each.over for each in self._readers) >= MAX_READERS:
            return None
        self._readers.add(reader := EventReader(self._clock()))
        self._wanted.set()
        if self._redis and self._presence.connected:
            with contextlib.suppress(TimeoutError):
                await in_time(self._subscribed.wait(), _REDIS_S)
        return reader.frames()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Ends every stream at the end of the block, after what it has yet to send."""
        redis = self._redis
        sharing = (self._keep_publishing(redis), self._keep_listening(redis)) if redis else ()
        try:
            async with background(self._keep_ticking(), *sharing):
                yield
        finally:
            self._closed = True
            for reader in self._readers:
                reader.end()
            if redis:
                await self._publish(redis)

    def _deliver(self, frames: bytes) -> None:
        for reader in self._readers:
            reader.add(frames, self._clock())

    async def _keep_ticking(self) -> None:
        while True:
            await asyncio.sleep(_TICK_S)
            for reader in self._readers:
                reader.tick(self._clock())
            self._readers = {reader for reader in self._readers if not reader.over}

    async def _keep_publishing(self, redis: Redis) -> None:
        while still_wanted():
            await self._has_unpublished.wait()
            await self._publish(redis)

    async def _publish(self, redis: Redis) -> None:
        frames, self._unpublished = self._unpublished, bytearray()
        self._has_unpublished.clear()
        with contextlib.suppress(RedisError, TimeoutError):
            if frames:
                await in_time(redis.publish(self._channel, self._sender + frames), _REDIS_S)

    async def _keep_listening(self, redis: Redis) -> None:
        """Subscribes only while there are readers, since the channel has every gateway's calls."""
        while still_wanted():
            await self._wanted.wait()
            try:
                await self._listen(redis)
            except RedisError:
                await asyncio.sleep(_TICK_S)

    async def _listen(self, redis: Redis) -> None:
        async with redis.pubsub() as channel:
            try:
                await channel.subscribe(self._channel)
                while self._readers and still_wanted():
                    match await channel.get_message(timeout=_TICK_S):
                        case {"type": "subscribe"}:
                            self._subscribed.set()
                        case {"type": "message", "data": data}:
                            if not data.startswith(self._sender):
                                self._deliver(data.partition(b"\n")[2])
                        case None:  # or a connection that is gone might never say so
                            await channel.ping()
                self._wanted.clear()
            finally:
                self._subscribed.clear()
