"""Keeps live calls and waiting events on the disk, so that they outlast their gateway.

Each gateway writes to a folder of its own in `live`, and holds a lock on it while it runs.
"""

import asyncio
import contextlib
import logging
import os
from collections.abc import AsyncIterator, Callable, Iterable
from pathlib import Path

from trunkline.common.errors import TrunklineError
from trunkline.common.private_files import private_folder, write_private
from trunkline.common.tasks import background, in_thread
from trunkline.gateway.records import call_record, rescue
from trunkline.gateway.records.call_store import CallStore
from trunkline.gateway.records.recovery import locked, recover
from trunkline.gateway.records.rescue import Rescued

log = logging.getLogger(__name__)

_WRITE_S, _RETRY_S = 0.5, 2


class Journal:
    """Writes to `folder`. `in_redis` says whether a Redis that outlives us has the live calls."""

    def __init__(self, folder: Path, store: CallStore, in_redis: Callable[[], bool]) -> None:
        self._folder, self._store, self._in_redis = folder, store, in_redis
        self._reserve, self._dirty = folder / rescue.RESERVE, store.new_dirty_set()
        self._locks = contextlib.ExitStack()
        self._descriptor: int | None = None
        self._inherited: list[Path] = []
        self._refusal: OSError | None = None

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Raises TrunklineError at the end if the disk is still refusing something."""
        with self._locks:
            with contextlib.ExitStack() as starting:  # one at a time, or two would recover a call
                with contextlib.suppress(OSError):  # the first write reports it
                    await in_thread(private_folder, self._folder.parent)
                    await in_thread(starting.enter_context, locked(self._folder.parent, wait=True))
                    await in_thread(self._claim)
                self._inherited = await recover(self._folder, self._store)
                await in_thread(self._inherit_reserve)
                await self._write()
            try:
                async with background(self._keep_writing()):
                    yield
            finally:
                await self._close()

    async def _keep_writing(self) -> None:
        while True:
            await asyncio.sleep(_RETRY_S if self._refusal else _WRITE_S)
            await self._write()

    async def _write(self) -> None:
        """Writes all that has changed. What the disk refuses goes to the reserve meanwhile."""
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
        if refusal or self._refusal:
            await in_thread(rescue.write_items, self._reserve, self._refused() if refusal else [])
        self._refusal = refusal
        if self._inherited and not refusal:
            await in_thread(_remove, self._inherited)
            self._inherited = []

    def _claim(self) -> bool:
        """Makes and locks our folder, again if it was deleted. Returns whether it had to."""
        private_folder(self._folder.parent)
        private_folder(self._folder)
        held = self._descriptor and os.path.samestat(
            os.fstat(self._descriptor), self._folder.stat()
        )
        if not held:
            self._descriptor = None
            self._locks.close()
            self._descriptor = self._locks.enter_context(locked(self._folder))
        rescue.make_reserve(self._reserve)
        return not held

    def _inherit_reserve(self) -> None:
        """On a disk that is still full, an earlier gateway's reserve is all the room there is."""
        for path in self._inherited:
            with contextlib.suppress(OSError):
                held = self._reserve.stat().st_size if self._reserve.exists() else 0
                if path.name == rescue.RESERVE and path.stat().st_size > held:
                    path.rename(self._reserve)

    async def _save_calls(self) -> None:
        live, ids = self._store.live, set(filter(call_record.ID.fullmatch, self._dirty))
        self._dirty.clear()
        try:
            if ids:
                records = {id_: call_record.encode(live[id_]) for id_ in ids & live.keys()}
                await in_thread(self._write_calls, ids - live.keys(), records)
        except BaseException:
            self._dirty |= ids
            raise

    def _write_calls(self, gone: set[str], records: dict[str, bytes]) -> None:
        _remove(self._folder / f"{call_id}.json" for call_id in gone)
        for call_id, data in records.items():
            write_private(self._folder / f"{call_id}.json", data, sync=False)

    def _refused(self) -> list[Rescued]:
        """Records come first, since a call's events can be read from its record again."""
        live = self._store.live
        items = [
            Rescued(id_, record=call_record.encode(live[id_]).decode())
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
            raise TrunklineError(await self._rescue(items))
        await in_thread(_remove, [self._reserve, self._folder])
        if store.unsaved:
            raise TrunklineError(
                f"The disk refused the records of these calls: {', '.join(sorted(store.unsaved))}. "
                f"They are kept in {self._folder}, and the next start saves them."
            )

    async def _rescue(self, items: list[Rescued]) -> str:
        """Puts them wherever they can go, and says where each is."""
        data = self._folder.parents[1]
        kept = await in_thread(rescue.write_anywhere, data, self._reserve, items)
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


def _remove(paths: Iterable[Path]) -> None:
    """Deletes files, and folders that are empty."""
    for path in paths:
        with contextlib.suppress(OSError):
            path.rmdir() if path.is_dir() else path.unlink()
