"""Asterisk's AudioSocket: frames of a type, a length and a payload. It plays them as they come."""

import logging
import selectors
import socket
import struct

from trunkline.media import control
from trunkline.media.audio.g711 import RATE_HZ
from trunkline.media.audio.pcm import FRAME_S, from_bytes
from trunkline.media.audio.resample import FrameResampler
from trunkline.media.channel import Channel
from trunkline.media.transports.tcp import TcpTransport

log = logging.getLogger(__name__)

HEADER = struct.Struct("!BH")
HANG_UP, ID, DTMF, AUDIO, ERROR = 0x00, 0x01, 0x03, 0x10, 0xFF
_SLIN_HZ = (8000, 12_000, 16_000, 24_000, 32_000, 44_100, 48_000, 96_000, 192_000)
_RATES_HZ = dict(enumerate(_SLIN_HZ, AUDIO))  # by frame type


class AudioSocketTransport(TcpTransport):
    """Carries a call over AudioSocket. It sends at the sample rate that it receives."""

    def __init__(
        self, channel: Channel, sock: socket.socket, selector: selectors.BaseSelector
    ) -> None:
        super().__init__(channel, sock, selector)
        self._unread, self._audio = bytearray(), bytearray()
        self._kind, self._first = AUDIO, True
        self._down, self._up = FrameResampler(), FrameResampler()

    def send(self, route: control.Route) -> None:
        """Sends a frame, even of silence: Asterisk gives up after 2 s without one either way."""
        pcm = self._up.process(from_bytes(self._payload(route)), _RATES_HZ[self._kind])
        self._write(HEADER.pack(self._kind, pcm.nbytes) + pcm.tobytes())

    def feed(self, data: bytes) -> None:
        self._unread += data
        frames = 0
        while len(self._unread) >= HEADER.size and not (self._over or self._flooded(frames)):
            frames += 1
            kind, size = HEADER.unpack_from(self._unread)
            if len(self._unread) < (end := HEADER.size + size):
                break
            payload = bytes(self._unread[HEADER.size : end])
            del self._unread[:end]
            if kind in _RATES_HZ:
                self._receive_frame(kind, payload)
            elif kind == DTMF:
                self._receive_dtmf(payload.decode("latin-1"))
            elif kind == HANG_UP:
                self._end("caller_hangup")
            elif kind == ERROR:
                self._end("connection_lost", f"Asterisk reports the error {payload[:4].hex()}")

    def close(self) -> None:
        self._write(HEADER.pack(HANG_UP, 0))
        super().close()

    def _lost(self) -> None:
        self._end("caller_hangup")  # Asterisk just closes the socket

    def _receive_frame(self, kind: int, payload: bytes) -> None:
        size = 2 * round(FRAME_S * _RATES_HZ[kind])
        if self._first and len(payload) != size:  # later, a played file ends with a short frame
            log.warning(
                "AudioSocket: a frame has %d bytes, where 20 ms of linear audio has %d. "
                "If the call sounds like noise, add the option c(slin) to the dial string.",
                len(payload),
                size,
            )
        self._first = False
        if kind != self._kind:
            self._kind = kind
            self._audio.clear()
        self._audio += payload
        while len(self._audio) >= size:
            pcm = self._down.process(from_bytes(self._audio[:size]), RATE_HZ)
            self._receive_audio(pcm.tobytes(), 2)
            del self._audio[:size]
