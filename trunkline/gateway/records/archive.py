"""Finished calls on disk: a JSON file each, any recording, and an index of their ids."""

import contextlib
import itertools
import logging
import os
import sqlite3
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

import msgspec

from trunkline.common.errors import TrunklineError
from trunkline.gateway.records.call_record import ID, Record, decode, new_id

log = logging.getLogger(__name__)

_SCHEMA = "CREATE TABLE IF NOT EXISTS calls (id TEXT PRIMARY KEY) WITHOUT ROWID"


class Archive:
    """The folder of finished calls, whose files outrank its index. Its methods block."""

    def __init__(self, folder: Path) -> None:
        self._calls, self._index_path = folder / "calls", folder / "index.sqlite"
        try:
            self._calls.mkdir(0o700, parents=True, exist_ok=True)
            with self._index() as index:
                index.execute(_SCHEMA)
                # A crash can leave the last files out; a new index lacks them all.
                newest = index.execute("SELECT max(id) FROM calls").fetchone()[0] or ""
                days = sorted(self._calls.glob("[0-9]*"))
                first = sum(day.name < newest[:8] for day in days) - 1
                for day in days[max(first, 0) :]:
                    ids = [(path.stem,) for path in day.glob("*.json") if ID.fullmatch(path.stem)]
                    index.executemany("INSERT OR IGNORE INTO calls VALUES (?)", ids)
        except OSError as error:
            raise TrunklineError(
                f"Cannot keep call records in {folder}: {error.strerror}. "
                "Choose another folder with --data."
            ) from None
        except sqlite3.Error as error:
            raise TrunklineError(
                f"Cannot use {self._index_path}: {error}. "
                "If it is damaged, delete it: it is rebuilt from the records."
            ) from None

    def save(self, call_id: str, data: bytes) -> None:
        path = self._calls / call_id[:8] / f"{call_id}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        with (draft := path.with_suffix(".draft")).open("wb") as file:
            file.write(msgspec.json.format(data) + b"\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
        with self._index() as index:
            index.execute("INSERT OR IGNORE INTO calls VALUES (?)", (call_id,))

    def recording(self, call_id: str) -> Path:
        return (self._calls / call_id[:8] / f"{call_id}.wav").absolute()

    def get(self, call_id: str) -> Record | None:
        if not (parts := ID.fullmatch(call_id)):
            return None
        path = self._calls / parts[1] / f"{call_id}.json"
        try:
            return decode(path.read_bytes())
        except FileNotFoundError:
            return None
        except (OSError, ValueError, msgspec.DecodeError) as error:
            log.warning("Cannot read %s: %s", path, error)
            return None

    def newest(self, before: str, limit: int) -> list[Record]:
        def read(ids: Iterable[str]) -> list[Record]:
            return list(itertools.islice(filter(None, map(self.get, ids)), limit))

        try:
            with self._index() as index:
                query = "SELECT id FROM calls WHERE id < ? ORDER BY id DESC"
                return read(call_id for (call_id,) in index.execute(query, (before,)))
        except sqlite3.Error:  # on a full disk it cannot even be read
            days = sorted(self._calls.glob("[0-9]*"), reverse=True)
            files = (path for day in days for path in sorted(day.glob("*.json"), reverse=True))
            return read(path.stem for path in files if path.stem < before)

    def purge(self, oldest: datetime) -> int:
        """Deletes the calls that began before then, and returns how many."""
        first, count = new_id(oldest)[:18], 0
        for day in self._calls.glob("[0-9]" * 8):
            for path in day.iterdir() if day.name <= first[:8] else ():
                if ID.fullmatch(path.stem) and path.stem < first:
                    path.unlink(missing_ok=True)
                    count += path.suffix == ".json"
            if day.name < first[:8]:
                with contextlib.suppress(OSError):  # it has a file that is not ours
                    day.rmdir()
        with self._index() as index:
            index.execute("DELETE FROM calls WHERE id < ?", (first,))
        return count

    @contextlib.contextmanager
    def _index(self) -> Iterator[sqlite3.Connection]:
        with contextlib.closing(sqlite3.connect(self._index_path)) as index, index:
            index.execute("PRAGMA journal_mode=WAL")
            yield index
