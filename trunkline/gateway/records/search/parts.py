"""The index's folder, with an SQLite file for each span of up to ten days. It blocks.

Full-text tables and SQLite's pages both keep deleted words until they are written anew. In parts,
an erasure writes one part anew, however large the archive, and a damaged part is soon built again.
"""

import contextlib
import logging
import os
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from trunkline.common.private_files import make_private, make_private_folder
from trunkline.gateway.records.data_folder import INDEX_FILE
from trunkline.gateway.records.search.index import CallIndex

log = logging.getLogger(__name__)

_WRITE_WAIT_S = 60
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def span_of(name: str) -> str:
    """Of a call's id or a day: the date less its last digit, so spans sort as their calls do."""
    return name[:7]


class IndexParts:
    """Threads and gateways may share it. All its faults are an OSError."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def spans(self) -> set[str]:
        return {span_of(name) for name in names_in(self.folder) if INDEX_FILE.fullmatch(name)}

    @contextlib.contextmanager
    def open(self, span: str, wait_s: float, create: bool = False) -> Iterator[CallIndex]:
        """Raises FileNotFoundError if the part is not there. That is so once it proves damaged."""
        path = self.folder / f"{span}.sqlite"
        if create and not path.exists():
            make_private_folder(self.folder)
            with contextlib.suppress(FileExistsError):  # closing it would drop other threads' locks
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
        if path.stat().st_mode & 0o777 != 0o600:
            make_private(path)  # SQLite gives its other files the same mode
        try:
            address = f"{path.absolute().as_uri()}?mode=rw"
            connection = sqlite3.connect(address, wait_s, isolation_level=None, uri=True)
            with contextlib.closing(connection):
                yield CallIndex(connection)
        except (sqlite3.Error, msgspec.DecodeError, UnicodeDecodeError) as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            # A plain error, such as a missing table, might also come of a search's words.
            if not (code in _DAMAGE or (create and code == sqlite3.SQLITE_ERROR)):
                fault = TimeoutError if code == sqlite3.SQLITE_BUSY else OSError
                raise fault(f"{path}: {error}") from None
            log.warning("%s is damaged, and will be built again from the records.", path)
            delete_database(path)
            raise FileNotFoundError(f"{path} was damaged") from None

    def remove(self, span: str, goes: Callable[[str], bool]) -> None:
        """Leaves no byte of the calls that go. On a full disk, that costs the whole part."""
        try:
            with self.open(span, _WRITE_WAIT_S) as index:
                with index.writing():
                    index.remove(filter(goes, index.stamps()))
                index.scrub()
        except TimeoutError:
            raise
        except OSError:
            self.delete(span)

    def delete(self, span: str) -> None:
        delete_database(self.folder / f"{span}.sqlite")


def delete_database(path: Path) -> None:
    """The logs go first, as afterwards they could be those of a new file."""
    for ending in ("-wal", "-shm", "-journal", ""):
        if (file := path.with_name(path.name + ending)).exists():
            file.unlink(missing_ok=True)


def names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208, as a path for each would slow every search
    except (FileNotFoundError, NotADirectoryError):
        return []
