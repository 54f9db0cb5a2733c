import numpy as np
import pytest

from tests.support import speech
from tests.support.signals import tone
from trunkline.media.audio.g711 import LAWS
from trunkline.media.audio.pcm import to_float, to_pcm
from trunkline.media.audio.resample import resample
from trunkline.media.detect import dtmf_tones

PAIRS = {
    digit: ((697, 770, 852, 941)[n // 4], (1209, 1336, 1477, 1633)[n % 4])
    for n, digit in enumerate("123A456B789C*0#D")
}


def press(digit, seconds=0.04, low=0.1, high=0.1, off=0):
    a, b = (hertz * (1 + off) for hertz in PAIRS[digit])
    return np.concatenate([tone(a, seconds, level=low) + tone(b, seconds, level=high), gap(0.053)])


def gap(seconds):
    return np.zeros(round(seconds * 8000), np.float32)


def digits_in(*parts):
    line = LAWS["PCMU"].decode(
        LAWS["PCMU"].encode(to_pcm(np.concatenate([gap(0.1), *parts, gap(0.1)])))
    )
    wide = resample(to_float(line), 8000, 16000)
    tracker, ticks = (
        dtmf_tones.ToneTracker(),
        np.lib.stride_tricks.sliding_window_view(wide, dtmf_tones.SPAN)[::320],
    )
    return "".join(tracker.feed(found) or "" for found in dtmf_tones.detect(ticks))


@pytest.mark.parametrize(
    "how",
    [
        {},
        {"off": 0.015},
        {"off": -0.015},
        {"high": 0.04},
        {"low": 0.06},
        {"low": 0.02, "high": 0.02},
        {"seconds": 2},
    ],
    ids=str,
)
def test_every_digit_is_found_once_for_each_press(how):
    wanted = "".join(digit * 2 for digit in PAIRS)
    assert digits_in(*(press(digit, **how) for digit in wanted)) == wanted


@pytest.mark.parametrize(
    "how", [{"off": 0.035}, {"off": -0.035}, {"seconds": 0.02}, {"high": 0}], ids=str
)
def test_other_tones_are_no_digits(how):
    assert digits_in(*(press(digit, **how) for digit in PAIRS)) == ""


def test_a_drop_out_does_not_make_two_presses():
    for at in range(600, 760, 16):
        held = press("5", 0.2)
        held[at : at + 80] = 0
        assert digits_in(held) == "5"


@pytest.mark.slow
def test_speech_is_never_taken_for_digits():
    assert digits_in(*(to_float(speech.prompt(name)) for name in speech.prompts(100))) == ""
