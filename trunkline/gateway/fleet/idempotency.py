"""Lets one request with an Idempotency-Key place a call, on whichever gateway it is first."""

import asyncio
import contextlib
from collections.abc import MutableMapping
from hashlib import sha256

import msgspec
from cachetools import TTLCache
from redis.asyncio import Redis
from redis.exceptions import RedisError

from trunkline.contracts import registry
from trunkline.gateway.fleet.presence import Presence

_KEEP_S, _MAX_KEPT_HERE = 24 * 3600, 100_000
_WAIT_S, _POLL_S = 30, 0.05


class KeyReusedError(Exception):
    """The key has been used for a different request."""


class KeyBusyError(Exception):
    """The first request with the key has not said whether it placed its call."""


class KeyUncheckedError(Exception):
    """Another gateway may have seen the key, and Redis cannot say."""


class _Claim(msgspec.Struct):
    request: str  # its digest
    gateway: str
    call_id: str = ""


class IdempotencyKeys:
    """The keys of the last day. Whoever has been given one must `settle` it."""

    def __init__(self, redis: Redis, presence: Presence) -> None:
        self._redis, self._presence = redis, presence
        self._here: MutableMapping[str, _Claim] = TTLCache(_MAX_KEPT_HERE, _KEEP_S)
        self._lock = asyncio.Lock()  # so that a claim is here and in Redis, or in neither

    async def claim(self, key: str, request: bytes) -> str | None:
        """The id of the call that was placed under the key, or None if that is ours to do."""
        ours = _Claim(sha256(request).hexdigest(), self._presence.name)
        for _ in range(round(_WAIT_S / _POLL_S)):
            if (first := await self._first(_name(key), ours)) is ours:
                return None
            if first.request != ours.request:
                raise KeyReusedError("this Idempotency-Key has been used for a different request")
            if first.call_id:
                return first.call_id
            await asyncio.sleep(_POLL_S)
        raise KeyBusyError(
            f"the gateway {first.gateway} has this Idempotency-Key, and has not said if it dialled"
        )

    async def settle(self, key: str, call_id: str | None) -> None:
        """Notes the key's call. Without one nobody was rung, so the key is free for a retry."""
        name = _name(key)
        async with self._lock:
            with contextlib.suppress(RedisError):
                if call_id:
                    self._here[name].call_id = call_id
                    await self._redis.set(name, msgspec.json.encode(self._here[name]), ex=_KEEP_S)
                else:
                    del self._here[name]
                    if self._presence.connected:
                        await self._redis.delete(name)

    async def _first(self, name: str, ours: _Claim) -> _Claim:
        async with self._lock:
            if name in self._here:
                return self._here[name]
            first = await self._offer(name, ours)
            if first is None and self._presence.peers:
                raise KeyUncheckedError("Redis is away, so the Idempotency-Key cannot be checked")
            if first and (first.call_id or first.gateway != ours.gateway):
                return first
            self._here[name] = ours  # Redis has this claim, or one that we have given up
            return ours

    async def _offer(self, name: str, ours: _Claim) -> _Claim | None:
        """Stores the claim unless there is one, and gives the one that stands."""
        with contextlib.suppress(RedisError):
            if self._presence.connected:
                pipe = self._redis.pipeline()
                pipe.set(name, msgspec.json.encode(ours), nx=True, ex=_KEEP_S)
                pipe.get(name)
                return msgspec.json.decode((await pipe.execute())[1], type=_Claim)
        return None


def _name(key: str) -> str:
    return registry.request_key(sha256(key.encode()).hexdigest())
