"""Runs a private Redis, on a Unix socket in a folder that no other user can enter."""

import asyncio
import contextlib
import logging
import shutil
import sys
from asyncio.subprocess import Process
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from trunkline.common.errors import TrunklineError
from trunkline.common.tasks import first_of, in_thread
from trunkline.gateway.private_folder import PrivateFolder
from trunkline.gateway.subprocesses import child, memory_file
from trunkline.gateway.supervisor import Supervisor

log = logging.getLogger(__name__)

# Not TMPDIR, which may be long: a socket's path has 107 bytes at most.
_PARENTS = [Path("/tmp"), Path("/var/tmp"), Path("/dev/shm")]
_START_S, _PING_S, _POLL_S = 30, 1, 0.01


class LocalRedis(NamedTuple):
    """A Redis that runs as a child of this process. Its URL stays the same across restarts."""

    url: str
    supervisor: Supervisor


@contextlib.asynccontextmanager
async def local_redis() -> AsyncIterator[LocalRedis]:
    """Keeps a Redis running. It stores nothing on disk, so it is empty after a restart."""
    with contextlib.closing(await in_thread(PrivateFolder, _PARENTS)) as folder:
        path = folder.path / "redis.sock"
        start = partial(_started, _command(path), folder, path)
        supervisor = Supervisor("Redis", start, partial(_answers, path))
        async with supervisor.running():
            yield LocalRedis(f"unix://{path}", supervisor)


def _command(path: Path) -> list[str]:
    if program := shutil.which("redis-server") or shutil.which("valkey-server"):
        places = ["--port", "0", "--unixsocket", str(path), "--dir", str(path.parent)]
        return [program, *places, "--save", "", "--loglevel", "warning"]
    log.info("There is no redis-server or valkey-server on PATH, so fakeredis stands in")
    return [sys.executable, "-Pm", "trunkline.gateway.fake_redis", str(path)]


@contextlib.asynccontextmanager
async def _started(command: list[str], folder: PrivateFolder, path: Path) -> AsyncIterator[Process]:
    await in_thread(folder.renew)
    await in_thread(path.unlink, True)
    with memory_file() as output:
        async with child(command, output.fileno(), {}, output) as process:
            answered = asyncio.ensure_future(_until_it_answers(path))
            await first_of(answered, process.wait(), asyncio.sleep(_START_S))
            if answered.cancelled():
                output.seek(0)
                said = output.read().strip()[-500:] or f"no answer (status {process.returncode})"
                raise TrunklineError(
                    f"{command[0]} could not start Redis: {said}\n"
                    "Mend it, or name a running Redis with --redis."
                )
            yield process


async def _until_it_answers(path: Path) -> None:
    while not await _answers(path):
        await asyncio.sleep(_POLL_S)


async def _answers(path: Path) -> bool:
    """Pings on a new connection, since an old one still works after the socket's file is lost."""
    with contextlib.suppress(OSError):
        async with asyncio.timeout(_PING_S):
            reader, writer = await asyncio.open_unix_connection(path)
            with contextlib.closing(writer):
                writer.write(b"*1\r\n$4\r\nPING\r\n")
                return await reader.readline() == b"+PONG\r\n"
    return False
