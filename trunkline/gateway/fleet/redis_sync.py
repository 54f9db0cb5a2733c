"""This gateway as one of a fleet: the one task that writes to Redis behind the calls."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator

from redis.asyncio import Redis
from redis.exceptions import RedisError

from trunkline.common.tasks import WriteBehind, background, in_time, still_wanted
from trunkline.gateway.fleet.mirror import Mirror
from trunkline.gateway.fleet.ownership.liveness import GONE_S, PeerWatch
from trunkline.gateway.fleet.presence import Presence
from trunkline.gateway.fleet.token_claims import TokenClaims
from trunkline.gateway.fleet.trunk_limits import TrunkLimits
from trunkline.gateway.records.event_mirror import EventMirror

log = logging.getLogger(__name__)

_WRITE_S, _RENEW_S = 0.25, 1
_LAST_WRITE_S = 3


class RedisSync:
    """Writes presence, limits, claims, live calls and events to Redis, again if it loses them."""

    def __init__(
        self,
        redis: Redis,
        presence: Presence,
        mirror: Mirror,
        limits: TrunkLimits,
        claims: TokenClaims,
        events: list[EventMirror],
        watch: PeerWatch,
    ) -> None:
        self._redis, self._presence, self._mirror, self._limits = redis, presence, mirror, limits
        self._claims, self._events, self._watch = claims, events, watch
        self._stale = self._away = False
        self.pace = WriteBehind()

    async def flush(self) -> bool:
        """Writes all changes now, and says if Redis has taken them."""
        await self.pace.flush()
        return not self._away

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self._write(renew=True)
        try:
            async with background(self._keep_writing(), self._adopt_orphans()):
                yield
        finally:
            with contextlib.suppress(TimeoutError):
                await in_time(self._write(renew=True), _LAST_WRITE_S)
            with contextlib.suppress(RedisError, TimeoutError):
                await in_time(self._presence.leave(), 1)

    async def _keep_writing(self) -> None:
        renewed_s = time.monotonic()
        while still_wanted():
            async with self.pace.turn(_WRITE_S):
                if renew := self._away or time.monotonic() - renewed_s >= _RENEW_S:
                    renewed_s = time.monotonic()
                await self._write(renew)

    async def _write(self, renew: bool) -> None:
        try:
            if renew:
                await self._renew()
            await self._limits.write(renew)
            await self._claims.write(renew)
            for events in self._events:  # first, so that they are there when their call is not
                await events.write()
            await self._mirror.write()
        except RedisError as error:
            if not self._away:
                log.warning("Redis fails; calls go on without it: %s", error)
            self._away = True
            self._presence.lose_connection()
            self._limits.forget_ended()
            self._claims.forget_ended()
            return
        if self._away:
            log.info("Redis is back")
        self._away = False

    async def _renew(self) -> None:
        """Renews presence. If Redis has lost anything, all is written to it again."""
        stale, self._stale = self._stale, True  # should this be cut short
        if not await self._presence.renew() or stale:
            for events in self._events:
                await events.rebuild()
            await self._mirror.rebuild()
        self._stale = False

    async def _adopt_orphans(self) -> None:
        while still_wanted():
            await asyncio.sleep(1)
            if self._presence.settled:
                with contextlib.suppress(RedisError):
                    dead = self._presence.dead  # of which some may only be cut off from Redis
                    heard = {name for name in dead if self._watch.silent_s(name) < GONE_S}
                    for events in self._events:
                        await events.adopt({*self._presence.peers, *heard})
                    for name in sorted(set(dead) - heard):
                        await self._mirror.adopt_calls_of(name)
