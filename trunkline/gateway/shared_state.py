"""Puts together what a gateway keeps: its records, and what its fleet shares through Redis."""

import contextlib
from collections.abc import AsyncIterator

from redis.asyncio import Redis

from trunkline.common.tasks import WriteBehind, background
from trunkline.gateway.calls.moving.custody import Custody
from trunkline.gateway.fleet.call_finder import CallFinder
from trunkline.gateway.fleet.event_feed import EventFeed
from trunkline.gateway.fleet.idempotency import IdempotencyKeys
from trunkline.gateway.fleet.mirror import Mirror
from trunkline.gateway.fleet.pacing import Pacer
from trunkline.gateway.fleet.peers import Peers
from trunkline.gateway.fleet.presence import Presence
from trunkline.gateway.fleet.redis_sync import RedisSync
from trunkline.gateway.fleet.token_claims import TokenClaims
from trunkline.gateway.fleet.trunk_limits import TrunkLimits
from trunkline.gateway.moves.mover import Mover
from trunkline.gateway.records.archive import Archive
from trunkline.gateway.records.journal import Journal
from trunkline.gateway.records.stores.spool import Spool
from trunkline.gateway.reloading.generations import Generations
from trunkline.gateway.reloading.reporting import Reporting
from trunkline.settings.sections import Settings


class SharedState:
    """The parts that write behind the calls, and that read what other gateways have written."""

    def __init__(
        self,
        settings: Settings,
        redis: Redis,
        redis_url: str,
        presence: Presence,
        peers: Peers,
        generations: Generations,
        archive: Archive,
    ) -> None:
        self.peers, self._presence, self._settings = peers, presence, settings
        folder = settings.data.dir / "live" / presence.name
        self.reporting = Reporting(generations, archive, folder, redis)
        self.store, events = (store := self.reporting.store), self.reporting.mirrors
        mirror = Mirror(redis, store, presence.name)
        self.finder = CallFinder(store, presence, mirror, peers)
        self.limits = TrunkLimits(redis, presence, generations.current.plan.trunks.values())
        self.claims, self.keys = TokenClaims(redis, presence), IdempotencyKeys(redis, presence)
        self.pacer = Pacer(redis, presence)
        self.feed = EventFeed(redis if settings.redis.url else None, presence)
        store.followers.append(self.feed.add)
        self.journal = Journal(folder, store, self._in_redis)
        private_url = None if settings.redis.url else redis_url
        self.mover = Mover(redis, private_url, folder, presence, peers, store, self.finder, events)
        watch = self.mover.heartbeat.watch
        self.sync = RedisSync(redis, presence, mirror, self.limits, self.claims, events, watch)
        self.custody = Custody(store, self.mover.heartbeat, self._writers)

    @contextlib.asynccontextmanager
    async def running(self, spool: Spool) -> AsyncIterator[None]:
        store, keep_days = self.store, self._settings.data.keep_days
        async with (
            spool.running(store, self._in_redis),
            self.journal.running(),
            self.sync.running(),
            self.mover.beating(),
            self.reporting.running(),
            background(store.keep_saving(), store.keep_purging(keep_days)),
        ):
            yield

    def _in_redis(self) -> bool:
        """Whether a Redis that outlives us has the live calls."""
        return bool(self._settings.redis.url and self._presence.connected)

    def _writers(self) -> list[WriteBehind]:
        return [self.journal.pace, *[self.sync.pace] * self._in_redis()]
