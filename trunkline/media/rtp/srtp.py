"""Encrypts one call's RTP and RTCP (RFC 3711), with libsrtp."""

import contextlib

from pylibsrtp import Error, Policy, Session

from trunkline.media.control import SrtpKeys
from trunkline.media.rtp import rtp_packet

SUITES = {  # each with its libsrtp profile, and the bytes in its key and salt
    "AES_CM_128_HMAC_SHA1_80": ("AES128_CM_SHA1_80", 30),
    "AES_CM_128_HMAC_SHA1_32": ("AES128_CM_SHA1_32", 30),
    "AEAD_AES_128_GCM": ("AEAD_AES_128_GCM", 28),
    "AEAD_AES_256_GCM": ("AEAD_AES_256_GCM", 44),
}
_REPLAY_WINDOW = 1024
_MAX_SOURCES = 256  # libsrtp remembers each one
_MAX_ROLLOVERS = 64  # 23 hours of 20 ms packets
_MAX_SEARCHES = 8


class Srtp:
    """One call's SRTP. A direction whose key is unchanged keeps its counters (RFC 4568, 7.1.4)."""

    def __init__(self, keys: SrtpKeys, before: "Srtp | None" = None, late: bool = False) -> None:
        """`late` says that the peer may have used its key for a long time already."""
        self._keys = keys
        old = before if before and before._keys.suite == keys.suite else None
        same_out = old and old._keys.ours == keys.ours
        same_in = old and old._keys.theirs == keys.theirs
        self._out: Session = old._out if old and same_out else _session(keys, True)
        self._in: Session = old._in if old and same_in else _session(keys, False)
        self._sources: set[bytes] = old._sources if old and same_in else set()
        self._searches: int = old._searches if old and same_in else _MAX_SEARCHES * late

    def protect(self, data: bytes, rtcp: bool = False) -> bytes:
        return self._out.protect_rtcp(data) if rtcp else self._out.protect(data)

    def unprotect(self, data: bytes, rtcp: bool = False) -> bytes | None:
        """Decrypts a packet, or gives None if it is forged, damaged or replayed."""
        source = data[4:8] if rtcp else data[8:12]
        if source in self._sources or len(self._sources) < _MAX_SOURCES:
            with contextlib.suppress(Error, ValueError):
                plain = self._in.unprotect_rtcp(data) if rtcp else self._in.unprotect(data)
                self._sources.add(source)
                self._searches *= rtcp
                return plain
        return self._find_rollover(data) if self._searches and not rtcp else None

    def _find_rollover(self, data: bytes) -> bytes | None:
        """Tries each rollover counter (RFC 3711, 3.3.1), for a peer that has kept key and count.

        libsrtp can only be walked there, by packets that we make and that go nowhere.
        """
        self._searches -= 1
        sender = _session(SrtpKeys(self._keys.suite, self._keys.theirs, b""), True)
        receiver, ssrc = _session(self._keys, False), int.from_bytes(data[8:12])
        start = int.from_bytes(data[2:4]) - _REPLAY_WINDOW
        for step in range(4 * _MAX_ROLLOVERS):
            made = rtp_packet.Packet(0, (start + step * 0x4000) & 0xFFFF, 0, ssrc, b"")
            receiver.unprotect(sender.protect(bytes(made)))
            if step % 4 == 0:
                with contextlib.suppress(Error, ValueError):
                    plain = receiver.unprotect(data)
                    self._in, self._searches = receiver, 0
                    return plain
        return None


def _session(keys: SrtpKeys, outbound: bool) -> Session:
    policy = Policy(
        keys.ours if outbound else keys.theirs,
        Policy.SSRC_ANY_OUTBOUND if outbound else Policy.SSRC_ANY_INBOUND,
        srtp_profile=getattr(Policy, f"SRTP_PROFILE_{SUITES[keys.suite][0]}"),
    )
    policy.window_size = _REPLAY_WINDOW
    return Session(policy)
