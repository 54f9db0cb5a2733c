import pytest

from trunkline.common.network import Address
from trunkline.media.control import Route
from trunkline.media.rtp.latch import Latch

PRIVATE, NAT, RELAY = (
    Address("10.0.0.7", 4000),
    Address("192.0.2.1", 61000),
    Address("192.0.2.9", 7000),
)


def aim(latch, named, symmetric=None):
    latch.aim(named, Route(*named, "PCMU", 0, {}, (), True, True, NAT.host, symmetric=symmetric))
    return latch


def hear(latch, *sources):
    heard = []
    for source in sources:
        if latch.admits(source):
            latch.heard(source)
            heard.append(source)
    return heard


@pytest.mark.parametrize(
    ("symmetric", "heard", "target"),
    [(None, NAT, NAT), (False, NAT, PRIVATE), (True, RELAY, RELAY)],
)
def test_the_first_fitting_source_latches_and_no_other_takes_over(symmetric, heard, target):
    latch = aim(Latch(), PRIVATE, symmetric)
    assert set(hear(latch, RELAY, NAT, NAT._replace(port=9), RELAY, NAT)) == {heard}
    assert latch.target == target


def test_it_latches_again_only_after_a_new_offer():
    latch, moved = aim(Latch(), PRIVATE), NAT._replace(port=61002)
    assert hear(latch, NAT, moved) == [NAT]
    assert aim(latch, PRIVATE).target == NAT and hear(latch, moved, NAT) == [moved]
    assert latch.target == moved


def test_late_packets_from_the_old_address_do_not_undo_a_move():
    latch, new = aim(Latch(), RELAY, True), RELAY._replace(port=7002)
    hear(latch, RELAY)
    assert hear(aim(latch, new, True), RELAY, RELAY) == [RELAY] * 2 and latch.target == new
    assert hear(latch, new, RELAY) == [new]


def test_a_public_peer_that_sends_from_another_port_still_gets_ours_where_it_asked():
    latch = aim(Latch(), RELAY)
    assert hear(latch, RELAY._replace(port=9)) and latch.target == RELAY


def test_behind_a_nat_the_old_stream_does_not_take_the_new_ones_place():
    latch, moved = aim(Latch(), PRIVATE), NAT._replace(port=61002)
    hear(latch, NAT)
    aim(latch, PRIVATE._replace(port=4002))
    assert hear(latch, NAT, NAT, moved, NAT, moved) == [NAT, NAT, moved, moved]
    assert latch.target == moved


def test_the_old_source_is_followed_if_the_new_address_only_hides_it():
    latch = aim(Latch(), NAT)
    hear(latch, NAT)
    assert hear(aim(latch, PRIVATE), NAT) and latch.target == NAT
    hear(latch, *[NAT] * 300)
    assert hear(latch, NAT._replace(port=9)) == []


def test_a_move_within_a_private_network_is_not_taken_for_a_nat():
    latch, phone = aim(Latch(), PRIVATE), Address("10.0.0.8", 4000)
    hear(latch, PRIVATE)
    assert hear(aim(latch, phone), PRIVATE) and latch.target == phone
