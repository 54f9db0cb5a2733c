"""The phone on our own SIP stack, with G.711 and no jitter buffer."""

import asyncio
import contextlib
import itertools
import socket
import time
from collections import deque
from collections.abc import AsyncIterator, Callable

from sipmessage import Response

from trunkline.common.tasks import background, in_time
from trunkline.gateway.sip.sessions.session import Connected, Ended, Event, Session
from trunkline.media.audio.g711 import FRAME, LAWS
from trunkline.media.clock import FrameClock
from trunkline.media.control import Route
from trunkline.media.rtp import dtmf, ports, rtp_packet
from trunkline.sim.phones import GAP_FRAMES, TONE_FRAMES, Phone
from trunkline.sim.phones.dialler import (
    ANSWER_S,
    ANYONE,
    CallerIdentity,
    CallFailedError,
    Handset,
    dialler,
)
from trunkline.sim.phones.impairments import CLEAN, Impairments

_END_COPIES = 3


class SipPhone(Phone):
    """A phone that sends its own RTP, and keeps each packet that it receives."""

    def __init__(self, session: Session, sock: socket.socket, line: Impairments, seed: int) -> None:
        super().__init__(line, seed)
        self.session, self.socket = session, sock
        self.route: Route | None = None
        self._sender, self._dtmf_timestamp = rtp_packet.RtpSender(), 0
        self._presses: deque[tuple[str, int]] = deque()  # with the tick of each
        session.listener, self.call_id = self._signal, session.dialog.call_id
        if isinstance(session, Handset):
            session.on_refer = self.refer

    async def press(self, digits: str) -> None:
        """Sends DTMF as RFC 4733 events if the far end takes them, and else as tones."""
        self._presses.extend(itertools.product(digits, range(TONE_FRAMES + GAP_FRAMES)))
        await super().press(digits)

    async def hold(self, held: bool) -> None:
        if not isinstance(self.session, Handset):
            raise CallFailedError("A phone that has answered cannot hold.")
        answer: asyncio.Future[Response] = asyncio.get_running_loop().create_future()
        self.session.hold(held, answer.set_result)
        try:
            response = await in_time(asyncio.shield(answer), ANSWER_S)
        except TimeoutError:
            raise CallFailedError(f"The re-INVITE had no answer in {ANSWER_S} s.") from None
        if response.code >= 300:
            raise CallFailedError(f"The re-INVITE got {response.code} {response.phrase}.")

    def receive(self) -> None:
        with contextlib.suppress(OSError):
            data, _, unix_s = ports.receive(self.socket)
            packet, route = rtp_packet.parse(data), self.route
            if packet and route and (codec := route.audio_types.get(packet.payload_type)):
                at_s = unix_s - time.time() + time.monotonic()
                self.hear(at_s, LAWS[codec].decode(packet.payload), packet)

    async def transmit(self) -> None:
        clock = FrameClock(time.monotonic(), self.line.frame_s)
        while not self.ended:
            if route := self.route:
                self._send(self._next_packet(route), route)
            await asyncio.sleep(clock.wait_s(time.monotonic()))

    def _send(self, packet: bytes, route: Route) -> None:
        def send() -> None:
            with contextlib.suppress(OSError):
                self.socket.sendto(packet, (route.host, route.port))

        if route.sending:
            self.over_the_line(send)

    def _next_packet(self, route: Route) -> bytes:
        frame, sender = self.next_frame(time.monotonic()), self._sender
        digit, tick = self._presses.popleft() if self._presses else ("", 0)
        if not digit or route.send_key_type is None or tick >= TONE_FRAMES - 1 + _END_COPIES:
            return sender.audio(route.send_type, LAWS[route.codec].encode(frame), FRAME)
        if not tick:
            self._dtmf_timestamp = sender.timestamp
        sender.skip(FRAME)
        payload = dtmf.payload(digit, min(tick + 1, TONE_FRAMES) * FRAME, tick + 1 >= TONE_FRAMES)
        return sender.packet(route.send_key_type, payload, self._dtmf_timestamp, not tick)

    def _signal(self, event: Event) -> None:
        if isinstance(event, Ended):
            self.end(event)
        elif isinstance(event, Connected) and not event.route.early:
            self.route = event.route
            self.settled.set()


@contextlib.asynccontextmanager
async def dial(
    address: str, line: Impairments = CLEAN, seed: int = 0, identity: CallerIdentity = ANYONE
) -> AsyncIterator[SipPhone]:
    """Yields the phone once the call is answered, and hangs up after the block."""
    async with dialler(address) as sip:
        with sip.rtp_socket() as sock:
            phone = SipPhone(session := sip.call(identity), sock, line, seed)
            async with connected(phone, session.start, sip.uri):
                yield phone


@contextlib.asynccontextmanager
async def connected(
    phone: SipPhone, start: Callable[[int], object], uri: str
) -> AsyncIterator[None]:
    """Holds a call for the block. `start` takes the RTP port, and dials or answers."""
    loop, session = asyncio.get_running_loop(), phone.session
    loop.add_reader(phone.socket, phone.receive)
    try:
        start(phone.socket.getsockname()[1])
        with contextlib.suppress(TimeoutError):
            await in_time(phone.settled.wait(), ANSWER_S)
        if phone.route is None:
            cause = phone.ended.detail if phone.ended else f"no answer in {ANSWER_S} s"
            unheard = isinstance(session, Handset) and not (session.ringing or phone.ended)
            hint = " Is a server running there?" if unheard else ""
            raise CallFailedError(f"The call to {uri} failed: {cause}.{hint}")
        async with background(phone.transmit()):
            yield
    finally:
        loop.remove_reader(phone.socket)
        session.hang_up()
