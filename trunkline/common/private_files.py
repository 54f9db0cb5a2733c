"""Makes files and folders that are for their owner alone, whatever the umask. All of it blocks."""

import contextlib
import os
import stat
from pathlib import Path
from typing import BinaryIO


def make_private(path: Path, follow_link: bool = False) -> None:
    """Sets the mode to 0700 or 0600, if the file is there, is ours and its disk has modes."""
    with contextlib.suppress(OSError):
        mode = path.stat(follow_symlinks=follow_link).st_mode
        wanted = 0o700 if stat.S_ISDIR(mode) else 0o600
        if mode & 0o777 != wanted and not stat.S_ISLNK(mode):
            path.chmod(wanted)


def make_private_folder(folder: Path) -> None:
    """Makes a folder, or makes it private. Parents that already exist are left as they are."""
    if not folder.parent.exists():
        make_private_folder(folder.parent)
    folder.mkdir(0o700, exist_ok=True)
    make_private(folder)


def create_private(path: Path) -> BinaryIO:
    """Opens an empty file to write, in a private folder."""
    make_private_folder(path.parent)
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    make_private(path)
    return os.fdopen(descriptor, "wb")


def write_private(path: Path, data: bytes, sync: bool = True) -> None:
    """Replaces a file whole or not at all."""
    draft = path.with_suffix(".draft")
    try:
        with create_private(draft) as file:
            file.write(data)
            file.flush()
            if sync:
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise
