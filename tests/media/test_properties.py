import struct

from hypothesis import given
from hypothesis import strategies as st

from tests.fuzz import media
from tests.fuzz.seeded import damaged, seeded
from trunkline.media.control import SrtpKeys
from trunkline.media.rtp import rtcp, rtp_packet
from trunkline.media.rtp.srtp import SUITES, Srtp


def bits(count):
    return st.integers(0, 2**count - 1)


def packets(types, sources):
    return st.builds(
        rtp_packet.Packet, types, bits(16), bits(32), sources, st.binary(max_size=60), st.booleans()
    )


PACKETS = packets(bits(7), bits(32))
KNOWN = packets(st.sampled_from([0, 8, 9, 13, media.KEY_TYPE, 111]), bits(1))
BYTES = st.binary(max_size=4)


@seeded(100)
@given(PACKETS, st.integers(0, 15), st.none() | st.integers(0, 3), st.integers(0, 255))
def test_a_packet_is_read_as_it_was_built_whatever_wraps_it(packet, sources, words, padding):
    data = bytes(packet)
    assert rtp_packet.parse(data) == packet
    first = 0x80 | bool(padding) << 5 | (words is not None) << 4 | sources
    extension = b"" if words is None else struct.pack("!HH", 0xBEDE, words) + b"word" * words
    head = bytes([first]) + data[1:12] + b"ssrc" * sources + extension
    assert rtp_packet.parse(head + packet.payload + bytes([padding]) * padding) == packet


@seeded(200)
@given(bits(8), damaged(PACKETS.map(bytes), BYTES))
def test_a_damaged_packet_is_refused_or_has_a_payload_from_within_it(first, data):
    data = bytes([first & 0x3F | 0x80]) + data[1:]
    packet = rtp_packet.parse(data)
    assert packet is None or (len(data) >= 12 and packet.payload in data[12:])


def report_on(heard, sent):
    reporter = rtcp.Reporter(sender := rtp_packet.RtpSender())
    sender.ssrc = 1
    for number, packet in enumerate(heard):
        reporter.reception.note(packet, number * 0.02, 8000)
    if sent:
        sender.audio(0, b"x", 160)
    return reporter.report(1.8e9, last=sent)


@seeded(100)
@given(bits(16), st.sets(st.integers(1, 90)), st.booleans())
def test_a_report_is_read_back_with_the_packets_that_were_lost(first, steps, sent):
    steps = [0, *sorted(steps)]
    heard = [rtp_packet.Packet(0, (first + step) % 2**16, 160 * step, 7, b"") for step in steps]
    (report,) = rtcp.parse(report_on(heard, sent))
    (block,), expected = report.blocks, steps[-1] + 1
    lost = expected - len(steps)
    assert (report.ssrc, report.sent_at is not None) == (1, sent)
    assert (block.ssrc, block.highest) == (7, first + steps[-1])
    assert divmod(block.loss, 2**24) == (256 * lost // expected, lost)


@seeded(200)
@given(damaged(st.builds(report_on, st.lists(KNOWN, max_size=3), st.booleans()), BYTES))
def test_a_damaged_report_is_refused_or_has_no_more_than_fits_in_it(data):
    reports = rtcp.parse(data) or []
    assert sum(8 + 24 * len(report.blocks) for report in reports) <= len(data)


@seeded(100)
@given(st.sampled_from(list(SUITES)), PACKETS, bits(12))
def test_srtp_passes_a_packet_once_and_never_with_a_bit_changed(suite, packet, bit):
    ours, theirs = (letter * SUITES[suite][1] for letter in (b"o", b"t"))
    data = Srtp(SrtpKeys(suite, ours, theirs)).protect(bytes(packet))
    forged = (int.from_bytes(data) ^ 1 << bit % (8 * len(data))).to_bytes(len(data))
    receiver = Srtp(SrtpKeys(suite, theirs, ours))
    assert [receiver.unprotect(x) for x in (forged, data, data)] == [None, bytes(packet), None]


@seeded(100)
@given(bits(8), st.lists(st.tuples(KNOWN, st.sampled_from(media.SOURCES), bits(2)), max_size=20))
def test_no_other_address_takes_over_a_call_once_its_peer_is_heard(choice, traffic):
    line, peer = media.Line(), media.SOURCES[0]
    line.connect(media.route_for(choice))
    line.receive(bytes(rtp_packet.Packet(0, 0, 0, 9, b"x")), peer)
    for packet, source, ticks in traffic:
        line.receive(bytes(packet), source)
        for _ in range(ticks):
            line.tick()
        assert line.channel.latch.target == peer
    assert line.close().counts.get("rtp_stray", 0) == sum(each[1] != peer for each in traffic)
