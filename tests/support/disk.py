"""A small disk that can really be filled: a tmpfs in a user and mount namespace of its own."""

import contextlib
import errno
import subprocess
from pathlib import Path
from typing import NamedTuple

from tests.support import requirements


class Disk(NamedTuple):
    path: Path  # as seen from outside the namespace
    enter: list[str]  # runs a command that sees it where it was mounted


@contextlib.contextmanager
def small_disk(folder, size="6m", inodes=10_000):
    requirements.namespaces()
    folder.mkdir()
    script = f'mount -t tmpfs -o size={size},nr_inodes={inodes} none "$0" && echo && exec cat'
    command = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline(), "it could not be mounted"
        enter = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"]
        yield Disk(Path(f"/proc/{holder.pid}/root{folder}"), enter)


def fill(folder):
    """Takes all the room of a small disk, and returns the file that has it."""
    with (filler := folder / "filler").open("ab", buffering=0) as file:
        try:
            for _ in range(4096):
                file.write(bytes(4096))
        except OSError as error:
            assert error.errno == errno.ENOSPC
            return filler
    raise AssertionError(f"{folder} is not on a small disk")


def use_up_inodes(folder):
    """Takes all the inodes of a small disk, with empty files."""
    with contextlib.suppress(OSError):
        for number in range(10_000):
            (folder / f"inode-{number}").touch()
        raise AssertionError(f"{folder} is not on a small disk")


def open_to_others(folder):
    return [path for path in (folder, *folder.rglob("*")) if path.stat().st_mode & 0o077]
