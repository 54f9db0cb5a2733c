"""This gateway as one of a fleet: the one task that writes to Redis behind the calls."""

import asyncio
import contextlib
import itertools
import logging
from collections.abc import AsyncIterator

from redis.asyncio import Redis
from redis.exceptions import RedisError

from trunkline.common.tasks import background, in_time, still_wanted
from trunkline.gateway.fleet.mirror import Mirror
from trunkline.gateway.fleet.outbox import Outbox
from trunkline.gateway.fleet.presence import Presence
from trunkline.gateway.fleet.trunk_limits import TrunkLimits
from trunkline.gateway.fleet.webhooks import Webhook
from trunkline.gateway.records.call_store import CallStore
from trunkline.gateway.trunks.trunk import Trunk

log = logging.getLogger(__name__)

_WRITE_S, _WRITES_PER_RENEWAL = 0.25, 4
_LAST_EVENTS_S = 3


class RedisSync:
    def __init__(
        self,
        redis: Redis,
        presence: Presence,
        sessions: CallStore,
        trunks: list[Trunk],
        webhooks: list[Webhook],
    ) -> None:
        self.presence, self.webhooks = presence, webhooks
        self.mirror = Mirror(redis, sessions, presence.name)
        self.seats = TrunkLimits(redis, presence, trunks)
        self.outboxes = [Outbox(redis, each.name, each.settings) for each in webhooks]
        sessions.followers += [outbox.add for outbox in self.outboxes]
        self._redis, self._stale, self._away = redis, False, False

    @property
    def redis_up(self) -> bool:
        return self.presence.steady_since_s is not None

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self._write(renew=True)
        deliveries = (each.run(self._redis, self.presence.now_s) for each in self.webhooks)
        async with background(*deliveries):
            try:
                async with background(self._keep_writing(), self._bury_the_dead()):
                    yield
            finally:
                with contextlib.suppress(TimeoutError):
                    await in_time(self._write_the_rest(), _LAST_EVENTS_S)
                with contextlib.suppress(RedisError, TimeoutError):
                    await in_time(self.presence.leave(), 1)

    async def _keep_writing(self) -> None:
        writes = itertools.count(1)
        while still_wanted():
            await asyncio.sleep(_WRITE_S)
            await self._write(not self.redis_up or next(writes) % _WRITES_PER_RENEWAL == 0)

    async def _write_the_rest(self) -> None:
        while await self._write(renew=True) and any(each.undelivered for each in self.outboxes):
            await asyncio.sleep(0.05)

    async def _write(self, renew: bool) -> bool:
        try:
            if renew:
                await self._renew()
            await self.seats.write(renew)
            await self.mirror.write()
            for outbox in self.outboxes:
                await outbox.write()
        except RedisError as error:
            if not self._away:
                log.warning("Redis fails; calls go on without it: %s", error)
            self.presence.steady_since_s, self._away = None, True
            self.seats.forget_ended()
            return False
        if self._away:
            log.info("Redis is back")
        self._away = False
        return True

    async def _renew(self) -> None:
        """A missing event means delivery only if Redis proves, afterwards, to have lost nothing."""
        gone = [await outbox.delivered() for outbox in self.outboxes]
        stale, self._stale = self._stale, True  # should this be cut short
        if await self.presence.renew() and not stale:
            for outbox, delivered in zip(self.outboxes, gone, strict=True):
                outbox.forget(delivered)
        else:
            for outbox in self.outboxes:
                outbox.resend()
            await self.mirror.rebuild()
        self._stale = False

    async def _bury_the_dead(self) -> None:
        while still_wanted():
            await asyncio.sleep(1)
            if self.presence.settled:
                with contextlib.suppress(RedisError):
                    for name in self.presence.dead:
                        await self.mirror.bury(name)
