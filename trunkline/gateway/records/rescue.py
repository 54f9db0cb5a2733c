"""Keeps what the disk has refused: in room that was reserved on it, or else in another folder.

A rescue file is a series of items, each compressed and after its length. A length of 0 ends it.
"""

import contextlib
import hashlib
import io
import itertools
import os
import re
import secrets
import shutil
import tempfile
import zlib
from collections.abc import Container
from pathlib import Path

import msgspec

from trunkline.common.private_files import create_private, make_private
from trunkline.gateway.records.data_folder import ID_PREFIX, files_in, locked
from trunkline.gateway.records.outbox import WaitingEvent

RESERVE = "reserve"
_RESERVE_BYTES, _LENGTH_BYTES = 4 * 2**20, 4
_END = bytes(_LENGTH_BYTES)
_SPARE_FILE = re.compile(r"trunkline-rescue-[0-9a-f]{16}-[0-9a-f]{16}-\w{8}")
_ID_FILE = re.compile(rf"{ID_PREFIX}[0-9a-f]{{16}}")


class Rescued(msgspec.Struct, omit_defaults=True):
    """A call's record, or else its events that wait for one webhook."""

    call_id: str
    record: str = ""
    webhook: str = ""
    events: list[WaitingEvent] = []


class Rescue:
    """One gateway's reserve and spare files, which are locked until `close`. Its methods block.

    A spare file is named for the data folder's id, which moves with the folder, and for its path,
    in case the id could not be stored or was deleted.
    """

    def __init__(self, folder: Path) -> None:
        self._data, self._reserve = folder.parents[1], folder / RESERVE
        self._id = secrets.token_hex(8)
        self._spares: dict[Path, Path] = {}  # by their folders
        self._locks = contextlib.ExitStack()
        self._empty = True

    def store_id(self) -> None:
        """The id is in an empty file's name, which needs no block of a full disk."""
        with contextlib.suppress(OSError):
            if stored := _ids(self._data):
                self._id = stored[0]
            else:
                (path := self._data / f"{ID_PREFIX}{self._id}").touch(0o600)
                make_private(path)

    def make_reserve(self) -> None:
        """Sets room aside, but at most a quarter of what is left."""
        with contextlib.suppress(OSError):
            path, held = self._reserve, self._reserved_bytes()
            wanted = min(_RESERVE_BYTES, (held + shutil.disk_usage(path.parent).free) // 4)
            if wanted > held:
                with path.open("r+b") if held else create_private(path) as file:
                    os.posix_fallocate(file.fileno(), 0, wanted)

    def inherit_reserve(self, paths: list[Path]) -> None:
        """On a disk that is still full, an earlier gateway's reserve is all the room there is."""
        for path in paths:
            with contextlib.suppress(OSError):
                if path.name == RESERVE and path.stat().st_size > self._reserved_bytes():
                    path.rename(self._reserve)
                    self._empty = False

    def keep(self, items: list[Rescued]) -> dict[Path, list[Rescued]]:
        """Replaces what is kept. Each item goes to the first place with room; returns which."""
        if self._empty and not items:
            return {}
        self._empty = not items
        kept = {self._reserve: items[: (count := _write_items(self._reserve, items))]}
        for folder in dict.fromkeys(_spare_folders()):
            with contextlib.suppress(OSError):
                written = 0
                if rest := items[count:]:
                    written = _write_items(path := self._spare_in(folder), rest)
                    kept[path], count = rest[:written], count + written
                if not written and folder in self._spares:
                    self._spares.pop(folder).unlink()
        if not self._spares:
            self._locks.close()
        return {path: some for path, some in kept.items() if some}

    def close(self) -> None:
        self._locks.close()

    def _reserved_bytes(self) -> int:
        return self._reserve.stat().st_size if self._reserve.exists() else 0

    def _spare_in(self, folder: Path) -> Path:
        if not (folder in self._spares and self._spares[folder].exists()):
            prefix = f"trunkline-rescue-{_path_key(self._data)}-{self._id}-"
            descriptor, name = tempfile.mkstemp(prefix=prefix, dir=folder)
            self._spares[folder] = path = Path(name)
            os.close(descriptor)
            make_private(path)
            self._locks.enter_context(locked(path))
        return self._spares[folder]


def _write_items(path: Path, items: list[Rescued]) -> int:
    """Writes over a file in place, which needs no new room. Returns how many of them fitted."""
    count = 0
    with contextlib.suppress(OSError), path.open("r+b", buffering=0) as file:
        packed = (zlib.compress(msgspec.json.encode(item)) for item in items)
        frames = [len(each).to_bytes(_LENGTH_BYTES) + each for each in packed]
        written = file.write(b"".join([*frames, _END]))  # at once, so a kill can hardly split it
        ends = [end for end in itertools.accumulate(map(len, frames)) if end <= written]
        if (count := len(ends)) < len(items):
            file.seek(ends[-1] if ends else 0)
            with contextlib.suppress(OSError):
                file.write(_END)
        _clear_rest(file)
        os.fsync(file.fileno())
    return count


def _clear_rest(file: io.FileIO) -> None:
    """Overwrites what is left of earlier items, which would outlast their calls' erasure."""
    with contextlib.suppress(OSError):
        start = file.tell()
        length = len(file.readall().rstrip(b"\0"))
        os.pwrite(file.fileno(), bytes(length), start)


def remove_items(path: Path, calls: Container[str]) -> None:
    """Takes those calls out of a rescue file. If its gateway runs, that writes it again soon."""
    items, _ = read_items(path)
    kept = [item for item in items if item.call_id not in calls]
    if kept != items and _write_items(path, kept) < len(kept):
        raise OSError(f"cannot write to {path}")


def read_items(path: Path) -> tuple[list[Rescued], bool]:
    """Reads up to the end, or to damage. Returns the items, and whether it got to the end."""
    items = []
    with path.open("rb") as file, contextlib.suppress(zlib.error, msgspec.DecodeError):
        size = path.stat().st_size
        while 0 < (length := int.from_bytes(file.read(_LENGTH_BYTES))) < size:
            items.append(msgspec.json.decode(zlib.decompress(file.read(length)), type=Rescued))
        return items, length == 0
    return items, False


def spare_files(data: Path) -> list[Path]:
    """Finds the rescue files of a data folder. Those of other users are not trusted."""
    keys, found = {_path_key(data)}, []
    with contextlib.suppress(OSError):
        keys.update(_ids(data))
    for folder in dict.fromkeys(_spare_folders()):
        with contextlib.suppress(OSError):
            for path in files_in(folder, _SPARE_FILE):
                if keys & set(path.name.split("-")) and path.lstat().st_uid == os.geteuid():
                    found.append(path)
    return found


def _spare_folders() -> list[Path]:
    return [Path("/var/tmp"), Path(os.environ.get("TMPDIR") or "/tmp"), Path("/dev/shm")]


def _ids(data: Path) -> list[str]:
    """There are several if gateways first started at once, or if folders were merged."""
    return [path.name.removeprefix(ID_PREFIX) for path in files_in(data, _ID_FILE)]


def _path_key(data: Path) -> str:
    return hashlib.sha256(bytes(data.resolve())).hexdigest()[:16]
