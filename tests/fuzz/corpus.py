"""Each fuzz target with the scripts that it starts from."""

import base64
import struct

import numpy as np

from tests.fuzz import media, sip
from tests.fuzz.script import script
from tests.support.sip import Peer
from trunkline.media.audio.codecs import FORMATS, new_codec
from trunkline.media.rtp import dtmf, rtp_packet

PLAIN = Peer.sdp()
_KEY = base64.b64encode(bytes(range(30))).decode()
SECURE = Peer.sdp("8 101", f"a=crypto:1 AES_CM_128_HMAC_SHA1_80 inline:{_KEY}|2^31").replace(
    "RTP/AVP", "RTP/SAVP"
)
_RICH = Peer.sdp(
    "96 9 13 97 101",
    *("a=rtpmap:96 opus/48000/2", "a=rtpmap:97 telephone-event/48000", "a=rtcp-mux"),
    *("a=rtcp:4005 IN IP6 ::1", "m=video 5000 RTP/AVP 31", "c=IN IP6 ::2"),
)
_HELD = Peer.sdp("0", "a=sendonly", host="0.0.0.0")
_PARTS = "--b\r\nContent-Type: application/isup\r\n\r\n\1\r\n--b\r\nContent-Type: application/sdp"
MULTIPART = f"{_PARTS}\r\n\r\n{PLAIN}\r\n--b--\r\n"
_CONTACT = "Contact: <sip:100@127.0.0.2:5070>"
_ROUTES = "Record-Route: <sip:pbx.example;lr>, <sip:[::1]:5080;transport=tcp>"
_TIMER = ("Supported: timer, 100rel", "Session-Expires: 90;refresher=uas", "Min-SE: 90")
_CHALLENGE = 'Digest realm="pbx", nonce="n", opaque="o", qop="auth,auth-int", algorithm=MD5-sess'


def _message(lines, body, kind):
    lines += [f"Content-Type: {kind}"] * bool(body)
    return "\r\n".join([*lines, "Content-Length: $size", "", body])


def request(method, cseq, *headers, body="", kind="application/sdp", new=False):
    lines = [
        f"m{method} sip:shop@127.0.0.1 SIP/2.0",
        f"Via: SIP/2.0/UDP 127.0.0.2:5070;branch=z9hG4bK{cseq};rport",
        *headers,  # where there are two of a header, the first counts
        'From: "A, b" <sip:100@pbx.example;user=phone>;tag=theirs',
        "To: sip:shop@127.0.0.1\r\nCall-ID: call-1" if new else "$dialog",
        f"CSeq: {cseq} {method}",
        _CONTACT,
    ]
    return _message(lines, body, kind)


def response(code, *headers, body="", age=0, tag="theirs"):
    lines = [f"mSIP/2.0 {code} Phrase", *headers, f"To: <sip:100@pbx.example>;tag={tag}", _CONTACT]
    return _message([*lines, f"${age}"], body, "application/sdp")


def invite(*headers, cseq=1, body=PLAIN, **options):
    return request("INVITE", cseq, *headers, body=body, new=True, **options)


def _notify(cseq, state, status):
    headers = ("Event: refer", f"Subscription-State: {state}")
    return request("NOTIFY", cseq, *headers, body=f"SIP/2.0 {status}\r\n", kind="message/sipfrag")


ACK, BYE = request("ACK", 1), request("BYE", 9, "Reason: Q.850;cause=16")
_NEW = [
    [invite(_ROUTES, "P-Called-Party-ID: <tel:+15551234567>"), "r", "a", ACK, BYE],
    [invite(body=MULTIPART, kind="multipart/mixed;boundary=b"), "a", ACK],
    [invite(), "r", request("CANCEL", 1, new=True), ACK],
    ["f01", invite(), invite("Authorization: $proof", cseq=2), "a", request("ACK", 2)],
    ["f01", invite('Authorization: Digest username="a",realm=trunkline,nonce=1,uri=u,response=r')],
    ["f02", invite(), request("OPTIONS", 2, new=True), request("REGISTER", 3, new=True)],
    ["f1", "m\r\n\r\n", invite()[:99], "m" + invite()[99:], "x0", "a", ACK],
    ["f2", invite(body=SECURE).replace("sip:shop", "sips:shop"), "a", "w6"],
]
_INBOUND = [
    [invite("Require: 100rel"), "r", request("PRACK", 2, "RAck: $rseq 1 INVITE"), "a", ACK],
    [invite(body=""), "a", request("ACK", 1, body=_RICH), request("UPDATE", 2, body=_HELD), BYE],
    [invite(_ROUTES), "a", ACK, request("INVITE", 2, body=SECURE), request("ACK", 2), "h"],
    [invite(*_TIMER), "a", ACK, "w7", response(491), "w4", response(200, body=PLAIN)],
    [invite(*_TIMER, "Allow: UPDATE"), "a", ACK, "w7", response(422, "Min-SE: 120"), response(405)],
    [invite(), "a", ACK, request("INFO", 2, body="Signal=11", kind="application/dtmf-relay"), "k"],
    [invite(), "a", ACK, "t", response(202), _notify(2, "active", "100 Trying"), BYE, "w4"],
    ["f1", invite(), "a", ACK, "t", _notify(2, "terminated", "200 OK"), "x0", "h", response(200)],
]
_RELIABLE = ("Require: 100rel", "RSeq: 1")
_OUTBOUND = [
    ["d", response(100), response(180), response(200, _ROUTES, body=PLAIN), "k", BYE],
    ["d", response(407, f"Proxy-Authenticate: {_CHALLENGE}"), response(200, body=_RICH), "h"],
    [
        "d",
        response(183, *_RELIABLE, body=PLAIN),
        request("UPDATE", 1, body=_HELD),
        response(200),
        response(200, age=1),
        response(200, age=1, tag="fork", body=PLAIN),
    ],
    ["d", response(180), "h", response(200), response(487, age=1)],
    ["d", "w4", response(200, age=1, body=PLAIN), response(486)],
    ["d", response(503), response(422, "Min-SE: 95"), response(200, *_TIMER, body=PLAIN), "w7"],
    ["f2", "d1", response(200, body=SECURE), request("INVITE", 1), request("ACK", 1, body=SECURE)],
    ["d", response(200, body=PLAIN), "t", response(202), _notify(1, "terminated", "486 Busy")],
]
_BEHIND_NAT = response(200).replace("$0", "$0;received=192.0.2.7;rport=6000")
_REGISTER = [
    ["g", response(401, f"WWW-Authenticate: {_CHALLENGE}"), response(200, "Expires: 60"), "w7"],
    ["g", response(423, "Min-Expires: 600"), "w0", _BEHIND_NAT, "w0", _BEHIND_NAT],
    ["f1", "g", response(200, "Contact: <sip:shop@127.0.0.1:5060>;expires=20"), "x0", "w4"],
    ["g", response(503), response(500, "Retry-After: 10"), "w5", response(403)],
]
_DESCRIPTIONS = [
    b"0" + script("o" + PLAIN, "o" + _HELD, "a" + PLAIN),
    b"0" + script("o" + _RICH, "a" + _RICH, "o" + SECURE),
    b"1" + script("a" + SECURE, "o" + SECURE, "o" + SECURE.replace("4000", "4002")),
    b"2" + script("a" + _RICH, "o" + Peer.sdp("9", "a=inactive", host="pbx.example")),
]


def _stream(choice):
    """Out of order, with a gap, a key and comfort noise."""
    name = media.route_for(choice).codec
    form, codec = FORMATS[name], new_codec(name)
    tone = (8000 * np.sin(np.arange(form.encode_hz // 50))).astype(np.int16)
    sent = [
        rtp_packet.Packet(form.payload_type, n, n * form.clock_hz // 50, 1, codec.encode(tone))
        for n in (0, 2, 1, 5)
    ]
    sent += [rtp_packet.Packet(media.KEY_TYPE, 6, 0, 1, dtmf.payload("#", 160, end=True))]
    sent += [rtp_packet.Packet(rtp_packet.COMFORT_NOISE, 7, 0, 1, b"\x40")]
    return [step for packet in sent for step in (b"p" + bytes(packet), b"w0")]


_EXTENDED = b"p\xb1\x00\x00\x09" + bytes(12) + b"\xbe\xde\x00\x01abcd" + b"\xff" * 8 + b"\x00\x02"
_BLOCK = media.OUR_SSRC + struct.pack("!5I", 1 << 24 | 2, 100, 40, 0xCF7F0000, 10)
_SENDER_REPORT = struct.pack("!BBHIQIII", 0x81, 200, 12, 1, 2**60, 160, 1, 160) + _BLOCK
_RECEIVER_REPORT = struct.pack("!BBHI", 0x81, 201, 7, 1) + _BLOCK + b"\x81\xcb\x00\x01\0\0\0\1"
_CHOICES = (0, 1, 2, 3, 16, 21, 26, 31)  # each codec in the clear, and each SRTP suite
_RTP = [bytes([c]) + script(*_stream(c), _EXTENDED, "f1", b"n\x82", "w1") for c in _CHOICES]
_RTCP = [
    bytes([c]) + script(*_stream(c)[:2], b"c" + _SENDER_REPORT, "r", b"p" + _RECEIVER_REPORT)
    for c in _CHOICES
]

TARGETS = {
    "sip-new": (sip.play, [script(*each) for each in _NEW]),
    "sip-inbound": (sip.play, [script(*each) for each in _INBOUND]),
    "sip-outbound": (sip.play, [script(*each) for each in _OUTBOUND]),
    "sip-register": (sip.play, [script(*each) for each in _REGISTER]),
    "sdp": (media.descriptions, _DESCRIPTIONS),
    "rtp": (media.packets, _RTP),
    "rtcp": (media.packets, _RTCP),
}
