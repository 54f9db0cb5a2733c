"""What the wires on TCP share: a socket that is never waited for, and audio without headers."""

import contextlib
import selectors
import socket

from trunkline.media import control
from trunkline.media.channel import Channel
from trunkline.media.rtp import rtp_packet
from trunkline.media.transports import MediaTransport

_MAX_READ = 2**15  # in one tick
_MAX_FRAMES = 512  # in one read. A backlog of real audio has 200 at most.
_MAX_UNSENT = 2**18
_KERNEL_BUFFER = 2**16


class TcpTransport(MediaTransport):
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
        """Thousands of tiny frames would take longer than the tick, which all calls share."""
        if frames > _MAX_FRAMES:
            self._end("connection_lost", "the far end sent a flood of messages")
        return frames > _MAX_FRAMES

    def _hear(self, payload: bytes, width: int) -> None:
        """TCP keeps the order but not the pace, so this too goes through the jitter buffer."""
        for start in range(0, len(payload), 160 * width):
            part = payload[start : start + 160 * width]
            self.channel.take(rtp_packet.Packet(0, self._sequence, self._timestamp, 0, part))
            self._sequence = (self._sequence + 1) & 0xFFFF
            self._timestamp = (self._timestamp + len(part) // width) & 0xFFFFFFFF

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
