"""Holds a call token to one call across gateways: each claims it in a sorted set, by expiry."""

import asyncio
import contextlib

from redis.asyncio import Redis
from redis.asyncio.client import Pipeline
from redis.exceptions import RedisError

from trunkline.contracts import registry
from trunkline.gateway.fleet.presence import ALIVE_S, Presence

_WAIT_S = 2


class TokenClaims:
    """The call tokens that are in a call. A claim that is not renewed lapses."""

    def __init__(self, redis: Redis, presence: Presence) -> None:
        self._redis, self._presence = redis, presence
        self._held: dict[str, asyncio.Event] = {}  # by token id; set once the call is over
        self._asking: set[str] = set()
        self._lock = asyncio.Lock()  # or a release could overtake the same token's next claim

    async def take(self, token_id: str, over: asyncio.Event) -> bool:
        """Claims a token until `over` is set. Without Redis, only this gateway's calls count."""
        if token_id in self._asking or self._in_call(token_id):
            return False
        self._asking.add(token_id)
        key, free = registry.token_key(token_id), True
        try:
            with contextlib.suppress(RedisError, TimeoutError):
                if self._presence.connected:
                    async with asyncio.timeout(_WAIT_S), self._lock:
                        if not (free := await self._claim(key) == 1):
                            await self._redis.zrem(key, self._presence.name)
        finally:
            self._asking.remove(token_id)
        if free:
            self._held[token_id] = over
        return free

    def keep(self, token_id: str, over: asyncio.Event) -> None:
        """Claims the token of a call that has moved here, whose former claim may yet stand."""
        self._held[token_id] = over

    async def write(self, renew: bool) -> None:
        """Releases the claims of calls that have ended, and with `renew` extends the others."""
        async with self._lock:
            pipe, ended = self._redis.pipeline(), self._ended()
            for token_id in self._held:
                if token_id in ended:
                    pipe.zrem(registry.token_key(token_id), self._presence.name)
                elif renew:
                    self._extend(pipe, registry.token_key(token_id))
            await pipe.execute()
            for token_id in ended & self._ended():
                del self._held[token_id]

    def forget_ended(self) -> None:
        """Drops ended calls' claims while Redis is away, where they expire on their own."""
        for token_id in self._ended():
            del self._held[token_id]

    def _in_call(self, token_id: str) -> bool:
        return token_id in self._held and not self._held[token_id].is_set()

    def _ended(self) -> set[str]:
        return {token_id for token_id, over in self._held.items() if over.is_set()}

    def _extend(self, pipe: Pipeline, key: str) -> None:
        pipe.zadd(key, {self._presence.name: self._presence.now_s() + ALIVE_S})
        pipe.expire(key, 2 * ALIVE_S)

    async def _claim(self, key: str) -> int:
        """Adds our claim and counts all, as one step, so the first of two racers counts one."""
        pipe = self._redis.pipeline()
        pipe.zremrangebyscore(key, 0, self._presence.now_s())
        self._extend(pipe, key)
        pipe.zcard(key)
        *_, count = await pipe.execute()
        return int(count)
