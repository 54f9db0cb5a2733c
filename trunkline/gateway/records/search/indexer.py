"""Keeps the index equal to the records' files, in steps that are each short. It blocks.

After each start it compares every day's files with the index. That one pass builds a new index,
fills an earlier release's, and mends what a kill left undone, so it needs no state of its own.
"""

import contextlib
import logging
import os
import threading
from collections.abc import Callable
from pathlib import Path

from trunkline.gateway.records.call_record import ID, Record
from trunkline.gateway.records.search.index import CallIndex, open_index

log = logging.getLogger(__name__)

_READ_AT_ONCE, _COMPARED_AT_ONCE = 200, 2000
_SAVE_WAIT_S = 0.05


class Indexer:
    """`read` gives a call's record, or None if it is gone, damaged or erased."""

    def __init__(self, calls: Path, path: Path, read: Callable[[str], Record | None]) -> None:
        self.changed: dict[str, object] = {}  # calls that were saved, and are not yet indexed
        self._calls, self._path, self._read = calls, path, read
        self._identity: int | None = None  # of the index that the pass is for
        self._days: list[str] = []  # that the pass has yet to compare
        self._stale: list[str] = []  # calls that it has yet to read
        self._stepping, self._noting = threading.Lock(), threading.Lock()

    def note(self, call_id: str) -> None:
        """Indexes a file that has just been written. If that would wait, `step` does it."""
        with self._noting:
            self.changed[call_id] = object()
        with contextlib.suppress(OSError), open_index(self._path, _SAVE_WAIT_S) as index:
            self._index_changed(index)

    def step(self, wait_s: float) -> bool:
        """Does some of the work, newest calls first. Returns whether there is more."""
        if not self._stepping.acquire(timeout=wait_s):
            return True
        try:
            with open_index(self._path, wait_s) as index:
                self._index_changed(index)
                self._compare(index)
                self._index(index, self._stale[-_READ_AT_ONCE:])
                del self._stale[-_READ_AT_ONCE:]
                if not (index.complete or self._days or self._stale):
                    index.mark_complete()
            return bool(self.changed or self._days or self._stale)
        finally:
            self._stepping.release()

    def _compare(self, index: CallIndex) -> None:
        if index.identity != self._identity:
            on_disk = (day.name for day in self._calls.glob("[0-9]" * 8 + "/"))
            self._days, self._stale = sorted({*on_disk, *index.days()}), []
            self._identity = index.identity
        compared = 0
        while self._days and len(self._stale) < _READ_AT_ONCE and compared < _COMPARED_AT_ONCE:
            indexed, files = index.stamps(self._days[-1]), self._stamps(self._days[-1])
            self._stale[:0] = sorted({id_ for id_, _ in files.items() ^ indexed.items()})
            self._days.pop()
            compared += len(files)

    def _stamps(self, day: str) -> dict[str, int]:
        stamps = {}
        with contextlib.suppress(OSError), os.scandir(self._calls / day) as files:
            for file in files:
                call_id, _, suffix = file.name.partition(".")
                if suffix == "json" and ID.fullmatch(call_id):
                    with contextlib.suppress(OSError):
                        stamps[call_id] = _stamp(file.stat())
        return stamps

    def _index_changed(self, index: CallIndex) -> None:
        taken = list(self.changed.copy().items())[:_READ_AT_ONCE]
        self._index(index, sorted(call_id for call_id, _ in taken))
        with self._noting:
            for call_id, version in taken:
                if self.changed.get(call_id) is version:
                    del self.changed[call_id]

    def _index(self, index: CallIndex, ids: list[str]) -> None:
        """Reads within the transaction, so that it cannot put back what an erasure removes."""
        with index.writing() if ids else contextlib.nullcontext():
            for call_id in ids:
                try:
                    stamp = _stamp((self._calls / call_id[:8] / f"{call_id}.json").stat())
                    record = self._read(call_id)
                except FileNotFoundError:
                    record = None
                except OSError as error:
                    log.warning("Cannot index call %s until the next start: %s", call_id, error)
                    continue
                if record and record.id == call_id:
                    index.put(record, stamp)
                else:
                    index.remove([call_id])


def _stamp(file: os.stat_result) -> int:
    return file.st_mtime_ns + file.st_size
