"""Starts a worker or another program as a child process that cannot outlive this one."""

import asyncio
import contextlib
import ctypes
import functools
import os
import secrets
import signal
import socket
import ssl
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import httpx

from trunkline.common import logs
from trunkline.common.errors import TrunklineError
from trunkline.common.network import Address
from trunkline.common.tasks import first_of, in_time
from trunkline.contracts import wire
from trunkline.settings.loading import variable_for

_STOP_S, _POLL_S = 10, 0.05
_PR_SET_PDEATHSIG, _MFD_CLOEXEC = 1, 1
_TOKEN_VARIABLE = "TRUNKLINE_PRIVATE_TOKEN"
_NO_TLS = {f"{t}.tls_{key}": "" for t in ("http", "worker") for key in ("certificate", "key")}
_NO_STORES = {"data.url": "", "data.recordings": ""}


class LocalWorker(NamedTuple):
    """A worker that runs as a child of this process."""

    url: str
    process: Process


@functools.cache
def private_token() -> str:
    """The worker token of this process and its children. It keeps the machine's other users out."""
    inherited = os.environ.get(_TOKEN_VARIABLE)  # as by a `serve` that a benchmark has started
    logs.redact(token := inherited or secrets.token_urlsafe())
    return token


def worker_socket() -> socket.socket:
    """A port for a worker to inherit. While it is open, nobody else can listen there."""
    return socket.create_server(("127.0.0.1", 0), backlog=1024)


def worker_url(sock: socket.socket, tls: bool = False) -> str:
    return f"{'wss' if tls else 'ws'}://{Address.of(sock.getsockname())}{wire.PATH}"


@contextlib.asynccontextmanager
async def local_worker(
    config: Path | None, overrides: Mapping[str, object], log: IO[str] | None = None
) -> AsyncIterator[LocalWorker]:
    """Runs a worker, with `overrides` such as "redis.url". Loading may take a download's time."""
    with worker_socket() as sock:
        async with worker_on(sock, config, overrides, log) as process:
            url = worker_url(sock)
            sock.close()  # so that a dead worker refuses connections
            yield LocalWorker(url, process)


@contextlib.asynccontextmanager
async def worker_on(
    sock: socket.socket,
    config: Path | None,
    overrides: Mapping[str, object],
    log: IO[str] | None = None,
    *,
    text: str | None = None,
    tls: ssl.SSLContext | None = None,
) -> AsyncIterator[Process]:
    """Runs a worker on a listening socket, and yields it once it answers.

    `text` stands in for the file's. `tls` verifies the certificate that `overrides` names.
    """
    address = Address.of(sock.getsockname())
    overrides = {"redis.url": "", "worker.advertise": "", **overrides, "worker.listen": address}
    async with contextlib.AsyncExitStack() as stack:
        fds = {"listen": sock.fileno()}
        if text is not None:
            fds["config"] = stack.enter_context(memory_file(text)).fileno()
        command = own_command("worker", config, overrides, log, DEVNULL, fds)
        process = await stack.enter_async_context(command)
        await first_of(process.wait(), _until_healthy(address, tls))
        if process.returncode is not None:
            raise failure("worker", log)
        yield process


def memory_file(text: str = "") -> IO[str]:
    """A file for a child to inherit, which needs no room on a disk."""
    libc = ctypes.CDLL(None, use_errno=True)  # conda-forge's Python has no os.memfd_create
    if (fd := libc.memfd_create(b"trunkline", _MFD_CLOEXEC)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    file = os.fdopen(fd, "w+", encoding="utf-8", errors="replace")
    file.write(text)
    file.seek(0)
    return file


async def _until_healthy(address: Address, tls: ssl.SSLContext | None) -> None:
    url = f"{'https' if tls else 'http'}://{address}/healthz"
    async with httpx.AsyncClient(timeout=None, trust_env=False, verify=tls or True) as client:
        while True:
            with contextlib.suppress(httpx.HTTPError):
                (await client.get(url)).raise_for_status()
                return
            await asyncio.sleep(_POLL_S)


def own_command(
    name: str,
    config: Path | None,
    overrides: Mapping[str, object],
    log: IO[str] | None = None,
    stdout: int = PIPE,
    fds: Mapping[str, int] = {},
) -> contextlib.AbstractAsyncContextManager[Process]:
    """Runs a Trunkline command. Settings go in its environment, which other users cannot read.

    It is reached over loopback, so it has no TLS unless `overrides` names a certificate. Nor has it
    the config's shared stores, which a benchmark's gateway would fill and purge.
    """
    overrides = {"worker.token_env": _TOKEN_VARIABLE, **_NO_TLS, **_NO_STORES, **overrides}
    variables = {variable_for(k): str(value) for k, value in overrides.items() if value is not None}
    variables[_TOKEN_VARIABLE] = private_token()
    options = ["--config", str(config)] if config else []
    options += [f"--{use}-fd={fd}" for use, fd in fds.items()]
    command = [sys.executable, "-Pm", "trunkline", name, *options]
    stop = signal.SIGINT  # SIGTERM would drain it
    return child(command, stdout, variables, log, list(fds.values()), stop)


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
    stderr: IO[str] | int | None = None,
    pass_fds: Sequence[int] = (),
    stop: signal.Signals = signal.SIGTERM,
) -> AsyncIterator[Process]:
    prctl, parent = ctypes.CDLL(None).prctl, os.getpid()

    def die_with_parent() -> None:
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:  # it has been killed since the fork
            os._exit(1)

    process = await asyncio.create_subprocess_exec(
        *command,
        stdin=DEVNULL,
        stdout=stdout,
        stderr=stderr,
        pass_fds=pass_fds,
        env={**os.environ, **variables},
        process_group=0,  # Ctrl-C is for the parent, which ends its calls first
        preexec_fn=die_with_parent,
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
