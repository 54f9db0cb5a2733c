"""A session that is saved, and resumed by a second user agent. tests/fleet has real phones."""

import base64
import re

import msgspec
import pytest

from tests.support.sip import Peer
from trunkline.common.network import Address
from trunkline.gateway.sip.digest import Credentials
from trunkline.gateway.sip.interfaces import Hop, Target
from trunkline.gateway.sip.profile import Profile
from trunkline.gateway.sip.sessions.resumed import RESUME_S, Resumed
from trunkline.gateway.sip.sessions.saved import SavedSession
from trunkline.gateway.sip.sessions.session import Connected, Ended
from trunkline.gateway.sip.syntax import messages

KEY = base64.b64encode(b"k" * 30).decode()
ACCOUNT = Credentials("shop", "open sesame")
CHALLENGE = 'Digest realm="carrier", nonce="1"'


def secure(sdp):
    return sdp.replace("AVP", "SAVP") + f"a=crypto:7 AES_CM_128_HMAC_SHA1_32 inline:{KEY}\r\n"


def origin(message):
    return re.search(r"o=- (\d+) (\d+) IN IP4 (\S+)", message.body.decode()).groups()


def stored(peer):
    return msgspec.json.encode(peer.calls[-1].saved())


@pytest.fixture
def there(clock, peer):
    """The same peer as the next gateway sees it. `resume` returns the re-INVITE, if one is sent."""
    there = Peer(clock)
    there.network.host, there.failures = "127.0.0.7", []

    def resume(data=None, move=1, profile=None, server=None, exact=False, start=True):
        saved = msgspec.json.decode(data or stored(peer), type=SavedSession)
        there.tag = peer.tag
        if saved.dialog.flow.reliable:
            there.network.closed.add(saved.dialog.flow)
        session = Resumed(there.agent, saved, profile or Profile(), server, move, exact)
        there._called(there.agent.adopt(session))
        if start:
            session.start(30000, there.failures.append)
        return next(iter(there.take()), None)

    there.resume = resume
    yield there
    for call in there.calls:
        call.hang_up()
    clock.advance(100)
    assert there.agent.idle


def test_the_reinvite_is_in_the_dialog_and_has_the_new_gateways_contact_and_media(peer, there):
    routes = "<sip:127.0.0.3;lr;x=%41>, <sip:127.0.0.4;lr>"
    ok = peer.confirmed(body=peer.sdp("8 0 101", "a=ptime:30"), Record_Route=routes)
    invite = there.resume()
    assert (invite.uri, invite.sent_to) == ("sip:100@127.0.0.2:5070", ("127.0.0.3", 5060))
    assert (invite.headers["From"], invite.headers["To"]) == (ok.headers["To"], ok.headers["From"])
    assert (invite.call_id, invite.headers["Route"]) == ("call-1", routes)
    assert invite.headers["Contact"] == "<sip:trunkline@127.0.0.7:5060>"
    for line in (b"c=IN IP4 127.0.0.7", b"m=audio 30000 RTP/AVP 8 0 101 ", b"a=ptime:30"):
        assert line in invite.body
    (ack,) = there.reply(invite, 200, peer.sdp("0 8 101", port=4100))
    assert (ack.method, ack.cseq.sequence) == ("ACK", invite.cseq.sequence)
    (event,) = there.events
    assert (event.route.codec, event.route.port, event.route.moved) == ("PCMA", 4100, True)
    assert there.take(after_s=60) == [] and there.failures == [] and there.calls[0].steady
    assert there.codes("BYE", 2) == [200] and there.events[-1] == Ended("remote_hangup")


def test_each_claim_is_numbered_above_all_before_it_however_old_the_copy(peer, there):
    ok = peer.confirmed()
    old = stored(peer)
    for digit in "1234567890" * 5:
        peer.calls[0].send_dtmf(digit)
    (held,) = [
        m for m in peer.send("INVITE", 2, peer.sdp("0", "a=sendonly")) if m.body[:2] == b"v="
    ]
    first, second = there.resume(old, move=1), there.resume(old, move=2)
    assert 50 < first.cseq.sequence < second.cseq.sequence
    assert int(origin(held)[1]) < int(origin(first)[1]) < int(origin(second)[1])
    assert origin(ok)[::2] == origin(second)[::2]


def test_a_planned_move_raises_the_version_by_just_one(peer, there):
    ok = peer.confirmed()
    assert int(origin(there.resume(exact=True))[1]) == int(origin(ok)[1]) + 1


def test_no_key_or_password_is_saved_and_the_suite_gets_a_new_key(peer, there):
    profile = Profile("carrier", ACCOUNT, headers={"X-Token": "hush"})
    peer.agent.admit = lambda *_: profile
    ok = peer.confirmed(body=secure(peer.sdp()))
    old_key = re.search(rb"inline:(\S+)", ok.body)[1]
    assert not any(each in stored(peer) for each in (old_key, KEY.encode(), b"sesame", b"hush"))
    invite = there.resume(profile=profile)
    (new_key,) = re.findall(rb"a=crypto:7 AES_CM_128_HMAC_SHA1_32 inline:(\S+)", invite.body)
    assert new_key != old_key and b"RTP/SAVP" in invite.body and invite.headers["X-Token"] == "hush"
    there.reply(invite, 200, secure(peer.sdp()))
    assert there.events[0].route.keys.ours == base64.b64decode(new_key)


def test_a_secure_call_does_not_come_back_in_the_clear(peer, there):
    peer.confirmed(body=secure(peer.sdp()))
    assert [m.method for m in there.reply(there.resume(), 200, peer.sdp())] == ["ACK", "BYE"]
    assert not any(isinstance(event, Connected) for event in there.events)


def test_a_declined_stream_keeps_its_place(peer, there):
    peer.confirmed(body=peer.sdp().replace("m=audio", "m=video 5000 RTP/AVP 96\r\nm=audio"))
    assert re.findall(rb"m=\w+ \d+", there.resume().body) == [b"m=video 0", b"m=audio 30000"]


def test_a_name_that_is_not_utf_8_comes_back_as_it_was(peer, there):
    text = peer.text("INVITE", body=peer.sdp(), From='"Jos\xe9 5%41" <sip:100@127.0.0.2>;tag=t')
    peer.agent.receive(text.encode("latin-1"), peer.hop)
    peer.calls[0].answer(20000)
    assert b'To: "Jos\xe9 5%41" <sip:100' in messages.encode(there.resume())


def test_a_peer_that_holds_goes_on_holding(peer, there):
    peer.confirmed(body=peer.sdp("0", "a=sendonly"))
    invite = there.resume()
    assert b"a=sendrecv" in invite.body
    there.reply(invite, 200, peer.sdp("0", "a=sendonly"))
    assert not there.events[0].route.sending


def test_the_session_timer_goes_on(peer, there):
    peer.confirmed(Supported="timer", Session_Expires="600")
    invite = there.resume()
    assert invite.headers["Session-Expires"] == "600;refresher=uac"
    there.reply(invite, 200, peer.sdp(), Session_Expires="600;refresher=uac", Allow="UPDATE")
    assert [m.method for m in there.take(after_s=300)] == ["UPDATE"]


@pytest.mark.parametrize(
    ("code", "asks", "answers"),
    [
        (401, "WWW_Authenticate", "Authorization"),
        (407, "Proxy_Authenticate", "Proxy-Authorization"),
    ],
)
@pytest.mark.parametrize("signed", [True, False])
def test_a_challenge_is_met_if_the_call_had_the_password(peer, there, code, asks, answers, signed):
    peer.reply(peer.dial(credentials=ACCOUNT if signed else None), 200, peer.sdp())
    invite = there.resume(profile=Profile(credentials=ACCOUNT))
    _, *again = there.reply(invite, code, **{asks: CHALLENGE})
    assert ['username="shop"' in each.headers[answers] for each in again] == [True] * signed
    assert bool(there.failures) != signed


@pytest.mark.parametrize(("code", "headers"), [(491, {}), (500, {"Retry_After": "1"})])
def test_a_peer_that_is_busy_with_an_offer_is_asked_again(peer, there, code, headers):
    peer.confirmed()
    there.reply(there.resume(), code, **headers)
    again, *_ = there.take(after_s=2)
    there.reply(again, 200, peer.sdp())
    assert isinstance(there.events[0], Connected) and not there.failures


def test_the_peers_own_offer_waits_for_the_media_and_can_then_move_the_call(peer, there):
    peer.confirmed()
    there.resume(start=False)
    assert there.codes("INVITE", 2, peer.sdp()) == [491]
    there.send("ACK", 2, branch="INVITE2")
    there.calls[0].start(30000, there.failures.append)
    there.reply(there.take()[0], 491)
    (ok,) = there.send("INVITE", 3, peer.sdp())
    assert b"m=audio 30000" in ok.body and "127.0.0.7" in ok.headers["Contact"]
    there.send("ACK", 3)
    assert there.take(after_s=60) == [] and len(there.events) == 1 and not there.failures


@pytest.mark.parametrize("code", [None, 100, 403, 488, 500])
def test_a_refusal_or_silence_is_reported_once_and_soon(peer, there, code):
    peer.confirmed()
    invite = there.resume()
    if code:
        there.reply(invite, code)
    there.take(after_s=RESUME_S)
    assert len(there.failures) == 1
    assert "INVITE" not in [m.method for m in there.take(after_s=100)] and len(there.failures) == 1


def test_a_peer_that_has_hung_up_meanwhile_gets_no_bye(peer, there):
    peer.confirmed()
    assert [m.method for m in there.reply(there.resume(), 481)] == ["ACK"]
    assert there.events == [Ended("remote_hangup")] and not there.failures


def test_a_call_that_cannot_go_on_gets_its_bye_without_media(peer, there):
    peer.confirmed()
    there.resume(start=False)
    there.calls[0].hang_up()
    (bye,) = there.take()
    assert (bye.method, bye.call_id, bye.sent_to) == ("BYE", "call-1", peer.address)


def test_a_peer_behind_a_nat_is_reached_where_it_sent_from(peer, there):
    peer.hop = Hop("udp", Address("127.0.0.2", 61000))
    via = "SIP/2.0/UDP 192.168.1.5:5060;branch=z9hG4bK1;rport"
    peer.confirmed(body=peer.sdp(host="192.168.1.5"), Via=via, Contact="<sip:1@192.168.1.5>")
    invite = there.resume()
    assert invite.hop == peer.hop
    there.reply(invite, 200, peer.sdp(host="192.168.1.5"))
    assert there.events[0].route.signalling_host == "127.0.0.2"


CARRIER = Target("tls", "sip.carrier.test")


@pytest.mark.parametrize(
    ("flow", "contact", "server", "wanted"),
    [
        (("tcp", 40001, ""), "127.0.0.2:5070", None, (5070, "")),
        (("tcp", 40001, ""), "192.168.1.5:5070", None, (5070, "")),
        (("tls", 40001, ""), "127.0.0.2", None, (5061, "")),
        (("tls", 40001, ""), "127.0.0.2", CARRIER, (5061, CARRIER.host)),
        (("tls", 40001, ""), "edge.carrier.test", CARRIER, (5061, "edge.carrier.test")),
        (("tls", 443, CARRIER.host), "127.0.0.2:9", CARRIER, (443, CARRIER.host)),
        (("tcp", 5060, ""), "127.0.0.2:9", Target("tcp", "127.0.0.2"), (5060, "")),
    ],
)
def test_a_connection_is_opened_in_place_of_the_lost_one(
    peer, there, flow, contact, server, wanted
):
    transport, port, name = flow
    peer.hop = Hop(transport, Address("127.0.0.2", port), name)
    peer.confirmed(Contact=f"<sip:1@{contact};transport={transport}>")
    there.network.names["edge.carrier.test"] = ["127.0.0.2"]
    invite = there.resume(profile=Profile(owns=lambda host: True), server=server)
    assert invite.hop == Hop(transport, Address("127.0.0.2", wanted[0]), wanted[1])
    (ack,) = there.reply(invite, 200, peer.sdp(), Contact=f"<sip:1@{contact}>")
    assert ack.hop == invite.hop


def test_a_contact_that_names_the_lost_connection_is_passed_over(peer, there):
    peer.hop = Hop("tcp", Address("127.0.0.2", 40001))
    peer.confirmed(Contact="<sip:1@127.0.0.2:5070;transport=tcp>")
    peer.send("UPDATE", 2, Contact="<sip:1@127.0.0.2:40001;transport=tcp>")
    assert there.resume().hop == Hop("tcp", peer.address)


def test_a_session_that_is_let_go_says_nothing_more_and_never_481(peer):
    peer.confirmed(Session_Expires="90")
    peer.calls[0].send_dtmf("1")
    peer.send("INVITE", 2, peer.sdp())
    peer.calls[0].let_go()
    peer.calls[0].hang_up()
    assert peer.events[-1] == Ended("moved") and peer.take(after_s=100) == []
    late = ["INVITE", "UPDATE", "INFO", "BYE"]
    assert [peer.codes(each, 3 + n)[0] for n, each in enumerate(late)] == [491, 491, 500, 200]


def test_an_answer_that_comes_after_it_was_let_go_is_still_acknowledged(peer, there):
    peer.confirmed()
    invite = there.resume()
    there.calls[0].let_go()
    assert [m.method for m in there.reply(invite, 200, peer.sdp())] == ["ACK"]


def test_a_suspended_session_makes_and_takes_no_offers_but_can_be_hung_up_on(peer):
    peer.confirmed(Session_Expires="90")
    peer.calls[0].suspended = True
    assert peer.take(after_s=60) == [] and peer.codes("UPDATE", 2, peer.sdp()) == [491]
    assert peer.codes("BYE", 3) == [200] and peer.events[-1] == Ended("remote_hangup")


@pytest.mark.parametrize("lost", [True, False])
def test_a_thawed_gateway_says_nothing_until_it_knows_whose_the_call_is(peer, lost):
    peer.confirmed(Session_Expires="90")
    peer.agent.when_sure = (waiting := []).append
    assert peer.send("UPDATE", 2) == [] and peer.take(after_s=100) == []
    peer.calls[0].hang_up("media_timeout")
    if lost:
        peer.calls[0].let_go()
    peer.agent.when_sure = lambda step: step()
    for step in waiting:
        step()
    sent = [getattr(m, "code", None) or m.method for m in peer.take()]
    assert sent == ([491] if lost else [481, "BYE"])


def test_a_new_gateway_does_not_end_the_calls_that_it_has_yet_to_claim(peer):
    peer.tag, peer.agent.claiming_until_s = "the-last-gateways", 10
    assert peer.codes("INVITE", 2, peer.sdp()) == [491]
    peer.take(after_s=10)
    assert peer.codes("INVITE", 3, peer.sdp()) == [481]
