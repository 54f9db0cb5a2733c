"""Starts a worker, a Redis or another program as a child process that cannot outlive this one."""

import asyncio
import contextlib
import ctypes
import logging
import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
import time
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Container, Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import httpx

from trunkline.common.errors import TrunklineError
from trunkline.common.network import Address
from trunkline.common.tasks import first_of, in_time
from trunkline.contracts import wire
from trunkline.settings.loading import variable_for

log = logging.getLogger(__name__)

_STOP_S, _REDIS_START_S, _POLL_S = 10, 10, 0.05
_PR_SET_PDEATHSIG = 1
_LONGEST_PAUSE_S = 30
_HUNG_S = 10


class LocalWorker(NamedTuple):
    """A worker that runs as a child of this process."""

    url: str
    process: Process


@contextlib.asynccontextmanager
async def local_worker(
    config: Path | None, overrides: Mapping[str, object], log: IO[str] | None = None
) -> AsyncIterator[LocalWorker]:
    """Runs a worker, with `overrides` such as "redis.url". Loading may take a download's time."""
    with socket.socket() as reserved:  # never listened on, so the worker can bind its port too
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        address = Address.of(reserved.getsockname())
        defaults = dict.fromkeys(("redis.url", "worker.advertise", "worker.token_env"), "")
        overrides = {**defaults, **overrides, "worker.listen": address}
        async with own_command("worker", config, overrides, log, DEVNULL) as process:
            await first_of(process.wait(), _until_healthy(address))
            if process.returncode is not None:
                raise failure("worker", log)
            yield LocalWorker(f"ws://{address}{wire.PATH}", process)


async def _until_healthy(address: Address) -> None:
    async with httpx.AsyncClient(timeout=None, trust_env=False) as client:
        while True:
            with contextlib.suppress(httpx.HTTPError):
                (await client.get(f"http://{address}/healthz")).raise_for_status()
                return
            await asyncio.sleep(_POLL_S)


async def keep_worker(
    config: Path | None,
    overrides: Mapping[str, object],
    started: asyncio.Event,
    linked: Container[str],
) -> None:
    """Runs a worker, and restarts it when it dies or hangs. Only a failed first start raises."""
    pause_s = 0.0
    while True:
        try:
            async with local_worker(config, overrides) as worker:
                started.set()
                started_s = time.monotonic()
                await first_of(worker.process.wait(), _hung(worker.url, linked))
                if (status := worker.process.returncode) is None:
                    worker.process.kill()
                cause = "hung" if status is None else f"died, with status {status}"
                log.error("The worker has %s. Starting it again.", cause)
                if time.monotonic() - started_s > _LONGEST_PAUSE_S:
                    pause_s = 0.0
        except (TrunklineError, OSError) as error:
            if not started.is_set():
                raise
            log.error("%s Trying again.", error)
        await asyncio.sleep(pause_s)
        pause_s = min(2 * pause_s or 1, _LONGEST_PAUSE_S)


async def _hung(url: str, linked: Container[str]) -> None:
    """Returns once the link has stayed lost, as it does when the worker's heartbeats stop."""
    while url not in linked:
        await asyncio.sleep(1)
    missed_s = 0
    while missed_s < _HUNG_S:
        await asyncio.sleep(1)
        missed_s = 0 if url in linked else missed_s + 1


@contextlib.asynccontextmanager
async def local_redis() -> AsyncIterator[str]:
    """Yields the URL of a Redis that stores nothing on disk."""
    program = shutil.which("redis-server") or shutil.which("valkey-server")
    if program is None:
        from fakeredis import TcpFakeServer

        log.info("There is no redis-server or valkey-server on PATH, so fakeredis stands in")
        with TcpFakeServer(("127.0.0.1", 0)) as server:
            server.daemon_threads = True
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                yield f"redis://127.0.0.1:{server.server_address[1]}"
            finally:
                server.shutdown()
        return
    # A socket in a private folder needs no password. Its path must be short, whatever TMPDIR is.
    with tempfile.TemporaryDirectory(prefix="trunkline-", dir="/tmp") as folder:
        path = Path(folder, "redis.sock")
        options = ["--port", "0", "--unixsocket", str(path), "--save", "", "--dir", folder]
        async with child([program, *options], DEVNULL, {}):
            for _ in range(_REDIS_START_S * 100):
                if path.exists():
                    break
                await asyncio.sleep(0.01)
            else:
                raise TrunklineError(f"{program} did not start. Name a running Redis with --redis.")
            yield f"unix://{path}"


def own_command(
    name: str,
    config: Path | None,
    overrides: Mapping[str, object],
    log: IO[str] | None = None,
    stdout: int = PIPE,
) -> contextlib.AbstractAsyncContextManager[Process]:
    variables = {variable_for(k): str(value) for k, value in overrides.items() if value is not None}
    options = ["--config", str(config)] if config else []
    command = [sys.executable, "-Pm", "trunkline", name, *options]
    return child(command, stdout, variables, log, stop=signal.SIGINT)  # SIGTERM would drain it


def failure(name: str, log: IO[str] | None) -> TrunklineError:
    """The error for a child that did not start. Without a `log`, it has said why itself."""
    if log:
        log.seek(0)
    return TrunklineError(f"The {name} could not start.\n{log.read() if log else ''}".strip())


@contextlib.asynccontextmanager
async def child(
    command: list[str],
    stdout: int,
    variables: Mapping[str, str],
    stderr: IO[str] | None = None,
    pass_fds: Sequence[int] = (),
    stop: signal.Signals = signal.SIGTERM,
) -> AsyncIterator[Process]:
    prctl = ctypes.CDLL(None).prctl
    process = await asyncio.create_subprocess_exec(
        *command,
        stdin=DEVNULL,
        stdout=stdout,
        stderr=stderr,
        pass_fds=pass_fds,
        env={**os.environ, **variables},
        process_group=0,  # Ctrl-C is for the parent, which ends its calls first
        preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
    )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.send_signal(stop)
            try:
                await in_time(process.wait(), _STOP_S)
            except TimeoutError:
                process.kill()
