"""Reads a browser's offer, and writes our answer (RFC 8829): one audio stream, and maybe data."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from aiortc import RTCDtlsParameters, RTCRtpCodecParameters
from aiortc.sdp import MediaDescription, SessionDescription

from trunkline.media.audio.codecs import FORMATS
from trunkline.media.control import NOWHERE, Route

_PREFERENCE = ("opus", "G722", "PCMU", "PCMA")
_OPUS = "minptime=20;maxplaybackrate=16000;sprop-maxcapturerate=16000;maxaveragebitrate=32000"
SCTP_PORT = 5000
_MAX_LINES = 1000
_UNUSED = ("a=rtcp-fb", "a=ssrc", "a=fmtp")  # aiortc's time for these grows with their square


class OfferError(ValueError):
    """A browser's offer cannot be answered. The text says why."""


@dataclass(frozen=True)
class Offer:
    """The parts of a browser's offer that we use, and the route that they give."""

    sections: list[MediaDescription]
    audio: MediaDescription
    data: MediaDescription | None
    bundle: list[MediaDescription]
    codec: RTCRtpCodecParameters
    dtmf: RTCRtpCodecParameters | None
    route: Route

    @property
    def transport(self) -> MediaDescription:
        """The section whose ICE and DTLS serve them all."""
        return self.bundle[0] if self.bundle else self.audio

    @property
    def dtls(self) -> RTCDtlsParameters:
        assert self.transport.dtls
        return self.transport.dtls


def read_offer(text: str) -> Offer:
    """Parses an offer. It runs on the tick that all calls share, so no text may make it slow."""
    lines = [line for line in text.splitlines() if not line.startswith(_UNUSED)]
    if len(lines) > _MAX_LINES:
        raise OfferError(f"it has over {_MAX_LINES} lines")
    try:
        session = SessionDescription.parse("\n".join(lines))
    except (ValueError, AssertionError, IndexError, KeyError, TypeError) as error:
        raise OfferError(f"it is not SDP ({str(error)[:100]})") from None
    live = [m for m in session.media if m.port or m.bundle_only]
    if not (audio := next((m for m in live if m.kind == "audio"), None)):
        raise OfferError("it has no audio")
    if audio.direction not in (None, "sendrecv"):
        raise OfferError(f"its audio is {audio.direction}, and a call needs it both ways")
    offered = {codec.name.lower(): codec for codec in reversed(audio.rtp.codecs)}
    if not (name := next((name for name in _PREFERENCE if name.lower() in offered), None)):
        raise OfferError(f"it has none of the codecs {', '.join(_PREFERENCE)}")
    codec = offered[name.lower()]
    events = [c for c in audio.rtp.codecs if c.name.lower() == "telephone-event"]
    dtmf = min(events, key=lambda c: c.clockRate != FORMATS[name].clock_hz, default=None)

    mids = dict.fromkeys(next((g.items for g in session.group if audio.rtp.muxId in g.items), []))
    data = next((m for m in live if m.sctp_port and m.rtp.muxId in mids), None)
    bundle = [m for mid in mids for m in (audio, data) if m and m.rtp.muxId == mid]
    route = Route(
        *NOWHERE,
        codec=name,
        send_type=codec.payloadType or 0,
        audio_types={codec.payloadType or 0: name},
        key_types=(dtmf.payloadType or 0,) if dtmf else (),
        sending=True,
        receiving=True,
        rtcp_port=NOWHERE.port,
    )
    offer = Offer(session.media, audio, data, bundle, codec, dtmf, route)
    ice, dtls = offer.transport.ice, offer.transport.dtls
    if not (ice and ice.usernameFragment and ice.password and dtls and dtls.fingerprints):
        raise OfferError("it lacks ICE credentials, a DTLS fingerprint or a DTLS role")
    return offer


def write_answer(offer: Offer, transport: Sequence[str], ssrc: int) -> str:
    """Writes the SDP answer. `transport` has its lines for ICE and DTLS."""
    lines = ["v=0", f"o=- {secrets.randbits(62)} 1 IN IP4 0.0.0.0", "s=-", "t=0 0"]
    if offer.bundle:
        lines.append(f"a=group:BUNDLE {' '.join(m.rtp.muxId for m in offer.bundle)}")
    for section in offer.sections:
        port, formats, more = 9, section.fmt[:1], list(transport)
        if section is offer.audio:
            codecs = [offer.codec, *filter(None, [offer.dtmf])]
            formats = [codec.payloadType for codec in codecs]
            more += ["a=sendrecv", "a=rtcp:9 IN IP4 0.0.0.0", "a=rtcp-mux", "a=ptime:20"]
            more += [f"a=rtpmap:{codec.payloadType} {codec}" for codec in codecs]
            more += [f"a=fmtp:{formats[0]} {_OPUS}"] * (offer.route.codec == "opus")
            more += ["a=msid:agent voice", f"a=ssrc:{ssrc} cname:agent"]
        elif section is offer.data:
            more += [f"a=sctp-port:{SCTP_PORT}", "a=max-message-size:1024"]
        else:
            port, more = 0, ["a=inactive"]
        lines.append(f"m={section.kind} {port} {section.profile} {' '.join(map(str, formats))}")
        lines += ["c=IN IP4 0.0.0.0", *[f"a=mid:{section.rtp.muxId}"] * bool(section.rtp.muxId)]
        lines += more
    return "\r\n".join(lines) + "\r\n"
