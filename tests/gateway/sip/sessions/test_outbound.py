import pytest

from trunkline.common.network import Address
from trunkline.gateway.sip import digest
from trunkline.gateway.sip.interfaces import Hop
from trunkline.gateway.sip.sessions.session import Ended

ACME = digest.Credentials("acme", "secret")
CHALLENGE = 'Digest realm="carrier", nonce="n1", qop="auth,auth-int", opaque="o"'


def methods(messages):
    return [message.method for message in messages]


def test_the_ack_goes_by_the_route_to_the_contact_even_if_that_is_private(peer):
    invite = peer.dial()
    invite.headers.add("Record-Route", "<sip:10.0.0.1;lr>, <sip:127.0.0.3;lr;r2=on>")
    acks = [peer.reply(invite, 200, peer.sdp(), Contact="<sip:172.18.0.9:5060;x=1>") for _ in "12"]
    (ack,), (again,) = acks
    assert (str(ack.uri), ack.sent_to) == ("sip:172.18.0.9:5060;x=1", ("127.0.0.3", 5060))
    assert ack.headers["Route"] == "<sip:127.0.0.3;lr;r2=on>, <sip:10.0.0.1;lr>"
    assert bytes(again) == bytes(ack) and len(peer.events) == 1


def test_a_private_contact_with_no_route_is_reached_where_the_call_went(peer):
    (ack,) = peer.reply(peer.dial(), 200, peer.sdp(), Contact="<sip:192.168.1.9>")
    assert (str(ack.uri), ack.sent_to) == ("sip:192.168.1.9", peer.address)


@pytest.mark.parametrize(
    ("code", "outcome"),
    [
        (486, "busy"),
        (600, "busy"),
        (480, "no_answer"),
        (603, "rejected"),
        (302, "rejected"),
        (407, "rejected"),
    ],
)
def test_a_refusal_is_acknowledged_and_named(peer, code, outcome):
    assert methods(peer.reply(peer.dial(), code, Proxy_Authenticate=CHALLENGE)) == ["ACK"]
    assert peer.events == [Ended(outcome, f"{code} Phrase")]


def test_early_media_is_heard_and_its_answer_stands_for_a_200_without_one(peer):
    invite = peer.dial()
    reliable = {"Require": "100rel", "RSeq": "7"}
    (prack,) = peer.reply(invite, 183, peer.sdp("8"), **reliable)
    assert (prack.method, prack.headers["RAck"]) == ("PRACK", "7 1 INVITE")
    peer.reply(prack, 200)
    assert peer.reply(invite, 183, peer.sdp("8"), **reliable) == []
    assert peer.reply(invite, 180, Require="100rel", RSeq="9") == []
    assert peer.codes("UPDATE", 1, peer.sdp("8", port=4100), **peer.within(invite)) == [200]
    (ack,) = peer.reply(invite, 200)
    assert ack.cseq.sequence == 1
    assert [(e.route.port, e.route.early) for e in peer.events] == [
        (4000, True),
        (4100, True),
        (4100, False),
    ]
    peer.calls[0].hang_up()
    assert peer.take()[0].cseq.sequence == 3


def test_of_two_phones_that_answer_the_second_is_hung_up(peer):
    invite = peer.dial()
    peer.reply(invite, 183, peer.sdp(port=4100), tag="desk")
    assert methods(peer.reply(invite, 200, peer.sdp(port=4200), tag="mobile")) == ["ACK"]
    ack, bye = peer.reply(invite, 200, peer.sdp(port=4100), tag="desk")
    assert (ack.method, bye.method) == ("ACK", "BYE") and bye.headers["To"].endswith("tag=desk")
    assert peer.events[-1].route.port == 4200 and not peer.calls[0].ended


def test_a_200_that_crosses_our_cancel_gets_ack_and_bye(peer):
    invite = peer.dial()
    peer.calls[0].hang_up()
    assert peer.take() == [] and methods(peer.reply(invite, 100)) == ["CANCEL"]
    assert methods(peer.reply(invite, 200, peer.sdp())) == ["ACK", "BYE"]
    assert peer.events == [Ended("local_hangup")]


def test_a_bye_before_the_answer_cancels_the_invite(peer):
    peer.reply(invite := peer.dial(), 180)
    assert peer.codes("BYE", **peer.within(invite)) == [200, "CANCEL"]


def test_a_proxy_and_then_the_callee_may_each_challenge(peer):
    first = peer.dial(credentials=ACME)
    _, second = peer.reply(first, 407, Proxy_Authenticate=CHALLENGE)
    _, third = peer.reply(second, 401, WWW_Authenticate='Digest realm="pbx", nonce="n2"')
    proxy, callee = (
        digest.fields(third.headers[n]) for n in ("Proxy-Authorization", "Authorization")
    )
    assert (proxy["qop"], proxy["nc"], proxy["opaque"], "qop" in callee) == (
        "auth",
        "00000002",
        "o",
        False,
    )
    assert (third.call_id, third.cseq.sequence, third.body) == (first.call_id, 3, first.body)
    (ack,) = peer.reply(third, 200, peer.sdp())
    assert ack.headers["Authorization"] == third.headers["Authorization"]
    peer.calls[0].hang_up()
    (bye,) = peer.reply(peer.take()[0], 407, Proxy_Authenticate=CHALLENGE)
    assert bye.method == "BYE" and bye.headers["Proxy-Authorization"]


def test_a_wrong_password_is_tried_once_and_a_stale_nonce_again(peer):
    _, invite = peer.reply(peer.dial(credentials=ACME), 407, Proxy_Authenticate=CHALLENGE)
    _, invite = peer.reply(invite, 407, Proxy_Authenticate=CHALLENGE + ", stale=TRUE")
    assert methods(peer.reply(invite, 407, Proxy_Authenticate=CHALLENGE)) == ["ACK"]
    assert peer.events == [Ended("rejected", "407 Phrase")]


def test_a_proxys_least_interval_is_met_and_the_carriers_refreshes_are_answered(peer):
    _, invite = peer.reply(peer.dial(), 422, Min_SE="1800")
    assert (
        invite.headers["Session-Expires"].startswith("1800") and invite.headers["Min-SE"] == "1800"
    )
    peer.reply(invite, 200, peer.sdp(), Session_Expires="1800;refresher=uas")
    assert peer.take(after_s=900) == [] and peer.agent.flows() == {peer.hop}
    timer = {"Session_Expires": "1800;refresher=uac", "Supported": "timer"}
    assert peer.codes("INVITE", 1, peer.sdp(), **timer, **peer.within(invite)) == [200]
    peer.send("ACK", 1, **peer.within(invite))
    assert peer.take(after_s=1700) == [] and not peer.calls[0].ended


def test_each_server_is_tried_in_turn_and_a_failed_one_comes_last_next_time(peer):
    hosts = peer.network.names["carrier"] = ["127.0.0.2", "127.0.0.3", "127.0.0.4", "127.0.0.5"]
    peer.network.dead.add(Hop("udp", Address(hosts[2], 5070)))
    silent = peer.dial("carrier")
    full = peer.take(after_s=4)[-1]
    last = peer.reply(full, 503)[-1]
    assert [m.sent_to.host for m in (silent, full, last)] == [hosts[0], hosts[1], hosts[3]]
    peer.reply(last, 200, peer.sdp())
    assert methods(peer.reply(silent, 200, peer.sdp(), tag="late")) == ["ACK", "BYE"]
    assert not peer.calls[0].ended and peer.dial("carrier").sent_to.host == hosts[3]


def test_a_stream_repeats_nothing_and_keeps_the_call_on_its_connection(peer):
    invite = peer.dial(transport="tls")
    assert "transport=tls" in invite.headers["Contact"] and peer.take(after_s=10) == []
    (ack,) = peer.reply(invite, 200, peer.sdp(), Contact="<sip:127.0.0.2:6000>")
    assert ack.hop == invite.hop
    peer.network.closed.add(invite.hop)
    peer.calls[0].hang_up()
    assert peer.take()[0].hop == Hop("tls", Address("127.0.0.2", 6000), "127.0.0.2")


def test_early_media_that_we_cannot_use_does_not_end_the_call(peer):
    invite = peer.dial()
    assert peer.reply(invite, 183, peer.sdp(port=0)) == []
    peer.reply(invite, 200, peer.sdp())
    assert [event.route.port for event in peer.events] == [4000]
