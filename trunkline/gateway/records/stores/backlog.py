"""Says which of the data folder's files are due to one store. It blocks.

The calls that a folder had before it was given that store are not: the store may be the wrong
one, or a trial's, and they may be the only copy. A file in the folder names the last of them.
"""

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

from trunkline.common.private_files import write_private
from trunkline.gateway.records.call_record import new_id, now
from trunkline.gateway.records.stores import call_files
from trunkline.gateway.records.stores.call_files import id_of

_TICK_NS = 2 * 10**9  # of the coarsest file system's clock


class Backlog:
    """`kind` is "records" or "recordings", and `is_one` knows the names of such files."""

    def __init__(self, data: Path, kind: str, is_one: Callable[[str], bool]) -> None:
        self.kind, self._data, self._is_one = kind, data, is_one
        self.failures: Counter[str] = Counter()  # by file
        self._note = data / f"earlier-{kind}"
        self._last_earlier: str | None = None
        self._listed: dict[str, tuple[int, list[str]]] = {}  # each day's last change, and files

    def end(self) -> None:
        """For a gateway without the store, whose calls will be earlier ones to the next with it."""
        with contextlib.suppress(OSError):
            self._note.unlink()

    def has_earlier(self) -> bool:
        last = self._boundary()
        oldest = self._first_in(call_files.days_in(self._data), min) if last else ""
        return bool(oldest) and oldest <= last

    def due(self) -> list[str]:
        """Oldest first, but those that have failed most come last, and so hold up no other."""
        last = self._boundary()
        days = (day for day in call_files.days_in(self._data) if day >= last[:8])
        self._listed = listed = {day: self._listing(day, last) for day in days}
        names = (name for _, names in listed.values() for name in names)
        return sorted(names, key=lambda name: (self.failures[name], name))

    def _boundary(self) -> str:
        if self._last_earlier is None:
            try:
                self._last_earlier = self._note.read_text(errors="replace").strip()
            except FileNotFoundError:
                newest = self._first_in(reversed(call_files.days_in(self._data)), max)
                self._last_earlier = min(newest, new_id(now()))  # a clock may have been wrong
                with contextlib.suppress(OSError):  # then the next start leaves more in the folder
                    write_private(self._note, self._last_earlier.encode())
        return self._last_earlier

    def _first_in(self, days: Iterable[str], pick: Callable[[list[str]], str]) -> str:
        """The id that is picked from the first day that has any."""
        return next((id_of(pick(names)) for day in days if (names := self._files(day))), "")

    def _listing(self, day: str, last: str) -> tuple[int, list[str]]:
        """A day is read only if it has changed: a folder with one store keeps the other's files."""
        try:
            changed_ns = (self._data / "calls" / day).stat().st_ctime_ns
        except FileNotFoundError:
            return 0, []
        if (known := self._listed.get(day)) and known[0] == changed_ns:
            return known
        settled = time.time_ns() - changed_ns > _TICK_NS
        return changed_ns * settled, [name for name in self._files(day) if id_of(name) > last]

    def _files(self, day: str) -> list[str]:
        return call_files.files_of(self._data, day, self._is_one)
