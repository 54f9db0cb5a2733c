import base64
import re

import pytest

from trunkline.gateway.sip.profile import Profile
from trunkline.gateway.sip.sessions.offer_answer import Negotiator
from trunkline.gateway.sip.syntax.sdp import SdpError


@pytest.fixture
def negotiator(peer):
    negotiator = Negotiator(Profile(), peer.network.own_host, "127.0.0.2")
    negotiator.port = 20000
    return negotiator


def answer(negotiator, offer):
    description, route = negotiator.answer(offer.encode())
    return description.decode(), route


def test_the_peers_first_shared_codec_is_taken_with_its_own_dtmf_type(peer, negotiator):
    maps = [
        "a=rtpmap:111 opus/48000/2",
        "a=rtpmap:110 telephone-event/48000",
        "a=rtpmap:127 TELEPHONE-EVENT/8000",
    ]
    text, route = answer(negotiator, peer.sdp("18 8 0 111 110 127", *maps))
    assert "RTP/AVP 8 127\r\n" in text and "a=rtpmap:127 telephone-event/8000" in text
    assert (route.codec, route.send_key_type, route.audio_types) == (
        "PCMA",
        127,
        {8: "PCMA", 0: "PCMU", 111: "opus"},
    )


def test_other_streams_are_declined_in_their_place(peer, negotiator):
    offer = peer.sdp("0", "c=IN IP4 127.0.0.5", "m=application 9 UDP/BFCP *", "a=inactive")
    text, route = answer(negotiator, offer.replace("m=audio", "m=video 5000 RTP/AVP 96\r\nm=audio"))
    assert re.findall(r"m=(\w+) (\d+)", text) == [
        ("video", "0"),
        ("audio", "20000"),
        ("application", "0"),
    ]
    assert (route.host, route.sending) == ("127.0.0.5", True)


@pytest.mark.parametrize(
    ("offered", "answered", "flows"),
    [
        ("sendonly", "recvonly", (False, True)),
        ("recvonly", "sendonly", (True, False)),
        ("inactive", "inactive", (False, False)),
    ],
)
def test_a_hold_is_mirrored(peer, negotiator, offered, answered, flows):
    text, route = answer(negotiator, peer.sdp("0", f"a={offered}"))
    assert f"a={answered}" in text and (route.sending, route.receiving) == flows


def test_the_null_address_means_do_not_send(peer, negotiator):
    assert not answer(negotiator, peer.sdp(host="0.0.0.0"))[1].sending
    assert answer(negotiator, peer.sdp())[1].sending


def test_the_version_rises_only_with_a_change_and_the_codec_in_use_is_kept(peer, negotiator):
    offers = [peer.sdp("0"), peer.sdp("8 0", port=4100), peer.sdp("8")]
    assert [re.search(r"o=- \d+ (\d+)", answer(negotiator, o)[0])[1] for o in offers] == [
        "1",
        "1",
        "2",
    ]


def test_dtmf_is_sent_on_the_peers_type_and_taken_on_both(peer, negotiator):
    negotiator.offer()
    route = negotiator.accept(peer.sdp("0 122", "a=rtpmap:122 telephone-event/8000").encode())
    assert route.send_key_type == 122 and {122, 101} <= set(route.key_types)


@pytest.mark.parametrize(
    "change",
    [("RTP/AVP", "RTP/SAVP"), ("4000", "0"), ("4000", "70000"), ("IP4 127.0.0.2", "IP6 ::1")],
)
def test_an_offer_that_we_cannot_serve_is_refused(peer, negotiator, change):
    with pytest.raises(SdpError):
        negotiator.preview(peer.sdp().replace(*change).encode())


@pytest.mark.parametrize(
    ("formats", "maps", "chosen"),
    [
        ("9", [], ("G722", 9, None, 8000)),
        ("9 127", ["9 G722/16000", "127 telephone-event/8000"], ("G722", 9, 127, 8000)),
        ("96 101 97", ["96 OPUS/48000/2", "97 telephone-event/48000"], ("opus", 96, 97, 48000)),
        ("96 101", ["96 opus/48000/2"], ("opus", 96, 101, 8000)),
        ("98", ["98 pcma/8000/1"], ("PCMA", 98, None, 8000)),
    ],
)
def test_codecs_and_dtmf_types_are_known_however_they_are_numbered(
    peer, negotiator, formats, maps, chosen
):
    _, route = answer(negotiator, peer.sdp(formats, *(f"a=rtpmap:{text}" for text in maps)))
    assert (route.codec, route.send_type, route.send_key_type, route.key_clock_hz) == chosen


def test_a_move_to_another_port_and_codec_is_answered_anew(peer, negotiator):
    answer(negotiator, peer.sdp("0"))
    text, route = answer(negotiator, peer.sdp("9", port=4100))
    assert re.search(r"o=- \d+ 2 .*RTP/AVP 9\r\n", text, re.S) and route.port == 4100


def test_a_dtmf_type_is_not_taken_where_our_own_number_means_audio(peer, negotiator):
    negotiator.offer()
    route = negotiator.accept(peer.sdp("0 111", "a=rtpmap:111 telephone-event/8000").encode())
    assert route.send_key_type == 111 and 111 not in route.key_types


@pytest.mark.parametrize(
    ("line", "rtcp"),
    [
        ("a=x", ("", 4001)),
        ("a=rtcp-mux", ("", 4000)),
        ("a=rtcp:5003 IN IP4 127.0.0.6", ("127.0.0.6", 5003)),
    ],
)
def test_rtcp_goes_where_the_offer_says(peer, negotiator, line, rtcp):
    text, route = answer(negotiator, peer.sdp("0 13", line))
    assert (route.rtcp_host, route.rtcp_port) == rtcp
    assert ("a=rtcp-mux" in text) == (line == "a=rtcp-mux") and "RTP/AVP 0 13" in text


def secure(peer, *lines, letter="A", **where):
    usual = f"3 AES_CM_128_HMAC_SHA1_80 inline:{letter * 40}|2^31"
    lines = (f"a=crypto:{line}" for line in (*lines, usual))
    return peer.sdp("0", *lines, **where).replace("RTP/AVP", "RTP/SAVP")


def test_the_first_suite_that_we_have_is_answered_under_its_tag(peer, negotiator):
    others = [
        f"1 AES_256_CM_HMAC_SHA1_80 inline:{'B' * 62}==",
        f"2 AES_CM_128_HMAC_SHA1_32 inline:{'B' * 40}|2^20|1:4",
    ]
    text, route = answer(negotiator, secure(peer, *others))
    assert re.findall(r"a=crypto:(\S+ \S+) inline:(\S+)", text) == [
        ("3 AES_CM_128_HMAC_SHA1_80", base64.b64encode(route.keys.ours).decode())
    ]
    assert "RTP/SAVP" in text and route.keys.theirs == bytes(30)


def test_an_offer_that_is_asked_of_us_keeps_srtp_and_our_key(peer, negotiator):
    text, before = answer(negotiator, secure(peer))
    offer = negotiator.offer().decode()
    assert "RTP/SAVP" in offer and re.findall("a=crypto.*", offer) == re.findall("a=crypto.*", text)
    assert negotiator.accept(secure(peer).encode()).keys == before.keys
    assert answer(negotiator, secure(peer, letter="C"))[1].keys.ours == before.keys.ours
    assert answer(negotiator, secure(peer, letter="D", port=4100))[1].keys.ours != before.keys.ours


def test_a_trunk_may_insist_on_srtp_or_refuse_it(peer):
    strict, plain = (
        Negotiator(Profile(srtp=on), peer.network.own_host, "127.0.0.2") for on in (True, False)
    )
    assert b"RTP/SAVP" in strict.offer()
    for refuse, text in [
        (strict.accept, peer.sdp()),
        (strict.answer, peer.sdp()),
        (plain.answer, secure(peer)),
    ]:
        with pytest.raises(SdpError, match="SRTP"):
            refuse(text.encode())


def test_a_peer_behind_a_nat_is_given_our_address_toward_its_signalling(peer):
    ours = {"10.1.2.3": "10.0.0.7", "198.51.100.2": "198.51.100.1", "10.1.2.1": "10.0.0.7"}
    for signalling, wanted in [("198.51.100.2", "198.51.100.1"), ("10.1.2.1", "10.0.0.7")]:
        text, _ = answer(Negotiator(Profile(), ours.get, signalling), peer.sdp(host="10.1.2.3"))
        assert f"c=IN IP4 {wanted}\r" in text


@pytest.mark.parametrize(
    ("formats", "lines", "ptime_ms"),
    [
        ("0", [], 20),
        ("0", ["a=ptime:30"], 30),
        ("0", ["a=ptime:40.0", "a=maxptime:150"], 40),
        ("0", ["a=ptime:60", "a=maxptime:30"], 30),
        ("0", ["a=maxptime:10"], 10),
        ("0", ["a=maxptime:150"], 20),
        ("0", ["a=ptime:5"], 10),
        ("0", ["a=ptime:9999"], 120),
        ("0", ["a=ptime:0", "a=maxptime:soon"], 20),
        ("96", ["a=rtpmap:96 opus/48000/2", "a=ptime:30"], 20),
    ],
)
def test_packets_are_as_long_as_an_offer_or_an_answer_asks(peer, formats, lines, ptime_ms):
    ok = peer.confirmed(body=peer.sdp(formats, *lines))
    assert f"a=ptime:{ptime_ms}\r\n".encode() in ok.body
    peer.reply(peer.dial(), 200, peer.sdp(formats, *lines))
    assert [event.route.ptime_ms for event in peer.events] == [ptime_ms] * 2
