"""Moves the calls that wait in the data folder to the shared stores, whenever they take them.

A file is deleted only once a store has it, and a store takes a copy twice without harm. So a
gateway may be killed at any moment.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterator
from typing import TYPE_CHECKING

from trunkline.common.errors import TrunklineError
from trunkline.common.tasks import background, in_thread, in_time, still_wanted
from trunkline.gateway.records.call_record import Record
from trunkline.gateway.records.call_store import CallStore
from trunkline.gateway.records.stores import call_files
from trunkline.gateway.records.stores.backlog import Backlog
from trunkline.gateway.records.stores.call_files import id_of, path_of
from trunkline.gateway.records.stores.interfaces import Store, StoreError
from trunkline.gateway.records.stores.recording_parts import HEADER_BYTES
from trunkline.gateway.records.stores.shared import SharedStores, first_id_kept
from trunkline.settings.data import DataSettings

if TYPE_CHECKING:
    from trunkline.gateway.records.stores.bucket import Bucket
    from trunkline.gateway.records.stores.postgres.database import Database

log = logging.getLogger(__name__)

_PASS_S, _RETRY_S, _CLAIM_S, _START_S, _LAST_PASS_S = 1, 2, 5, 5, 10
_QUIET_S = 2  # a media process may write a recording's end just after its call's
_RECORDS_AT_ONCE, _UPLOADS_AT_ONCE, _ANALYSES_AT_ONCE, _MOST_NAMED = 100, 4, 20, 20
_EARLIER = (
    "%s has %s from before it was given the %s. They stay there, and only this gateway has them, "
    "unless you run: trunkline records import FOLDER"
)


class Spool:
    """Does nothing for a gateway that has no shared store."""

    def __init__(self, settings: DataSettings) -> None:
        self._shared, self._settings = SharedStores(settings), settings
        self.names = [store.name for store in self._shared.all]
        self._faults: dict[str, OSError] = {}
        self._waiting: dict[str, list[str]] = {name: [] for name in self.names}  # of files
        self._unusable: set[str] = set()
        self._backlogs = {
            "database": Backlog(settings.dir, "records", call_files.is_record),
            "bucket": Backlog(settings.dir, "recordings", call_files.is_recording),
        }

    def works(self, name: str) -> bool:
        return name not in self._faults

    @contextlib.asynccontextmanager
    async def running(self, calls: CallStore, in_redis: Callable[[], bool]) -> AsyncIterator[None]:
        """Raises TrunklineError at the end if a call is left. `in_redis` is as for the journal."""
        self._calls, self._in_redis, calls.shared = calls, in_redis, self._shared
        async with contextlib.aclosing(self._shared):
            await in_thread(self._set_earlier_calls_apart)
            if database := self._shared.database:  # so that no erased call's event is sent again
                with contextlib.suppress(StoreError, TimeoutError):  # the first pass reports it
                    await in_time(self._connect(database), _START_S)
            try:
                passes = map(self._keep_passing, self._shared.all)
                async with background(*passes, self._keep_claiming()):
                    yield
            finally:
                await self._close()

    async def drain(self) -> None:
        """Waits until its calls are not only on this disk, which may go when the gateway does.

        It does not wait for later ones, which are of a gateway that shares the folder.
        """
        if self._shared.bucket:  # until the journal lets go of the last calls' recordings
            await asyncio.sleep(_PASS_S)
        left, warn_at_s = await self._only_here(), time.monotonic() + 2 * (_QUIET_S + _PASS_S)
        while left:
            if time.monotonic() > warn_at_s:
                words = "Still running for the calls that are only in %s: %d. SIGINT stops at once."
                log.warning(words, self._settings.dir, len(left))
                warn_at_s += 30
            await asyncio.sleep(_PASS_S / 4)
            left &= await self._only_here()

    def _set_earlier_calls_apart(self) -> None:
        for name, backlog in self._backlogs.items():
            with contextlib.suppress(OSError):  # a pass reports it
                if name not in self.names:
                    backlog.end()
                elif backlog.has_earlier():
                    log.warning(_EARLIER, self._settings.dir, backlog.kind, name)

    async def _only_here(self) -> set[str]:
        """Redis has no copy of the events for which there was no room in memory."""
        await self._look_for_all()
        outboxes = self._calls.outboxes if self._shared.database else ()
        events = (each.spilled if self._in_redis() else each.calls for each in outboxes)
        return self._shared.spooled.union(*events)

    async def _keep_passing(self, store: Store) -> None:
        while still_wanted():
            await self._pass(store)
            await asyncio.sleep(_PASS_S if self.works(store.name) else _RETRY_S)

    async def _pass(self, store: Store) -> None:
        database, bucket = self._shared.database, self._shared.bucket
        try:
            names = await self._look(store)
            await self._connect(store)
            if marks := self._calls.erased.marks - store.marks:
                await store.erase(marks)
            if database and store is database:
                await self._send_records(database, names)
            elif bucket:
                await self._send_recordings(bucket, names)
            if names:
                await in_thread(self._calls.archive.drop_empty_days)
                await self._look(store)
        except OSError as error:
            if self.works(store.name):
                words = "The %s at %s fails. Calls go on, and wait for it in %s: %s"
                log.error(words, store.name, store.address, self._settings.dir, error)
            self._faults[store.name] = error
        else:
            if self._faults.pop(store.name, None):
                log.info("The %s is back", store.name)

    async def _connect(self, store: Store) -> None:
        if not store.is_open:
            await store.open()
        if news := store.marks - self._calls.erased.marks:
            self._calls.refuse(news)

    async def _look_for_all(self) -> None:
        for store in self._shared.all:
            with contextlib.suppress(OSError):  # a pass reports it
                await self._look(store)

    async def _look(self, store: Store) -> list[str]:
        """Lists the files that are due to a store. A live call's recording is not."""
        data, live = self._settings.dir, set(self._calls.live)
        first = first_id_kept(self._settings.keep_days)
        names = await asyncio.to_thread(self._backlogs[store.name].due)
        if store is self._shared.database:
            live.clear()
        elif names:
            live.update(await asyncio.to_thread(call_files.journalled_in, data), self._calls.live)
        self._waiting[store.name] = names = [
            name
            for name in names
            if name >= first
            and not (name in self._unusable or id_of(name) in live)
            and id_of(name) not in self._calls.erased
        ]
        self._shared.spooled = {id_of(name) for each in self._waiting.values() for name in each}
        return names

    async def _send_records(self, database: "Database", names: list[str]) -> None:
        """Those of a batch that has failed go one by one, to find any that is the cause."""
        failures = self._backlogs[database.name].failures
        untried = [name for name in names if not failures[name]]
        starts = range(0, len(untried), _RECORDS_AT_ONCE)
        batches = [untried[at : at + _RECORDS_AT_ONCE] for at in starts]
        for batch in batches + [[name] for name in names if failures[name]]:
            records = await asyncio.to_thread(self._read, batch)
            with self._sending(database, batch):
                await database.put(records)
            await in_thread(self._calls.archive.discard, records)

    def _read(self, names: list[str]) -> list[Record]:
        records = []
        for name in names:
            with self._reading(name):
                records.append(call_files.read_record(path_of(self._settings.dir, name)))
        return records

    async def _send_recordings(self, bucket: "Bucket", names: list[str]) -> None:
        async def send_some() -> None:
            for name in queue:
                with self._reading(name), self._sending(bucket, [name]):
                    await self._send_recording(bucket, name)

        # One that fails does not cut the others' uploads short.
        queue, senders = iter(names), (send_some() for _ in range(_UPLOADS_AT_ONCE))
        for fault in filter(None, await asyncio.gather(*senders, return_exceptions=True)):
            raise fault

    async def _send_recording(self, bucket: "Bucket", name: str) -> None:
        path = path_of(self._settings.dir, name)
        with contextlib.ExitStack() as stack:
            part, file, stat = await in_thread(stack.enter_context, call_files.opened(path))
            if abs(time.time() - stat.st_mtime) < _QUIET_S:
                return
            if stat.st_size > HEADER_BYTES:
                await bucket.put(part, file, stat.st_size)
        if (await in_thread(path.stat)).st_mtime_ns == stat.st_mtime_ns:
            await in_thread(path.unlink)

    @contextlib.contextmanager
    def _sending(self, store: Store, names: list[str]) -> Iterator[None]:
        failures = self._backlogs[store.name].failures
        try:
            yield
        except StoreError:
            failures.update(names)
            raise
        for name in names:
            del failures[name]

    def _reading(self, name: str) -> contextlib.AbstractContextManager[None]:
        def leave(error: Exception) -> None:
            log.error("Cannot move %s to a store, and leave it in the folder: %s", name, error)
            self._unusable.add(name)

        return call_files.passing_over(leave)

    async def _keep_claiming(self) -> None:
        """Takes on the analyses that a gateway which has gone still owed."""
        queue = self._calls.analyses
        while (database := self._shared.database) and still_wanted():
            await asyncio.sleep(_CLAIM_S)
            room = max(_ANALYSES_AT_ONCE - len(queue.calls), 0)
            with contextlib.suppress(OSError):  # a pass reports it
                for record in await database.claim_analyses(queue.calls, room):
                    if queue.agent_for(record):
                        queue.add(record.id)

    async def _close(self) -> None:
        async def last_pass(store: Store) -> None:
            if store is self._shared.bucket and self._waiting[store.name]:
                await asyncio.sleep(_QUIET_S)
            await self._pass(store)

        await self._look_for_all()
        ours = self._shared.spooled
        with contextlib.suppress(TimeoutError):
            await in_time(asyncio.gather(*map(last_pass, self._shared.all)), _LAST_PASS_S)
        await self._look_for_all()
        left = [name for names in self._waiting.values() for name in names if id_of(name) in ours]
        if left := left + sorted(self._unusable):
            raise TrunklineError(self._report(left))

    def _report(self, left: list[str]) -> str:
        more = f" and {len(left) - _MOST_NAMED} more" if left[_MOST_NAMED:] else ""
        return "\n".join(
            [
                f"These are only in {self._settings.dir}: {', '.join(left[:_MOST_NAMED])}{more}.",
                *(f"The {name} failed: {fault}" for name, fault in self._faults.items()),
                "Keep that folder. Start a gateway on it, or run: trunkline records import FOLDER",
            ]
        )
