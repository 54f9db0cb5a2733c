"""Hands a stopping gateway's calls to the others, each at a pause in its conversation."""

import asyncio
import contextlib
import logging
import time
from collections import Counter
from collections.abc import Callable

from redis.exceptions import RedisError

from trunkline.common import logs
from trunkline.common.tasks import background, to_its_end
from trunkline.gateway.calls.phone_call import PhoneCall
from trunkline.gateway.calls.switchboard import Switchboard
from trunkline.gateway.fleet.ownership.heartbeat import FleetHeartbeat
from trunkline.gateway.fleet.ownership.owners import Owners
from trunkline.gateway.fleet.ownership.rules import Owner, after_offer
from trunkline.gateway.fleet.redis_sync import RedisSync

log = logging.getLogger(__name__)

_APART_S = 0.05  # many calls are in a pause at any moment, and each is deaf while it waits
_LOOK_S, _VERDICT_S = 0.05, 12
_TRIES, _RETRY_S = 3, 3
_TOO_SLOW_S = 5  # as when a NAT drops the re-INVITE. The agent stands still for all of a try.


class Handover:
    """A call that no gateway takes stays here. `park` is for one whose fate cannot be learnt."""

    def __init__(
        self,
        board: Switchboard,
        owners: Owners,
        heartbeat: FleetHeartbeat,
        sync: RedisSync,
        park: Callable[[str], None],
        allowed: Callable[[], bool] = lambda: True,
    ) -> None:
        self._board, self._owners, self._heartbeat = board, owners, heartbeat
        self._sync, self._park, self._store = sync, park, board.services.store
        self._allowed = allowed
        self._on_their_way: Counter[str] = Counter()  # by gateway

    async def run(self) -> None:
        begun: set[PhoneCall] = set()
        async with background() as group:
            while True:
                waiting = (call for call in self._board.calls.values() if call not in begun)
                if self._is_possible() and (call := next(waiting, None)):
                    begun.add(call)
                    group.create_task(self._hand_over(call))
                await asyncio.sleep(_APART_S)

    def _is_possible(self) -> bool:
        return bool(self._heartbeat.takers) and self._allowed()

    async def _hand_over(self, call: PhoneCall) -> None:
        logs.call_id.set(call.record.id)
        tries = 0
        while tries < _TRIES and not call.leg.ending:
            if not self._is_possible():
                await self._heartbeat.next_round()
            elif not await call.mobility.pause():
                return
            else:
                began_s = time.monotonic()
                await to_its_end(self._offer(call))  # or two gateways could each end the call
                tries += 1 if time.monotonic() - began_s < _TOO_SLOW_S else _TRIES
                await asyncio.sleep(_RETRY_S)
        if not call.leg.ending:
            log.warning("Call %s could not be handed over, and stays to its end", call.record.id)

    async def _offer(self, call: PhoneCall) -> None:
        call_id, takers = call.record.id, self._heartbeat.takers
        if not takers or call_id not in self._store.checkpoints:
            return call.mobility.carry_on()
        taker = min(takers, key=lambda name: takers[name] + self._on_their_way[name])
        ours = Owner(self._owners.name, self._store.epochs[call_id])
        self._heartbeat.offered.add(call_id)
        self._on_their_way[taker] += 1
        call.mobility.suspend()
        try:
            with contextlib.suppress(RedisError):
                if await self._sync.flush():
                    await self._owners.swap(call_id, ours, ours.at("offered", taker))
                else:
                    return self._take_back(call, ours.epoch + 2)
            return await self._await_verdict(call, ours)
        finally:
            self._heartbeat.offered.discard(call_id)
            self._on_their_way[taker] -= 1

    async def _await_verdict(self, call: PhoneCall, ours: Owner) -> None:
        call_id, began_s = call.record.id, time.monotonic()
        while (waited_s := time.monotonic() - began_s) < _VERDICT_S:
            await asyncio.sleep(_LOOK_S)
            with contextlib.suppress(RedisError):
                verdict = after_offer(ours.gateway, await self._owners.get(call_id), waited_s)
                if verdict == "let_go":
                    log.info("Call %s has been handed over", call_id)
                    return self._heartbeat.on_lost(call_id)
                if verdict == "take_back" and (
                    claim := await self._owners.claim(call_id, lambda *_: False)
                ):
                    return self._take_back(call, claim.owner.epoch)
        if call.mobility.deserted:
            return self._park(call_id)
        return self._take_back(call, ours.epoch + 2)

    def _take_back(self, call: PhoneCall, epoch: int) -> None:
        if not call.mobility.left:
            self._store.epochs[call.record.id] = epoch
            call.mobility.take_back(epoch)
