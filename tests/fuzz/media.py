"""Fuzz targets for what reaches a channel: session descriptions, RTP and RTCP."""

import random

import pylibsrtp

from tests.fuzz import checks
from tests.fuzz.script import steps
from trunkline.common.network import Address
from trunkline.gateway.sip.profile import Profile
from trunkline.gateway.sip.sessions.offer_answer import Negotiator
from trunkline.gateway.sip.syntax import sdp
from trunkline.media import control
from trunkline.media.audio.codecs import FORMATS, SDP_CODECS
from trunkline.media.audio.pcm import FRAME_S
from trunkline.media.channel import Channel
from trunkline.media.control import Route, SrtpKeys
from trunkline.media.rtp import rtcp, rtp_packet
from trunkline.media.rtp.srtp import SUITES, Srtp

SOURCES = Address("127.0.0.2", 4000), Address("127.0.0.2", 5000), Address("127.0.0.9", 4000)
OUR_SSRC = b"OURS"
KEY_TYPE = 101
_TYPES = {FORMATS[name].payload_type: name for name in SDP_CODECS}


class Line:
    """A channel, used as the media process uses it, and the peer's half of its SRTP."""

    def __init__(self):
        random.seed(0)
        self.channel, self.now_s, self.srtp = Channel(8000, timeout_s=1), 1.8e9, None
        self.channel.transmitter.sender.ssrc = int.from_bytes(OUR_SSRC)

    def connect(self, route):
        self.channel.connect(checks.carried(route))
        keys = route.keys and SrtpKeys(route.keys.suite, route.keys.theirs, route.keys.ours)
        self.srtp = keys and Srtp(keys, self.srtp)

    def receive(self, data, source, control_port=False):
        """What the peer's SRTP will not protect is sent as it is."""
        try:
            if self.srtp:
                data = self.srtp.protect(data, control_port or rtcp.is_rtcp(data))
        except (pylibsrtp.Error, ValueError):
            pass
        deliver = self.channel.receive_rtcp if control_port else self.channel.receive
        deliver(data, source, self.now_s)

    def tick(self):
        self.now_s += FRAME_S
        if route := self.channel.route:
            packet = self.channel.outbound(route)
            assert bool(packet) == route.sending
            if packet:
                kind = rtp_packet.parse(packet, padded=False).payload_type
                assert kind in (route.send_type, route.send_key_type)
            frame = self.channel.inbound(route)
            assert frame.shape in ((160,), (320,)) and frame.dtype == "int16"

    def report(self):
        packet = self.channel.outbound_rtcp(self.now_s, last=True)
        assert self.srtp or rtcp.parse(packet)

    def close(self):
        self.tick()
        self.report()
        self.channel.close()
        frame = control.frame([(1, report) for report in self.channel.reports])
        *_, (_, closed) = control.decode_reports(frame[control.LENGTH.size :])
        assert all(0 <= (x or 0) <= 1 for x in (closed.quality.loss, closed.quality.peer_loss))
        return closed


def descriptions(data):
    """The first byte picks the SRTP policy. A step is an offer, or with "a" an answer to ours."""
    profile = Profile(srtp=(None, True, False)[sum(data[:1]) % 3])
    line, own_host = Line(), lambda host: "::1" if ":" in host else "127.0.0.1"
    negotiator = Negotiator(profile, own_host, SOURCES[0].host)
    negotiator.port = 20000
    for number, (letter, body) in enumerate(steps(data[1:])[:8]):
        before = negotiator.offer() if letter == "a" else negotiator.description
        try:
            if letter == "a":
                route = negotiator.accept(body)
            else:
                answer, route = negotiator.answer(body)
                assert len(sdp.parse(answer)) == len(sdp.parse(body))
        except sdp.SdpError:
            assert negotiator.description == before
            continue
        assert sum(bool(media.port) for media in sdp.parse(negotiator.description)) == 1
        assert profile.srtp in (None, bool(route.keys))
        line.connect(route)
        line.tick()
        line.channel.transmitter.press("1")
        for kind in [*route.audio_types, *route.key_types, *route.noise_types][:8]:
            packet = rtp_packet.Packet(kind, 8 * number + kind, 160 * number, 1, b"\x08" * 40)
            line.receive(bytes(packet), Address(route.host, route.port))
        line.tick()
    return line.close()


def route_for(choice):
    """The lowest two bits pick the codec, the next three the SRTP suite or none, then a hold."""
    codec, suite = list(FORMATS)[choice & 3], [*[None] * 4, *SUITES][choice >> 2 & 7]
    size = suite and SUITES[suite][1]
    return Route(
        *SOURCES[0],
        codec,
        FORMATS[codec].payload_type,
        _TYPES,
        (KEY_TYPE,),
        sending=not choice & 32,
        receiving=not choice & 64,
        rtcp_port=SOURCES[0].port,
        keys=suite and SrtpKeys(suite, b"o" * size, b"t" * size),
        symmetric=bool(choice & 128) or None,
    )


def packets(data):
    """The first byte picks the route. A step is a packet, unless its letter says otherwise."""
    line, source = Line(), SOURCES[0]
    line.connect(route_for(sum(data[:1])))
    for letter, rest in steps(data[1:]):
        choice = sum(rest[:1])
        if letter == "w":
            for _ in range(1 + choice % 8):
                line.tick()
        elif letter == "n":
            line.connect(route_for(choice))
        elif letter == "f":
            source = SOURCES[choice % 3]
        elif letter == "r":
            line.report()
        elif letter == "u":  # without the peer's SRTP
            line.channel.receive(rest, source, line.now_s)
        else:
            line.receive(rest[:2048], source, control_port=letter == "c")
    return line.close()
