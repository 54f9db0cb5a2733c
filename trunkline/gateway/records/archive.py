"""Finished calls on disk: a JSON file each, any recording, and an index to search them by."""

import contextlib
import heapq
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from operator import attrgetter
from pathlib import Path
from typing import TypeVar

import msgspec

from trunkline.common.errors import TrunklineError
from trunkline.common.private_files import make_private, write_private
from trunkline.gateway.records import data_folder
from trunkline.gateway.records.call_record import ID, Record, decode, encode, new_id
from trunkline.gateway.records.data_folder import CALL_FILE, DAY
from trunkline.gateway.records.erasure.marks import ErasedCalls, mark_of
from trunkline.gateway.records.search.index import (
    CallIndex,
    IndexFaultError,
    is_writable,
    open_index,
)
from trunkline.gateway.records.search.indexer import Indexer
from trunkline.gateway.records.search.query import EVERY_CALL, CallQuery
from trunkline.gateway.records.search.summary import CallSummary

log = logging.getLogger(__name__)

Found = TypeVar("Found", Record, CallSummary)
_SEARCH_WAIT_S, _WRITE_WAIT_S = 0.5, 60


class Archive:
    """The folder of finished calls, whose files outrank its index. Its methods block.

    `indexing` is true if the last search may have missed calls that are not yet in the index.
    """

    def __init__(self, folder: Path) -> None:
        self._calls, self._index_path = folder / "calls", folder / "index.sqlite"
        self.erased, self.indexing = ErasedCalls(folder / "erased"), False
        self._indexer = Indexer(self._calls, self._index_path, self._read_to_index)
        try:
            data_folder.make_folder(self._calls)
            for day in data_folder.folders_in(self._calls, DAY):
                _make_day_private(day)
            self.erased.load(at_start=True)
            with open_index(self._index_path):
                pass
        except IndexFaultError as error:
            self._judge_index(error)
        except OSError as error:
            raise TrunklineError(
                f"Cannot keep call records in {folder}: {error.strerror}. "
                "Choose another folder with --data."
            ) from None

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

    def recording(self, call_id: str) -> Path:
        return (self._calls / call_id[:8] / f"{call_id}.wav").absolute()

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

    def newest(self, before: str, limit: int, query: CallQuery = EVERY_CALL) -> list[Record]:
        """The last calls that match, of those with an id below `before`."""

        def search(index: CallIndex) -> Iterator[Record]:
            return filter(None, map(self.get, index.ids(query, before)))

        return self._find(query, before, limit, search, lambda record: record)

    def summaries(self, before: str, limit: int, query: CallQuery) -> list[CallSummary]:
        """The same calls as `newest` gives, without reading their files."""

        def search(index: CallIndex) -> Iterator[CallSummary]:
            return (each for each in index.summaries(query, before) if each.id not in self.erased)

        return self._find(query, before, limit, search, CallSummary.of)

    def catch_up(self) -> bool:
        """Brings the index a step nearer to the files. Returns whether there is more to do."""
        return self._indexer.step(_SEARCH_WAIT_S)

    def purge(self, oldest: datetime) -> int:
        """Deletes the calls that began before then, and returns how many."""
        first = new_id(oldest)[:18]
        count = self._delete(lambda day: day <= first[:8], lambda call_id: call_id < first)
        for day in (day for day in self._days() if day.name < first[:8]):
            with contextlib.suppress(OSError):  # it has a file that is not ours
                day.rmdir()
        return count

    def erase(self, marks: Iterable[str]) -> None:
        """Deletes all that is here of the calls with these marks, which are in `erased`."""
        self._delete({mark[:8] for mark in marks}.__contains__, self.erased.__contains__)

    def _delete(self, on_day: Callable[[str], bool], goes: Callable[[str], bool]) -> int:
        count = 0
        for day in (day for day in self._days() if on_day(day.name)):
            with _changing(day):
                for path in day.iterdir():
                    if CALL_FILE.fullmatch(path.name) and goes(path.name.partition(".")[0]):
                        path.unlink(missing_ok=True)
                        count += path.suffix == ".json"
        with open_index(self._index_path, _WRITE_WAIT_S) as index:
            with index.writing():
                for name in list(filter(on_day, index.days())):
                    index.remove(sorted(filter(goes, index.stamps(name))))
            index.scrub()
        return count

    def _find(
        self,
        query: CallQuery,
        before: str,
        limit: int,
        search: Callable[[CallIndex], Iterator[Found]],
        shape: Callable[[Record], Found],
    ) -> list[Found]:
        """Reads the files themselves for whatever the index cannot say."""

        def from_files(ids: Iterable[str]) -> Iterator[Found]:
            records = filter(None, map(self.get, (id_ for id_ in ids if id_ < before)))
            return map(shape, filter(query.matcher(), records))

        with contextlib.suppress(OSError):  # on a full disk it cannot even be read
            changed = set(self._indexer.changed.copy())
            with self._index_to_search() as index:
                if index.complete or not query.is_listing:
                    indexed = (each for each in search(index) if each.id not in changed)
                    both = indexed, from_files(sorted(changed, reverse=True))
                    found = heapq.merge(*both, key=attrgetter("id"), reverse=True)
                    return list(itertools.islice(found, limit))
        days = (day for day in reversed(self._days()) if day.name <= before[:8])
        ids = (id_ for day in days for id_ in sorted(_ids_in(day), reverse=True))
        return list(itertools.islice(from_files(ids), limit))

    @contextlib.contextmanager
    def _index_to_search(self) -> Iterator[CallIndex]:
        """One step is all that a new index needs in a small archive, so that is taken first."""
        with open_index(self._index_path) as index:
            if not index.complete:
                with contextlib.suppress(OSError):
                    self.catch_up()
                index.refresh()
            self.indexing = not index.complete
            yield index

    def _read_to_index(self, call_id: str) -> Record | None:
        if call_id in self.erased:  # it has been copied back
            self.erased.add([mark_of(call_id)])
        return self.read(call_id)

    def _path(self, call_id: str) -> Path:
        return self._calls / call_id[:8] / f"{call_id}.json"

    def _days(self) -> list[Path]:
        return sorted(self._calls.glob("[0-9]" * 8 + "/"))

    def _judge_index(self, error: IndexFaultError) -> None:
        """Raises TrunklineError, unless the index only lacks room, which calls do not wait for."""
        path = self._index_path
        if error.passing:
            log.warning(
                "Cannot use %s for now: %s. Is its disk out of room or inodes?", path, error
            )
            return
        mend = "If it is damaged, delete it: it is rebuilt from the records."
        if not is_writable(path):
            mend = "Check that it is a file, and that this user can write to it and its folder."
        raise TrunklineError(f"Cannot use {path}: {error}. {mend}") from None


def _ids_in(day: Path) -> Iterator[str]:
    return (path.stem for path in day.glob("*.json"))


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
