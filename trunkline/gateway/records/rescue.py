"""Keeps what the disk has refused: in room that was reserved on it, or else in another folder.

A rescue file is a series of items, each compressed and after its length. A length of 0 ends it.
"""

import contextlib
import hashlib
import os
import shutil
import tempfile
import zlib
from pathlib import Path

import msgspec

from trunkline.common.private_files import create_private, make_private
from trunkline.gateway.records.outbox import WaitingEvent

RESERVE = "reserve"
_RESERVE_BYTES, _LENGTH_BYTES = 4 * 2**20, 4


class Rescued(msgspec.Struct, omit_defaults=True):
    """A call's record, or else its events that wait for one webhook."""

    call_id: str
    record: str = ""
    webhook: str = ""
    events: list[WaitingEvent] = []


def make_reserve(path: Path) -> None:
    """Sets room aside, but at most a quarter of what is left."""
    with contextlib.suppress(OSError):
        held = path.stat().st_size if path.exists() else 0
        wanted = min(_RESERVE_BYTES, (held + shutil.disk_usage(path.parent).free) // 4)
        if wanted > held:
            with path.open("r+b") if held else create_private(path) as file:
                os.posix_fallocate(file.fileno(), 0, wanted)


def write_items(path: Path, items: list[Rescued]) -> int:
    """Writes over a file in place, which needs no new room. Returns how many of them fitted."""
    count = 0
    with contextlib.suppress(OSError), path.open("r+b", buffering=0) as file:
        for item in items:
            packed = zlib.compress(msgspec.json.encode(item))
            data = len(packed).to_bytes(_LENGTH_BYTES) + packed
            if file.write(data) < len(data):
                break
            count += 1
        with contextlib.suppress(OSError):
            file.write(bytes(_LENGTH_BYTES))
        os.fsync(file.fileno())
    return count


def read_items(path: Path) -> list[Rescued]:
    """Reads up to the end, or to an item that was not written whole."""
    items = []
    with path.open("rb") as file, contextlib.suppress(zlib.error):
        size = path.stat().st_size
        while 0 < (length := int.from_bytes(file.read(_LENGTH_BYTES))) < size:
            items.append(msgspec.json.decode(zlib.decompress(file.read(length)), type=Rescued))
    return items


def write_anywhere(data: Path, reserve: Path, items: list[Rescued]) -> dict[Path, list[Rescued]]:
    """Writes each item to the first place that has room for it, and returns what went where."""
    kept = {reserve: items[: (count := write_items(reserve, items))]}
    for folder in _spare_folders():
        if rest := items[count:]:
            with contextlib.suppress(OSError):
                descriptor, name = tempfile.mkstemp(prefix=_prefix(data), dir=folder)
                os.close(descriptor)
                make_private(path := Path(name))
                kept[path] = rest[: write_items(path, rest)]
                count += len(kept[path])
                if not kept[path]:
                    path.unlink()
    return {path: some for path, some in kept.items() if some}


def spare_files(data: Path) -> list[Path]:
    """Finds the rescue files of a data folder. Those of other users are not trusted."""
    found = []
    for folder in _spare_folders():
        with contextlib.suppress(OSError):
            paths = sorted(folder.glob(f"{_prefix(data)}*"))
            found += [path for path in paths if path.lstat().st_uid == os.getuid()]
    return list(dict.fromkeys(found))


def _spare_folders() -> list[Path]:
    return [Path("/var/tmp"), Path(os.environ.get("TMPDIR") or "/tmp"), Path("/dev/shm")]


def _prefix(data: Path) -> str:
    return f"trunkline-rescue-{hashlib.sha256(bytes(data.resolve())).hexdigest()[:16]}-"
