import pytest

from tests.fuzz import media, sip
from tests.fuzz.corpus import ACK, MULTIPART, PLAIN, TARGETS, invite, request, response
from tests.fuzz.script import script
from trunkline.common.network import as_ip
from trunkline.gateway.sip import user_agent
from trunkline.gateway.sip.sessions.session import Connected
from trunkline.gateway.sip.syntax import messages
from trunkline.media.audio.codecs import new_codec
from trunkline.media.rtp import rtp_packet

SEEDS = {
    f"{name}-{number}": (target, seed)
    for name, (target, seeds) in TARGETS.items()
    for number, seed in enumerate(seeds)
}
ONCE_FAILED = {
    "question mark in a password": [invite("Contact: <sip::a?b@host>"), "a", ACK],
    "question mark in a user": [invite("Contact: <sip:;a?b@host>"), "a", ACK],
    "boundary in two forms": [invite(body=MULTIPART, kind="multipart/x;boundary*=a;boundary*0=b")],
    "port out of range": ["g", response(200).replace("$0", "$0;rport=99999"), "w0"],
    "address with a zone": ["g", response(200).replace("$0", "$0;received=::1%>"), "w0"],
    "answer to a refused attempt": [
        "d",
        response(503),
        response(180),
        response(200, age=1, tag="fork", body=PLAIN),
    ],
}


@pytest.mark.parametrize("name", SEEDS)
def test_a_seed_passes_its_target_and_gets_past_the_parsers(name):
    target, seed = SEEDS[name]
    result = target(seed)
    if target is sip.play:
        assert result.sent and not result.agent.dropped
    else:
        assert result.counts["rtp_received"]
        assert not {"rtp_malformed", "rtcp_malformed", "srtp_rejected"} & result.counts.keys()


@pytest.mark.parametrize("name", ONCE_FAILED)
def test_an_input_that_once_failed_passes(name):
    assert sip.play(script(*ONCE_FAILED[name])).sent


@pytest.mark.parametrize(
    ("message", "code"),
    [
        (invite("Record-Route: " + "a:b," * 7000 + "a:b"), 513),
        (invite(body=PLAIN + "c=IN IP4 127.0.0.2\n" * 1500), 488),
    ],
    ids=["list", "description"],
)
def test_what_would_take_long_to_read_is_refused(message, code):
    assert messages.parse(sip.play(script(message)).sent[0]).code == code


def test_a_body_of_thousands_of_parts_is_not_searched_for_an_offer():
    def connects(body):
        stage = sip.play(script(invite(body=body, kind="multipart/mixed;boundary=b"), "a", ACK))
        return any(isinstance(e, Connected) for events in stage.calls.values() for e in events)

    assert connects(MULTIPART) and not connects("--b\r\n\r\n" * 4000 + MULTIPART)


def test_hundreds_of_realms_do_not_swell_our_request():
    refusals = (
        response(401, *(f"WWW-Authenticate: Digest realm={kind}{n},nonce=n" for n in range(200)))
        for kind in "ab"
    )
    assert max(data.count(b"\n") for data in sip.play(script("d", *refusals)).sent) < 100


def test_a_host_name_of_any_length_is_not_remembered():
    as_ip.cache_clear()
    sip.play(script(invite().replace("127.0.0.2:5070;branch", "a" * 30_000 + ";branch")))
    hits = as_ip.cache_info().hits
    as_ip("a" * 30_000)
    assert as_ip.cache_info().hits == hits


def test_a_flood_of_long_packets_is_not_decoded_in_one_tick(monkeypatch):
    kind, line, decoded = type(new_codec("opus")), media.Line(), []
    decode = kind.decode
    monkeypatch.setattr(kind, "decode", lambda *what: decoded.append(1) or decode(*what))
    line.connect(route := media.route_for(3))
    most, silent_60_ms = 0, b"\x18"
    for number in range(32 * 20):
        packet = rtp_packet.Packet(route.send_type, number, number * 100, 1, silent_60_ms)
        line.receive(bytes(packet), media.SOURCES[0])
        if number % 32 == 31:
            line.tick()
            most, decoded[:] = max(most, len(decoded)), []
    assert 0 < most <= 12


def test_byes_out_of_order_cannot_pass_the_limit_on_transactions(monkeypatch):
    monkeypatch.setattr(user_agent, "MAX_TRANSACTIONS", 4)
    late = (request("BYE", 0).replace("z9hG4bK", f"z9hG4bK{n}-") for n in range(10))
    stage = sip.play(script(invite(), "a", ACK, *late, request("BYE", 2)))
    assert [messages.parse(data).code for data in stage.sent[2:]] == [500] * 3 + [503] * 7 + [200]
