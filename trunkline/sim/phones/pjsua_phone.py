"""The phone on pjsua2, an independent stack, which runs in a process of its own."""

import asyncio
import contextlib
import socket
import sys
import time
from asyncio.subprocess import DEVNULL
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import msgspec

from trunkline.common.network import Address, listen
from trunkline.common.tasks import background, first_of, in_time
from trunkline.gateway.sip.sessions.session import Ended
from trunkline.gateway.subprocesses import child
from trunkline.media.audio.pcm import FRAME_S, from_bytes
from trunkline.sim.phones import GAP_FRAMES, TONE_FRAMES, Phone
from trunkline.sim.phones.dialler import (
    ANSWER_S,
    ANYONE,
    CallerIdentity,
    CallFailedError,
    own_host,
    parse_target,
)
from trunkline.sim.phones.impairments import CLEAN, Impairments

_AHEAD = 3  # frames that wait in the other process
_BYE_S = 2


class PjsuaPhone(Phone):
    """A phone that commands `pjsua_process.py`, and trades audio with it."""

    def __init__(self, link: socket.socket, line: Impairments, seed: int) -> None:
        super().__init__(line, seed)
        self.answered, self.over, self._negotiated = (asyncio.Event() for _ in range(3))
        self._link, self.rtp_port = link, 0

    async def press(self, digits: str) -> None:
        self.spoke_from_s = time.monotonic()
        for digit in digits:
            self.tell("press", digit)
            self.spoke_until_s = time.monotonic() + TONE_FRAMES * FRAME_S
            await asyncio.sleep((TONE_FRAMES + GAP_FRAMES + 2) * FRAME_S)

    async def hold(self, held: bool) -> None:
        self._negotiated.clear()
        self.tell("hold", held)
        try:
            await in_time(first_of(self._negotiated.wait(), self.over.wait()), ANSWER_S)
        except TimeoutError:
            raise CallFailedError("The re-INVITE was not accepted.") from None

    def tell(self, *message: object) -> None:
        with contextlib.suppress(OSError):
            self._link.send(msgspec.msgpack.encode(message))

    async def run(self) -> None:
        with contextlib.suppress(ConnectionError):
            while data := await asyncio.get_running_loop().sock_recv(self._link, 4096):
                self._take(msgspec.msgpack.decode(data))
        self._take(["ended", "failed", "pjsua2 has stopped"])

    def _take(self, message: list[Any]) -> None:
        match message:
            case ["heard", at_s, pcm]:
                self.hear(at_s, from_bytes(pcm))
            case ["spoken", at_s]:
                self.tell("speak", self.next_frame(at_s + _AHEAD * FRAME_S).tobytes())
            case ["port", port]:
                self.rtp_port = port
            case ["negotiated"]:
                self._negotiated.set()
            case ["answered", call_id]:
                self.call_id = call_id
                self.answered.set()
            case ["referred", place]:
                self.refer(place)
            case ["ended", reason, detail]:
                self.end(Ended(reason, detail))
                self.over.set()


class _Relay:
    """Puts the line between pjsua2 and the far end.

    The offer names the outer socket. pjsua2 then sends to the inner one, where its RTP comes from.
    """

    def __init__(self, phone: PjsuaPhone, outer: socket.socket, inner: socket.socket) -> None:
        self._phone, self._outer, self._inner = phone, outer, inner
        self._far_end: Any = None

    async def inward(self) -> None:
        while True:
            data, self._far_end = await asyncio.get_running_loop().sock_recvfrom(self._outer, 2048)
            _send(self._inner, data, (self._inner.getsockname()[0], self._phone.rtp_port))

    async def outward(self) -> None:
        while True:
            self._pass_on(await asyncio.get_running_loop().sock_recv(self._inner, 2048))

    def _pass_on(self, data: bytes) -> None:
        if self._far_end:
            self._phone.over_the_line(lambda: _send(self._outer, data, self._far_end))


def _send(sock: socket.socket, data: bytes, address: Any) -> None:
    with contextlib.suppress(OSError):
        sock.sendto(data, address)


@contextlib.asynccontextmanager
async def dial(
    address: str, line: Impairments = CLEAN, seed: int = 0, identity: CallerIdentity = ANYONE
) -> AsyncIterator[PjsuaPhone]:
    uri, target = parse_target(address)
    host = await own_host(target)
    async with contextlib.AsyncExitStack() as stack:
        ours, theirs = map(stack.enter_context, socket.socketpair(type=socket.SOCK_SEQPACKET))
        ours.setblocking(False)
        phone, work, port = PjsuaPhone(ours, line, seed), [], 0
        if line.loss or line.jitter_s or line.reorder or line.duplicate:
            wanted = Address(host, 0), socket.SOCK_DGRAM, "RTP", "--target"
            outer, inner = (stack.enter_context(listen(*wanted)) for _ in range(2))
            relay, port = _Relay(phone, outer, inner), outer.getsockname()[1]
            work = [relay.inward, relay.outward]
        program = Path(__file__).with_name("pjsua_process.py")
        options: tuple[object, ...] = (
            theirs.fileno(),
            uri,
            target.transport,
            host,
            port,
            _AHEAD,
            identity.uri(host),
        )
        options += tuple(f"{name}:{value}" for name, value in identity.headers)
        command = [sys.executable, "-P", *map(str, (program, *options))]
        starting = child(command, DEVNULL, {}, pass_fds=[theirs.fileno()])
        process = await stack.enter_async_context(starting)
        theirs.close()
        async with background(phone.run(), *(each() for each in work)):
            try:
                with contextlib.suppress(TimeoutError):
                    await in_time(first_of(phone.answered.wait(), phone.over.wait()), ANSWER_S)
                if not phone.answered.is_set():
                    cause = phone.ended.detail if phone.ended else f"no answer in {ANSWER_S} s"
                    raise CallFailedError(f"The call to {uri} failed: {cause}.")
                yield phone
            finally:
                phone.end(Ended("local_hangup"))
                phone.tell("hang_up")
                with contextlib.suppress(TimeoutError):
                    await in_time(process.wait(), _BYE_S)
