import numpy as np
import pytest

from tests.support.signals import tone
from trunkline.media.audio.pcm import to_float, to_pcm
from trunkline.sim.phones import Phone
from trunkline.sim.phones.backgrounds import LOOP_S, background
from trunkline.sim.phones.impairments import CLEAN, PRESETS, Impairments

VOICES = [[to_pcm(tone(hz + 50 * n, 1 + n / 3)) for n in range(4)] for hz in (300, 700)]


def sent(line, seed=0, length_s=LOOP_S):
    """What a silent caller's phone sends."""
    phone = Phone(line, seed)
    phone.room.background = background(line, seed, VOICES)
    frames = [phone.next_frame(n / 50) for n in range(50 * length_s)]
    assert not phone.spoke_until_s  # so the room is no part of a reply's delay
    return to_float(np.concatenate(frames))


@pytest.mark.parametrize(
    ("line", "wanted_db"),
    [
        (Impairments(talk_db=-30, talkers=1), -30),
        (Impairments(talk_db=-45, talkers=8), -45),
        (Impairments(clatter_db=-40), -40),
        (PRESETS["car"], -32),
        (PRESETS["cafe"], -35.4),  # -36 and -44 together
    ],
)
def test_a_room_has_its_level(line, wanted_db):
    assert 10 * np.log10(np.square(sent(line)).mean()) == pytest.approx(wanted_db, abs=0.1)


@pytest.mark.parametrize("preset", ["cafe", "car"])
def test_a_room_repeats_with_its_seed(preset):
    first, again, other = (sent(PRESETS[preset], seed, 1).tolist() for seed in (3, 3, 4))
    assert first == again != other


def test_a_road_is_low_and_crockery_is_high():
    for line, low in (Impairments(road_db=-30), 1), (Impairments(clatter_db=-40), 0):
        power = np.abs(np.fft.rfft(sent(line))) ** 2
        assert power[: 1000 * LOOP_S].sum() / power.sum() == pytest.approx(low, abs=0.2)


def test_a_room_goes_on_past_the_end_of_its_loop_and_a_clean_line_has_none():
    long = sent(PRESETS["car"], length_s=LOOP_S + 1)
    assert long[-8000:].any() and np.array_equal(long[-8000:], long[:8000])
    assert background(CLEAN, 0, []) is None
