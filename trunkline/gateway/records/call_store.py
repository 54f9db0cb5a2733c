"""This gateway's calls: kept here while they last, and archived when they end."""

import asyncio
import contextlib
import logging
import sqlite3
from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path

from trunkline.common.tasks import in_thread
from trunkline.gateway.records import call_record
from trunkline.gateway.records.analysis_queue import AnalysisQueue
from trunkline.gateway.records.archive import Archive
from trunkline.gateway.records.call_events import CallEvent, EventTracker, analysed
from trunkline.gateway.records.call_record import LOST, Record
from trunkline.gateway.records.outbox import Outbox
from trunkline.gateway.records.recordings import find_recording

log = logging.getLogger(__name__)

_RETRY_S, _LOOK_S = 5, 2
_PURGE_S = 3600
_FRESH_COPIES = timedelta(seconds=10)  # are at most so far apart


class CallStore:
    """This gateway's records. Redis and the journal write changes later, so no call waits."""

    def __init__(
        self,
        archive: Archive,
        outboxes: Sequence[Outbox] = (),
        analyses: AnalysisQueue | None = None,
    ) -> None:
        self.archive, self.outboxes = archive, outboxes
        self.analyses = analyses or AnalysisQueue(Path())  # which takes no call
        self.live: dict[str, Record] = {}
        self.unsaved: set[str] = set()
        self.followers: list[Callable[[CallEvent], None]] = []
        self._trackers: dict[str, EventTracker] = {}
        self._dirty_sets: list[set[str]] = []

    def new_dirty_set(self) -> set[str]:
        """Returns a set that gets the id of every call that changes, or leaves `live`."""
        self._dirty_sets.append(set())
        return self._dirty_sets[-1]

    def update(self, record: Record) -> None:
        self.live[record.id] = record
        self._mark_dirty(record.id)
        for event in self._trackers.setdefault(record.id, EventTracker()).new_events(record):
            self._emit(event)

    async def finish(self, record: Record) -> None:
        """Archives a record. One that the disk will not take stays live, and is tried again."""
        if to_analyse := bool(self.analyses.agent_for(record)):
            record.analysis_state = "pending"
        self.update(record)
        try:
            for outbox in self.outboxes:  # first, since an archived call emits no events again
                await outbox.save(record.id)
            if to_analyse:
                await self.analyses.keep(record.id)
            await in_thread(self.archive.save, record.id, call_record.encode(record))
        except OSError as error:
            if record.id not in self.unsaved:
                log.error(
                    "Cannot save the record of call %s, will keep trying: %s", record.id, error
                )
            self.unsaved.add(record.id)
        else:
            self.unsaved.discard(record.id)
            self.live.pop(record.id, None)
            self._trackers.pop(record.id, None)
            self._mark_dirty(record.id)
            if to_analyse:
                self.analyses.add(record.id)

    async def replace(self, old: Record, new: Record) -> bool:
        """Changes an archived record, unless it has gone or been replaced. May raise OSError."""
        if old.id in self.live:
            raise OSError("its record is still being saved")
        return await in_thread(self.archive.replace, old, new)

    async def announce_analysis(self, record: Record) -> None:
        """Returns once the event is on the disk, or raises OSError."""
        self._emit(analysed(record))
        for outbox in self.outboxes:
            await outbox.save(record.id)

    async def check_recording(self, record: Record) -> None:
        """Clears `recorded` if a call of this data folder has ended with no audio on the disk."""
        if not (record.recorded and record.answered_at):
            return
        with contextlib.suppress(TimeoutError):  # a stalled disk must not hold back the call's end
            async with asyncio.timeout(_LOOK_S):
                path = self.archive.recording(record.id)
                record.recorded = bool(await asyncio.to_thread(find_recording, path))
        if not record.recorded:
            words = "Call %s has no recording: %s is missing or empty."
            log.warning(words, record.id, path, extra={"call_id": record.id})

    async def adopt(self, record: Record) -> None:
        """Finishes a call whose gateway has died."""
        known = await self.get(record.id)
        if not call_record.ID.fullmatch(record.id) or (known and not _outranks(record, known)):
            self._mark_dirty(record.id)
            return
        self._trackers.pop(record.id, None)
        if record.state != "ended":
            record.mark_ended()
            if record.end_reason is None:
                record.end_reason, record.ended_at = LOST, record.last_known_at
            context = {"call_id": record.id}
            log.info("Call %s ended: %s", record.id, record.end_reason, extra=context)
        await self.finish(record)

    async def get(self, call_id: str) -> Record | None:
        return self.live.get(call_id) or await asyncio.to_thread(self.archive.get, call_id)

    async def read(self, call_id: str) -> Record | None:
        """Like `get`, but raises OSError for a record that cannot be read just now."""
        return self.live.get(call_id) or await asyncio.to_thread(self.archive.read, call_id)

    async def newest(self, before: str, limit: int, state: str | None = None) -> list[Record]:
        found = {id_: r for id_, r in self.live.items() if id_ < before and r.is_in(state)}
        if state != "live":
            found |= {r.id: r for r in await asyncio.to_thread(self.archive.newest, before, limit)}
        return [found[id_] for id_ in sorted(found, reverse=True)[:limit]]

    async def keep_saving(self) -> None:
        while True:
            await asyncio.sleep(_RETRY_S)
            await self.save_refused()

    async def save_refused(self) -> None:
        for call_id in sorted(self.unsaved):
            if record := self.live.get(call_id):
                await self.finish(record)
            if call_id in self.unsaved:
                break

    async def keep_purging(self, days: float | None) -> None:
        while days:
            try:
                oldest = call_record.now() - timedelta(days=days)
                if count := await asyncio.to_thread(self.archive.purge, oldest):
                    log.info("Deleted the records of %d calls, as data.keep_days says", count)
            except (OSError, sqlite3.Error) as error:
                log.warning("Cannot delete old records: %s", error)
            await asyncio.sleep(min(_PURGE_S, max(days * 86_400 / 10, 1)))

    def _emit(self, event: CallEvent) -> None:
        for outbox in self.outboxes:
            outbox.add(event)
        for follow in self.followers:
            follow(event)

    def _mark_dirty(self, call_id: str) -> None:
        for dirty in self._dirty_sets:
            dirty.add(call_id)


def _outranks(copy: Record, known: Record) -> bool:
    """Whether a copy says more than a record that was itself finished from a copy."""
    has_its_end = copy.end_reason not in (None, LOST)
    later = copy.last_known_at - known.last_known_at > _FRESH_COPIES
    return known.end_reason == LOST and (has_its_end or later or len(copy.turns) > len(known.turns))
