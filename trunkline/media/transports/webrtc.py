"""WebRTC: aiortc's ICE, DTLS and SCTP around one of our own channels.

Its peer connection is not used. That would decode in a thread for each call, through a jitter
buffer without PLC, and it has no DTMF.
"""

import asyncio
import contextlib
import logging
import socket
import time
from collections import deque
from collections.abc import Sequence

from aiortc import RTCCertificate, RTCDataChannel, RTCDtlsTransport, RTCSctpTransport

from trunkline.common.network import Address
from trunkline.common.tasks import first_of, in_time
from trunkline.media import control
from trunkline.media.channel import Channel
from trunkline.media.transports import MediaTransport, jsep
from trunkline.media.transports.ice import Ice

log = logging.getLogger(__name__)

CONNECT_S = 8
_GONE_S = 7  # a browser sends audio even when it is muted
_LAST_WORDS_S = 1
_MAX_UNSENT_TEXT = 2**20
_LABEL = "transcript"


class _Dtls(RTCDtlsTransport):
    """aiortc's DTLS transport, changed to hand decrypted packets straight to a channel."""

    channel: Channel
    heard_s = 0.0

    async def _handle_rtp_data(self, data: bytes, arrival_time_ms: int = 0) -> None:
        self.heard_s = time.monotonic()
        if self.channel.route:
            self.channel.receive(data, control.NOWHERE, time.time())

    _handle_rtcp_data = _handle_rtp_data


class WebRtcTransport(MediaTransport):
    """Carries a browser's call, and its transcript on a data channel."""

    def __init__(
        self,
        channel: Channel,
        offer: jsep.Offer,
        sockets: Sequence[socket.socket],
        order: control.WebRtc,
    ) -> None:
        super().__init__(channel)
        self._offer = offer
        self._ice = Ice(sockets, order.advertise, order.servers)
        self._dtls = _Dtls(self._ice, [RTCCertificate.generateCertificate()])  # type: ignore[arg-type]
        self._dtls.channel = channel
        self._dtls._set_role("server" if offer.dtls.role == "client" else "client")
        self._packets: asyncio.Queue[bytes] = asyncio.Queue(16)
        self._texts: deque[str] = deque(maxlen=256)  # until the data channel is open
        self._data: RTCDataChannel | None = None
        self._closed = asyncio.Event()

    def send(self, route: control.Route) -> None:
        for packet in (self.channel.outbound(route), self.channel.outbound_rtcp(time.time())):
            if packet and not self._packets.full():
                self._packets.put_nowait(packet)

    def tell(self, text: str) -> None:
        if not self._data:
            self._texts.append(text)
        elif self._data.readyState == "open" and self._data.bufferedAmount < _MAX_UNSENT_TEXT:
            with contextlib.suppress(ValueError):  # it is longer than the peer takes
                self._data.send(text)

    def close(self) -> None:
        self._closed.set()

    async def run(self) -> None:
        """Runs the connection a little longer than the call, so the browser learns why it ended."""
        sctp = RTCSctpTransport(self._dtls, jsep.SCTP_PORT)
        sctp.on("datachannel", self._opened)
        try:
            await first_of(self._serve(sctp), self._closed.wait())
            if self._data and self._dtls.state == "connected":
                await self._closed.wait()
                with contextlib.suppress(TimeoutError):
                    await in_time(self._until_closed(), _LAST_WORDS_S)
        except Exception:  # one peer must not end every call
            log.exception("A WebRTC connection failed")
            self._break("error")
        finally:
            for stop in (sctp.stop, self._dtls.stop, self._ice.close):
                try:
                    await stop()
                except Exception as error:  # such as a goodbye on DTLS that the peer has broken
                    log.warning("A WebRTC connection did not close cleanly: %r", error)

    async def _serve(self, sctp: RTCSctpTransport) -> None:
        await self._answer()
        tried = ", ".join(str(Address(c.host, c.port)) for c in self._ice.local_candidates)
        connected = False
        with contextlib.suppress(TimeoutError, ConnectionError):
            async with asyncio.timeout(CONNECT_S):
                await self._ice.connect()
                connected = True
                await self._dtls.start(self._offer.dtls)
        if not connected:
            causes = [f"no UDP got through to {tried} in {CONNECT_S} s", *self._ice.problems]
            return self._break("ice_failed", "; ".join(causes))
        if self._dtls.state != "connected":
            return self._break("dtls_failed", "the encryption handshake did not complete")
        if data := self._offer.data:
            await sctp.start(data.sctpCapabilities, data.sctp_port or jsep.SCTP_PORT)
        self._dtls.heard_s = time.monotonic()
        self.channel.reports.append(control.Reached(self._offer.route, self._path()))
        with contextlib.suppress(ConnectionError):
            await first_of(self._send_packets(), self._until_closed(), self._until_silent())
        return self._break("caller_hangup")

    async def _answer(self) -> None:
        ice, theirs = self._ice, self._offer.transport
        assert theirs.ice
        ice.remote_username, ice.remote_password = theirs.ice.usernameFragment, theirs.ice.password
        await ice.gather_candidates()
        await ice.add_offered(theirs.ice_candidates)
        lines = [f"a=ice-ufrag:{ice.local_username}", f"a=ice-pwd:{ice.local_password}"]
        prints = self._dtls.getLocalParameters().fingerprints
        lines += [f"a=fingerprint:{each.algorithm} {each.value}" for each in prints[:1]]
        lines += [f"a=setup:{'passive' if self._offer.dtls.role == 'client' else 'active'}"]
        lines += [f"a=candidate:{candidate.to_sdp()}" for candidate in ice.local_candidates]
        ssrc = self.channel.transmitter.sender.ssrc
        answer = jsep.write_answer(self._offer, [*lines, "a=end-of-candidates"], ssrc)
        self.channel.reports.append(control.Opened(answer=answer))

    def _path(self) -> str:
        pair = next(pair for pair in self._ice.get_statistics() if pair.selected)
        ends = pair.local_candidate.type, pair.remote_candidate.type
        return "relay" if "relay" in ends else "direct"

    def _opened(self, data: RTCDataChannel) -> None:
        if data.label == _LABEL and not self._data:
            self._data = data
            while self._texts:
                self.tell(self._texts.popleft())

    async def _send_packets(self) -> None:
        while True:
            await self._dtls._send_rtp(await self._packets.get())

    async def _until_closed(self) -> None:
        while self._dtls.state == "connected":
            await asyncio.sleep(0.05)

    async def _until_silent(self) -> None:
        while (left_s := self._dtls.heard_s + _GONE_S - time.monotonic()) > 0:
            await asyncio.sleep(left_s)
        self._break("connection_lost", f"nothing came from the browser for {_GONE_S} s")

    def _break(self, reason: str, detail: str = "") -> None:
        self.channel.reports.append(control.Broken(reason, detail))
