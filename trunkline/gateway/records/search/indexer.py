"""Keeps the index equal to the records' files, in steps that are each short. It blocks.

After each start it compares every part with its days' files. That one pass builds a new index, and
mends what a kill left undone, so it needs no state of its own.
"""

import contextlib
import itertools
import logging
import os
import threading
from collections.abc import Callable, Container
from pathlib import Path

from trunkline.gateway.records.call_record import ID, Record
from trunkline.gateway.records.data_folder import DAY
from trunkline.gateway.records.search.index import CallIndex
from trunkline.gateway.records.search.parts import IndexParts, names_in, span_of

log = logging.getLogger(__name__)

_READ_AT_ONCE = 200
_STEP_WAIT_S = 0.5


class Indexer:
    """`read` gives a call's record, or None if it is gone, damaged or erased."""

    def __init__(
        self,
        calls: Path,
        parts: IndexParts,
        read: Callable[[str], Record | None],
        erased: Container[str],
    ) -> None:
        self._calls, self._parts, self._read, self._erased = calls, parts, read, erased
        self.changed: dict[str, object] = {}  # calls that were saved, and are not yet indexed
        self.due = self.spans() | parts.spans()  # to be compared with their files
        self._identity: int | None = None  # of the part that was compared last
        self._stale: list[str] = []  # its calls that have yet to be read
        self._stepping, self._noting = threading.Lock(), threading.Lock()

    def spans(self) -> set[str]:
        """Those that have a day's folder."""
        return set(map(span_of, filter(DAY.fullmatch, names_in(self._calls))))

    def ids_in(self, span: str) -> list[str]:
        """The calls that have a record's file."""
        days = (f"{span}{digit}" for digit in range(10))
        return [
            call_id
            for day in days
            for name in names_in(self._calls / day)
            if (call_id := name.removesuffix(".json")) != name
            and call_id.startswith(day)
            and ID.fullmatch(call_id)
        ]

    def note(self, *ids: str) -> None:
        """Indexes files that have just been changed. If that would wait, `step` does it."""
        with self._noting:
            self.changed.update(versions := dict.fromkeys(ids, object()))
        with contextlib.suppress(OSError):
            self._index_changed(versions, 0)

    def step(self) -> bool:
        """Does some of the work, newest calls first. Returns whether there is more."""
        # The part may be busy with an erasure, or prove damaged. The next step tries again.
        with self._stepping, contextlib.suppress(TimeoutError, FileNotFoundError):
            changed = itertools.islice(self.changed.copy().items(), _READ_AT_ONCE)
            self._index_changed(dict(changed), _STEP_WAIT_S)
            if self.due:
                self._advance(max(self.due.copy()))
        return bool(self.changed or self.due)

    def _advance(self, span: str) -> None:
        if span not in self.spans():
            self._parts.delete(span)
            self.due.discard(span)
            return
        with self._parts.open(span, _STEP_WAIT_S, create=True) as index:
            if index.identity != self._identity:
                indexed, files = index.stamps(), {i: self._stamp(i) for i in self.ids_in(span)}
                stale = {id_ for id_, _ in files.items() ^ indexed.items()}
                self._stale = sorted(stale.union(id_ for id_ in files if id_ in self._erased))
                self._identity = index.identity
            self._index(index, self._stale[-_READ_AT_ONCE:])
            del self._stale[-_READ_AT_ONCE:]
            if not self._stale:
                index.mark_complete()
                index.scrub()
                self._identity = None
                self.due.discard(span)

    def _index_changed(self, versions: dict[str, object], wait_s: float) -> None:
        for span, group in itertools.groupby(sorted(versions), span_of):
            with self._parts.open(span, wait_s, create=True) as index:
                if not index.complete:
                    self.due.add(span)
                self._index(index, ids := list(group))
            with self._noting:
                for call_id in ids:
                    if self.changed.get(call_id) is versions[call_id]:
                        del self.changed[call_id]

    def _index(self, index: CallIndex, ids: list[str]) -> None:
        """Reads within the transaction, so that it cannot put back what an erasure removes."""
        with index.writing() if ids else contextlib.nullcontext():
            for call_id in ids:
                try:
                    stamp, record = self._stamp(call_id), self._read(call_id)
                except OSError as error:
                    log.warning("Cannot index call %s until the next start: %s", call_id, error)
                    continue
                if record and record.id == call_id:
                    index.put(record, stamp)
                else:
                    index.remove([call_id])

    def _stamp(self, call_id: str) -> int:
        """A number that changes with the file."""
        try:
            file = os.stat(f"{self._calls}/{call_id[:8]}/{call_id}.json")  # noqa: PTH116
        except OSError:
            return 0
        return file.st_mtime_ns + file.st_size
