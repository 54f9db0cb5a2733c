"""RTP packets (RFC 3550)."""

import secrets
import struct
from typing import NamedTuple

COMFORT_NOISE = 13
_HEADER = struct.Struct("!BBHII")
HEADER_BYTES = _HEADER.size
_new = tuple.__new__  # a NamedTuple's own constructor is Python code


class Packet(NamedTuple):
    """An RTP packet, without its contributing sources, extension and padding."""

    payload_type: int
    sequence: int
    timestamp: int
    ssrc: int
    payload: bytes
    marker: bool = False

    def __bytes__(self) -> bytes:
        second = self.marker << 7 | self.payload_type
        return _HEADER.pack(0x80, second, self.sequence, self.timestamp, self.ssrc) + self.payload


def parse(data: bytes, padded: bool = True) -> Packet | None:
    """Reads a packet, or gives None if it is malformed. Under SRTP, padding cannot be seen."""
    if len(data) < HEADER_BYTES or data[0] >> 6 != 2:
        return None
    first, second, sequence, timestamp, ssrc = _HEADER.unpack_from(data)
    start, end = HEADER_BYTES + 4 * (first & 0x0F), len(data)
    if first & 0x10:
        start += 4 + 4 * int.from_bytes(data[start + 2 : start + 4])
    if first & 0x20 and padded:
        end -= data[-1]
    if start > end:
        return None
    return _new(Packet, (second & 0x7F, sequence, timestamp, ssrc, data[start:end], second > 0x7F))


def distance(newer: int, older: int, bits: int) -> int:
    """The signed difference between two counters that wrap."""
    half = 1 << bits - 1
    return (newer - older + half) % (2 * half) - half


class Run:
    """The fast path for a steady stream: it predicts the next packet's header.

    A packet that has that header has passed every check that the one before it did.
    """

    __slots__ = ("_last", "_size", "_source")

    def __init__(self, packet: Packet, source: object) -> None:
        self._source, self._size = source, HEADER_BYTES + len(packet.payload)
        self._last = packet

    def follow(self, data: bytes, source: object) -> Packet | None:
        """Returns the packet if it is the predicted one. It assumes G.711's one byte a sample."""
        kind, sequence, timestamp, ssrc, payload, _ = self._last
        sequence, timestamp = (sequence + 1) & 0xFFFF, (timestamp + len(payload)) & 0xFFFFFFFF
        header = _HEADER.pack(0x80, kind, sequence, timestamp, ssrc)
        if len(data) != self._size or source != self._source or not data.startswith(header):
            return None
        self._last = _new(Packet, (kind, sequence, timestamp, ssrc, data[HEADER_BYTES:], False))
        return self._last


class RtpSender:
    """One source with one unbroken clock, whatever is or is not sent on it."""

    def __init__(self) -> None:
        self.ssrc = secrets.randbits(32)
        self.timestamp = secrets.randbits(31)
        self._first = secrets.randbits(15)
        self._after_gap = True
        self.packets = self.octets = 0

    def packet(self, payload_type: int, payload: bytes, timestamp: int, marker: bool) -> bytes:
        self.packets += 1
        self.octets += len(payload)
        second, sequence = marker << 7 | payload_type, (self._first + self.packets) & 0xFFFF
        return _HEADER.pack(0x80, second, sequence, timestamp, self.ssrc) + payload

    def audio(self, payload_type: int, payload: bytes, samples: int) -> bytes:
        at, marker = self.timestamp, self._after_gap
        self.timestamp, self._after_gap = (at + samples) & 0xFFFFFFFF, False
        return self.packet(payload_type, payload, at, marker)

    def skip(self, samples: int) -> None:
        self.timestamp = (self.timestamp + samples) & 0xFFFFFFFF
        self._after_gap = True
