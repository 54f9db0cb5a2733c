import pytest

from trunkline.gateway.sip.digest import Credentials
from trunkline.gateway.sip.profile import Profile
from trunkline.gateway.sip.sessions.session import Connected, Ended
from trunkline.gateway.sip.syntax.messages import response_to

REPEATS_S = [0.5, 1.5, 3.5, 7.5, 11.5, 15.5, 19.5, 23.5, 27.5, 31.5]


def test_a_call_rings_is_answered_and_is_hung_up_by_the_caller(peer):
    assert peer.codes("INVITE", body=peer.sdp()) == [100]
    (call,) = peer.calls
    call.ring()
    call.answer(20000)
    ringing, ok = peer.take()
    assert (ringing.code, ok.code, ok.sent_to) == (180, 200, peer.address)
    assert ringing.headers["To"] == ok.headers["To"]
    assert b"m=audio 20000 RTP/AVP 0 101\r\n" in ok.body and not peer.events

    peer.tag = ok.to_address.parameters["tag"]
    peer.send("ACK")
    assert [type(event) for event in peer.events] == [Connected]
    assert peer.take(after_s=1800) == []
    assert peer.codes("BYE", 2) == peer.codes("BYE", 2) == [200]
    assert peer.events[1:] == [Ended("remote_hangup")]
    assert peer.codes("BYE", 3) == [481]


def test_a_repeated_invite_gets_the_last_response_and_is_no_new_call(peer):
    peer.send("INVITE", body=peer.sdp())
    peer.calls[0].ring()
    assert peer.codes("INVITE", body=peer.sdp()) == [180, 180]
    assert peer.codes("INVITE", body=peer.sdp(), branch="forked") == [482]
    assert len(peer.calls) == 1


def test_an_unacknowledged_200_is_repeated_and_then_followed_by_bye(peer):
    peer.answered()
    *repeats, bye = peer.take(after_s=32)
    assert [message.at_s for message in repeats] == REPEATS_S
    assert (bye.method, peer.events) == ("BYE", [Ended("no_ack")])
    assert [message.at_s - 32 for message in peer.take(after_s=60)] == REPEATS_S


def test_a_refusal_is_repeated_until_its_ack(peer):
    peer.send("INVITE", body=peer.sdp())
    peer.calls[0].refuse(503)
    refusals = peer.take(after_s=2)
    assert [(m.code, m.headers["Retry-After"]) for m in refusals] == [(503, "1")] * 3
    peer.send("ACK", branch="INVITE1", To=refusals[0].headers["To"])
    assert peer.take(after_s=40) == []


def test_cancel_ends_a_ringing_call_once(peer):
    peer.send("INVITE", body=peer.sdp())
    ok, terminated = peer.send("CANCEL", branch="INVITE1")
    assert (ok.code, ok.cseq.method, terminated.code, terminated.cseq.method) == (
        200,
        "CANCEL",
        487,
        "INVITE",
    )
    assert ok.headers["To"] == terminated.headers["To"]
    peer.calls[0].answer(20000)
    assert peer.codes("CANCEL", branch="INVITE1") == [200]
    assert peer.events == [Ended("cancelled")]
    assert peer.codes("CANCEL", branch="unknown") == [481]


def test_a_cancel_that_crosses_our_200_changes_nothing(peer):
    peer.answered()
    assert peer.codes("CANCEL", branch="INVITE1", To="<sip:shop@127.0.0.1>") == [200]
    peer.send("ACK")
    assert [type(event) for event in peer.events] == [Connected]


def test_bye_on_a_ringing_call_ends_its_invite_too(peer):
    peer.send("INVITE", body=peer.sdp())
    peer.calls[0].ring()
    assert peer.codes("BYE", 2, To=peer.take()[0].headers["To"]) == [200, 487]


def test_our_bye_waits_for_the_ack_and_stops_when_it_is_answered(peer):
    peer.answered()
    peer.calls[0].hang_up()
    assert peer.take() == []
    (bye,) = peer.send("ACK")
    assert (bye.method, peer.events) == ("BYE", [Ended("local_hangup")])
    peer.agent.receive(bytes(response_to(bye, 200)), peer.hop)
    assert peer.take(after_s=40) == []


@pytest.mark.parametrize(
    ("loose", "uri"), [(";lr", "sip:100@10.0.0.7:5070;ob"), ("", "sip:127.0.0.3")]
)
def test_bye_follows_the_recorded_route(peer, loose, uri):
    routes = f"<sip:127.0.0.3{loose}>, <sip:10.0.0.1;lr;r2=on>"
    ok = peer.confirmed(Record_Route=routes, Contact='"A, B" <sip:100@10.0.0.7:5070;ob>')
    assert ok.headers["Record-Route"] == routes
    peer.calls[0].hang_up()
    (bye,) = peer.take()
    assert (str(bye.uri), bye.sent_to) == (uri, ("127.0.0.3", 5060))
    assert bye.headers["Route"] == (
        routes if loose else "<sip:10.0.0.1;lr;r2=on>, <sip:100@10.0.0.7:5070;ob>"
    )
    assert (bye.headers["From"], bye.headers["To"]) == (ok.headers["To"], ok.headers["From"])


def test_an_invite_without_sdp_gets_our_offer_and_answers_in_the_ack(peer):
    assert b"RTP/AVP 0 8 9 111 101 110 13" in peer.answered(body="").body
    peer.send("ACK", body=peer.sdp("8"))
    assert peer.events[0].route.codec == "PCMA"


def test_an_ack_without_the_answer_ends_the_call(peer):
    peer.answered(body="")
    assert peer.codes("ACK") == ["BYE"]
    assert peer.events[0].reason == "no_common_codec"


def test_a_reinvite_moves_the_media_and_the_target(peer):
    peer.confirmed()
    assert peer.codes("INVITE", 2, peer.sdp("8", port=4100), Contact="<sip:127.0.0.4:7000>") == [
        200
    ]
    peer.send("ACK", 2)
    assert (peer.events[1].route.port, peer.events[1].route.codec, len(peer.calls)) == (
        4100,
        "PCMA",
        1,
    )
    peer.calls[0].hang_up()
    assert peer.take()[0].sent_to == ("127.0.0.4", 7000)


def test_a_reinvite_that_cannot_be_met_leaves_the_call_alone(peer):
    peer.confirmed()
    assert peer.codes("INVITE", 5, peer.sdp("18")) == [488]
    assert peer.codes("INVITE", 4, peer.sdp()) == [500]
    assert peer.codes("INVITE", 6, peer.sdp(), From="<sip:100@127.0.0.2>;tag=other") == [481]
    assert peer.codes("OPTIONS", 7) == [200]
    peer.take(after_s=60)
    assert len(peer.events) == 1


def test_a_reinvite_that_overtakes_the_ack_is_taken_unless_our_offer_is_open(peer):
    peer.answered()
    assert peer.codes("INVITE", 2) == [200]
    assert peer.codes("INVITE", 3, peer.sdp()) == [491]
    peer.send("ACK", 1)
    peer.send("ACK", 2, peer.sdp(port=4100))
    assert [event.route.port for event in peer.events] == [4000, 4100]


def test_bye_reaches_a_phone_behind_a_nat_where_its_invite_came_from(peer):
    peer.confirmed(
        Via="SIP/2.0/UDP 10.0.0.7:6000;branch=z9hG4bK1;rport", Contact="<sip:10.0.0.7:6000>"
    )
    peer.calls[0].hang_up()
    assert peer.take()[0].sent_to == peer.address


def test_the_invites_headers_are_offered_without_its_credentials(peer):
    peer.send("INVITE", X_Id="1\r\nX-Id: 2", Proxy_Authorization="Digest x=y")
    headers = peer.calls[0].headers
    assert headers["X-Id"] == "1, 2" and "Proxy-Authorization" not in headers


def test_a_reinvite_from_a_new_address_of_the_nat_is_followed(peer):
    behind = {"Contact": "<sip:10.0.0.7:6000>", "body": peer.sdp(host="10.0.0.7")}
    peer.confirmed(Via="SIP/2.0/UDP 10.0.0.7:6000;branch=z9hG4bK1;rport", **behind)
    peer.hop = peer.hop._replace(address=peer.address._replace(host="127.0.0.8"))
    peer.send("UPDATE", 2, Via="SIP/2.0/UDP 10.0.0.7:6000;branch=z9hG4bK2;rport", **behind)
    peer.calls[0].hang_up()
    assert peer.take()[0].hop == peer.hop and peer.events[1].route.signalling_host == "127.0.0.8"


def test_a_proxy_may_try_a_refused_call_again(peer):
    assert peer.codes("INVITE", body=peer.sdp("18")) == [488]
    assert peer.codes("INVITE", body=peer.sdp(), branch="again") == [100]


@pytest.mark.parametrize(("host", "sent"), [("127.0.0.2", 1), ("127.0.0.3", 1), ("127.0.0.66", 0)])
def test_only_the_trunks_own_addresses_get_a_digest_of_its_password(peer, host, sent):
    profile = Profile(credentials=Credentials("acme", "secret"), owns="127.0.0.3".__eq__)
    peer.agent.admit = lambda request, hop: profile
    peer.confirmed(Contact=f"<sip:{host}>")
    peer.calls[0].hang_up()
    challenge = 'Digest realm="r", nonce="n"'
    assert len(peer.reply(peer.take()[0], 401, WWW_Authenticate=challenge)) == sent
