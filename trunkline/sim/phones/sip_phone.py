"""The phone on our own SIP stack, with G.711 and no jitter buffer."""

import asyncio
import contextlib
import itertools
import socket
import time
from collections import deque
from collections.abc import AsyncIterator

from sipmessage import Response

from trunkline.common.tasks import background, in_time
from trunkline.gateway.sip.sessions.session import Connected, Ended, Event
from trunkline.media.audio.g711 import FRAME, LAWS
from trunkline.media.clock import FrameClock
from trunkline.media.control import Route
from trunkline.media.rtp import dtmf, ports, rtp_packet
from trunkline.sim.phones import GAP_FRAMES, TONE_FRAMES, Phone
from trunkline.sim.phones.dialler import ANSWER_S, CallFailedError, Handset, dialler
from trunkline.sim.phones.impairments import CLEAN, Impairments

_END_COPIES = 3


class SipPhone(Phone):
    """A phone that sends its own RTP, and keeps each packet that it receives."""

    def __init__(self, session: Handset, sock: socket.socket, line: Impairments, seed: int) -> None:
        super().__init__(line, seed)
        self.session, self._socket = session, sock
        self.route: Route | None = None
        self._sender, self._dtmf_timestamp = rtp_packet.RtpSender(), 0
        self._presses: deque[tuple[str, int]] = deque()  # with the tick of each
        session.listener, session.on_refer = self._signal, self.refer

    async def press(self, digits: str) -> None:
        """Sends DTMF as RFC 4733 events if the far end takes them, and else as tones."""
        self._presses.extend(itertools.product(digits, range(TONE_FRAMES + GAP_FRAMES)))
        await super().press(digits)

    async def hold(self, held: bool) -> None:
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
            data, _, unix_s = ports.receive(self._socket)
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
                self._socket.sendto(packet, (route.host, route.port))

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
async def dial(address: str, line: Impairments = CLEAN, seed: int = 0) -> AsyncIterator[SipPhone]:
    """Yields the phone once the call is answered, and hangs up after the block."""
    loop = asyncio.get_running_loop()
    async with dialler(address) as sip:
        with sip.rtp_socket() as sock:
            phone = SipPhone(session := sip.call(), sock, line, seed)
            loop.add_reader(sock, phone.receive)
            try:
                session.start(sock.getsockname()[1])
                with contextlib.suppress(TimeoutError):
                    await in_time(phone.settled.wait(), ANSWER_S)
                if phone.route is None:
                    cause = phone.ended.detail if phone.ended else f"no answer in {ANSWER_S} s"
                    hint = "" if session.ringing or phone.ended else " Is a server running there?"
                    raise CallFailedError(f"The call to {sip.uri} failed: {cause}.{hint}")
                async with background(phone.transmit()):
                    yield phone
            finally:
                loop.remove_reader(sock)
                session.hang_up()
