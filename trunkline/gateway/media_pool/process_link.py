"""Starts one media process, and carries the messages to and from it."""

import asyncio
import contextlib
import os
import socket
import sys
import time
from collections.abc import AsyncIterator, Callable

import msgspec

from trunkline.common.errors import TrunklineError
from trunkline.common.tasks import background, in_time
from trunkline.media import control
from trunkline.media.process import Options

_START_S, _STOP_S, _HUNG_S = 120, 5, 5
_USUAL_AGE_S = 0.05  # of the latest tick's reports, just before the next one's come
Heartbeats = Callable[[control.MediaHeartbeat], None]


class ProcessLink:
    """The socket to one media process. Commands are sent in batches."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, sockets: socket.socket
    ) -> None:
        self.receivers: dict[int, Callable[[control.Report], None]] = {}  # by channel
        self._reader, self._writer, self._sockets = reader, writer, sockets
        self._unsent: list[tuple[int, control.Command]] = []
        self.hung, self._unheard_s = False, 0
        self._ticked_s = time.monotonic()

    def backlog_s(self) -> float:
        """How far behind the reports are, as after a pause of either process. Usually 0."""
        return max(time.monotonic() - self._ticked_s - _USUAL_AGE_S, 0)

    def send(self, number: int, command: control.Command) -> None:
        if not self._unsent:
            asyncio.get_running_loop().call_soon(self._flush)
        self._unsent.append((number, command))

    def hand_over(self, sock: socket.socket) -> None:
        """Passes a socket to the process, for the next `Open` of a stream or `StartMonitor`."""
        socket.send_fds(self._sockets, [b"."], [sock.fileno()])

    async def ready(self) -> None:
        try:
            (_, report), *_ = await in_time(self._read(), _START_S)
        except TimeoutError:
            raise TrunklineError(f"A media process has not started in {_START_S} s.") from None
        if isinstance(report, control.Ready) and report.error:
            raise TrunklineError(f"media.vad_model: {report.error}")

    async def run(self, on_heartbeat: Heartbeats) -> None:
        try:
            async with background(self._watch()):
                while True:
                    for number, report in await self._read():
                        if isinstance(report, control.MediaHeartbeat):
                            self._unheard_s = 0
                            on_heartbeat(report)
                        elif isinstance(report, control.Ticked):
                            # The tasks that this tick's events have woken run first.
                            asyncio.get_running_loop().call_soon(self._ticked, report.due_s)
                        elif receive := self.receivers.get(number):
                            receive(report)
        finally:
            for receive in self.receivers.values():
                receive(control.Broken("media_lost"))
                receive(control.Closed())

    def _ticked(self, due_s: float) -> None:
        self._ticked_s = due_s

    async def _watch(self) -> None:
        while self._unheard_s < _HUNG_S:
            await asyncio.sleep(1)
            self._unheard_s += 1
        self.hung = True
        raise TrunklineError("A media process has hung.")

    async def _read(self) -> list[tuple[int, control.Report]]:
        try:
            (size,) = control.LENGTH.unpack(await self._reader.readexactly(control.LENGTH.size))
            return control.decode_reports(await self._reader.readexactly(size))
        except (asyncio.IncompleteReadError, ConnectionError):
            raise TrunklineError("A media process has died.") from None

    def _flush(self) -> None:
        if not self._writer.is_closing():
            self._writer.write(control.frame(self._unsent))
        self._unsent.clear()


@contextlib.asynccontextmanager
async def process_link(module: str, options: Options) -> AsyncIterator[ProcessLink]:
    (ours, theirs), (giving, taking) = socket.socketpair(), socket.socketpair()
    giving.setblocking(False)
    with giving:
        with theirs, taking:
            fds = {"control_fd": theirs.fileno(), "sockets_fd": taking.fileno()}
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-Pm", module),
                msgspec.json.encode(msgspec.structs.replace(options, **fds)),
                pass_fds=list(fds.values()),
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
                process_group=0,  # in a session of its own, its niceness would count for nothing
            )
        reader, writer = await asyncio.open_connection(sock=ours)
        child = ProcessLink(reader, writer, giving)
        try:
            yield child
        finally:
            writer.close()  # which is what ends the process
            try:
                await in_time(process.wait(), 0 if child.hung else _STOP_S)
            except TimeoutError:
                with contextlib.suppress(ProcessLookupError):
                    process.kill()
                await process.wait()  # for its ports
