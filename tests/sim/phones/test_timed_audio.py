import numpy as np
import pytest

from trunkline.media.rtp import rtp_packet
from trunkline.sim.phones.timed_audio import TimedFrame, stretches, track


def frame(number, at_s, timestamp=None):
    timestamp = 160 * number if timestamp is None else timestamp
    packet = rtp_packet.Packet(0, number, timestamp % 2**32, 1, b"")
    return TimedFrame.of(at_s, np.full(160, 1000 + number, np.int16), packet)


def test_packets_are_put_in_order_and_a_lost_one_leaves_silence():
    frames = [frame(n, 5 + 0.02 * at) for at, n in enumerate([0, 2, 1, 2, 4])]
    assert track(frames)[::160].tolist() == [1000, 1001, 1002, 0, 1004]


@pytest.mark.parametrize("jump", [-(10**6), 10**6])
def test_a_clock_that_jumps_is_followed_by_arrival(jump):
    frames = [frame(0, 5), frame(1, 5.04, jump), frame(2, 5.06, jump + 160)]
    assert track(frames, 4.98)[::160].tolist() == [0, 1000, 0, 1001, 1002]


def test_a_long_silence_ends_a_stretch_even_if_no_packets_fill_it():
    frames = [frame(n, at_s) for n, at_s in enumerate([1, 1.5, 3])]
    frames.insert(2, TimedFrame.of(2.2, np.full(160, 50, np.int16)))
    assert stretches(frames, 0.9) == [(1, 1.52), (3, 3.02)]
