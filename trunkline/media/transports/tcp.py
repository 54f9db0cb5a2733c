"""What Twilio's and AudioSocket's transports share."""

import contextlib
import selectors
import socket

from trunkline.media import control
from trunkline.media.channel import Channel
from trunkline.media.events import DTMF_DIGITS
from trunkline.media.rtp import rtp_packet
from trunkline.media.transports import MediaTransport

_MAX_READ = 2**15  # in one tick
_MAX_FRAMES = 512  # in one read. A backlog of real audio has 200 at most.
_MAX_UNSENT = 2**18
_KERNEL_BUFFER = 2**16


class TcpTransport(MediaTransport):
    """The base of transports whose audio has no RTP headers, on a non-blocking TCP socket."""

    def __init__(
        self, channel: Channel, sock: socket.socket, selector: selectors.BaseSelector
    ) -> None:
        super().__init__(channel)
        self._socket, self._selector = sock, selector
        self._unsent = bytearray()
        self._sequence = self._timestamp = 0
        self._over = False
        sock.setblocking(False)
        with contextlib.suppress(OSError):
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _KERNEL_BUFFER)
        selector.register(sock, selectors.EVENT_READ, self._read)
        channel.reports.append(control.Opened())

    def feed(self, data: bytes) -> None:
        raise NotImplementedError

    def close(self) -> None:
        self._end("")
        with contextlib.suppress(OSError):  # unread bytes would make the close a reset
            self._socket.shutdown(socket.SHUT_WR)
            self._socket.recv(_MAX_UNSENT)
        self._socket.close()

    def _flooded(self, frames: int) -> bool:
        """Ends the call if one read has so many frames that they would hold up the tick."""
        if frames > _MAX_FRAMES:
            self._end("connection_lost", "the far end sent a flood of messages")
        return frames > _MAX_FRAMES

    def _receive_audio(self, payload: bytes, width: int) -> None:
        """Feeds the jitter buffer, since TCP keeps the order of audio but not its pace."""
        for start in range(0, len(payload), 160 * width):
            part = payload[start : start + 160 * width]
            self.channel.take(rtp_packet.Packet(0, self._sequence, self._timestamp, 0, part))
            self._sequence = (self._sequence + 1) & 0xFFFF
            self._timestamp = (self._timestamp + len(part) // width) & 0xFFFFFFFF

    def _receive_dtmf(self, digit: str) -> None:
        if len(digit := digit.upper()) == 1 and digit in DTMF_DIGITS:
            self.channel.receive_dtmf(digit, "signal")

    def _payload(self, route: control.Route) -> bytes:
        return (self.channel.outbound(route) or b"")[rtp_packet.HEADER_BYTES :]

    def _write(self, data: bytes) -> None:
        self._unsent += data
        try:
            if self._unsent:
                del self._unsent[: self._socket.send(self._unsent)]
        except BlockingIOError:
            if len(self._unsent) > _MAX_UNSENT:
                self._end("connection_lost", "the far end has stopped reading")
        except OSError:
            self._unsent.clear()
            self._read()  # it may have said goodbye
            self._lost()

    def _read(self) -> None:
        if self._over:
            return
        try:
            data = self._socket.recv(_MAX_READ)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if data:
            self.feed(data)
        else:
            self._lost()

    def _lost(self) -> None:
        self._end("connection_lost", "the socket was closed")

    def _end(self, reason: str, detail: str = "") -> None:
        if not self._over:
            self._over = True
            self._selector.unregister(self._socket)
            if reason:
                self.channel.reports.append(control.Broken(reason, detail))
