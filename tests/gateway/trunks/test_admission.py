import pytest

from trunkline.common.network import Address
from trunkline.gateway.sip import digest
from trunkline.gateway.sip.interfaces import Hop
from trunkline.gateway.sip.syntax import messages
from trunkline.gateway.trunks.admission import TrunkAdmission

GUARDED = {"challenge": True, "username": "acme", "password_env": "PASSWORD"}


@pytest.fixture
def guard(peer, trunks):
    def guard(bound="0.0.0.0", **tables):
        made = trunks(**tables)
        peer.agent.admit = TrunkAdmission(
            list(made.values()), Address(bound, 5060), peer.clock, lambda reason: None
        ).admit
        return made

    return guard


def call_from(peer, host, transport="udp", **changes):
    """The trunk that took the call, or else the status."""
    peer.hop = Hop(transport, Address(host, 5070))
    (code,) = peer.codes("INVITE", body=peer.sdp(), Call_ID=messages.new_token(), **changes)
    return peer.calls[-1].profile.trunk if code == 100 else code


def signed(peer, refusal, password="secret", username="acme", **changes):
    client = digest.DigestClient(digest.Credentials(username, password))
    assert client.learn(refusal)
    request = messages.parse(peer.text("INVITE", 2, peer.sdp(), **changes).encode())
    client.sign(request)
    return {"Authorization": request.headers["Authorization"], **changes}


def test_off_loopback_only_a_trunks_addresses_may_call_and_the_narrowest_wins(peer, guard, caplog):
    made = guard(
        wide={"allow": ["192.0.2.0/24", "2001:db8::/32"]},
        narrow={"allow": ["192.0.2.7"]},
        named={"host": "carrier"},
    )
    made["named"].hosts["198.51.100.1"] = 0
    assert [call_from(peer, host) for host in ("203.0.113.1", "127.0.0.1")] == [403, 403]
    assert peer.agent.idle and "203.0.113.1:5070 with 403: no trunk has that address" in caplog.text
    hosts = ("192.0.2.8", "192.0.2.7", "198.51.100.1")
    assert [call_from(peer, host) for host in hosts] == ["wide", "narrow", "named"]


def test_on_loopback_a_caller_needs_no_trunk(peer, guard):
    guard("127.0.0.1", carrier={"allow": ["192.0.2.0/24"]})
    assert call_from(peer, "127.0.0.2") == ""


def test_a_tls_trunk_takes_no_call_in_the_clear(peer, guard):
    guard(carrier={"allow": ["192.0.2.7"], "transport": "TLS"})
    assert [call_from(peer, "192.0.2.7", transport) for transport in ("udp", "tls")] == [
        403,
        "carrier",
    ]


@pytest.mark.parametrize("algorithm", ["MD5", "SHA-256"])
def test_two_calls_from_one_number_are_challenged_apart(peer, guard, algorithm):
    guard(pbx=GUARDED | {"digest": algorithm})
    refusals = [peer.send("INVITE", body=peer.sdp(), Call_ID=name)[0] for name in "ab"]
    assert f"algorithm={algorithm}" in refusals[0].headers["WWW-Authenticate"] and peer.agent.idle
    for name, refusal in reversed(list(zip("ab", refusals, strict=True))):
        assert peer.codes("INVITE", 2, peer.sdp(), **signed(peer, refusal, Call_ID=name)) == [100]
    assert [call.profile.trunk for call in peer.calls] == ["pbx", "pbx"]


def test_an_answer_works_once_from_one_address_and_not_for_long(peer, guard):
    guard(pbx=GUARDED)
    first, second = (signed(peer, peer.send("INVITE", n)[0]) for n in (1, 2))
    hosts = ("127.0.0.9", "127.0.0.2", "127.0.0.2")
    assert [call_from(peer, host, **first) for host in hosts] == [401, "pbx", 401]
    peer.take(after_s=70)
    assert [call_from(peer, "127.0.0.2", **each) for each in (first, second)] == [401, 401]


def test_wrong_passwords_and_names_are_refused_and_guessing_is_slowed(peer, guard):
    guard(pbx=GUARDED)
    (refusal,) = peer.send("INVITE")
    wrong = [signed(peer, refusal, f"guess{n}") for n in range(19)]
    wrong.append(signed(peer, refusal, username="other"))
    assert {call_from(peer, "127.0.0.2", **each) for each in wrong} == {403}
    right = signed(peer, peer.send("INVITE")[0])
    assert call_from(peer, "127.0.0.2", **right) == 403
    peer.take(after_s=6)
    assert call_from(peer, "127.0.0.2", **right) == "pbx"


def test_a_password_does_not_stand_in_for_the_allow_list(peer, guard):
    guard(pbx=GUARDED | {"allow": ["192.0.2.7"]})
    assert [call_from(peer, host) for host in ("192.0.2.7", "192.0.2.8")] == [401, 403]


def test_a_host_and_an_allow_list_of_the_same_address_are_told_apart_by_the_account(peer, guard):
    guard(other={"host": "192.0.2.7"}, pbx=GUARDED | {"allow": ["192.0.2.7"]})["other"].hosts[
        "192.0.2.7"
    ] = 0
    assert call_from(peer, "192.0.2.7", uri="sip:acme@127.0.0.1") == 401
