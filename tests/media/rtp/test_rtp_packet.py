from hypothesis import given
from hypothesis import strategies as st

from trunkline.media.rtp import dtmf, rtp_packet

HEADER = bytes.fromhex("0102 00000304 00000506")


def test_a_packet_has_the_standard_layout():
    packet = rtp_packet.Packet(8, 0x0102, 0x0304, 0x0506, b"ab", marker=True)
    assert bytes(packet) == b"\x80\x88" + HEADER + b"ab"
    assert rtp_packet.parse(bytes(packet)) == packet


def test_sources_an_extension_and_padding_are_not_audio():
    data = b"\xb1\x00" + HEADER + b"CSRC" + b"\xbe\xde\x00\x01EXTN" + b"ab" + b"\0\0\x03"
    assert rtp_packet.parse(data).payload == b"ab"


@given(st.binary(max_size=40))
def test_any_bytes_give_a_packet_or_none(data):
    packet = rtp_packet.parse(data)
    assert packet is None or (data[0] >> 6 == 2 and packet.payload in data[12:])


def test_the_senders_clock_runs_on_through_a_gap_and_wraps():
    sender = rtp_packet.RtpSender()
    sender.timestamp = 2**32 - 200
    first, second = (rtp_packet.parse(sender.audio(0, b"x", 160)) for _ in range(2))
    sender.skip(160)
    third = rtp_packet.parse(sender.audio(0, b"x", 160))
    assert [p.marker for p in (first, second, third)] == [True, False, True]
    assert (third.timestamp, third.sequence) == (280, first.sequence + 2)


def digits(*events):
    detector = dtmf.DtmfEventReader()
    packets = (
        rtp_packet.Packet(101, 1, at, 1, dtmf.payload(digit, 160, end)) for at, digit, end in events
    )
    return "".join(map(detector.feed, packets))


def test_a_press_counts_once_however_its_packets_are_repeated_lost_or_reordered():
    assert digits((0, "1", False), (0, "1", True), (0, "1", True), (0, "1", True)) == "1"
    assert digits((0, "5", True), (800, "5", False), (0, "5", True), (1600, "#", False)) == "55#"


def test_a_digit_held_for_many_seconds_is_one_press():
    assert digits((0, "7", False), (65535, "7", False), (65535, "7", True)) == "7"


def test_a_long_press_is_one_press_though_its_timestamp_wraps():
    assert digits((2**32 - 1, "7", False), (65534, "7", True)) == "7"


def test_other_events_are_no_digits():
    detector = dtmf.DtmfEventReader()
    assert [
        detector.feed(rtp_packet.Packet(101, 1, 0, 1, p)) for p in (b"\x10\0\0\0", b"\x01")
    ] == [""] * 2
