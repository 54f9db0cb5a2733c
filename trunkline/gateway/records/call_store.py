"""This gateway's calls: kept here while they last, and archived when they end."""

import asyncio
import contextlib
import itertools
import logging
from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import timedelta
from pathlib import Path

import msgspec
from cachetools import LRUCache

from trunkline.common.tasks import background, in_thread
from trunkline.common.text import printable
from trunkline.gateway.records import call_record
from trunkline.gateway.records.analysis_queue import AnalysisQueue
from trunkline.gateway.records.archive import Archive
from trunkline.gateway.records.call_events import CallEvent, EventTracker, analysed
from trunkline.gateway.records.call_record import LOST, Record
from trunkline.gateway.records.erasure.marks import mark_of
from trunkline.gateway.records.outbox import Outbox
from trunkline.gateway.records.recordings import find_recording
from trunkline.gateway.records.search.query import EVERY_CALL, CallQuery
from trunkline.gateway.records.search.searcher import Found, Matches
from trunkline.gateway.records.search.summary import CallSummary
from trunkline.gateway.records.stores.precedence import outranks
from trunkline.gateway.records.stores.shared import SharedStores

log = logging.getLogger(__name__)

_RETRY_S, _LOOK_S = 5, 2
_PURGE_S = 3600
_INDEX_S, _INDEX_PAUSE_S = 1, 0.02
_MOST_FINISHED = 10_000


class NotYetError(Exception):
    """A call's copy cannot be dealt with until Redis has said whose the call is."""


async def _unclaimed(live_copy: bytes, stamp: bytes) -> bool:
    return False


class CallStore:
    """This gateway's records. Redis and the journal write changes later, so no call waits."""

    def __init__(
        self,
        archive: Archive,
        outboxes: Sequence[Outbox] = (),
        analyses: AnalysisQueue | None = None,
    ) -> None:
        self.archive, self.outboxes = archive, outboxes
        self.shared = SharedStores()  # a `Spool` puts the config's in its place
        self.analyses = analyses or AnalysisQueue(Path())  # which takes no call
        self.live: dict[str, Record] = {}
        self.checkpoints: dict[str, msgspec.Struct] = {}  # of the live calls that can move now
        self.epochs: dict[str, int] = {}  # of those that ever could
        self.finished = LRUCache[str, bool](_MOST_FINISHED)  # as opposed to moved
        self.claim_orphan: Callable[[bytes, bytes], Awaitable[bool]] = _unclaimed
        """Gets a dead gateway's live copy and stamp, and says if there is no need to `adopt` it."""
        self.unsaved: set[str] = set()
        self.followers: list[Callable[[CallEvent], None]] = []
        self._trackers: dict[str, EventTracker] = {}
        self._dirty_sets: list[set[str]] = []
        self.erased = archive.erased
        self.erasers: list[Callable[[], Awaitable[None]]] = []  # of other copies on the disk
        self._erasing = asyncio.Lock()
        self.refuse(())

    def new_dirty_set(self) -> set[str]:
        """Returns a set that gets the id of every call that changes, or leaves `live`."""
        self._dirty_sets.append(set())
        return self._dirty_sets[-1]

    def update(self, record: Record) -> None:
        self.live[record.id] = record
        self._mark_dirty(record.id)
        for event in self._trackers.setdefault(record.id, EventTracker()).new_events(record):
            self._emit(event)

    def live_copy(self, call_id: str) -> bytes:
        more = self.epochs.get(call_id), self.checkpoints.get(call_id)
        return call_record.encode_live(self.live[call_id], *more)

    def take_on(self, record: Record, checkpoint: msgspec.Struct, epoch: int) -> None:
        """Holds a call from another gateway, which has told of all that is in its record."""
        self.checkpoints[record.id], self.epochs[record.id] = checkpoint, epoch
        self._trackers[record.id] = tracker = EventTracker()
        tracker.new_events(record)
        self.update(record)

    def release(self, call_id: str) -> None:
        """Drops a call without ending it."""
        self.unsaved.discard(call_id)
        for each in (self.live, self.checkpoints, self.epochs, self._trackers):
            each.pop(call_id, None)
        self._mark_dirty(call_id)

    def forget(self, call_id: str) -> None:
        """Drops a call that is over, and has its copies deleted."""
        self.release(call_id)
        self.finished[call_id] = True

    async def give_up(self, record: Record, cause: str) -> None:
        """Ends a call that was taken on and could not be resumed."""
        self.checkpoints.pop(record.id, None)
        record.end_detail = printable(cause[:300])
        await self._finish_lost(record)

    async def finish(self, record: Record) -> None:
        """Archives a record. One that the disk will not take stays live, and is tried again."""
        if record.id in self.erased:
            self._discard(record.id)
            return
        if to_analyse := bool(self.analyses.agent_for(record)):
            record.analysis_state = "pending"
        self.update(record)
        try:
            for outbox in self.outboxes:  # first, since an archived call emits no events again
                await outbox.save(record.id)
            if to_analyse:
                await self.analyses.keep(record.id)
            if not await self.shared.put(record):
                await in_thread(self.archive.save, record.id, call_record.encode(record))
        except OSError as error:
            if record.id not in self.unsaved:
                log.error(
                    "Cannot save the record of call %s, will keep trying: %s", record.id, error
                )
            self.unsaved.add(record.id)
        else:
            self.forget(record.id)
            if to_analyse:
                self.analyses.add(record.id)
        if record.id in self.erased:
            self._discard(record.id)

    def refuse(self, marks: Iterable[str]) -> None:
        """Drops the calls with those marks from memory, for good. `sweep` clears the disk."""
        self.erased.add(marks)
        for outbox in self.outboxes:
            outbox.erase(self.erased)
        for call_id, record in list(self.live.items()):
            if record.state == "ended" and call_id in self.erased:
                self.forget(call_id)

    async def sweep(self) -> None:
        """Returns once nothing of an erased call is on the disk, or raises OSError.

        Erasures that come during one sweep share the next.
        """
        async with self._erasing:
            if not (marks := self.erased.pending.copy()):
                return
            self.erased.pending -= marks
            self.refuse(())
            try:
                try:
                    await in_thread(self.erased.keep, marks)
                finally:  # a disk that takes no mark may still let go of files
                    for erase in self.erasers:
                        await erase()
                    await in_thread(self.archive.erase, marks)
                await in_thread(self.erased.settle, marks)
            except BaseException:
                self.erased.pending |= marks
                raise

    async def replace(self, old: Record, new: Record) -> bool:
        """Changes an archived record, unless it has gone or been replaced. May raise OSError."""
        if old.id in self.live:
            raise OSError("its record is still being saved")
        if not await in_thread(self.archive.replace, old, new):
            return await self.shared.replace(old, new)
        await self.shared.put(new)  # an import may have left the database with the old one
        return True

    async def announce_analysis(self, record: Record) -> None:
        """Returns once the event is on the disk, or raises OSError."""
        self._emit(analysed(record))
        for outbox in self.outboxes:
            await outbox.save(record.id)

    async def check_recording(self, record: Record) -> None:
        """Clears `recorded` if a call of this data folder has ended with no audio on the disk."""
        if not (record.recorded and record.answered_at) or record.gateway_moves:
            return
        with contextlib.suppress(TimeoutError):  # a stalled disk must not hold back the call's end
            async with asyncio.timeout(_LOOK_S):
                path = self.archive.recording(record.id)
                record.recorded = bool(await asyncio.to_thread(find_recording, path))
        if not record.recorded:
            words = "Call %s has no recording: %s is missing or empty."
            log.warning(words, record.id, path, extra={"call_id": record.id})

    async def adopt(self, record: Record, stamp: bytes = b"") -> None:
        """Finishes a call whose gateway has died. `stamp` is that gateway's last sign of life."""
        record.note_alive(stamp)
        if record.id in self.erased:
            self._discard(record.id)
            return
        known = await self.get(record.id)
        if not call_record.ID.fullmatch(record.id) or (known and not outranks(record, known)):
            if record.id not in self.live:
                self.forget(record.id)
            return
        self._trackers.pop(record.id, None)
        await self._finish_lost(record)

    async def _finish_lost(self, record: Record) -> None:
        if record.state != "ended":
            record.mark_ended()
            if record.end_reason is None:
                record.end_reason, record.ended_at = LOST, record.last_known_at
            context = {"call_id": record.id}
            log.info("Call %s ended: %s", record.id, record.end_reason, extra=context)
        await self.finish(record)

    async def get_here(self, call_id: str) -> Record | None:
        """Looks in memory and in the data folder, but not in the database."""
        return self.live.get(call_id) or await asyncio.to_thread(self.archive.get, call_id)

    async def get(self, call_id: str) -> Record | None:
        here = await self.get_here(call_id)
        return here if here or call_id in self.erased else await self.shared.get(call_id)

    async def read(self, call_id: str) -> Record | None:
        """Like `get`, but raises OSError for a record that cannot be read just now."""
        here = self.live.get(call_id) or await asyncio.to_thread(self.archive.read, call_id)
        return here if here or call_id in self.erased else await self.shared.read(call_id)

    async def newest(
        self, before: str, limit: int, query: CallQuery = EVERY_CALL
    ) -> Matches[Record]:
        """The last calls that match, live or ended, of those with an id below `before`."""
        live = await self._live_matches(before, limit, query)
        if query.state == "live":
            return Matches(live)
        return _last(
            await asyncio.to_thread(self.archive.newest, before, limit, query), live, limit
        )

    async def summaries(self, before: str, limit: int, query: CallQuery) -> Matches[CallSummary]:
        live = [CallSummary.of(each) for each in await self._live_matches(before, limit, query)]
        archived = await asyncio.to_thread(self.archive.summaries, before, limit, query)
        return _last(archived, live, limit)

    async def _live_matches(self, before: str, limit: int, query: CallQuery) -> list[Record]:
        """It comes before the archive's search, so that a call that ends meanwhile is in one."""
        live = [self.live[id_] for id_ in sorted(self.live, reverse=True) if id_ < before]
        matches = itertools.islice(filter(query.matcher(), live), limit)
        return list(matches) if query.is_listing else await asyncio.to_thread(list, matches)

    async def keep_saving(self) -> None:
        """Does all that is left to do on the disk: refused records, erasures and the index."""
        async with background(self._keep_tidying()):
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
            oldest = call_record.now() - timedelta(days=days)
            try:
                if count := await asyncio.to_thread(self.archive.purge, oldest):
                    log.info("Deleted the records of %d calls, as data.keep_days says", count)
            except OSError as error:
                log.warning("Cannot delete old records: %s", error)
            await self.shared.purge(oldest)
            await asyncio.sleep(min(_PURGE_S, max(days * 86_400 / 10, 1)))

    async def _keep_tidying(self) -> None:
        """Finishes erasures, and catches the index up, with pauses in which calls are saved."""
        more, failing = True, False
        while True:
            await asyncio.sleep(_RETRY_S if failing else _INDEX_PAUSE_S if more else _INDEX_S)
            try:
                await in_thread(self.erased.load)
                await self.sweep()
                more, failing = await in_thread(self.archive.catch_up), False
            except OSError as error:
                if not failing:
                    work = "finish erasing calls" if self.erased.pending else "update the index"
                    log.warning("Cannot %s, will keep trying: %s", work, error)
                failing = True

    def _discard(self, call_id: str) -> None:
        """An erased call has turned up again, and may have left files."""
        self.forget(call_id)
        self.refuse([mark_of(call_id)])

    def _emit(self, event: CallEvent) -> None:
        if event.record.id in self.erased:
            return
        for outbox in self.outboxes:
            outbox.add(event)
        for follow in self.followers:
            follow(event)

    def _mark_dirty(self, call_id: str) -> None:
        for dirty in self._dirty_sets:
            dirty.add(call_id)


def _last(archived: Matches[Found], live: list[Found], limit: int) -> Matches[Found]:
    if live:
        found = {each.id: each for each in live + list(archived)}
        archived.clear()
        archived.extend(found[id_] for id_ in sorted(found, reverse=True)[:limit])
    return archived
