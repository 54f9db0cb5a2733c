"""Keeps live calls on the disk too, so that a gateway can finish them after it was killed.

Each gateway writes to a folder of its own in `live`, and holds a lock on it while it runs.
"""

import asyncio
import contextlib
import fcntl
import logging
import os
import shutil
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path

import msgspec

from trunkline.common.tasks import background
from trunkline.gateway.records import call_record
from trunkline.gateway.records.call_store import CallStore
from trunkline.gateway.records.outbox import Entry, Outbox

log = logging.getLogger(__name__)

_WRITE_S = 0.5
_EVENTS = "events"


class Journal:
    """Writes this gateway's live calls to disk, and recovers those that a dead one left."""

    def __init__(self, data: Path, name: str, store: CallStore, outboxes: Sequence[Outbox]) -> None:
        self._folder, self._store, self._outboxes = data / "live" / name, store, outboxes
        self._dirty = store.new_dirty_set()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        with contextlib.ExitStack() as stack:
            try:
                self._folder.parent.mkdir(0o700, exist_ok=True)
                with _locked(self._folder.parent, wait=True):  # or ours could look left behind
                    self._folder.mkdir()
                    stack.enter_context(_locked(self._folder))
                    await self._recover()
            except OSError as error:
                log.warning("Cannot keep live calls in %s: %s", self._folder, error)
            try:
                async with background(self._keep_writing()):
                    yield
            finally:
                self._close()

    async def _recover(self) -> None:
        for folder in sorted(self._folder.parent.iterdir()):
            with contextlib.suppress(BlockingIOError, NotADirectoryError), _locked(folder):
                read = [await self._take_over(path) for path in sorted(folder.glob("*.json"))]
                if all(read) and not self._store.unsaved:
                    shutil.rmtree(folder)

    async def _take_over(self, path: Path) -> bool:
        try:
            if path.stem == _EVENTS:
                left = msgspec.json.decode(path.read_bytes(), type=dict[str, list[Entry]])
                for outbox in self._outboxes:
                    outbox.restore(left.get(outbox.name, []))
            else:
                await self._store.adopt(call_record.decode(path.read_bytes()))
        except (OSError, ValueError, msgspec.DecodeError) as error:
            log.warning("Cannot read %s, and leave it there: %s", path, error)
            return False
        return True

    async def _keep_writing(self) -> None:
        while True:
            await asyncio.sleep(_WRITE_S)
            if self._dirty:
                await asyncio.to_thread(self._write, self._changes())

    def _changes(self) -> dict[str, bytes | None]:
        live = self._store.live
        ids = list(filter(call_record.ID.fullmatch, self._dirty))
        self._dirty.clear()
        return {id_: call_record.encode(live[id_]) if id_ in live else None for id_ in ids}

    def _write(self, changes: dict[str, bytes | None]) -> None:
        for name, data in changes.items():
            path, draft = (self._folder / f"{name}.{suffix}" for suffix in ("json", "draft"))
            with contextlib.suppress(OSError):  # the disk is full, which the archive reports
                try:
                    if data is None:
                        path.unlink()
                    else:
                        draft.write_bytes(data)
                        draft.replace(path)
                finally:
                    draft.unlink(missing_ok=True)

    def _close(self) -> None:
        self._dirty.update(self._store.live)
        changes = self._changes()
        if left := {each.name: each.undelivered for each in self._outboxes if each.undelivered}:
            count = sum(map(len, left.values()))
            log.warning("%d events may be undelivered. The next start sends them again.", count)
            changes[_EVENTS] = msgspec.json.encode(left)
        self._write(changes)
        with contextlib.suppress(OSError):
            self._folder.rmdir()


@contextlib.contextmanager
def _locked(folder: Path, wait: bool = False) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)
