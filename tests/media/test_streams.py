"""Two channels back to back, or one fed by hand, for every codec and for streams that change."""

import itertools

import numpy as np
import pytest
from msgspec.structs import replace

from tests.support import speech
from tests.support.signals import level_db, tone
from trunkline.common.network import Address
from trunkline.media.audio.codecs import FORMATS, SDP_CODECS
from trunkline.media.audio.g711 import LAWS
from trunkline.media.audio.pcm import to_float, to_pcm
from trunkline.media.channel import Channel
from trunkline.media.control import Broken, Route, SrtpKeys
from trunkline.media.detect import vad
from trunkline.media.detectors import Detectors, DetectorState
from trunkline.media.events import DtmfReceived, SpeechStarted
from trunkline.media.rtp import dtmf, rtp_packet, srtp

PEER = Address("127.0.0.2", 4000)
TYPES = {FORMATS[name].payload_type: name for name in SDP_CODECS}
KEYS = SrtpKeys("AES_CM_128_HMAC_SHA1_80", b"a" * 30, b"b" * 30)


def route(codec="PCMU", **changes):
    plain = Route(
        *PEER, codec, FORMATS[codec].payload_type, TYPES, (101,), True, True, rtcp_port=4000
    )
    return replace(
        plain, **{"send_key_type": 101, "key_clock_hz": FORMATS[codec].clock_hz} | changes
    )


def mirrored(keys):
    return keys and SrtpKeys(keys.suite, keys.theirs, keys.ours)


class Pair:
    """`near` speaks and `far` listens. `carry` says what becomes of each of near's packets."""

    def __init__(self, codec="PCMU", rate_hz=8000, keys=None, **changes):
        self.near, self.far = Channel(rate_hz, 300), Channel(8000, 300)
        self.near.connect(route(codec, keys=keys, **changes))
        self.far.connect(route(codec, keys=mirrored(keys)))
        self.far.reports.clear()
        self.rate_hz, self.now_s, self.sent, self.clips = rate_hz, 1.7e9, [], itertools.count()
        self.carry = lambda data: [(data, 0)]
        self.reports = []  # RTCP, which takes 40 ms each way

    def play(self, samples):
        self.near.playout.add(next(self.clips), to_pcm(samples).tobytes(), True)
        return self

    def run(self, seconds, listen=None):
        near, far, heard = self.near, self.far, []
        for _ in range(round(seconds / 0.02)):
            self.now_s += 0.02
            if packet := near.outbound(near.route):
                self.sent.append(packet)
                for data, delay_s in self.carry(packet):
                    far.receive(data, PEER, self.now_s + delay_s)
            for source, sink in ((near, far), (far, near)):
                if report := source.outbound_rtcp(self.now_s):
                    self.reports.append((self.now_s + 0.04, sink, report))
            while self.reports and self.reports[0][0] <= self.now_s + 0.001:
                at_s, sink, report = self.reports.pop(0)
                sink.receive(report, PEER, at_s)
            if packet := far.outbound(far.route):
                near.receive(packet, PEER, self.now_s)
            near.inbound(near.route)
            heard.append(listen() if listen else far.inbound(far.route))
        return heard

    def pitch(self, hertz):
        """Plays a tone, and returns the one that was heard."""
        frames = self.play(tone(hertz, 0.5, self.rate_hz)).run(0.5)[10:20]
        samples = to_float(np.concatenate(frames))
        return np.abs(np.fft.rfft(samples)).argmax() * 5 if level_db(samples) > -15 else None

    def listen(self, seconds, detectors):
        state = DetectorState(self.far)
        self.run(seconds, lambda: detectors.listen([(state, self.far.route)]))
        return self.far.reports

    def closed(self):
        for channel in (self.near, self.far):
            channel.close()
        return self.near.reports[-1], self.far.reports[-1]


@pytest.fixture(scope="module")
def detectors():
    return Detectors(vad.fetch_model())


@pytest.mark.parametrize("rate_hz", [8000, 16000])
@pytest.mark.parametrize(
    ("codec", "step"), [("PCMU", 160), ("PCMA", 160), ("G722", 160), ("opus", 960)]
)
def test_each_codec_carries_a_tone_on_its_own_clock(codec, step, rate_hz):
    pair = Pair(codec, rate_hz)
    assert pair.pitch(440) == 440
    assert set(np.diff([rtp_packet.parse(data).timestamp for data in pair.sent])) == {step}
    if rate_hz == 16000:
        assert pair.pitch(5000) == (5000 if codec in ("G722", "opus") else None)


def test_a_peer_may_change_its_codec_source_and_clock_unannounced():
    pair = Pair()
    for n, codec in enumerate(["G722", "PCMA", "opus", "G722", "G722", "PCMU", "PCMU"]):
        pair.near.connect(route(codec))
        sender = pair.near.transmitter.sender
        sender.ssrc, sender.timestamp = n // 2, (sender.timestamp - 500_000) % 2**32
        assert pair.pitch(400 + 50 * n) == 400 + 50 * n


def test_speech_that_comes_in_a_burst_goes_out_on_one_unbroken_clock():
    pair = Pair()
    for _ in range(3):
        pair.play(tone(440, 0.33)).play(tone(440, 0.21)).run(0.8)
    packets = [rtp_packet.parse(data) for data in pair.sent]
    assert len(packets) == 120 and set(np.diff([packet.timestamp for packet in packets])) == {160}
    assert [packet.marker for packet in packets] == [True] + [False] * 119


@pytest.mark.parametrize("suite", srtp.SUITES)
def test_srtp_hides_the_audio_and_rejects_forgeries_and_replays(suite):
    size = srtp.SUITES[suite][1]
    pair = Pair(keys=SrtpKeys(suite, b"a" * size, b"b" * size))
    pair.carry = lambda data: [
        (data[:20] + bytes([data[20] ^ 1]) + data[21:], 0),
        (data, 0),
        (data, 0),
    ]
    pair.run(0.5)
    assert b"\xff" * 8 not in pair.sent[0] and pair.pitch(440) == 440
    assert (pair.far.counts["srtp_rejected"], pair.far.counts["rtp_received"]) == (100, 50)


def test_srtp_survives_a_wrap_a_new_offer_and_then_a_new_source():
    pair = Pair(keys=KEYS)
    sender = pair.near.transmitter.sender
    sender._first = 65_520 - sender.packets
    assert pair.pitch(440) == 440
    pair.far.connect(route(keys=replace(mirrored(KEYS), ours=b"c" * 30)))
    assert pair.pitch(500) == 500
    assert rtp_packet.parse(pair.sent[-1], padded=False).sequence < 1000
    sender.ssrc, sender._first = 7, 100 - sender.packets
    assert pair.pitch(600) == 600 and not pair.far.counts["srtp_rejected"]


@pytest.mark.parametrize("keys", [None, KEYS])
def test_both_ends_learn_the_loss_the_jitter_and_the_round_trip(keys):
    pair, count = Pair(keys=keys), itertools.count(1)
    pair.carry = lambda data: [(data, n % 2 * 0.01)] if (n := next(count)) % 20 else []
    pair.run(30)
    near, far = pair.closed()
    assert (near.quality.loss, near.one_way, far.one_way) == (0, None, None)
    assert [near.quality.peer_loss, far.quality.loss] == pytest.approx([0.05] * 2, abs=0.002)
    assert [near.quality.peer_jitter_ms, far.quality.jitter_ms] == pytest.approx([9.5] * 2, abs=0.6)
    assert near.quality.round_trip_ms == pytest.approx(80, abs=1)


def test_both_ends_can_name_one_way_audio():
    pair = Pair()
    pair.carry = lambda data: []
    pair.run(20)
    assert [end.one_way for end in pair.closed()] == ["nothing_delivered", "nothing_received"]


RINGING, TALKING = route(early=True), route()
HOLDING, NOT_SENDING = route(sending=False), route(receiving=False)
STRANGER = Address("127.0.0.9", 4000)


@pytest.mark.parametrize(("hung_up", "stalls"), [(False, 1), (True, 0)])
def test_speech_that_runs_dry_after_the_hang_up_is_no_stall(hung_up, stalls):
    channel = Channel(8000, 300)
    channel.connect(TALKING)
    channel.playout.add(1, to_pcm(tone(400, 0.2)).tobytes(), last=False)
    channel.outbound(channel.route)
    if hung_up:
        channel.hang_up()
    for _ in range(20):
        channel.outbound(channel.route)
    assert channel.playout.stalls == stalls


def one_way(*stretches):
    """Runs a channel through (route or None for the hang-up, seconds, what happens meanwhile)."""
    channel, sequence = Channel(8000, 300), itertools.count()
    for state, seconds, happening in stretches:
        channel.connect(state) if state else channel.hang_up()
        for tick in range(seconds * 50):
            channel.outbound(channel.route)
            channel.counts["rtp_send_failed"] += "sends fail" in happening
            if source := PEER if "audio" in happening else "strays" in happening and STRANGER:
                n = next(sequence)
                channel.receive(bytes(rtp_packet.Packet(0, n, 160 * n, 1, b"a" * 160)), source, 0)
            if "deaf" in happening and tick % 100 == 99:
                channel.receive(b"\x80\xc9\0\1\0\0\0\1", PEER, 0)  # a report without blocks
            channel.inbound(channel.route)
    channel.close()
    return channel.reports[-1].one_way


@pytest.mark.parametrize("other", [RINGING, HOLDING, NOT_SENDING, None])
@pytest.mark.parametrize("fault", ["", "strays", "sends fail", "deaf"])
def test_ringing_hold_and_teardown_are_not_one_way_audio(other, fault):
    order = -1 if other is RINGING else 1
    assert one_way(*[(TALKING, 1, ""), (other, 5, fault)][::order]) is None
    assert one_way(*[(TALKING, 3, "audio"), (other, 5, fault)][::order]) is None


@pytest.mark.parametrize(
    ("fault", "verdict"),
    [
        ("strays", "nothing_received"),
        ("audio, sends fail", "nothing_delivered"),
        ("audio, deaf", "nothing_delivered"),
    ],
)
def test_a_hold_does_not_hide_one_way_audio(fault, verdict):
    halves = (TALKING, 2, fault), (HOLDING, 1, ""), (TALKING, 2, fault), (None, 1, "")
    assert one_way((TALKING, 1, "audio"), *halves) == verdict


def test_a_networks_ringback_does_not_hide_that_nothing_came_after_the_answer():
    assert one_way((RINGING, 1, "audio"), (route(port=4002), 3, "")) == "nothing_received"
    assert one_way((RINGING, 1, "audio"), (TALKING, 3, "")) is None


def test_a_peer_that_is_silent_but_for_comfort_noise_is_not_timed_out_or_heard():
    channel = Channel(8000, timeout_s=1)
    channel.connect(route())
    for n in range(500):
        if n % 40 == 0:
            channel.receive(
                bytes(rtp_packet.Packet(13, n // 40, 160 * n, 1, b"\x32\x7f\x7f")), PEER, 0
            )
        assert channel.outbound(channel.route) and not channel.inbound(channel.route).any()
    assert Broken("media_timeout") not in channel.reports
    (other := Channel(8000, 1)).connect(route())
    other.bridged = channel
    noise = speech_of(other.outbound(other.route))
    assert level_db(noise) == pytest.approx(-50, abs=2)


def speech_of(data):
    return to_float(LAWS["PCMU"].decode(rtp_packet.parse(data).payload))


def test_a_digit_is_sent_with_three_end_packets_that_each_have_a_number():
    pair = Pair("opus")
    pair.near.transmitter.press("11#")
    pair.run(1)
    packets = [rtp_packet.parse(data) for data in pair.sent]
    first = packets[:8]
    assert set(np.diff([packet.sequence for packet in packets])) == {1}
    assert {(p.payload_type, p.timestamp) for p in first} == {(101, first[0].timestamp)}
    assert [p.payload for p in first[-3:]] == [dtmf.payload("1", 5760, True)] * 3
    assert packets[8].timestamp == first[0].timestamp + 8 * 960
    assert [report.key for report in pair.far.reports] == ["1", "1", "#"]


def test_end_packets_that_share_a_number_are_one_digit():
    far = Pair().far
    for _ in range(3):
        far.receive(bytes(rtp_packet.Packet(101, 5, 800, 1, dtmf.payload("7", 800, True))), PEER, 0)
    assert [report.key for report in far.reports] == ["7"]


@pytest.mark.parametrize("codec", SDP_CODECS)
@pytest.mark.slow
def test_without_a_dtmf_type_digits_go_as_tones_and_are_not_taken_for_speech(codec, detectors):
    pair = Pair(codec, send_key_type=None)
    pair.near.transmitter.press("1100*#")
    reports = pair.listen(2, detectors)
    assert {type(report) for report in reports} == {DtmfReceived}
    assert "".join(report.key for report in reports) == "1100*#"


def test_a_digit_that_comes_in_two_ways_counts_once():
    presses, ways = dtmf.DtmfDeduplicator(), ["tone", "event", "signal", "event", "signal", "tone"]
    assert [presses.is_new("5", way, n / 10) for n, way in enumerate(ways)] == [
        True,
        False,
        False,
        True,
        False,
        False,
    ]


@pytest.mark.parametrize("held", [False, True])
@pytest.mark.slow
def test_what_is_played_to_us_on_hold_is_not_the_caller(held, detectors):
    pair = Pair().play(to_float(speech.prompt("vm-intro")))
    pair.far.connect(route(sending=not held))
    assert any(isinstance(r, SpeechStarted) for r in pair.listen(2, detectors)) != held
