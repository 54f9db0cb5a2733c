"""The atomic steps in Redis by which a call changes its owner. Each may raise RedisError."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec
from redis.asyncio import Redis
from redis.asyncio.client import Pipeline

from trunkline.contracts import registry
from trunkline.gateway.fleet.ownership.rules import Owner

_BEAT_KEPT_S, _OFFERS_KEPT_S = 60, 10

IsGone = Callable[[Owner, bytes | None], bool]
"""Says from an owner and its last beat whether it is certain not to be acting on the call."""


class Beat(msgspec.Struct, frozen=True):
    """A gateway's sign of life."""

    number: int
    taking: bool  # whether it wants more calls
    calls: int


class FleetView(NamedTuple):
    """What Redis held when it took a beat. It is not `intact` if it had lost the one before."""

    intact: bool
    beats: dict[str, bytes | None]
    owners: dict[str, Owner | None]


class Claim(NamedTuple):
    """A call that has become ours, with its copy in Redis and its last owner's last write."""

    owner: Owner
    former: Owner
    copy: bytes | None
    stamp: bytes


class Owners:
    """One gateway's hand in the ownership of the calls in one Redis."""

    def __init__(self, redis: Redis, name: str) -> None:
        self._redis, self.name = redis, name

    async def beat(self, beat: Beat, others: Sequence[str], calls: Sequence[str]) -> FleetView:
        """Writes and reads in one step, so a claim either shows here or is stopped by this beat."""
        keys = [*map(_beat_key, (self.name, *others)), *map(registry.owner_key, calls)]
        pipe = self._redis.pipeline()
        pipe.mget(keys)
        pipe.set(keys[0], msgspec.json.encode(beat), ex=_BEAT_KEPT_S)
        (ours, *values), _ = await pipe.execute()
        owners = dict(zip(calls, map(decode_owner, values[len(others) :]), strict=True))
        return FleetView(bool(ours), dict(zip(others, values, strict=False)), owners)

    async def get(self, call_id: str) -> Owner | None:
        return decode_owner(await self._redis.get(registry.owner_key(call_id)))

    async def copy_of(self, call_id: str) -> bytes | None:
        copy: Any = await self._redis.get(registry.call_key(call_id))
        return copy or None

    async def calls_of(self, gateway: str) -> list[str]:
        """Those of its calls that another gateway could claim."""
        ids = sorted(map(registry.text, await self._redis.smembers(_calls_key(gateway))))
        values = await self._redis.mget(map(registry.owner_key, ids)) if ids else []
        owners = zip(ids, map(decode_owner, values), strict=True)
        return [id_ for id_, o in owners if o and o.gateway == gateway and o.stage != "ended"]

    async def claim(
        self, call_id: str, is_gone: IsGone, or_else: Owner | None = None
    ) -> Claim | None:
        """Takes a call if the rules allow. `or_else` is its owner if Redis knows of none."""
        key, change = registry.owner_key(call_id), list[Owner]()

        async def attempt(pipe: Pipeline) -> None:
            change.clear()
            if not (former := decode_owner(await pipe.get(key)) or or_else):
                return
            await pipe.watch(_beat_key(former.gateway))
            beat: Any = await pipe.get(_beat_key(former.gateway))
            if owner := former.claimed_by(self.name, is_gone(former, beat)):
                change.extend((owner, former))
                _queue_change(pipe, call_id, former, owner)
                pipe.mget(registry.call_key(call_id), registry.gateway_key(former.gateway, "alive"))

        replies: Any = await self._redis.transaction(attempt, key)
        if not change:
            return None
        copy, stamp = replies[-1]
        return Claim(change[0], change[1], copy, stamp or b"")

    async def swap(self, call_id: str, old: Owner, new: Owner) -> bool:
        """Changes the owner if it is `old`. A gateway that gets an offer is told of it."""
        key = registry.owner_key(call_id)

        async def attempt(pipe: Pipeline) -> None:
            if decode_owner(await pipe.get(key)) == old:
                _queue_change(pipe, call_id, old, new)
                if new.stage == "offered":
                    pipe.rpush(offers := registry.gateway_key(new.partner, "offers"), call_id)
                    pipe.expire(offers, _OFFERS_KEPT_S)

        return bool(await self._redis.transaction(attempt, key))

    async def next_offer(self) -> str | None:
        """Waits up to a second for the id of a call that is offered to us."""
        popped = await self._redis.blpop([registry.gateway_key(self.name, "offers")], 1)
        return registry.text(popped[1]) if popped else None


def decode_owner(value: bytes | str | None) -> Owner | None:
    with contextlib.suppress(msgspec.DecodeError):
        return msgspec.json.decode(value, type=Owner) if value else None
    return None


def _queue_change(pipe: Pipeline, call_id: str, old: Owner, new: Owner) -> None:
    pipe.multi()  # type: ignore[no-untyped-call]
    pipe.set(registry.owner_key(call_id), msgspec.json.encode(new))
    pipe.srem(_calls_key(old.gateway), call_id)
    pipe.sadd(_calls_key(new.gateway), call_id)
    pipe.sadd(registry.GATEWAYS, new.gateway)  # or nobody would look for its calls


def _beat_key(gateway: str) -> str:
    return registry.gateway_key(gateway, "beat")


def _calls_key(gateway: str) -> str:
    return registry.gateway_key(gateway, "calls")
