"""Temporary folders that only their owner can enter, and that do not pile up after a kill."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from trunkline.common.errors import TrunklineError

_PREFIX = "trunkline-run-"
_MARK = ".trunkline-run"  # holds the folder's name, so a namesake or a copy is not taken for ours


class PrivateFolder:
    """A locked folder in the first of `parents` that has room. Its methods block.

    It first removes the unlocked ones that this user's killed processes left.
    """

    def __init__(self, parents: Sequence[Path]) -> None:
        self._lock = contextlib.ExitStack()
        for parent in parents:
            _sweep(parent)
        faults = []
        for parent in parents:
            try:
                self.path = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
                self._claim()
                return
            except OSError as error:
                self.close()
                faults.append(f"{parent} ({error.strerror})")
        raise TrunklineError(
            f"Cannot make a temporary folder in {' or '.join(faults)}. Make room there."
        )

    def renew(self) -> None:
        """Makes and locks the folder again, in case it has been removed."""
        try:
            self.path.mkdir(0o700, exist_ok=True)
            if not os.path.samestat(self._stat, self.path.lstat()):
                self._claim()
        except OSError as error:
            raise TrunklineError(f"Cannot make {self.path} again: {error}.") from None

    def close(self) -> None:
        self._lock.close()

    def _claim(self) -> None:
        with contextlib.ExitStack() as new:
            stat = new.enter_context(_locked(self.path, wait=True))
            self._lock.close()
            self._lock, self._stat = new.pop_all(), stat
        self._lock.callback(self._remove, stat)
        (self.path / _MARK).write_text(self.path.name)

    def _remove(self, held: os.stat_result) -> None:
        with contextlib.suppress(OSError):
            if os.path.samestat(held, self.path.lstat()):
                shutil.rmtree(self.path, ignore_errors=True)


@contextlib.contextmanager
def private_folder(parent: Path | None = None) -> Iterator[Path]:
    """Yields the path of a `PrivateFolder`, by default in the usual temporary folder."""
    with contextlib.closing(PrivateFolder([parent or Path(tempfile.gettempdir())])) as folder:
        yield folder.path


def _sweep(parent: Path) -> None:
    for other in parent.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError), _locked(other):
            if (other / _MARK).read_bytes() == os.fsencode(other.name):
                shutil.rmtree(other)


@contextlib.contextmanager
def _locked(folder: Path, wait: bool = False) -> Iterator[os.stat_result]:
    """Holds a lock that ends with the process, and that systemd-tmpfiles respects too."""
    fd = os.open(folder, os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if (stat := os.fstat(fd)).st_uid != os.geteuid():
            raise PermissionError("it is another user's")
        fcntl.flock(fd, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield stat
    finally:
        os.close(fd)
