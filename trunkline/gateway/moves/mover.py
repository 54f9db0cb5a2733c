"""Connects the parts that move calls to the rest of a gateway."""

import contextlib
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from redis.asyncio import Redis

from trunkline.common.tasks import background
from trunkline.gateway.calls.switchboard import Switchboard
from trunkline.gateway.fleet.call_finder import CallFinder
from trunkline.gateway.fleet.ownership.heartbeat import FleetHeartbeat
from trunkline.gateway.fleet.ownership.owners import Owners
from trunkline.gateway.fleet.peers import Peers
from trunkline.gateway.fleet.presence import Presence
from trunkline.gateway.fleet.redis_sync import RedisSync
from trunkline.gateway.moves import replacement
from trunkline.gateway.moves.claimant import Claimant
from trunkline.gateway.moves.handover import Handover
from trunkline.gateway.moves.resumer import Resumer
from trunkline.gateway.records.call_store import CallStore
from trunkline.gateway.records.event_mirror import EventMirror

log = logging.getLogger(__name__)

_DESERTED_S = 3


class Mover:
    """One gateway's moves. `private_url` is that of a Redis which no other gateway shares."""

    def __init__(
        self,
        redis: Redis,
        private_url: str | None,
        folder: Path,
        presence: Presence,
        peers: Peers,
        store: CallStore,
        finder: CallFinder,
        events: Sequence[EventMirror],
    ) -> None:
        self._private_url, self._folder, self._presence = private_url, folder, presence
        self._store, shared = store, not private_url
        self._owners = owners = Owners(redis, presence.name)
        self.heartbeat = heartbeat = FleetHeartbeat(owners, presence, peers, store, shared)
        self._claimant = Claimant(owners, heartbeat, presence, store, finder, events, shared)
        self.moves = Counter(lost=0, handover=0)  # to this gateway, by their cause
        self._deserted_at_s: dict[str, float] = {}
        store.claim_orphan = self._claimant.recover

    @contextlib.asynccontextmanager
    async def beating(self) -> AsyncIterator[None]:
        """Spans all that holds calls, from their first audio to the last BYE."""
        async with background(*[] if self._private_url else [self.heartbeat.run()]):
            yield

    @contextlib.asynccontextmanager
    async def resuming(self, board: Switchboard) -> AsyncIterator[None]:
        self._board, heartbeat, claimant = board, self.heartbeat, self._claimant
        resumer = Resumer(claimant, self._owners, board, self.moves)
        board.rejoin, board.sip.transport.agent.when_sure = resumer.rejoin, heartbeat.when_checked
        heartbeat.taking = lambda: board.open and board.services.pool.has_workers()
        heartbeat.on_lost = self._let_go
        if self._private_url:
            url = self._presence.url
            work = [replacement.accept_invitations(self._folder, url, heartbeat, claimant)]
        else:
            heartbeat.on_round = self._after_round
            work = [claimant.watch(), claimant.take_offers(self._owners)]
        async with background(resumer.run(), *work):
            yield

    async def drain(self, sync: RedisSync, own_worker: str) -> None:
        """Returns when each call has been handed over, or has ended.

        `own_worker` is the URL of one that stops with us, and so cannot serve a call that moves.
        """
        pool, park = self._board.services.pool, self._claimant.park

        def a_worker_stays() -> bool:
            return bool(self._private_url or pool.links.keys() - {own_worker})

        handover = Handover(self._board, self._owners, self.heartbeat, sync, park, a_worker_stays)
        async with contextlib.AsyncExitStack() as stack:
            if self._private_url:
                await stack.enter_async_context(background(self.heartbeat.run()))
                invitation = replacement.inviting(self._folder, self._private_url)
                await stack.enter_async_context(invitation)
            await stack.enter_async_context(background(handover.run()))
            await self._board.drain()

    def _let_go(self, call_id: str) -> None:
        if call := self._board.calls.get(call_id):
            call.mobility.let_go()
        self._store.release(call_id)

    def _after_round(self) -> None:
        """Tells the media processes where we stand. If nobody can tell us, the far ends do."""
        heartbeat, media, now_s = self.heartbeat, self._board.services.media, time.monotonic()
        if heartbeat.standing == "cut_off":
            media.cut_off()
        else:
            media.vouch(heartbeat.lease.until_s)
        held = self._store.checkpoints.keys() - heartbeat.offered if heartbeat.isolated else set()
        calls = (call for id_, call in self._board.calls.items() if id_ in held)
        ids = [call.record.id for call in calls if call.mobility.deserted]
        self._deserted_at_s = {id_: self._deserted_at_s.get(id_, now_s) for id_ in ids}
        for call_id, since_s in self._deserted_at_s.items():
            if now_s - since_s > _DESERTED_S:
                log.warning("Call %s seems to have moved while this gateway is cut off", call_id)
                self._claimant.park(call_id)
