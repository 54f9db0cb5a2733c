"""The far ends of the soak's calls: phones that behave, and a peer that writes its own SIP."""

import asyncio
import contextlib
import re
import socket
import uuid
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Mapping

from servers import HOST, until

from trunkline.common.network import Address, listen
from trunkline.common.tasks import background, in_time
from trunkline.gateway.sip.network.transport import SipTransport, Sockets
from trunkline.gateway.sip.sessions.inbound import Inbound
from trunkline.media.audio.g711 import FRAME
from trunkline.media.rtp import dtmf, ports, rtp_packet
from trunkline.settings.telephony import SipSettings
from trunkline.sim.bench.load_generator import LoadGenerator, RtpCaller
from trunkline.sim.bench.scripted_caller import Script
from trunkline.sim.phones.dialler import Dialler, Handset, parse_target

_ECHOED = re.compile(rb"^(?:Via|From|Call-ID|CSeq): .*\n", re.M)
_PRESS_TICKS, _KEY_TICKS = 4, 9


def udp_socket(host: str = HOST) -> socket.socket:
    sock = listen(Address(host, 0), socket.SOCK_DGRAM, "a phone", "")
    ports.stamp_arrivals(sock)
    return sock


async def when(check: Callable[[], object], what: str) -> None:
    async def look() -> object:
        return check()

    await until(look, what)


class Phone(RtpCaller):
    def __init__(self, session: Handset, sock: socket.socket, script: Script) -> None:
        super().__init__(sock, script, sock.getsockname()[1])
        self.session, session.listener = session, self.signal
        session.on_refer = lambda place: None
        self.talks = True
        self._presses: deque[tuple[str, int]] = deque()  # a key at each of its ticks
        self._pressed_at = 0

    def press(self, keys: str) -> None:
        self._presses += ((key, tick) for key in keys for tick in range(_KEY_TICKS))

    def send(self, now_s: float) -> None:
        """One that does not talk sends its keys as events (RFC 4733), and otherwise silence."""
        if self.talks or not (route := self._route):
            return super().send(now_s)
        key, tick = self._presses.popleft() if self._presses else ("", _KEY_TICKS)
        if tick < _PRESS_TICKS + 2 and route.send_key_type:
            self._pressed_at = self._pressed_at if tick else self._sender.timestamp
            length = min(tick + 1, _PRESS_TICKS) * FRAME
            event = dtmf.payload(key, length, end=tick + 1 >= _PRESS_TICKS)
            packet = self._sender.packet(route.send_key_type, event, self._pressed_at, not tick)
            self._sender.skip(FRAME)
        else:
            silence = self._script.silence[route.codec][0]
            packet = self._sender.audio(route.send_type, silence, FRAME)
        with contextlib.suppress(OSError):
            self._socket.sendto(packet, (route.host, route.port))
        return None

    async def answered(self) -> None:
        await in_time(self.settled.wait(), 30)
        if not self.scripted:
            raise ConnectionError(f"a call was {self.fault}")

    async def ended(self) -> None:
        await when(lambda: self.fault, "the gateway to end a call")


class Phones:
    """They also take calls: "rejects" refuses, "away" rings, and any other answers."""

    def __init__(self, transport: SipTransport, address: Address, script: Script) -> None:
        self.address, self.script, self.crowd = address, script, LoadGenerator()
        self._transport = transport
        self._taken: asyncio.Queue[Inbound] = asyncio.Queue(1000)
        transport.agent.on_call = self._taken.put_nowait

    @contextlib.contextmanager
    def dial(self, gateway: Address, number: str = "talks", rtp: bool = True) -> Iterator[Phone]:
        session = Dialler(self._transport, *parse_target(f"sip:{number}@{gateway}"), HOST).call()
        with udp_socket() as sock:
            phone = Phone(session, sock, self.script)
            with self._on_the_clock(phone) if rtp else contextlib.nullcontext():
                session.start(sock.getsockname()[1])
                try:
                    yield phone
                finally:
                    session.hang_up()

    async def take_calls(self) -> None:
        async with asyncio.TaskGroup() as group:
            while True:
                session = await self._taken.get()
                if session.dialled.user == "rejects":
                    session.refuse(403)
                elif session.dialled.user == "away":
                    session.ring()
                else:
                    group.create_task(self._answer(session))

    async def _answer(self, session: Inbound) -> None:
        with udp_socket() as sock, self._on_the_clock(RtpCaller(sock, self.script, 0)) as member:
            session.listener = member.signal
            session.answer(sock.getsockname()[1])
            await when(lambda: session.ended, "the gateway to end its own call")

    @contextlib.contextmanager
    def _on_the_clock(self, member: RtpCaller) -> Iterator[RtpCaller]:
        self.crowd.callers.append(member)
        try:
            yield member
        finally:
            self.crowd.callers.remove(member)


@contextlib.asynccontextmanager
async def phones_for(script: Script) -> AsyncIterator[Phones]:
    sockets = Sockets(SipSettings(listen=Address(HOST, 0)))
    phones = Phones(transport := SipTransport(sockets), sockets.address, script)
    async with transport.running(), background(phones.crowd.run(), phones.take_calls()):
        yield phones


async def be_busy(sock: socket.socket) -> None:
    """Our own stack has no way to say so."""
    while True:
        data, source = await asyncio.get_running_loop().sock_recvfrom(sock, 4096)
        if data.startswith(b"INVITE"):
            rest = b"To: <sip:busy@soak.invalid>;tag=busy\r\nContent-Length: 0\r\n\r\n"
            lines = [b"SIP/2.0 486 Busy Here\r\n", *_ECHOED.findall(data), rest]
            sock.sendto(b"".join(lines), source)


class Peer:
    """One call of a phone that answers no request, and sends only what it is told to."""

    def __init__(self, sock: socket.socket, gateway: Address) -> None:
        self._socket, self._gateway, self._own = sock, gateway, Address.of(sock.getsockname())
        self._id, self._to = uuid.uuid4().hex, f"<sip:talks@{gateway}>"

    def sdp(self, codec: str = "0 PCMU/8000") -> str:
        place = f"IN IP4 {self._own.host}"
        lines = ["v=0", f"o=- 1 1 {place}", "s=-", f"c={place}", "t=0 0"]
        lines += [f"m=audio {self._own.port} RTP/AVP {codec.split()[0]}", f"a=rtpmap:{codec}", ""]
        return "\r\n".join(lines)

    def send(self, method: str, body: str = "", headers: Mapping[str, str] = {}) -> None:
        lines = [
            f"{method} sip:talks@{self._gateway} SIP/2.0",
            f"Via: SIP/2.0/UDP {self._own};branch=z9hG4bK{self._id}{'2' * (method == 'ACK')}",
            f"From: <sip:peer@{self._own}>;tag=peer",
            f"To: {self._to}",
            f"Call-ID: {self._id}",
            f"CSeq: 1 {method}",
            f"Contact: <sip:peer@{self._own}>",
            "Max-Forwards: 70",
            *(f"{name}: {value}" for name, value in headers.items()),
            *["Content-Type: application/sdp"] * bool(body),
            f"Content-Length: {len(body)}",
        ]
        self._socket.sendto("\r\n".join([*lines, "", body]).encode(), self._gateway)

    async def expect(self, start: str) -> str:
        """Waits for a message that starts so. Once answered, it echoes the RTP meanwhile."""
        async with asyncio.timeout(60):
            while True:
                data, source = await asyncio.get_running_loop().sock_recvfrom(self._socket, 4096)
                if rtp_packet.parse(data):
                    self._socket.sendto(data, source)
                elif (text := data.decode(errors="replace")).startswith(start):
                    self._to = re.findall(r"^To: (.*)\r", text, re.M)[0]
                    return text
