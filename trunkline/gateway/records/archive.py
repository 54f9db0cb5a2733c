"""Finished calls on disk: a JSON file each, any recording, and an index to search them by."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from pathlib import Path

import msgspec

from trunkline.common.errors import TrunklineError
from trunkline.common.private_files import make_private, write_private
from trunkline.gateway.records import data_folder
from trunkline.gateway.records.call_record import ID, Record, decode, encode, new_id, now
from trunkline.gateway.records.data_folder import CALL_FILE, DAY
from trunkline.gateway.records.erasure.marks import ErasedCalls, mark_of
from trunkline.gateway.records.search.index import CallIndex, SearchPlan
from trunkline.gateway.records.search.indexer import Indexer
from trunkline.gateway.records.search.parts import IndexParts, delete_database, names_in, span_of
from trunkline.gateway.records.search.query import EVERY_CALL, CallQuery
from trunkline.gateway.records.search.searcher import Matches, Searcher
from trunkline.gateway.records.search.summary import CallSummary
from trunkline.gateway.records.stores.recording_parts import PartName

log = logging.getLogger(__name__)


class Archive:
    """The folder of finished calls, whose files outrank its index. Its methods block."""

    def __init__(self, folder: Path) -> None:
        self._calls, self._parts = folder / "calls", IndexParts(folder / "index")
        self.erased = ErasedCalls(folder / "erased")
        try:
            data_folder.make_folder(self._calls)
            for day in data_folder.folders_in(self._calls, DAY):
                _make_day_private(day)
            self.erased.load(at_start=True)
            self._indexer = Indexer(self._calls, self._parts, self._read_to_index, self.erased)
            delete_database(folder / "index.sqlite")  # an earlier release's list of ids
        except OSError as error:
            raise TrunklineError(
                f"Cannot keep call records in {folder}: {error.strerror}. "
                "Choose another folder with --data."
            ) from None
        self._searcher = Searcher(self._parts, self._indexer, self.get)
        _check_index(self._parts.folder)

    def save(self, call_id: str, data: bytes) -> None:
        data_folder.make_folder(self._calls)
        path = self._path(call_id)
        with _changing(path.parent) if path.exists() else contextlib.nullcontext():
            _write(path, data)
        if call_id in self.erased:  # checked last, as the erasure may have come meanwhile
            path.unlink(missing_ok=True)
        self._indexer.note(call_id)

    def replace(self, old: Record, new: Record) -> bool:
        """Saves `new`, unless `old` has been deleted or replaced since it was read."""
        path = self._path(old.id)
        with _changing(path.parent):
            if unchanged := self.read(old.id) == old:
                _write(path, encode(new))
        self._indexer.note(old.id)
        return unchanged

    def discard(self, records: list[Record]) -> None:
        """Deletes the files of records that are stored elsewhere, unless they have changed."""
        for record in records:
            with _changing((path := self._path(record.id)).parent):
                if self.read(record.id) == record:
                    path.unlink()
        self._indexer.note(*(record.id for record in records))

    def drop_empty_days(self) -> None:
        """But not the last two, in which a call may be about to put a file."""
        recent = new_id(now() - timedelta(days=1))[:8]
        for day in (day for day in self._days() if day.name < recent):
            with contextlib.suppress(OSError):
                day.rmdir()
                self._indexer.due.add(span_of(day.name))

    def recording(self, call_id: str, part: int = 0) -> Path:
        """`part` is the number of times that the call has moved."""
        return (self._calls / call_id[:8] / str(PartName(call_id, part))).absolute()

    def get(self, call_id: str) -> Record | None:
        try:
            return self.read(call_id)
        except OSError as error:
            log.warning("Cannot read %s: %s", self._path(call_id), error)
            return None

    def read(self, call_id: str) -> Record | None:
        """Returns None for a record that is gone, erased or damaged. Other faults raise."""
        if not ID.fullmatch(call_id) or call_id in self.erased:
            return None
        try:
            return decode(self._path(call_id).read_bytes())
        except FileNotFoundError:
            return None
        except (ValueError, msgspec.DecodeError) as error:
            log.warning("Cannot read %s: %s", self._path(call_id), error)
            return None

    def newest(self, before: str, limit: int, query: CallQuery = EVERY_CALL) -> Matches[Record]:
        """The last calls that match, of those with an id below `before`."""

        def search(index: CallIndex, plan: SearchPlan) -> Iterator[Record]:
            return filter(None, map(self.get, index.ids(plan)))

        return self._searcher.find(query, before, limit, search, lambda record: record)

    def summaries(self, before: str, limit: int, query: CallQuery) -> Matches[CallSummary]:
        """The same calls as `newest` gives, without reading their files."""

        def search(index: CallIndex, plan: SearchPlan) -> Iterator[CallSummary]:
            return (each for each in index.summaries(plan) if each.id not in self.erased)

        return self._searcher.find(query, before, limit, search, CallSummary.of)

    def catch_up(self) -> bool:
        """Brings the index a step nearer to the files. Returns whether there is more to do."""
        return self._indexer.step()

    def purge(self, oldest: datetime) -> int:
        """Deletes the calls that began before then, and returns how many."""
        first = new_id(oldest)[:18]
        count = 0
        for day in (day for day in self._days() if day.name <= first[:8]):
            count += _delete_files(day, lambda call_id: call_id < first)
            if day.name < first[:8]:
                with contextlib.suppress(OSError):  # it has a file that is not ours
                    day.rmdir()
        for span in self._parts.spans():
            if span < span_of(first):
                self._parts.delete(span)
        self._parts.remove(span_of(first), lambda call_id: call_id < first)
        return count

    def erase(self, marks: Iterable[str]) -> None:
        """Deletes all that is here of the calls with these marks, which are in `erased`."""
        days = {mark[:8] for mark in marks}
        for day in filter(Path.is_dir, (self._calls / day for day in days)):
            _delete_files(day, self.erased.__contains__)
        for span in set(map(span_of, days)):
            self._parts.remove(span, self.erased.__contains__)

    def _read_to_index(self, call_id: str) -> Record | None:
        if call_id in self.erased:  # it has been copied back
            self.erased.add([mark_of(call_id)])
        return self.read(call_id)

    def _path(self, call_id: str) -> Path:
        return self._calls / call_id[:8] / f"{call_id}.json"

    def _days(self) -> list[Path]:
        return sorted(self._calls.glob("[0-9]" * 8 + "/"))


def _check_index(folder: Path) -> None:
    """It is made later, since calls do not wait for a disk that lacks the room."""
    there = folder if folder.exists() else folder.parent
    if not (there.is_dir() and os.access(there, os.W_OK)):
        raise TrunklineError(
            f"Cannot use {folder}. Check that it is a folder, and that this user can write to it."
        )
    make_private(folder)


def _delete_files(day: Path, goes: Callable[[str], bool]) -> int:
    """Returns the number of records among them."""
    with _changing(day):
        names = [n for n in names_in(day) if CALL_FILE.fullmatch(n) and goes(n.partition(".")[0])]
        for name in names:
            (day / name).unlink(missing_ok=True)
    return sum(name.endswith(".json") for name in names)


@contextlib.contextmanager
def _changing(day: Path) -> Iterator[None]:
    """Lets one thread of one gateway at a time overwrite or delete a day's records."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(FileNotFoundError):  # the day has been purged
            stack.enter_context(data_folder.locked(day, wait=True))
        yield


def _write(path: Path, data: bytes) -> None:
    write_private(path, msgspec.json.format(data) + b"\n")


def _make_day_private(day: Path) -> None:
    """Mends the modes of a day that was copied here, or is of an earlier release."""
    with contextlib.suppress(OSError):
        if data_folder.is_open(day):
            for path in data_folder.files_in(day, CALL_FILE):
                make_private(path)
            if data_folder.holds_only(day, CALL_FILE):
                make_private(day)
