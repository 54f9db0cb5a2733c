"""DTMF as RTP telephone events (RFC 4733), and once for each press however it comes."""

import struct
from collections import deque
from typing import Literal

from trunkline.media.events import DTMF_DIGITS
from trunkline.media.rtp.rtp_packet import Packet

DtmfWay = Literal["event", "signal", "tone"]
_EVENT = struct.Struct("!BBH")
_MAX_DURATION = 0xFFFF
_SAME_PRESS_S = 1.0
_MEMORY = 16


def payload(digit: str, duration: int, end: bool) -> bytes:
    return _EVENT.pack(DTMF_DIGITS.index(digit), end << 7 | 10, duration)


class DtmfEventReader:
    """Reads DTMF events. It reports each press once, on whichever of its packets arrives first."""

    def __init__(self) -> None:
        self._seen: deque[tuple[int, int, int]] = deque(maxlen=_MEMORY)
        self._held: tuple[int, int] | None = None

    def feed(self, packet: Packet) -> str:
        """Returns the new digits. One packet may hold several finished events (2.5.1.5)."""
        digits, timestamp = "", packet.timestamp
        count = min(len(packet.payload) // _EVENT.size, _MEMORY)
        for at in range(0, count * _EVENT.size, _EVENT.size):
            code, flags, duration = _EVENT.unpack_from(packet.payload, at)
            if duration or not at:  # else it is padding
                digits += self._note(packet.ssrc, timestamp, code, flags)
            if not flags & 0x80:
                break
            timestamp = (timestamp + duration) % 2**32
        return digits

    def _note(self, ssrc: int, timestamp: int, code: int, flags: int) -> str:
        if code >= len(DTMF_DIGITS):
            return ""
        press = (ssrc, timestamp, code)
        # A key held for longer than the duration field counts goes on in a new segment (2.5.1.3).
        goes_on = self._held == ((timestamp - _MAX_DURATION) % 2**32, code)
        self._held = None if flags & 0x80 else (timestamp, code)
        if press in self._seen:
            return ""
        self._seen.append(press)
        return "" if goes_on else DTMF_DIGITS[code]


class DtmfDeduplicator:
    """Counts a press once, though some equipment sends it in two ways: event, INFO or tone."""

    def __init__(self) -> None:
        self._recent: deque[tuple[str, set[str], float]] = deque(maxlen=_MEMORY)
        self._signalled = False

    def is_new(self, digit: str, way: DtmfWay, at_s: float) -> bool:
        if way == "tone" and self._signalled:
            return False  # this peer has a better way, so a tone is an echo or a leak
        self._signalled |= way != "tone"
        for earlier, ways, then_s in self._recent:
            if earlier == digit and way not in ways and at_s - then_s < _SAME_PRESS_S:
                ways.add(way)
                return False
        self._recent.append((digit, {way}, at_s))
        return True
