"""The gateway's side of its socket to one worker."""

import asyncio
import contextlib
import itertools
import ssl
from collections.abc import AsyncIterator, Iterator
from typing import Literal

import msgspec
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.frames import CloseCode

from trunkline.common.errors import TrunklineError
from trunkline.common.tasks import background, in_time
from trunkline.contracts import wire
from trunkline.gateway.workers.cushion import Cushion
from trunkline.gateway.workers.needs import Speakers

Inbox = asyncio.Queue[wire.Leased | wire.StreamEvent | None]
"""None says that the wait is in vain. Its size is bounded by the credit that was given."""
Trouble = Literal["stopping", "quiet", "failing", "no_model", "lost"]

_HANDSHAKE_S = 10
_WATCH_S = 0.1
_RENEW_TICKS = 10


class WorkerLostError(TrunklineError):
    """The connection to a worker has ended, or could not be made."""

    def __init__(self, message: str, stopped: bool = False) -> None:
        super().__init__(message)
        self.stopped = stopped  # on purpose


class WorkerLink:
    """The connection to one worker, and what its heartbeats say of it."""

    def __init__(self, socket: ClientConnection, welcome: wire.Welcome) -> None:
        self.welcome = welcome
        self.trouble: Trouble | None = None
        self.troubled = asyncio.Event()
        self.leases = 0
        self.asking: set[Inbox] = set()  # for a lease
        self.heartbeat = wire.Heartbeat()
        self.cushion = Cushion()
        self._socket = socket
        self._ids = itertools.count(1)
        self._inboxes: dict[int, Inbox] = {}
        self._unsent: list[wire.ToWorker] = []
        self._has_unsent = asyncio.Event()
        self._unheard_s = 0.0

    @property
    def degraded(self) -> str | None:
        """Why its calls would be better off elsewhere. A slow one is better than none."""
        return self.trouble or ("slow" if self.heartbeat.slow else None)

    @property
    def problem(self) -> str:
        """What is wrong with it, in words."""
        if self.trouble == "quiet":
            return "Its heartbeats have stopped: a model may be stuck, or the network down."
        return self.heartbeat.problem

    @property
    def load(self) -> int:
        return self.heartbeat.other_load + self.leases

    @property
    def capacity(self) -> int:
        return self.heartbeat.capacity or self.welcome.capacity

    @property
    def room(self) -> int:
        return 0 if self.trouble else max(self.capacity - self.load, 0)

    def serves(self, role: str, speakers: Speakers = ()) -> bool:
        """Whether it can fill a role for a call that is spoken in these voices."""
        has_them = role != "speak" or all(map(self.welcome.has_speaker, speakers))
        return role in self.welcome.capabilities and has_them

    def send(self, message: wire.ToWorker) -> None:
        if self.trouble != "lost":
            self._unsent.append(message)
            self._has_unsent.set()

    @contextlib.contextmanager
    def inbox(self, waiting: set[Inbox]) -> Iterator[tuple[int, Inbox]]:
        """A new id, and the messages for it. Those that come after the block are dropped."""
        number = next(self._ids)
        inbox = self._inboxes[number] = Inbox()
        waiting.add(inbox)
        try:
            yield number, inbox
        finally:
            waiting.remove(inbox)
            del self._inboxes[number]

    def note(self, trouble: Trouble | None) -> None:
        self.trouble = trouble
        if self.degraded:
            self.troubled.set()
        else:
            self.troubled.clear()
        for inbox in self.asking if trouble else ():
            inbox.put_nowait(None)

    def take(self, messages: list[wire.ToGateway]) -> None:
        for message in messages:
            if isinstance(message, wire.Heartbeat):
                self.heartbeat, self._unheard_s = message, 0.0
                self.note(None if message.state == "ready" else message.state)
            elif not isinstance(message, wire.Welcome):
                number = message.lease if isinstance(message, wire.Leased) else message.stream
                if inbox := self._inboxes.get(number):
                    inbox.put_nowait(message)

    async def read(self) -> None:
        while True:
            self.take(await _receive(self._socket))

    async def write(self) -> None:
        while await self._has_unsent.wait():
            self._has_unsent.clear()
            messages, self._unsent = self._unsent, []
            for start in range(0, len(messages) or 1, 60):  # 60 whole utterances fit in one frame
                with _losing():
                    await self._socket.send(wire.encode(messages[start : start + 60]))

    async def watch(self) -> None:
        """Notices silence. It counts ticks, so a pause of our own is not held against the peer."""
        for tick in itertools.count():
            await asyncio.sleep(_WATCH_S)
            self._unheard_s += _WATCH_S
            if self._unheard_s > wire.DEAD_WORKER_S:
                raise WorkerLostError("The worker has stopped answering.")
            if self._unheard_s > wire.QUIET_WORKER_S:
                self.note("quiet")
            if tick % _RENEW_TICKS == 0:
                self._has_unsent.set()


@contextlib.asynccontextmanager
async def link_to(
    url: str, token: str | None = None, tls: ssl.SSLContext | None = None
) -> AsyncIterator[WorkerLink]:
    """Connects to a worker. Losing it ends the block with `WorkerLostError`."""
    with _losing():
        socket = await connect(
            url,
            additional_headers={"Authorization": f"Bearer {token}"} if token else None,
            ssl=(tls or True) if url.startswith("wss:") else None,
            compression=None,
            proxy=None,
            max_size=wire.MAX_FRAME_BYTES,
            ping_interval=None,
            close_timeout=1,
        )
    try:
        with _losing():
            await socket.send(wire.encode([wire.Hello(wire.VERSION)]))
            match await in_time(_receive(socket), _HANDSHAKE_S):
                case [wire.Welcome(version=wire.VERSION) as welcome]:
                    link = WorkerLink(socket, welcome)
                case _:
                    raise WorkerLostError(f"The worker does not speak wire version {wire.VERSION}.")
            # One whose model has hung still says welcome, but has no heartbeat.
            link.take(await in_time(_receive(socket), _HANDSHAKE_S))
        try:
            async with background(link.read(), link.write(), link.watch()):
                yield link
        finally:
            link.note("lost")
    finally:
        await socket.close()


async def _receive(socket: ClientConnection) -> list[wire.ToGateway]:
    with _losing():
        return wire.decode_for_gateway(await socket.recv(decode=False))


@contextlib.contextmanager
def _losing() -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise WorkerLostError("The worker has stopped answering.") from None
    except ssl.SSLCertVerificationError as error:
        raise WorkerLostError(
            f"The worker's certificate is refused: {error.verify_message.rstrip('.')}. It must be "
            "in date, name worker.advertise, and come from an authority in worker.tls_ca."
        ) from None
    except ConnectionClosed as closed:
        if closed.rcvd and closed.rcvd.code == CloseCode.SERVICE_RESTART:
            raise WorkerLostError("The worker was stopped.", stopped=True) from None
        raise WorkerLostError(f"The worker closed the connection: {closed}.") from None
    except (OSError, ValueError, WebSocketException, msgspec.DecodeError) as error:
        if isinstance(error, InvalidStatus) and error.response.status_code == 403:
            raise WorkerLostError(
                "The worker refuses us. Give both the same token, through worker.token_env."
            ) from None
        raise WorkerLostError(f"The connection to the worker failed: {error}.") from None
