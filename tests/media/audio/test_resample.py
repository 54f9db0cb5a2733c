import numpy as np
import pytest

from tests.support.signals import level_db, snr_db, tone
from trunkline.media.audio.pcm import from_bytes, to_pcm
from trunkline.media.audio.resample import Resampler, design, resample

RATES = [(8000, 16000), (22050, 8000), (24000, 8000), (44100, 8000), (24000, 22050), (8000, 8000)]


def streamed(samples, from_hz, to_hz):
    return Resampler(from_hz, to_hz).process(samples, last=True)


@pytest.mark.parametrize(("from_hz", "to_hz"), RATES)
@pytest.mark.parametrize("resample", [resample, streamed])
@pytest.mark.parametrize("hertz", [300, 1000, 3400])
def test_the_voice_band_passes_in_step_with_the_input(from_hz, to_hz, hertz, resample):
    got = resample(tone(hertz, 1, from_hz), from_hz, to_hz)
    assert len(got) == to_hz
    assert snr_db(got[200:-200], tone(hertz, 1, to_hz)[200:-200]) > 60


@pytest.mark.parametrize("from_hz", [22050, 24000])
@pytest.mark.parametrize("resample", [resample, streamed])
@pytest.mark.parametrize("hertz", [4050, 5000, 10000])
def test_what_the_line_cannot_carry_does_not_fold_back(from_hz, hertz, resample):
    source = tone(hertz, 1, from_hz)
    assert level_db(resample(source, from_hz, 8000)[200:-200]) < level_db(source) - 65


@pytest.mark.parametrize(("from_hz", "to_hz"), RATES)
def test_pieces_of_any_size_give_what_the_whole_gives(from_hz, to_hz):
    rng = np.random.default_rng(0)
    source = rng.standard_normal(9001).astype(np.float32)
    resampler = Resampler(from_hz, to_hz)
    parts = [resampler.process(part) for part in np.split(source, [0, 1, 5, 700, 701, 4000])]
    got = np.concatenate([*parts, resampler.process(source[:0], last=True)])
    assert snr_db(got, streamed(source, from_hz, to_hz)) > 110


@pytest.mark.parametrize(("from_hz", "to_hz"), RATES)
def test_a_stream_holds_back_less_than_a_frame(from_hz, to_hz):
    resampler, frame = Resampler(from_hz, to_hz), tone(440, 0.1, from_hz)
    assert len(resampler.process(frame)) > 0.08 * to_hz


def test_streams_that_are_resampled_together_get_what_each_gets_alone():
    rng = np.random.default_rng(0)
    rates = RATES * 3
    sources = [rng.uniform(-0.5, 0.5, 5000 + n).astype(np.float32) for n in range(len(rates))]
    parts = [np.split(source, np.sort(rng.integers(0, 5000, 5))) for source in sources]
    resamplers, got = [Resampler(*pair) for pair in rates], [b""] * len(rates)
    for steps in ([0], [1, 2], [3, 4, 5]):  # a stream may have several pieces in one batch
        places = [(n, step) for step in steps for n in range(len(rates))]
        pieces = [(resamplers[n], parts[n][step], step == 5) for n, step in places]
        for (n, _), pcm in zip(places, Resampler.to_pcm_together(pieces), strict=True):
            got[n] += pcm
    for pcm, source, pair in zip(got, sources, rates, strict=True):
        assert np.abs(from_bytes(pcm) - to_pcm(streamed(source, *pair))).max() <= 1


def test_audio_at_the_wanted_rate_is_left_as_it_is():
    noise = np.random.default_rng(0).uniform(-1, 1, 999).astype(np.float32)
    assert np.array_equal(resample(noise, 8000, 8000), noise)


def test_a_filter_can_take_one_tick_of_many_calls():
    f = design(8000, 16000, 160)
    calls = np.stack([tone(hertz, 1)[: f.history + 160] for hertz in (500, 2000)])
    for got, hertz in zip(calls @ f.matrix, (500, 2000), strict=True):
        assert snr_db(got, tone(hertz, 1, 16000)[2 * f.history - f.delay :][:320]) > 60
