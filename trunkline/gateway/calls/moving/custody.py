"""Keeps calls' checkpoints where other gateways will find them."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence

from trunkline.common.tasks import WriteBehind, in_time
from trunkline.gateway.calls.moving.checkpoint import Checkpoint
from trunkline.gateway.fleet.ownership.heartbeat import FleetHeartbeat
from trunkline.gateway.records.call_store import CallStore

_STORE_S = 1


class Custody:
    """`writers` gives the tasks that write live calls to the places that work just now."""

    def __init__(
        self,
        store: CallStore,
        heartbeat: FleetHeartbeat,
        writers: Callable[[], Sequence[WriteBehind]],
    ) -> None:
        self._store, self._writers, self._checked = store, writers, heartbeat.checked

    def keep(self, call_id: str, checkpoint: Checkpoint | None) -> None:
        """It is written with the record's next update."""
        if not checkpoint:
            self._store.checkpoints.pop(call_id, None)
            return
        if call_id not in self._store.checkpoints:  # until it is written, nobody could send BYE
            for writer in self._writers():
                writer.hurry()
        self._store.checkpoints[call_id] = checkpoint
        self._store.epochs.setdefault(call_id, 0)

    async def drop(self, call_id: str) -> None:
        """Returns once a gateway that claimed the call would neither resume it nor end it anew."""
        if call_id in self._store.epochs:
            self._store.checkpoints.pop(call_id, None)
            self._store.update(self._store.live[call_id])
        await self.stored(call_id)
        await self._checked()

    async def stored(self, call_id: str) -> None:
        """Waits for the call's last update to be written, but not for a place that has stalled."""
        if call_id in self._store.epochs:
            with contextlib.suppress(TimeoutError):
                await in_time(asyncio.gather(*(w.flush() for w in self._writers())), _STORE_S)
            await self._checked()
