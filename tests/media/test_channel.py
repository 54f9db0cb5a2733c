import msgspec
import numpy as np
import pytest

from trunkline.common.network import Address
from trunkline.media.audio.codecs import FORMATS
from trunkline.media.audio.g711 import LAWS
from trunkline.media.channel import Channel
from trunkline.media.control import Broken, Relay, Route
from trunkline.media.rtp import dtmf, rtp_packet

PEER, OTHER_PORT, STRANGER = (
    Address("127.0.0.2", 4000),
    Address("127.0.0.2", 5000),
    Address("127.0.0.9", 4000),
)
ROUTE = Route(*PEER, "PCMA", 8, {8: "PCMA", 0: "PCMU"}, (96,), sending=True, receiving=True)


@pytest.fixture
def channel():
    channel = Channel(8000, timeout_s=1)
    channel.connect(ROUTE)
    channel.reports.clear()
    return channel


def audio(n, codec="PCMA", level=5000):
    law = LAWS[codec]
    return bytes(
        rtp_packet.Packet(
            FORMATS[codec].payload_type, n, 160 * n, 1, law.encode(np.full(160, level, np.int16))
        )
    )


def tick(channel):
    return channel.outbound(channel.route), channel.inbound(channel.route)


def test_stray_packets_are_counted_and_never_heard(channel):
    channel.receive(audio(0), PEER, 0)
    for data, source in [
        (audio(1, level=-9000), STRANGER),
        (audio(1, level=-9000), OTHER_PORT),
        (b"hello", PEER),
        (bytes(rtp_packet.Packet(18, 1, 160, 1, b"x" * 20)), PEER),
        (bytes(rtp_packet.Packet(rtp_packet.COMFORT_NOISE, 1, 160, 1, b"\x00")), PEER),
    ]:
        channel.receive(data, source, 0)
    channel.receive(audio(1, "PCMU"), PEER, 0)
    assert all(4800 < sample < 5200 for _ in range(2) for sample in tick(channel)[1])
    assert channel.counts == {
        "rtp_received": 3,
        "rtp_sent": 2,
        "rtp_stray": 2,
        "rtp_malformed": 1,
        "rtp_unknown_type": 1,
    }


def test_a_peer_may_send_from_another_port_until_its_own_address_is_heard(channel):
    for n, source in enumerate([STRANGER, OTHER_PORT, OTHER_PORT, PEER, OTHER_PORT]):
        channel.receive(audio(n), source, 0)
    assert channel.counts == {"rtp_received": 3, "rtp_stray": 2}


def test_digits_come_on_the_agreed_type(channel):
    channel.receive(bytes(rtp_packet.Packet(96, 0, 0, 1, dtmf.payload("#", 160, False))), PEER, 0)
    assert [report.key for report in channel.reports] == ["#"]


def test_silence_is_sent_and_a_hold_sends_nothing_but_keeps_the_clock(channel):
    before = rtp_packet.parse(tick(channel)[0])
    assert (before.payload_type, before.payload) == (8, b"\xd5" * 160)
    channel.connect(msgspec.structs.replace(ROUTE, sending=False))
    assert [tick(channel)[0] for _ in range(100)] == [None] * 100
    channel.connect(ROUTE)
    after = rtp_packet.parse(tick(channel)[0])
    assert (after.sequence - before.sequence, after.timestamp - before.timestamp) == (1, 101 * 160)
    assert [report.flowing for report in channel.reports] == [False, True]


def test_a_peer_that_vanishes_is_reported_once(channel):
    for _ in range(200):
        tick(channel)
    assert channel.reports == [Broken("media_timeout")]


def test_a_peer_that_vanishes_on_hold_is_reported_after_the_longer_limit():
    channel = Channel(8000, timeout_s=1, hold_timeout_s=10)
    channel.connect(msgspec.structs.replace(ROUTE, sending=False))
    for _ in range(499):
        tick(channel)
    assert Broken("media_timeout") not in channel.reports
    tick(channel)
    assert Broken("media_timeout") in channel.reports


def test_digits_that_are_packed_together_all_count_and_padding_does_not(channel):
    packed = dtmf.payload("0", 800, True) + dtmf.payload("#", 800, True) + bytes(4)
    for n in range(3):
        channel.receive(bytes(rtp_packet.Packet(96, n, 0, 1, packed)), PEER, 0)
    assert [r.key for r in channel.reports if hasattr(r, "key")] == ["0", "#"]


def test_a_bridged_digit_goes_on_by_info_where_the_trunk_wants_that(channel):
    channel.bridged = other = Channel(8000, 1)
    other.connect(msgspec.structs.replace(ROUTE, keys_by_info=True))
    channel.receive_dtmf("5", "event")
    assert Relay("5") in other.reports and not other.transmitter.pending_dtmf


def test_nothing_is_lost_after_a_pause_in_which_the_peers_clock_stood_still(channel):
    heard = 0
    for now in range(800):
        n = now if now < 50 else now - 500
        if not 50 <= now < 550 and n % 3 == 2:  # three at a time, which is jitter
            for each in range(n - 2, n + 1):
                channel.receive(audio(each), PEER, 0)
        whole = (tick(channel)[1] > 4800).all()
        heard += bool(whole and now >= 550)
    assert heard >= 244 and not channel.counts["rtp_late"]
