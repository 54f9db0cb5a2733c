"""The simulated phone as someone whom a gateway rings."""

import asyncio
import contextlib
import socket
import time

import numpy as np

from tests.support.speech import pause, prompt
from trunkline.common.network import Address, listen
from trunkline.common.tasks import background, in_time
from trunkline.gateway.sip.network.transport import SipTransport, Sockets
from trunkline.gateway.sip.profile import Profile
from trunkline.media.rtp import dtmf, ports, rtp_packet
from trunkline.settings.telephony import SipSettings
from trunkline.sim.phones.impairments import CLEAN
from trunkline.sim.phones.sip_phone import SipPhone
from trunkline.sim.phones.timed_audio import stretches


def prompts(*parts):
    """Asterisk's prompts by name, and pauses in seconds."""
    return np.concatenate([prompt(p) if isinstance(p, str) else pause(p) for p in parts])


def sounds(phone, quiet_s=0.8):
    return stretches(phone.heard, quiet_s)


async def hung_up_on(phone):
    await in_time(phone.next_reply(wait_s=30, quiet_s=30), 60)
    assert phone.ended


class _KeyedPhone(SipPhone):
    """Notes the DTMF that it is sent."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.keys, self._reader = "", dtmf.DtmfEventReader()

    def receive(self):
        with contextlib.suppress(OSError):
            packet = rtp_packet.parse(self.socket.recv(2048, socket.MSG_PEEK))
            if packet and self.route and packet.payload_type in self.route.key_types:
                self.keys += "".join(self._reader.feed(packet))
        super().receive()


class Callee:
    def __init__(self, port=0):
        self._sockets = Sockets(SipSettings(listen=Address("127.0.0.1", port)))
        self.uri = f"sip:callee@{self._sockets.address}"

    @contextlib.asynccontextmanager
    async def answering(self, ring):
        """Awaits `ring`, and yields the phone once it has answered, with what `ring` gave."""
        transport, calls = SipTransport(self._sockets), asyncio.Queue()
        transport.agent.admit = lambda *_: Profile(codecs=("PCMU",))
        transport.agent.on_call, loop = calls.put_nowait, asyncio.get_running_loop()
        async with transport.running():
            rung = await ring
            session = await in_time(calls.get(), 30)
            with listen(Address("127.0.0.1", 0), socket.SOCK_DGRAM, "RTP", "") as sock:
                ports.stamp_arrivals(sock)
                phone = _KeyedPhone(session, sock, CLEAN, 0)
                loop.add_reader(sock, phone.receive)
                try:
                    phone.route = session.answer(sock.getsockname()[1])
                    phone.answered_s = time.monotonic()
                    async with background(phone.transmit()):
                        yield phone, rung
                finally:
                    loop.remove_reader(sock)
                    session.hang_up()
