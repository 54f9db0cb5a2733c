"""Holds a trunk's `calls_per_s` across gateways: each call sets a key, which bars the next."""

import asyncio
import contextlib
import math
from collections import defaultdict

from redis.asyncio import Redis
from redis.exceptions import RedisError

from trunkline.contracts import registry
from trunkline.gateway.fleet.presence import Presence
from trunkline.gateway.trunks.trunk import Trunk

_WAIT_S = 0.5


class _Queue:
    """This gateway's calls that wait for one trunk. A lock wakes its waiters in order."""

    def __init__(self) -> None:
        self.ordinary, self.urgent = asyncio.Lock(), asyncio.Lock()
        self.last_s = -math.inf


class Pacer:
    """Spaces the calls on each trunk evenly, since carriers allow no burst."""

    def __init__(self, redis: Redis, presence: Presence) -> None:
        self._redis, self._presence = redis, presence
        self._queues = defaultdict[str, _Queue](_Queue)

    async def turn(self, trunk: Trunk, urgent: bool) -> None:
        """Returns when a call may be sent. An `urgent` one passes this gateway's others."""
        if not (rate := trunk.settings.calls_per_s):
            return
        queue = self._queues[trunk.name]
        async with queue.urgent if urgent else queue.ordinary:
            while True:
                if not urgent:
                    async with queue.urgent:  # which is free once no urgent call waits
                        pass
                if not (wait_s := await self._take(trunk.name, queue, 1 / rate)):
                    return
                await asyncio.sleep(wait_s)

    async def _take(self, name: str, queue: _Queue, gap_s: float) -> float:
        """Takes the turn, or says how long to wait. Without Redis, each gateway has its share."""
        loop, key = asyncio.get_running_loop(), registry.pace_key(name)
        with contextlib.suppress(RedisError, TimeoutError):
            if self._presence.connected:
                pipe = self._redis.pipeline()
                pipe.set(key, self._presence.name, nx=True, px=math.ceil(1000 * gap_s))
                pipe.pttl(key)
                async with asyncio.timeout(_WAIT_S):
                    taken, left_ms = await pipe.execute()
                if not taken:
                    return max(int(left_ms), 1) / 1000
                queue.last_s = loop.time()
                return 0
        if (wait_s := queue.last_s + gap_s * (1 + len(self._presence.peers)) - loop.time()) > 0:
            return wait_s
        queue.last_s = loop.time()
        return 0
