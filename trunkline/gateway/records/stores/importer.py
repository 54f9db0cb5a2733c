"""Copies a data folder's calls to the shared stores. It changes nothing in the folder."""

import contextlib
from collections import Counter
from pathlib import Path

from trunkline.gateway.records import call_record, data_folder, rescue
from trunkline.gateway.records.call_record import LOST, Record
from trunkline.gateway.records.data_folder import ALIVE, GATEWAY, JOURNAL_FILE
from trunkline.gateway.records.erasure.marks import ErasedCalls
from trunkline.gateway.records.stores import call_files
from trunkline.gateway.records.stores.call_files import id_of, path_of
from trunkline.gateway.records.stores.interfaces import StoreError
from trunkline.gateway.records.stores.recording_parts import HEADER_BYTES
from trunkline.gateway.records.stores.shared import SharedStores, first_id_kept

_AT_ONCE = 200
_MOST_REFUSED = 20  # beyond which the fault is the database's, such as a full disk


class Importer:
    """`counts` says what became of each kind of thing, and `faults` which files it has left."""

    def __init__(self, data: Path, shared: SharedStores, keep_days: float | None) -> None:
        self.counts: Counter[tuple[str, str]] = Counter()
        self.faults: dict[Path, Exception] = {}
        self.waiting_events = False
        self._data, self._shared, self._erased = data, shared, ErasedCalls(data / "erased")
        self._first = first_id_kept(keep_days)
        self._live: set[str] = set()
        self._refused = 0

    async def run(self) -> None:
        """Erasures go first, and to both stores. Raises OSError."""
        self._erased.load()
        for store in self._shared.all:
            await store.open()
            self._erased.add(store.marks)
        for store in self._shared.all:
            await store.erase(self._erased.marks - store.marks)
        left = self._left_in_journals()
        names = call_files.all_files(self._data, call_files.is_record)
        names = [name for name in names if self._wants("records", id_of(name))]
        for at in range(0, len(names), _AT_ONCE):
            await self._put(self._read(names[at : at + _AT_ONCE]))
        for record in left:  # last, since a finished record stays in the place of an equal one
            await self._put([record] if self._wants("records", record.id) else [])
        for name in call_files.all_files(self._data, call_files.is_recording):
            if self._wants("recordings", id_of(name)):
                await self._put_recording(path_of(self._data, name))

    def _wants(self, kind: str, call_id: str) -> bool:
        store = self._shared.database if kind == "records" else self._shared.bucket
        causes = {
            "erased": call_id in self._erased,
            "older than data.keep_days": call_id < self._first,
            "of live calls": call_id in self._live,
            f"left, as data.{'url' if kind == 'records' else 'recordings'} is not set": not store,
        }
        if cause := next((name for name, holds in causes.items() if holds), None):
            self.counts[kind, cause] += 1
        return not cause

    def _read(self, names: list[str]) -> list[Record]:
        records = []
        for path in (path_of(self._data, name) for name in names):
            with self._reading(path):
                records.append(call_files.read_record(path))
        return records

    async def _put(self, records: list[Record]) -> None:
        """Halves a batch that is refused, to find the records that are the cause."""
        if not (records and (database := self._shared.database)):
            return
        try:
            self._count("records", await database.put(records), len(records))
        except StoreError as error:
            if not database.is_open or self._refused == _MOST_REFUSED:
                raise
            if half := len(records) // 2:
                await self._put(records[:half])
                await self._put(records[half:])
            else:
                self._refused += 1
                self.faults[path_of(self._data, f"{records[0].id}.json")] = error

    async def _put_recording(self, path: Path) -> None:
        with self._reading(path), call_files.opened(path) as (name, file, stat):
            if self._shared.bucket and stat.st_size > HEADER_BYTES:
                self._count(
                    "recordings", await self._shared.bucket.put(name, file, stat.st_size), 1
                )

    def _count(self, kind: str, new: int, total: int) -> None:
        self.counts += Counter({(kind, "imported"): new, (kind, "there already"): total - new})

    def _left_in_journals(self) -> list[Record]:
        """The calls of gateways that were killed, or whose disk was full."""
        records, live = [], self._data / "live"
        rescues = rescue.spare_files(self._data)
        for folder in data_folder.folders_in(live, GATEWAY) if live.is_dir() else ():
            files = data_folder.files_in(folder, JOURNAL_FILE)
            calls = [path for path in files if call_files.is_record(path.name)]
            if _is_in_use(folder):
                self._live.update(path.stem for path in calls)
                continue
            self.waiting_events |= any(p.name.endswith((".events", "events.json")) for p in files)
            rescues += [path for path in files if path.name == rescue.RESERVE]
            for path in calls:
                with self._reading(path):
                    records.append(_finished(call_files.read_record(path), folder / ALIVE))
        rescued = []
        for path in rescues:
            with self._reading(path):
                items = rescue.read_items(path)[0]
                self.waiting_events |= any(item.events for item in items)
                rescued += [_finished(call_record.decode(i.record)) for i in items if i.record]
        return rescued + records

    def _reading(self, path: Path) -> contextlib.AbstractContextManager[None]:
        return call_files.passing_over(lambda error: self.faults.update({path: error}))


def _is_in_use(folder: Path) -> bool:
    with contextlib.suppress(BlockingIOError), data_folder.locked(folder):
        return False
    return True


def _finished(record: Record, alive: Path | None = None) -> Record:
    """As a gateway would have it that could not resume it."""
    with contextlib.suppress(OSError):
        record.note_alive(alive.read_bytes() if alive else b"")
    record.mark_ended()
    if record.end_reason is None:
        record.end_reason, record.ended_at = LOST, record.last_known_at
    return record
