"""A peer's stream that has come from another gateway, or has gone to one."""

import struct

import msgspec
import pytest

from tests.media.test_channel import PEER, ROUTE, tick
from trunkline.media.channel import Channel
from trunkline.media.control import Broken, SrtpKeys
from trunkline.media.events import Flowing
from trunkline.media.rtp.peer_stream import PeerStream
from trunkline.media.rtp.rtp_packet import Packet
from trunkline.media.rtp.srtp import SUITES, Srtp


@pytest.mark.parametrize("suite", SUITES)
@pytest.mark.parametrize("index", [5, 65_535, 65_536, 65_540, 400_000, 40 * 65_536 + 65_000])
def test_a_peer_that_keeps_its_key_is_heard_however_far_it_has_counted(suite, index):
    ours, theirs = (letter * SUITES[suite][1] for letter in (b"o", b"t"))
    peer, gateway = (
        Srtp(SrtpKeys(suite, theirs, ours)),
        Srtp(SrtpKeys(suite, ours, theirs), late=True),
    )

    def packet(number):
        return bytes(Packet(0, number & 0xFFFF, 0, 7, b"speech"))

    for earlier in range(0, index, 20_000):
        peer.protect(packet(earlier))
    assert gateway.unprotect(packet(index) + bytes(16)) is None
    for number in range(index, index + 3):
        assert gateway.unprotect(sent := peer.protect(packet(number))) == packet(number)
        assert gateway.unprotect(sent) is None


@pytest.mark.parametrize(
    ("moved", "about", "step", "ends"),
    [
        (True, "the last gateway", 0, True),
        (False, "the last gateway", 0, False),
        (True, "us", 250, False),
        (True, "us, under another number", 250, False),
        (True, "nobody", 0, False),
    ],
)
def test_a_moved_call_ends_if_the_peer_shows_that_it_cannot_hear_us(moved, about, step, ends):
    channel = Channel(8000, timeout_s=60)
    channel.connect(msgspec.structs.replace(ROUTE, rtcp_port=PEER.port, moved=moved))
    ssrc = channel.transmitter.sender.ssrc ^ (about != "us")
    for count in range(3):
        for _ in range(60):
            tick(channel)
        block = struct.pack("!6I", ssrc, 0, 900 + count * step, 0, 0, 0) * (about != "nobody")
        head = struct.pack("!BBHI", 0x80 + bool(block), 201, 1 + len(block) // 4, 1)
        channel.receive_rtcp(head + block, PEER, 0)
    assert channel.counts["rtcp_received"] == 3
    assert any(isinstance(report, Broken) for report in channel.reports) == ends


@pytest.mark.parametrize(
    ("spurts", "left"),
    [([(0, 10)], True), ([(0, 4), (5, 10)], True), ([(0, 3), (7, 10)], False), ([(9, 10)], False)],
)
def test_only_a_peer_that_hardly_pauses_is_known_to_have_left(spurts, left):
    stream = PeerStream()
    for start_s, end_s in spurts:
        for number in range(start_s * 50, end_s * 50):
            stream.hear(1000 + number / 50)
    assert not stream.may_have_left(1010.1) and stream.may_have_left(1010.3)
    assert (stream.has_left(1010.1), stream.has_left(1010.3)) == (False, left)


@pytest.mark.parametrize("comfort_noise", [False, True])
def test_a_peer_that_announces_its_first_silence_has_not_left(comfort_noise):
    channel = Channel(8000, timeout_s=60)
    channel.connect(msgspec.structs.replace(ROUTE, noise_types=(13,)))
    for number in range(151):
        kind, payload = (13, b"\x40") if comfort_noise and number == 150 else (0, b"\xff" * 160)
        packet = Packet(kind, number, number * 160, 7, payload)
        channel.receive(bytes(packet), PEER, 1000 + number / 50)
    assert channel.counts["rtp_received"] == 151
    assert channel.peer_stream.has_left(1004) != comfort_noise


def test_a_call_that_arrives_on_hold_counts_as_answered():
    channel = Channel(8000, timeout_s=60)
    for _ in range(2):
        channel.connect(msgspec.structs.replace(ROUTE, sending=False, moved=True))
    assert channel.reports == [Flowing(0, True), Flowing(0, False)]
