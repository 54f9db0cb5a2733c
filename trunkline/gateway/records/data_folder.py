"""Says which names in a data folder are Trunkline's, since it may have other uses. It blocks."""

import contextlib
import fcntl
import os
import re
from collections.abc import Iterator
from pathlib import Path

from trunkline.common.private_files import make_private, make_private_folder
from trunkline.gateway.records.call_record import ID

ID_PREFIX = "trunkline-id-"
ALIVE = "alive"
"""The file with the last time at which the calls in a gateway's folder were still going on."""
INVITATION = "redis"
"""The file in which a stopping `serve` gives the address of its Redis to its replacement."""
DAY = re.compile(r"[0-9]{8}")
CALL_FILE = re.compile(rf"{ID.pattern}\.(json|draft|([0-9]+\.)?(partial\.)?wav)")
GATEWAY = re.compile(r"[\w.-]*-[0-9a-f]{6}", re.ASCII)
JOURNAL_FILE = re.compile(
    rf"reserve|({ID.pattern}|events)\.(json|draft)|{ID.pattern}\.[\w.~%-]*\.(events|draft)"
    rf"|{ID.pattern}\.analysis|({ALIVE}|{INVITATION})(\.draft)?"
)
MARK_FILE = re.compile(r"[0-9]{8}-[0-9a-f]{32}(\.pending)?")
INDEX_FILE = re.compile(r"[0-9]{7}\.sqlite(-wal|-shm|-journal)?")
_TOP = re.compile(
    r"calls|live|erased|earlier-record(ing)?s|index(\.sqlite(-wal|-shm)?)?"
    rf"|{ID_PREFIX}[0-9a-f]{{16}}"
)
_INSIDE = {"calls": DAY, "live": GATEWAY, "erased": MARK_FILE, "index": INDEX_FILE}


def make_folder(folder: Path) -> None:
    """Makes `calls` or `live`, and closes it and the data folder to others unless they use them.

    Either may be a link to another disk.
    """
    if not folder.is_dir():
        make_private_folder(folder)
    data = folder.parent
    with contextlib.suppress(OSError):
        if is_open(folder) and holds_only(folder, _INSIDE[folder.name]):
            make_private(folder, follow_link=True)
        inner = (holds_only(data / name, names) for name, names in _INSIDE.items())
        if is_open(data) and holds_only(data, _TOP) and all(inner):
            make_private(data, follow_link=True)


def is_open(folder: Path) -> bool:
    return folder.stat().st_mode & 0o777 != 0o700


def holds_only(folder: Path, names: re.Pattern[str]) -> bool:
    found = [path.name for path in folder.iterdir()] if folder.exists() else []
    return all(names.fullmatch(name) or name == "lost+found" for name in found)


def folders_in(folder: Path, names: re.Pattern[str]) -> list[Path]:
    """Lists the folders that have such names, but no link to one."""
    return [path for path in _named(folder, names) if path.is_dir()]


def files_in(folder: Path, names: re.Pattern[str]) -> list[Path]:
    """Lists the regular files that have such names, but no link to one."""
    return [path for path in _named(folder, names) if path.is_file()]


def _named(folder: Path, names: re.Pattern[str]) -> list[Path]:
    paths = sorted(path for path in folder.iterdir() if names.fullmatch(path.name))
    return [path for path in paths if not path.is_symlink()]


@contextlib.contextmanager
def locked(path: Path, wait: bool = False) -> Iterator[int]:
    """Holds a lock, and yields its descriptor. Without `wait` it may raise BlockingIOError."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield descriptor
    finally:
        os.close(descriptor)
