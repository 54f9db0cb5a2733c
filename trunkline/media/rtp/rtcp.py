"""RTCP (RFC 3550, 6): tells the peer how its stream arrives, and learns the same about ours.

Times are Unix seconds.
"""

import secrets
import struct
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from trunkline.media.control import Quality
from trunkline.media.rtp import rtp_packet

_SENDER_REPORT, _RECEIVER_REPORT, _DESCRIPTION, _BYE = 200, 201, 202, 203
_HEADER = struct.Struct("!BBH")
_SENDER = struct.Struct("!QIII")
_BLOCK = struct.Struct("!6I")
_NTP_EPOCH_S = 2_208_988_800
_MAX_DROPOUT, _MAX_MISORDER = 3000, 100  # A.1
_JUMP_S = 1.0
_MAX_ROUND_TRIP_S = 10


class ReportBlock(NamedTuple):
    """How one source's packets are arriving (6.4.1)."""

    ssrc: int
    loss: int  # the fraction in the top byte, and below it the signed total
    highest: int
    jitter: int
    last_report: int
    delay: int


class RtcpReport(NamedTuple):
    """A sender report or a receiver report."""

    ssrc: int
    sent_at: int | None  # a sender's NTP time
    blocks: list[ReportBlock]


def is_rtcp(data: bytes) -> bool:
    """Tells RTCP from RTP, on a port that carries both (RFC 5761, 4)."""
    return len(data) > 1 and data[0] >> 6 == 2 and 192 <= data[1] <= 223


def parse(data: bytes) -> list[RtcpReport] | None:
    """The reports in a compound packet, or None if it is malformed."""
    try:
        return list(_reports(data)) if data else None
    except (struct.error, ValueError):
        return None


def _reports(data: bytes) -> Iterator[RtcpReport]:
    while data:
        first, kind, words = _HEADER.unpack_from(data)
        body, data = data[4 : 4 + 4 * words], data[4 + 4 * words :]
        if first >> 6 != 2 or len(body) != 4 * words or not 192 <= kind <= 223:
            raise ValueError
        if kind in (_SENDER_REPORT, _RECEIVER_REPORT):
            sent_at = _SENDER.unpack_from(body, 4)[0] if kind == _SENDER_REPORT else None
            start = 4 + _SENDER.size * (sent_at is not None)
            offsets = range(start, start + (first & 31) * _BLOCK.size, _BLOCK.size)
            blocks = [ReportBlock(*_BLOCK.unpack_from(body, offset)) for offset in offsets]
            yield RtcpReport(struct.unpack_from("!I", body)[0], sent_at, blocks)


class Reception:
    """Loss and jitter of the peer's packets (A.3, A.8), over all the sources that it uses."""

    def __init__(self) -> None:
        self.ssrc: int | None = None
        self.jitter_s = 0.0
        self._clock_hz = 8000
        self._first = self._highest = self._received = 0
        self._earlier = (0, 0)  # expected and lost, from the sources before this one
        self._reported = (0, 0)
        self._timed: tuple[float, int] | None = None

    @property
    def loss(self) -> float | None:
        expected, lost = self._totals()
        return lost / expected if expected else None

    def note(self, packet: rtp_packet.Packet, at_s: float, clock_hz: int | None) -> None:
        """Counts a packet. `clock_hz` is None if its timestamp does not say when it was sent."""
        step = rtp_packet.distance(packet.sequence, self._highest, 16)
        if packet.ssrc != self.ssrc or not -_MAX_MISORDER < step < _MAX_DROPOUT:
            self._earlier, self.ssrc = self._totals(), packet.ssrc
            self._first = self._highest = packet.sequence
            self._received, self._reported, self._timed, step = 0, (0, 0), None, 0
        self._highest += max(step, 0)
        self._received += 1
        if clock_hz:
            if self._timed:
                sent_s = rtp_packet.distance(packet.timestamp, self._timed[1], 32) / clock_hz
                if (change_s := abs(at_s - self._timed[0] - sent_s)) < _JUMP_S:
                    self.jitter_s += (change_s - self.jitter_s) / 16
            self._timed, self._clock_hz = (at_s, packet.timestamp), clock_hz

    def note_next(self, packet: rtp_packet.Packet, at_s: float, step_s: float) -> None:
        """A fast `note` for the packet that was sent `step_s` after the last one noted."""
        if not self._timed or (self._highest + 1) & 0xFFFF != packet.sequence:
            return self.note(packet, at_s, self._clock_hz)
        self._highest += 1
        self._received += 1
        if (change_s := abs(at_s - self._timed[0] - step_s)) < _JUMP_S:
            self.jitter_s += (change_s - self.jitter_s) / 16
        self._timed = at_s, packet.timestamp
        return None

    def block(self, last_report: int, delay_s: float) -> ReportBlock | None:
        """Reports on what has come since the last block, if anything has."""
        expected = self._highest - self._first + 1
        due, got = expected - self._reported[0], self._received - self._reported[1]
        if self.ssrc is None or not got:
            return None
        self._reported = (expected, self._received)
        fraction = 256 * (due - got) // due if due > got else 0
        loss = fraction << 24 | (expected - self._received) & 0xFFFFFF
        jitter, delay = round(self.jitter_s * self._clock_hz), round(delay_s * 65536)
        highest = self._highest % 2**32
        return ReportBlock(self.ssrc, loss, highest, jitter, last_report, delay % 2**32)

    def _totals(self) -> tuple[int, int]:
        expected = self._highest - self._first + 1 if self._received else 0
        return self._earlier[0] + expected, self._earlier[1] + max(expected - self._received, 0)


class Reporter:
    """Writes one call's RTCP reports, and reads the peer's."""

    def __init__(self, sender: rtp_packet.RtpSender) -> None:
        self.reception = Reception()
        self.unheard = 0
        """How many of the peer's reports in a row say that none of our new packets came."""
        self.ignored = False
        """Whether the peer has never heard us, and goes on reporting streams that have stopped."""
        self._last_reported: set[tuple[int, int]] = set()
        self._sender, self._name = sender, secrets.token_hex(8).encode()
        self._their_report: tuple[int, float] | None = None  # its time's middle, and its arrival
        self._sent_at_our_report = self._sent_at_their_report = 0
        self._theirs: ReportBlock | None = None
        self._their_view = Quality()

    @property
    def quality(self) -> Quality:
        view, loss = self._their_view, self.reception.loss
        if loss is None:
            return view
        return replace(view, loss=round(loss, 4), jitter_ms=_ms(self.reception.jitter_s))

    def report(self, now_s: float, last: bool = False) -> bytes:
        sender, (their_time, came_s) = self._sender, self._their_report or (0, now_s)
        block = self.reception.block(their_time, max(now_s - came_s, 0))
        kind, ssrc, info = _RECEIVER_REPORT, sender.ssrc.to_bytes(4), b""
        if sender.packets > self._sent_at_our_report:
            counts = (sender.packets % 2**32, sender.octets % 2**32)
            kind, info = _SENDER_REPORT, _SENDER.pack(_ntp(now_s), sender.timestamp, *counts)
        self._sent_at_our_report = sender.packets
        data = _packet(kind, bool(block), ssrc + info + (_BLOCK.pack(*block) if block else b""))
        data += _packet(_DESCRIPTION, 1, ssrc + bytes([1, len(self._name)]) + self._name + b"\0")
        return data + _packet(_BYE, 1, ssrc) if last else data

    def receive(self, reports: list[RtcpReport], at_s: float, clock_hz: int) -> None:
        for report in reports:
            if report.sent_at is not None and report.ssrc == self.reception.ssrc:
                self._their_report = (_middle(report.sent_at), at_s)
        blocks = (b for report in reports for b in report.blocks if b.ssrc == self._sender.ssrc)
        block, sent = next(blocks, None), self._sender.packets
        if block and (self._theirs is None or block.highest != self._theirs.highest):
            self.unheard, self.ignored = 0, False
        elif reports and sent - self._sent_at_their_report > 50:
            self.unheard += 1
            reported = {(b.ssrc, b.highest) for report in reports for b in report.blocks}
            self.ignored = not self._theirs and bool(reported) and reported == self._last_reported
            self._last_reported = reported
        if reports:
            self._sent_at_their_report = sent
        if not block:
            return
        self._theirs, round_trip_ms = block, self._their_view.round_trip_ms
        trip = rtp_packet.distance(_middle(_ntp(at_s)) - block.delay, block.last_report, 32) / 65536
        if block.last_report and -0.1 < trip < _MAX_ROUND_TRIP_S:
            round_trip_ms = _ms(max(trip, 0))
        lost = max(rtp_packet.distance(block.loss & 0xFFFFFF, 0, 24), 0)
        loss = round(min(lost / max(sent, 1), 1), 4)
        self._their_view = Quality(None, None, loss, _ms(block.jitter / clock_hz), round_trip_ms)


def _packet(kind: int, count: int, body: bytes) -> bytes:
    body += bytes(-len(body) % 4)
    return _HEADER.pack(0x80 | count, kind, len(body) // 4) + body


def _ntp(time_s: float) -> int:
    return int((time_s + _NTP_EPOCH_S) * 2**32) % 2**64


def _middle(ntp: int) -> int:
    return ntp >> 16 & 0xFFFFFFFF


def _ms(seconds: float) -> float:
    return round(1000 * seconds, 1)
