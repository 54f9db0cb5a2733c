"""The list of erased calls, by which a copy that turns up later is known and refused.

A mark is a call's day and a digest of its id. It is kept as the name of an empty file, which needs
no block of a full disk, and ends in `.pending` until all that was here of the call is gone.
"""

import contextlib
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from trunkline.common.private_files import create_private
from trunkline.gateway.records.data_folder import MARK_FILE

_PENDING = ".pending"


def mark_of(call_id: str) -> str:
    return f"{call_id[:8]}-{hashlib.sha256(call_id.encode(errors='replace')).hexdigest()[:32]}"


class ErasedCalls:
    """`call_id in` it says whether that call is erased. `load`, `keep` and `settle` block."""

    def __init__(self, folder: Path) -> None:
        self.marks: set[str] = set()
        self.pending: set[str] = set()
        self._days: set[str] = set()  # of the marks, which spares most calls a digest
        self._folder, self._changed_ns = folder, 0

    def __contains__(self, call_id: object) -> bool:
        return str(call_id)[:8] in self._days and mark_of(str(call_id)) in self.marks

    def add(self, marks: Iterable[str]) -> None:
        """A mark that is added again is pending again."""
        valid = {mark for mark in marks if MARK_FILE.fullmatch(mark + _PENDING)}
        self._know(valid)
        self.pending |= valid

    def load(self, at_start: bool = False) -> None:
        """Reads the folder, to which other gateways may have added."""
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            if (changed_ns := self._folder.stat().st_mtime_ns) != self._changed_ns:
                names = {path.name for path in self._folder.iterdir()}
                found = {name.removesuffix(_PENDING) for name in filter(MARK_FILE.fullmatch, names)}
                unfinished = {mark for mark in found if mark + _PENDING in names}
                self.add(unfinished if at_start else found - self.marks)
                self._know(found)
                self._changed_ns = changed_ns

    def keep(self, marks: Iterable[str]) -> None:
        for mark in marks:
            create_private(self._folder / f"{mark}{_PENDING}").close()
        descriptor = os.open(self._folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def settle(self, marks: Iterable[str]) -> None:
        for mark in marks:
            with contextlib.suppress(FileNotFoundError):  # another gateway has done it
                (self._folder / f"{mark}{_PENDING}").rename(self._folder / mark)

    def _know(self, marks: set[str]) -> None:
        self._days.update([mark[:8] for mark in marks])
        self.marks |= marks
