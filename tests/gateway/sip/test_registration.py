import itertools

import pytest

from trunkline.gateway.sip.digest import Credentials
from trunkline.gateway.sip.interfaces import Target
from trunkline.gateway.sip.registration import Registration


@pytest.fixture
def account(peer):
    target, credentials = Target("udp", *peer.address), Credentials("acme", "secret")
    account = Registration(peer.agent, "carrier", target, credentials, lambda response: None)
    account.refresh()
    yield account
    account.stop(lambda: None)


def next_request(peer):
    return next(sent for _ in range(100_000) if (sent := peer.take(after_s=0.1)))[0]


def test_it_is_refreshed_within_its_own_bindings_time_and_removed_at_the_end(peer, account):
    (first,) = peer.take()
    (signed,) = peer.reply(first, 401, WWW_Authenticate='Digest realm="r", nonce="n"')
    bindings = f"<sip:acme@127.0.0.9>;expires=3000, {signed.headers['Contact']};expires=60"
    peer.reply(signed, 200, Contact=bindings)
    assert peer.codes("NOTIFY", Event="message-summary") == [481] and account.registered
    again = next_request(peer)
    assert 30 < again.at_s < 60 and (again.call_id, again.cseq.sequence) == (first.call_id, 3)
    peer.reply(again, 200)
    account.stop(lambda: None)
    assert peer.take()[0].headers["Expires"] == "0"


def test_failures_are_retried_ever_more_slowly(peer, account):
    times_s = []
    for _ in range(12):
        times_s.append((request := next_request(peer)).at_s)
        peer.reply(request, 500)
    pauses_s = [later - earlier for earlier, later in itertools.pairwise(times_s)]
    assert pauses_s[0] < 2.2 and pauses_s[4] >= 16 and 150 <= pauses_s[-1] <= 300.2
    peer.reply(request := next_request(peer), 503, Retry_After="900 (maintenance)")
    assert next_request(peer).at_s - request.at_s >= 900 and not account.registered


def test_the_registrars_least_time_is_taken(peer, account):
    (again,) = peer.reply(peer.take()[0], 423, Min_Expires="1800")
    assert again.headers["Expires"] == "1800"


def test_behind_a_nat_the_contact_moves_to_where_the_registrar_sees_us(peer, account):
    (first,) = peer.take()
    first.headers.set("Via", first.headers["Via"] + "=6100;received=127.0.0.77")
    (second,) = peer.reply(first, 200)
    new, old = second.headers["Contact"].split(", ")
    assert "@127.0.0.77:6100;" in new and old == first.headers["Contact"] + ";expires=0"


def test_a_lost_connection_is_registered_again_at_once(peer, account):
    peer.reply(peer.take()[0], 200)
    account.flow_lost(peer.hop)
    assert not account.registered and next_request(peer).at_s < 4
