"""Key presses: as RTP telephone events (RFC 4733), and once each however they come."""

import struct
from collections import deque

from trunkline.media.events import DTMF_DIGITS
from trunkline.media.rtp.rtp_packet import Packet, distance

_EVENT = struct.Struct("!BBH")
_MAX_DURATION = 0xFFFF
_SAME_PRESS_S = 1.0
_MEMORY = 16


def payload(key: str, duration: int, end: bool) -> bytes:
    return _EVENT.pack(DTMF_DIGITS.index(key), end << 7 | 10, duration)


class DtmfDetector:
    """Reports each press once, on whichever of its packets arrives first."""

    def __init__(self) -> None:
        self._seen: deque[tuple[int, int, int]] = deque(maxlen=_MEMORY)
        self._held: tuple[int, int] | None = None

    def feed(self, packet: Packet) -> str | None:
        """Finished events may be packed into one packet, end to end (2.5.1.5)."""
        keys, timestamp = "", packet.timestamp
        for at in range(
            0, min(len(packet.payload) // _EVENT.size, _MEMORY) * _EVENT.size, _EVENT.size
        ):
            code, flags, duration = _EVENT.unpack_from(packet.payload, at)
            if duration or not at:  # else it is padding
                keys += self._note(packet.ssrc, timestamp, code, flags) or ""
            if not flags & 0x80:
                break
            timestamp = (timestamp + duration) % 2**32
        return keys or None

    def _note(self, ssrc: int, timestamp: int, code: int, flags: int) -> str | None:
        if code >= len(DTMF_DIGITS):
            return None
        press = (ssrc, timestamp, code)
        # A key held for longer than the duration field counts goes on in a new segment (2.5.1.3).
        goes_on = (
            self._held is not None
            and self._held[1] == code
            and distance(timestamp, self._held[0], 32) == _MAX_DURATION
        )
        self._held = None if flags & 0x80 else (timestamp, code)
        if press in self._seen:
            return None
        self._seen.append(press)
        return None if goes_on else DTMF_DIGITS[code]


class DtmfSender:
    """Some equipment sends a press in two ways at once: as an event, by INFO, or as a tone."""

    def __init__(self) -> None:
        self._recent: deque[tuple[str, set[str], float]] = deque(maxlen=_MEMORY)
        self._signalled = False

    def is_new(self, key: str, way: str, at_s: float) -> bool:
        if way == "tone" and self._signalled:
            return False  # this peer has a better way, so a tone is an echo or a leak
        self._signalled |= way != "tone"
        for earlier, ways, then_s in self._recent:
            if earlier == key and way not in ways and at_s - then_s < _SAME_PRESS_S:
                ways.add(way)
                return False
        self._recent.append((key, {way}, at_s))
        return True
