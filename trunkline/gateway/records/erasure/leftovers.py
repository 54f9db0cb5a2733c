"""Removes erased calls from all journals' folders and rescue files of a data folder. It blocks.

That includes what no gateway takes over, such as the events of a webhook that the config has lost.
"""

import contextlib
from collections.abc import Container
from pathlib import Path

import msgspec

from trunkline.common.private_files import write_private
from trunkline.gateway.records import data_folder, rescue
from trunkline.gateway.records.call_record import ID
from trunkline.gateway.records.data_folder import GATEWAY, JOURNAL_FILE


def remove_leftovers(data: Path, erased: Container[str]) -> None:
    paths = rescue.spare_files(data)
    for folder in data_folder.folders_in(data / "live", GATEWAY):
        with contextlib.suppress(FileNotFoundError):  # another gateway has taken it over
            paths += data_folder.files_in(folder, JOURNAL_FILE)
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            if ID.match(path.name):
                if _is_of(path.name, erased):
                    path.unlink()
            elif path.suffix == ".json":
                _remove_old_events(path, erased)
            elif path.suffix != ".draft":
                rescue.remove_items(path, erased)


def _remove_old_events(path: Path, erased: Container[str]) -> None:
    """Earlier releases left all webhooks' events in one file."""
    with contextlib.suppress(msgspec.DecodeError):
        left = msgspec.json.decode(path.read_bytes(), type=dict[str, list[tuple[str, str]]])
        kept = {name: [e for e in left[name] if not _is_of(e[0], erased)] for name in left}
        if kept != left:
            write_private(path, msgspec.json.encode(kept))


def _is_of(name: str, erased: Container[str]) -> bool:
    return bool((call := ID.match(name)) and call[0] in erased)
