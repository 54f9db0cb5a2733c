"""Packets of the length that the peer asks for."""

import itertools

import numpy as np
import pytest

from tests.support.signals import tone
from trunkline.media.audio.codecs import FORMATS, new_codec
from trunkline.media.audio.pcm import to_pcm
from trunkline.media.control import Route
from trunkline.media.rtp import rtp_packet
from trunkline.media.transmitter import Transmitter

FRAMES = to_pcm(tone(1000, 1.2, 16_000, level=0.2)).reshape(60, 320)


def route(codec, ptime_ms):
    return Route("127.0.0.2", 4000, codec, 8, {}, (), True, True, "", 101, ptime_ms=ptime_ms)


def sent(transmitter, frames, to):
    return [rtp_packet.parse(p) for frame in frames for p in transmitter.packets(frame, to)]


@pytest.mark.parametrize(
    ("codec", "ptime_ms"),
    [*itertools.product(["PCMA", "G722"], [10, 30, 40, 120]), *(("opus", n) for n in (10, 40, 60))],
)
def test_each_packet_is_that_long_and_the_audio_is_whole(codec, ptime_ms):
    packets = sent(Transmitter(), FRAMES, route(codec, ptime_ms))
    decoder, form = new_codec(codec), FORMATS[codec]
    assert len(packets) == 1200 // ptime_ms
    assert {decoder.samples(p.payload) for p in packets} == {form.decode_hz * ptime_ms // 1000}
    assert set(np.diff([p.timestamp for p in packets])) == {form.clock_hz * ptime_ms // 1000}
    heard = np.concatenate([decoder.decode(p.payload) for p in packets])[-form.decode_hz :]
    power = np.abs(np.fft.rfft(heard)) ** 2
    assert power[995:1006].sum() > 0.98 * power.sum()


def test_the_clock_keeps_time_through_a_digit_a_hold_and_a_change_of_length():
    transmitter, long = Transmitter(), route("PCMA", 60)
    start = transmitter.sender.timestamp
    sent(transmitter, FRAMES[:4], long)
    transmitter.press("5")
    events = [p for p in sent(transmitter, FRAMES[:12], long) if p.payload_type == 101]
    assert {p.timestamp - start for p in events} == {4 * 160}
    transmitter.skip(long)
    sent(transmitter, FRAMES[:1], long)
    packet = rtp_packet.parse(transmitter.packet(FRAMES[0], route("PCMA", 20)))
    assert (packet.timestamp - start, len(packet.payload)) == (18 * 160, 160)
