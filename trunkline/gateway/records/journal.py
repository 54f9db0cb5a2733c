"""Keeps live calls and waiting events on the disk, so that they outlast their gateway.

Each gateway writes to a folder of its own in `live`, and holds a lock on it while it runs.
"""

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from trunkline.common.errors import TrunklineError
from trunkline.common.private_files import make_private_folder, write_private
from trunkline.common.tasks import WriteBehind, background, in_thread
from trunkline.gateway.records import call_record
from trunkline.gateway.records.call_store import CallStore
from trunkline.gateway.records.data_folder import ALIVE, locked, make_folder
from trunkline.gateway.records.erasure.leftovers import remove_leftovers
from trunkline.gateway.records.recovery import Recovery, remove
from trunkline.gateway.records.rescue import Rescue, Rescued

log = logging.getLogger(__name__)

_WRITE_S, _RETRY_S, _RECOVER_S = 0.5, 2, 5


class Journal:
    """Writes to `folder`. `in_redis` says whether a Redis that outlives us has the live calls."""

    def __init__(self, folder: Path, store: CallStore, in_redis: Callable[[], bool]) -> None:
        self._folder, self._store, self._in_redis = folder, store, in_redis
        self._rescue, self._recovery = Rescue(folder), Recovery(folder, store)
        self._dirty = store.new_dirty_set()
        self._locks = contextlib.ExitStack()
        self._descriptor: int | None = None
        self._refusal: OSError | None = None
        self._writing, self.pace = asyncio.Lock(), WriteBehind()
        store.erasers.append(self._erase)

    @property
    def disk_works(self) -> bool:
        """False while a record or an event waits for the disk to take it."""
        return not (self._refusal or self._store.unsaved)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Raises TrunklineError at the end if the disk is still refusing something."""
        with self._locks, contextlib.closing(self._rescue), contextlib.closing(self._recovery):
            with contextlib.ExitStack() as starting:  # or ours could look abandoned
                with contextlib.suppress(OSError):  # the first write reports it
                    await in_thread(make_folder, self._folder.parent)
                    await in_thread(starting.enter_context, locked(self._folder.parent, wait=True))
                    await in_thread(self._claim)
                await self._recovery.take_over()
                await in_thread(self._rescue.inherit_reserve, self._recovery.taken)
                await self._write()
            try:
                async with background(self._keep_writing()):
                    yield
            finally:
                await self._close()

    async def _keep_writing(self) -> None:
        recovered_s = time.monotonic()
        while True:
            async with self.pace.turn(_RETRY_S if self._refusal else _WRITE_S):
                pause_s = _WRITE_S if self._recovery.put_off else _RECOVER_S
                if time.monotonic() - recovered_s >= pause_s:
                    await self._recover_again()
                    recovered_s = time.monotonic()
                await self._write()

    async def _recover_again(self) -> None:
        """Takes over from gateways that have ended since, unless one is just starting."""
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            await in_thread(stack.enter_context, locked(self._folder.parent))
            await self._recovery.take_over()

    def reconsider(self) -> None:
        """A reload may have brought the webhook or the analysis that a file was waiting for."""
        self._recovery.reconsider()

    async def _erase(self) -> None:
        """Comes after any write that began before the erasure."""
        async with self._writing:
            for outbox in self._store.outboxes:
                with contextlib.suppress(OSError):  # the next write reports it
                    await outbox.save_all()
            with contextlib.suppress(FileNotFoundError):
                await in_thread(remove_leftovers, self._folder.parents[1], self._store.erased)

    async def _write(self) -> None:
        async with self._writing:
            await self._write_changes()

    async def _write_changes(self) -> None:
        """Writes all that has changed. What the disk refuses is rescued meanwhile."""
        store, refusal = self._store, None
        try:
            if await in_thread(self._claim):
                self._dirty.update(store.live)
                for outbox in store.outboxes:
                    outbox.unsaved.update(outbox.calls.keys() - outbox.spilled)
        except OSError as error:
            refusal = error
        for save in (self._save_calls, *(outbox.save_all for outbox in store.outboxes)):
            try:
                await save()
            except OSError as error:
                refusal = error
        if refusal and not self._refusal:
            log.error("Cannot write to %s, will keep trying: %s", self._folder, refusal)
        self._refusal = refusal
        await in_thread(self._rescue.keep, self._refused() if refusal else [])
        if not refusal:
            await in_thread(self._recovery.remove_taken)

    def _claim(self) -> bool:
        """Makes and locks our folder, again if it was deleted. Returns whether it had to."""
        self._rescue.store_id()
        make_folder(self._folder.parent)
        make_private_folder(self._folder)
        held = self._descriptor and os.path.samestat(
            os.fstat(self._descriptor), self._folder.stat()
        )
        if not held:
            self._descriptor = None
            self._locks.close()
            self._descriptor = self._locks.enter_context(locked(self._folder))
        self._rescue.make_reserve()
        return not held

    async def _save_calls(self) -> None:
        live, ids = self._store.live, set(filter(call_record.ID.fullmatch, self._dirty))
        self._dirty.clear()
        try:
            if ids or live:
                records = {id_: self._store.live_copy(id_) for id_ in ids & live.keys()}
                stamp = call_record.now().isoformat() if live else ""
                await in_thread(self._write_calls, ids - live.keys(), records, stamp)
        except BaseException:
            self._dirty |= ids
            raise

    def _write_calls(self, gone: set[str], records: dict[str, bytes], stamp: str) -> None:
        remove(self._folder / f"{call_id}.json" for call_id in gone)
        for call_id, data in records.items():
            write_private(self._folder / f"{call_id}.json", data, sync=False)
        if stamp:  # last, since it vouches for the records
            write_private(self._folder / ALIVE, stamp.encode(), sync=False)
        else:
            remove([self._folder / ALIVE])

    def _refused(self) -> list[Rescued]:
        """Records come first, since a call's events can be read from its record again."""
        live = self._store.live
        items = [
            Rescued(id_, record=self._store.live_copy(id_).decode())
            for id_ in sorted(self._dirty & live.keys())
        ]
        for outbox in self._store.outboxes:
            waiting = ((id_, outbox.calls.get(id_)) for id_ in sorted(outbox.unsaved))
            items += [Rescued(id_, "", outbox.name, events) for id_, events in waiting if events]
        return items

    async def _close(self) -> None:
        store = self._store
        await store.save_refused()
        self._dirty.update(store.live)
        await self._write()
        for outbox in store.outboxes:
            if outbox.calls:
                words = "Webhook %s: the events of %d calls wait for the next start"
                log.warning(words, outbox.name, len(outbox.calls))
        if items := self._refused():
            raise TrunklineError(await self._rescue_and_report(items))
        await in_thread(remove, [self._folder])  # but its reserve stays, for the next start
        if store.unsaved:
            raise TrunklineError(
                f"The disk refused the records of these calls: {', '.join(sorted(store.unsaved))}. "
                f"They are kept in {self._folder}, and the next start saves them."
            )

    async def _rescue_and_report(self, items: list[Rescued]) -> str:
        """Puts them wherever they can go, and says where each is."""
        data = self._folder.parents[1]
        kept = await in_thread(self._rescue.keep, items)
        places = {f"Kept in {path}": some for path, some in kept.items()}
        rest, lost = items[sum(map(len, kept.values())) :], "Lost"
        if self._in_redis():
            places["Kept only in Redis"] = [each for each in rest if each.record]
            lost = "Lost, unless Redis had room for them"
        safe = {each.call_id for some in places.values() for each in some if each.record}
        places[lost] = [each for each in rest if each.call_id not in safe]
        lines = [f"{at}: {', '.join(map(_name, some))}." for at, some in places.items() if some]
        return "\n".join(
            [
                f"The disk of {data} refused writes: {self._refusal}.",
                *lines,
                "Make room there and start again, which picks up all that was kept.",
            ]
        )


def _name(item: Rescued) -> str:
    return f"the record of {item.call_id}" if item.record else f"the events of {item.call_id}"
