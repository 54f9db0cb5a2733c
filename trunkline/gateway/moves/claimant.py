"""Claims calls: a lost gateway's, those offered to us, and those left in the data folder."""

import asyncio
import contextlib
import itertools
import logging
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from redis.exceptions import RedisError

from trunkline.common.tasks import still_wanted
from trunkline.gateway.calls.moving.checkpoint import checkpoint_in
from trunkline.gateway.calls.resumed_call import MovedCall
from trunkline.gateway.fleet.call_finder import CallFinder
from trunkline.gateway.fleet.ownership.heartbeat import FleetHeartbeat
from trunkline.gateway.fleet.ownership.liveness import GONE_S, LEASE_S
from trunkline.gateway.fleet.ownership.owners import Claim, IsGone, Owners
from trunkline.gateway.fleet.ownership.rules import Owner, claim_after_s
from trunkline.gateway.fleet.presence import Presence
from trunkline.gateway.records import call_record
from trunkline.gateway.records.call_record import LOST, Record
from trunkline.gateway.records.call_store import CallStore, NotYetError
from trunkline.gateway.records.event_mirror import EventMirror

log = logging.getLogger(__name__)

_AT_ONCE, _ROUNDS_PER_SWEEP, _RETRY_S = 10, 4, 0.5


class Arrival(NamedTuple):
    """A call that has been claimed, and the Redis in which that was done."""

    moved: MovedCall
    owner: Owner
    source: Owners


class Claimant:
    """Makes calls this gateway's, in the store and in Redis, and queues them as `arrivals`."""

    def __init__(
        self,
        owners: Owners,
        heartbeat: FleetHeartbeat,
        presence: Presence,
        store: CallStore,
        finder: CallFinder,
        events: Sequence[EventMirror],
        shared: bool,
    ) -> None:
        self.arrivals: asyncio.Queue[Arrival] = asyncio.Queue()  # each is in the store as well
        self._owners, self._heartbeat, self._presence = owners, heartbeat, presence
        self._store, self._finder, self._events, self._shared = store, finder, events, shared
        self._parked: dict[str, bytes] = {}
        self._busy: set[str] = set()

    async def watch(self) -> None:
        """Claims the calls of gateways that have gone silent, and any of ours that nobody holds."""
        for number in itertools.count():
            await self._heartbeat.next_round()
            with contextlib.suppress(RedisError):
                for name in self._heartbeat.others:
                    await self._claim_from(name)
                if number % _ROUNDS_PER_SWEEP == 0:
                    await self._sweep()
            still_wanted()

    async def take_offers(self, source: Owners) -> None:
        while still_wanted():
            try:
                if (call_id := await source.next_offer()) and self._heartbeat.taking():
                    self._queue(await self.claim(call_id, lambda *_: False, source))
            except RedisError:
                await asyncio.sleep(_RETRY_S)

    async def recover(self, copy: bytes, stamp: bytes) -> bool:
        """Deals with a copy that its gateway has let go of, or says that it is only to be finished.

        Raises NotYetError while nobody can say whether the call has gone on elsewhere.
        """
        record, epoch = call_record.decode(copy), call_record.epoch_in(copy)
        if epoch is None or record.end_reason or record.id in self._store.erased:
            return False
        record.note_alive(stamp)
        try:
            owner = await self._owners.get(record.id)
            if not owner and self._shared and self._presence.steady_s < LEASE_S:
                raise NotYetError  # Redis may have come back empty, and is yet to be told
            if owner and owner.gateway == record.gateway and owner.stage != "ended":
                known = await self._store.get(record.id)
            else:
                known = await self._finder.get(record.id, alone=not self._shared)
            if known and known.state == "ended":
                return not (
                    known.end_reason == LOST and known.gateway_moves == record.gateway_moves
                )
            if not known or known.gateway == record.gateway:
                await self._store.check_recording(record)
                self._queue(await self._claim_copy(Owner(record.gateway, epoch), record, copy))
        except RedisError:
            raise NotYetError from None
        return True

    def park(self, call_id: str) -> None:
        """Lets go of a call until Redis can say whose it is."""
        self._store.live[call_id].alive_at = call_record.now()
        self._parked[call_id] = self._store.live_copy(call_id)
        self._heartbeat.on_lost(call_id)

    async def claim(self, call_id: str, is_gone: IsGone, source: Owners) -> Arrival | None:
        return await self._claim(call_id, is_gone, source, None, [])

    async def _claim_copy(self, former: Owner, record: Record, copy: bytes) -> Arrival | None:
        def is_gone(owner: Owner, beat: bytes | None) -> bool:
            return owner.gateway == former.gateway

        return await self._claim(record.id, is_gone, self._owners, former, [(record, copy)])

    async def _claim_from(self, name: str) -> None:
        heartbeat, ours = self._heartbeat, self._owners.name
        if (silent_s := heartbeat.watch.silent_s(name)) < GONE_S:
            return
        takers = [*heartbeat.takers, *[ours] * heartbeat.taking()]
        calls = await self._owners.calls_of(name)
        due = [id_ for id_ in calls if silent_s >= claim_after_s(id_, ours, takers)]
        if due:
            log.warning("Gateway %s is lost. Claiming %d of its calls.", name, len(due))
        for start in range(0, len(due), _AT_ONCE):
            await asyncio.gather(*map(self._claim_lost, due[start : start + _AT_ONCE]))

    async def _claim_lost(self, call_id: str) -> None:
        with contextlib.suppress(RedisError):
            self._queue(await self.claim(call_id, self._heartbeat.is_gone, self._owners))

    async def _sweep(self) -> None:
        """Finds calls that were parked, returned to us late, or claimed with no reply."""
        store, unanswered = self._store, self._heartbeat.claiming - self._busy
        for call_id, copy in list(self._parked.items()):
            with contextlib.suppress(NotYetError):
                if not await self.recover(copy, b""):
                    await store.adopt(call_record.decode(copy))
                del self._parked[call_id]
        for call_id in await self._owners.calls_of(self._owners.name):
            if not any(call_id in each for each in (store.live, store.finished, self._parked)):
                await self._claim_lost(call_id)
        self._heartbeat.claiming -= unanswered - self._busy

    async def _claim(
        self,
        call_id: str,
        is_gone: IsGone,
        source: Owners,
        or_else: Owner | None,
        copies: list[tuple[Record, bytes]],
    ) -> Arrival | None:
        if call_id in self._busy or call_id in self._store.live:
            return None
        self._busy.add(call_id)
        self._heartbeat.claiming.add(call_id)
        try:
            if claim := await source.claim(call_id, is_gone, or_else):
                self._heartbeat.claimed[call_id] = claim.owner.epoch
            self._heartbeat.claiming.discard(call_id)
            return await self._take_on(call_id, claim, source, copies) if claim else None
        finally:
            self._busy.discard(call_id)

    async def _take_on(
        self, call_id: str, claim: Claim, source: Owners, copies: list[tuple[Record, bytes]]
    ) -> Arrival | None:
        store, planned = self._store, claim.owner.stage == "arriving"
        with contextlib.suppress(msgspec.DecodeError):
            copies += [(call_record.decode(claim.copy), claim.copy)] if claim.copy else []
        if not copies or call_id in store.finished or await store.get_here(call_id):
            store.forget(call_id)
            return None
        record, copy = max(copies, key=lambda each: each[0].last_known_at)
        if not (checkpoint := checkpoint_in(copy)) or call_id in store.erased:
            if planned:
                await source.swap(call_id, claim.owner, claim.owner.returned())
            else:
                await store.adopt(record, claim.stamp)
            return None
        with contextlib.suppress(RedisError):  # they come later then, out of order
            for events in self._events:
                await events.adopt_call(claim.former.gateway, call_id)
        record.note_alive(claim.stamp)
        record.gateway = self._owners.name
        store.take_on(record, checkpoint, claim.owner.epoch)
        moved = MovedCall(record, checkpoint, claim.owner.epoch, planned)
        return Arrival(moved, claim.owner, source)

    def _queue(self, arrival: Arrival | None) -> None:
        if arrival:
            self.arrivals.put_nowait(arrival)
