"""Agrees on one audio stream with DTMF (RFC 3264)."""

import secrets
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from trunkline.common.network import ANY_HOSTS, Address, as_ip, is_private
from trunkline.gateway.sip.profile import Profile
from trunkline.gateway.sip.syntax import sdes, sdp
from trunkline.gateway.sip.syntax.sdp import DTMF, NOISE, Encoding, MediaDescription, SdpError
from trunkline.media.audio.codecs import FORMATS, PTIME_MS, ptime_for
from trunkline.media.control import Route, SrtpKeys
from trunkline.media.rtp.rtp_packet import COMFORT_NOISE

Types = dict[int, Encoding]
_DTMF_TYPES = {8000: 101, 48_000: 110}
_PLAIN, _SECURE = ("RTP/AVP", "RTP/AVPF"), ("RTP/SAVP", "RTP/SAVPF")


class _Choice(NamedTuple):
    at: int
    audio: MediaDescription
    crypto: sdes.Crypto | None
    own_host: str


class SavedMedia(msgspec.Struct, frozen=True):
    """What a later offer must keep to (8). It has the SRTP suite, and no key."""

    session_id: int
    version: int
    origin_host: str
    sections: tuple[tuple[str, str, str], ...]  # each one's kind, protocol and first format
    audio_at: int
    rtcp_mux: bool
    types: tuple[tuple[int, Encoding], ...]  # the one in use first
    codec: str
    ptime_ms: int
    crypto: tuple[int, str] | None  # its tag and suite
    signalling_host: str
    peer_host: str


class Negotiator:
    """One call's offers and answers. A refused one leaves the call as it was."""

    def __init__(
        self, profile: Profile, own_host: Callable[[str], str | None], signalling_host: str = ""
    ) -> None:
        self.port, self.signalling_host = 0, signalling_host
        self.description = b""
        """Our last offer or answer."""
        self._profile, self._own_host = profile, own_host
        self._session_id, self._version = secrets.randbits(31), 0
        self._origin_host = self._host = ""
        self._described: list[str] = []
        self._sections = [MediaDescription("audio", 1, "RTP/SAVP" if profile.srtp else "RTP/AVP")]
        self._audio_at, self._direction = 0, "sendrecv"
        self._types: Types = {}  # what each number has meant in this session (8.3.2)
        self._crypto = sdes.new_offer() if profile.srtp else []
        self._route: Route | None = None
        self._restored: SavedMedia | None = None

    @property
    def secure(self) -> bool:
        """Whether the stream must be SRTP. Keys beside RTP/AVP only say that it may be."""
        return self._sections[self._audio_at].protocol.upper() in _SECURE

    def saved(self) -> SavedMedia:
        """Needs an offer and its answer to have passed, here or before it was restored."""
        if not (route := self._route):
            assert self._restored
            return msgspec.structs.replace(self._restored, version=self._version)
        suite = route.keys.suite if route.keys else None
        return SavedMedia(
            self._session_id,
            self._version,
            self._origin_host,
            tuple((s.kind, s.protocol, [*s.formats, "0"][0]) for s in self._sections),
            self._audio_at,
            self._sections[self._audio_at].rtcp_mux,
            tuple(sorted(self._types.items(), key=lambda each: each[1][0] != route.codec)),
            route.codec,
            route.ptime_ms,
            next(((c.tag, c.suite) for c in self._crypto if c.suite == suite), None),
            self.signalling_host,
            route.host,
        )

    def restore(self, saved: SavedMedia, least_version: int) -> None:
        """Goes on with another gateway's session, from our own address and with a new key."""
        self._restored, self.signalling_host = saved, saved.signalling_host
        self._session_id, self._version = saved.session_id, max(saved.version, least_version)
        self._sections = [MediaDescription(k, 1, p, [f]) for k, p, f in saved.sections]
        self._audio_at, self._origin_host = saved.audio_at, saved.origin_host
        self._sections[saved.audio_at].rtcp_mux = saved.rtcp_mux
        self._types = dict(saved.types)
        self._crypto = [sdes.Crypto.new(*saved.crypto)] if saved.crypto else []

    def keep_key(self, key: bytes) -> None:
        """Offers this key after all, in a restored session whose stream has not left us."""
        self._crypto = [crypto._replace(key=key) for crypto in self._crypto]

    def preview(self, offer: bytes) -> str:
        """The codec that `answer` would choose. Raises SdpError as it would."""
        return next(iter(self._codecs(self._choose(sdp.parse(offer)).audio.encodings()).values()))

    def answer(self, offer: bytes) -> tuple[bytes, Route]:
        choice = self._choose(sections := sdp.parse(offer))
        self._sections, self._audio_at, self._host = sections, choice.at, choice.own_host
        self._crypto = [self._key_for(choice.crypto, choice.audio)] if choice.crypto else []
        flows = sdp.DIRECTIONS[choice.audio.direction][::-1]
        self._direction = next(name for name, value in sdp.DIRECTIONS.items() if value == flows)
        theirs = choice.audio.encodings()
        route = self._settle(choice, theirs)
        noise = [n for n in theirs if theirs[n] == (NOISE, FORMATS[route.codec].clock_hz)]
        self._types = {n: theirs[n] for n in (*route.audio_types, *route.key_types, *noise)}
        numbers = (route.send_type, *route.key_types[:1], *noise[:1])
        return self._describe({number: theirs[number] for number in numbers}), route

    def offer(self, direction: str = "sendrecv") -> bytes:
        """Offers all that we can do, under the numbers and the key that the session has used."""
        wanted = {FORMATS[n].payload_type: (n, FORMATS[n].clock_hz) for n in self._profile.codecs}
        wanted |= {_DTMF_TYPES[hz]: (DTMF, hz) for hz in sorted({hz for _, hz in wanted.values()})}
        wanted[COMFORT_NOISE] = (NOISE, 8000)
        types = {n: t for n, t in self._types.items() if self._route and n == self._route.send_type}
        types |= self._types
        types |= {n: t for n, t in wanted.items() if n not in types and t not in types.values()}
        if not self._route:
            peer_host = self._restored.peer_host if self._restored else ""
            self._host = self._host_toward(peer_host) or ANY_HOSTS[0]
        self._types, self._direction = types, direction
        return self._describe(types)

    def accept(self, answer: bytes) -> Route:
        choice = self._choose(sdp.parse(answer))
        if choice.crypto and all(ours.suite != choice.crypto.suite for ours in self._crypto):
            raise SdpError("The answer's SRTP suite was not offered")
        if not choice.crypto and self.secure:
            raise SdpError("The answer has no SRTP key")
        return self._settle(choice, self._types)

    def _choose(self, sections: list[MediaDescription]) -> _Choice:
        problem, required = "There is no audio stream", self._profile.srtp
        for at, media in enumerate(sections):
            if media.kind.lower() != "audio" or not media.port:
                continue
            protocol, ip = media.protocol.upper(), as_ip(media.host)
            crypto = None if required is False else sdes.first_usable(media.crypto)
            known = ip and not ip.is_unspecified
            own_host = self._host_toward(media.host)
            if protocol not in _PLAIN + _SECURE:
                problem = "Only RTP/AVP, and RTP/SAVP with SDES keys, are supported"
            elif not crypto and (required or protocol in _SECURE):
                problem = "SRTP is off" if required is False else "SRTP needs a usable a=crypto"
            elif not self._codecs(media.encodings()):
                problem = f"No codec in common with {', '.join(self._profile.codecs)}"
            elif not (media.host and own_host) or (ip and ip.is_multicast):
                problem = "The media address is out of reach"
            else:
                return _Choice(at, media, crypto, own_host if known else self._host or own_host)
        raise SdpError(problem)

    def _host_toward(self, media_host: str) -> str | None:
        known = (ip := as_ip(media_host)) and not ip.is_unspecified
        hidden = is_private(media_host) and not is_private(self.signalling_host)  # by a NAT
        return self._own_host(media_host if known and not hidden else self.signalling_host)

    def _codecs(self, types: Types) -> dict[int, str]:
        usable = {(name, FORMATS[name].clock_hz) for name in self._profile.codecs}
        return {number: encoding[0] for number, encoding in types.items() if encoding in usable}

    def _key_for(self, theirs: sdes.Crypto, audio: MediaDescription) -> sdes.Crypto:
        """Our SRTP key: as before, unless another endpoint has taken over (RFC 4568, 7.1.4)."""
        if (old := self._route) and old.keys and old.keys.suite == theirs.suite:
            moved = audio.host not in ANY_HOSTS and (audio.host, audio.port) != (old.host, old.port)
            if not moved or old.keys.theirs == theirs.key:
                return theirs._replace(key=old.keys.ours)
        return sdes.Crypto.new(theirs.tag, theirs.suite)

    def _settle(self, choice: _Choice, ours: Types) -> Route:
        audio, theirs, keys = choice.audio, choice.audio.encodings(), None
        codecs = self._codecs(theirs)
        before = self._route or self._restored
        kept = [n for n, name in codecs.items() if before and name == before.codec]
        codec = codecs[send_type := next(iter(kept or codecs))]
        # Peers send on our numbers or on theirs, so both are taken, and ours win.
        both = theirs | ours
        # The DTMF type whose clock is the codec's comes first (RFC 4733, 2.1).
        their_dtmf = [n for n in theirs if theirs[n][0] == DTMF and 0 < theirs[n][1] <= 48_000]
        their_dtmf.sort(key=lambda n: theirs[n][1] != FORMATS[codec].clock_hz)
        dtmf_types = (n for n in dict.fromkeys([*their_dtmf, *ours]) if both[n][0] == DTMF)
        if choice.crypto:
            our_key = next(c.key for c in self._crypto if c.suite == choice.crypto.suite)
            keys = SrtpKeys(choice.crypto.suite, our_key, choice.crypto.key)
        they_send, they_receive = sdp.DIRECTIONS[audio.direction]
        we_send, we_receive = sdp.DIRECTIONS[self._direction]
        nowhere = audio.host in ANY_HOSTS  # the old way to hold (8.4)
        rtcp_port = (audio.port + 1) % 65536 if audio.rtcp_port is None else audio.rtcp_port
        if audio.rtcp_mux and self._sections[self._audio_at].rtcp_mux:
            rtcp_port = audio.port
        self._route = Route(
            self._theirs(audio.host),
            audio.port,
            codec,
            send_type,
            audio_types=self._codecs(both),
            key_types=tuple(dtmf_types),
            sending=we_send and they_receive and not nowhere,
            receiving=we_receive and they_send,
            signalling_host=self.signalling_host,
            send_key_type=their_dtmf[0] if their_dtmf and self._profile.dtmf != "inband" else None,
            key_clock_hz=theirs[their_dtmf[0]][1] if their_dtmf else 8000,
            noise_types=(COMFORT_NOISE, *(n for n in both if both[n][0] == NOISE and n > 95)),
            rtcp_port=0 if nowhere else rtcp_port,
            rtcp_host=self._theirs(audio.rtcp_host) if as_ip(audio.rtcp_host) else "",
            keys=keys,
            keys_by_info=self._profile.dtmf == "info",
            symmetric=self._profile.symmetric_rtp,
            ptime_ms=ptime_for(codec, **audio.packet_ms),
        )
        return self._route

    def _theirs(self, host: str) -> str:
        """The peer's media host. A distant peer that names loopback means itself."""
        mistaken = Address(host, 0).loopback and not Address(self.signalling_host, 0).loopback
        return self.signalling_host if mistaken else host

    def _describe(self, types: Types) -> bytes:
        agreed = self._route or self._restored
        ptime = f"a=ptime:{agreed.ptime_ms if agreed else PTIME_MS}"  # many want a match
        lines = ["s=Trunkline", f"c={_connection(self._host)}", "t=0 0"]
        for index, section in enumerate(self._sections):
            if index != self._audio_at:
                lines.append(f"m={section.kind} 0 {section.protocol} {[*section.formats, '0'][0]}")
                continue
            lines.append(f"m=audio {self.port} {section.protocol} {' '.join(map(str, types))}")
            for number, (name, rate_hz) in types.items():
                lines.append(f"a=rtpmap:{number} {name}/{rate_hz}{'/2' * (name == 'opus')}")
                if name == DTMF:
                    lines.append(f"a=fmtp:{number} 0-15")
            lines += [crypto.line() for crypto in self._crypto]
            lines += ["a=rtcp-mux"] * section.rtcp_mux + [ptime, f"a={self._direction}"]
        self._version += lines != self._described  # only a change may raise it (8)
        self._described, self._origin_host = lines, self._origin_host or self._host
        origin = f"o=- {self._session_id} {self._version} {_connection(self._origin_host)}"
        self.description = "\r\n".join(["v=0", origin, *lines, ""]).encode()
        return self.description


def _connection(host: str) -> str:
    return f"IN IP{6 if ':' in host else 4} {host}"
