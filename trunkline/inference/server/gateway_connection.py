"""One gateway's socket at the worker: handshake, leases, and checks on each request."""

import asyncio
import contextlib
import logging

import msgspec
from fastapi import WebSocket, WebSocketDisconnect

from trunkline.common.tasks import background, in_time
from trunkline.contracts import wire
from trunkline.inference.duplex.interfaces import DuplexCall
from trunkline.inference.gpu.devices import memory_mb
from trunkline.inference.scheduling.voice_loop import Request
from trunkline.inference.server.services import WorkerServices

log = logging.getLogger(__name__)

_HELLO_TIMEOUT_S = _WRITE_S = 10
_MAX_UNSENT_FRAMES = 4096
_PROTOCOL_ERROR = 1002


class _RefusedError(Exception):
    pass


class GatewayConnection:
    """Serves one gateway, and frees its leases when it goes."""

    def __init__(self, socket: WebSocket, services: WorkerServices) -> None:
        self._socket = socket
        self._services = services
        self._loop = asyncio.get_running_loop()
        self._frames: asyncio.Queue[bytes] = asyncio.Queue()
        self._unheard_s = 0.0
        self._calls: dict[int, tuple[DuplexCall, asyncio.Task[None]]] = {}  # by stream

    async def run(self) -> None:
        await self._socket.accept()
        self._services.gateways += 1
        try:
            await self._shake_hands()
            async with background(self._write(), self._beat()) as self._group:
                while True:
                    self._dispatch(await self._read())
                    self._unheard_s = 0.0
        except WebSocketDisconnect:
            pass
        except _RefusedError as error:
            log.warning("Closing a gateway's connection: %s", error)
            with contextlib.suppress(WebSocketDisconnect, RuntimeError, TimeoutError):
                reason = ascii(str(error))[1:-1][:120]
                await in_time(self._socket.close(_PROTOCOL_ERROR, reason), 1)
        finally:
            self._services.gateways -= 1
            self._dispatch([wire.Release(n) for owner, n in self._services.leases if owner is self])

    async def _shake_hands(self) -> None:
        try:
            messages = await in_time(self._read(), _HELLO_TIMEOUT_S)
        except TimeoutError:
            raise _RefusedError("no hello") from None
        if messages != [wire.Hello(wire.VERSION)]:
            raise _RefusedError(f"this worker expects a hello with wire version {wire.VERSION}")
        await self._socket.send_bytes(wire.encode([self._services.welcome]))

    async def _read(self) -> list[wire.ToWorker]:
        event = await self._socket.receive()
        if event["type"] == "websocket.disconnect":
            raise WebSocketDisconnect
        try:
            return wire.decode_for_worker(event.get("bytes") or b"")
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise _RefusedError(f"bad frame: {error}") from None

    async def _write(self) -> None:
        while self._frames.qsize() < _MAX_UNSENT_FRAMES:
            frame = await self._frames.get()
            try:
                await in_time(self._socket.send_bytes(frame), _WRITE_S)
            except TimeoutError:
                break
            except RuntimeError:  # Starlette's word for a socket that has been closed
                raise WebSocketDisconnect from None
        raise _RefusedError("the gateway has stopped reading")

    async def _beat(self) -> None:
        """Sends heartbeats, and counts silence in them, so that no pause of ours counts."""
        services = self._services
        while self._unheard_s < wire.LEASE_S:
            if not services.hung():
                others = sum(n for (owner, _), n in services.leases.items() if owner is not self)
                beat = wire.Heartbeat(
                    services.state,
                    others,
                    *memory_mb(),
                    services.duplex_room,
                    services.slow,
                    services.room.calls,
                    services.voice_loop.bad_audio,
                    services.problem,
                )
                self._frames.put_nowait(wire.encode([beat]))
            await asyncio.sleep(wire.HEARTBEAT_S)
            self._unheard_s += wire.HEARTBEAT_S
        raise _RefusedError("the gateway has gone silent, and its leases have expired")

    def _send(self, frame: bytes) -> None:
        self._loop.call_soon_threadsafe(self._frames.put_nowait, frame)

    def _dispatch(self, messages: list[wire.ToWorker]) -> None:
        services = self._services
        requests: list[Request] = []
        answers: list[wire.ToGateway] = []
        for message in messages:
            match message:
                case wire.Playout():
                    requests.append(message)
                case wire.Audio() | wire.ToolResult() | wire.Heard() | wire.CallerTurn():
                    with contextlib.suppress(KeyError, asyncio.QueueFull):
                        self._calls[message.stream][0].inbox.put_nowait(message)
                case wire.Lease(lease, duplex):
                    grant = services.grant_duplex if duplex else services.grant
                    answers.append(wire.Leased(lease, grant(self, lease)))
                case wire.Release() | wire.Cancel():
                    if isinstance(message, wire.Release):
                        services.leases.pop((self, message.lease), None)
                        services.duplex_leases.discard((self, message.lease))
                    self._end_calls(message)
                    if services.recognizer_loop:
                        services.recognizer_loop.withdraw(self._send, message)
                    requests.append(message)
                case wire.Speak() | wire.Transcribe() | wire.Converse():
                    if reason := self._objection(message):
                        answers.append(wire.Failed(message.stream, reason))
                    elif isinstance(message, wire.Speak):
                        requests.append(message)
                    elif isinstance(message, wire.Converse):
                        self._converse(message)
                    elif services.recognizer_loop:
                        services.recognizer_loop.submit(self._send, message)
        if requests:
            services.voice_loop.submit(self._send, requests)
        if answers:
            self._frames.put_nowait(wire.encode(answers))

    def _converse(self, request: wire.Converse) -> None:
        assert self._services.duplex
        call = DuplexCall(request, lambda event: self._frames.put_nowait(wire.encode([event])))
        task = self._group.create_task(self._services.duplex.converse(call))
        task.add_done_callback(lambda _: self._calls.pop(request.stream, None))
        self._calls[request.stream] = call, task

    def _end_calls(self, order: wire.Cancel | wire.Release) -> None:
        for call, task in self._calls.values():
            meant = wire.Cancel(call.stream), wire.Release(call.request.lease)
            if order in meant and not task.cancelling():
                task.cancel()

    def _objection(self, message: wire.StreamRequest) -> str | None:
        if (self, message.lease) not in self._services.leases:
            return "no such lease"
        match message:
            case wire.Converse() if (self, message.lease) not in self._services.duplex_leases:
                return "the lease is not for a duplex model"
            case wire.Speak() if "speak" not in self._services.welcome.capabilities:
                return "this worker has no voice"
            case wire.Speak() if not self._services.welcome.has_speaker(message.speaker):
                return f"this worker has no voice {message.speaker!r}"
            case wire.Speak() if not self._services.welcome.speaks(message.language):
                return f"this worker's voice does not speak {message.language!r}"
            case wire.Speak() | wire.Converse() if message.rate_hz not in wire.RATES_HZ:
                return f"rate_hz must be one of {wire.RATES_HZ}"
            case wire.Transcribe() if self._services.recognizer_loop is None:
                return "this worker has no recogniser"
            case wire.Transcribe(pcm=pcm):
                if len(pcm) % 2 or len(pcm) > 2 * wire.RECOGNIZER_RATE_HZ * wire.MAX_UTTERANCE_S:
                    return f"audio must be whole 16-bit samples, {wire.MAX_UTTERANCE_S} s at most"
        return None
