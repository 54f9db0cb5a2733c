"""Temporary folders that only their owner can enter, and that do not pile up after a kill."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

_PREFIX = "trunkline-run-"


@contextlib.contextmanager
def private_folder(parent: Path | None = None) -> Iterator[Path]:
    """Makes a folder that is locked while in use, and removes this user's unlocked ones."""
    parent = parent or Path(tempfile.gettempdir())
    for other in parent.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError), _locked(other):
            shutil.rmtree(other)
    with contextlib.ExitStack() as stack:
        while True:
            folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
            with contextlib.suppress(BlockingIOError, FileNotFoundError):  # another's sweep took it
                stack.enter_context(_locked(folder))
                break
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Holds a lock that ends with the process, and that systemd-tmpfiles respects too."""
    fd = os.open(folder, os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if os.fstat(fd).st_uid != os.geteuid():
            raise PermissionError(f"{folder} is another user's")
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        folder.stat()  # it may have been removed before we had the lock
        yield
    finally:
        os.close(fd)
