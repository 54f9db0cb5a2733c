import math
import subprocess
import sys
import zipfile
from unittest import mock

import numpy as np
import pytest
from scipy import signal

from tests.support.speech import prompt, spoken
from trunkline.common import downloads
from trunkline.common.errors import TrunklineError
from trunkline.media.audio.pcm import to_float, to_pcm
from trunkline.media.audio.resample import Resampler, resample
from trunkline.media.detect import vad
from trunkline.media.detect.babble import Babble
from trunkline.media.detect.segmenter import Segmenter
from trunkline.media.detect.silero import Silero
from trunkline.media.events import SpeechEnded, SpeechStarted


def listen(*calls, model=None, faintest_db=-math.inf):
    model = model or vad.Vad(vad.fetch_model())
    model.rearrange([-1] * len(calls))
    segmenters, events = [Segmenter() for _ in calls], [[] for _ in calls]
    for segmenter in segmenters:
        segmenter.faintest_db = faintest_db
    for tick in np.split(np.stack(calls), len(calls[0]) // 320, axis=1):
        for row, window, chance, skipped in model.feed(tick):
            events[row].append(segmenters[row].feed(window, chance, 0, skipped=skipped))
    return [list(filter(None, found)) for found in events]


@pytest.mark.slow
def test_speech_is_found_where_it_is_and_calls_in_a_batch_do_not_mix():
    speech = to_float(prompt("conf-full", 16000))
    caller = np.zeros(5 * 16000, np.float32)
    caller[16000 : 16000 + len(speech)] = speech
    noise = np.random.default_rng(0).normal(0, 0.02, len(caller)).astype(np.float32)
    nothing, (started, ended) = listen(noise, caller)

    loud = np.flatnonzero(np.abs(caller) > 0.02) / 16000
    assert nothing == [] and isinstance(started, SpeechStarted) and isinstance(ended, SpeechEnded)
    assert started.start_s == pytest.approx(loud[0], abs=0.1)
    assert ended.end_s == pytest.approx(loud[-1], abs=0.06)
    assert len(ended.pcm) / 32000 > loud[-1] - loud[0] + 0.3
    assert listen(caller) == [[started, ended]]


@pytest.mark.slow
def test_it_equals_the_makers_onnx_model_while_other_calls_come_and_go(tmp_path):
    pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", tmp_path]
    subprocess.run([*pip, vad.RELEASE], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        theirs = downloads.open_onnx(wheel.extract("silero_vad/data/silero_vad.onnx", tmp_path), 1)
    speech = to_float(prompt("demo-congrats", 16000))[: 500 * 320]
    wanted, state, padded = [], np.zeros((2, 1, 128), np.float32), np.pad(speech, (64, 0))
    for start in range(0, len(speech) - 511, 512):
        inputs = {"input": padded[None, start : start + 576], "state": state, "sr": np.array(16000)}
        chance, state = theirs.run(None, inputs)
        wanted.append(chance.item())

    ours, got, row, noise = vad.Vad(vad.fetch_model()), [], -1, np.random.default_rng(0)
    ours.rests_after, ours._model = math.inf, Silero(vad.fetch_model(), memory=1)
    for tick, frame in enumerate(speech.reshape(-1, 320)):
        if tick % 7 == 0:
            ours.rearrange(sources := [-1] * (tick % 3) + [row])
            row = len(sources) - 1
        audio = np.vstack([noise.normal(0, 0.1, (row, 320)), frame], dtype=np.float32)
        got += [chance for at, _, chance, _ in ours.feed(audio) if at == row]
    assert min(wanted) < 0.1 < 0.9 < max(wanted) and got == pytest.approx(wanted, abs=1e-3)


@pytest.mark.parametrize(("level", "noise"), [(1, 0), (0.01, 0), (0.01, 0.0003), (1, 0.03)])
@pytest.mark.slow
def test_the_model_rests_on_a_calm_line_and_misses_no_word(level, noise):
    words = [to_float(prompt(f"digits/{n}", 16000)) for n in range(6)]
    line = np.concatenate([np.zeros(25 * 16000), *(np.pad(w, (0, 64_000 - len(w))) for w in words)])
    line = (level * line + np.random.default_rng(0).normal(0, noise, len(line))).astype(np.float32)
    resting, restless = vad.Vad(vad.fetch_model()), vad.Vad(vad.fetch_model())
    resting._model, restless.rests_after = mock.Mock(wraps=resting._model), math.inf
    got, wanted = (
        [
            event.start_s
            for event in listen(line, model=model)[0]
            if isinstance(event, SpeechStarted)
        ]
        for model in (resting, restless)
    )
    assert len(wanted) >= 6 and got == pytest.approx(wanted, abs=0.2)  # within a stretch's lead
    assert resting._model.call_count < 0.7 * len(line) / 512


@pytest.mark.parametrize("calm_s", [0.6, 0.7, 3])
@pytest.mark.slow
def test_a_stretch_after_a_rest_has_its_whole_lead_and_its_time(calm_s):
    line = np.random.default_rng(0).normal(0, 0.001, 96_000).astype(np.float32)
    word = to_float(prompt("digits/7", 16000))
    line[round(calm_s * 16000) :][: len(word)] += word
    model = vad.Vad(vad.fetch_model())
    model.rests_after = 4
    ((started, ended),) = listen(line, model=model)
    at = to_pcm(line).tobytes().index(ended.pcm) / 32000
    assert started.start_s - at == pytest.approx(0.288)


def test_endless_speech_is_cut_into_stretches_that_lose_nothing():
    segmenter = Segmenter()
    events = [
        segmenter.feed(np.zeros(512, np.float32), chance, 0) for chance in [1] * 2100 + [0] * 3
    ]
    lengths = [len(event.pcm) // 1024 for event in events if isinstance(event, SpeechEnded)]
    assert sum(lengths) == 2103 and max(lengths) * 0.032 <= 16


def line_of(*sounds):
    line = np.concatenate([np.zeros(8000), *sounds, np.zeros(16000)], dtype=np.float32)
    return line[: len(line) // 320 * 320]


@pytest.mark.slow
def test_a_voice_is_still_speech_after_a_minute_of_digits():
    random = np.random.default_rng(0)
    words = [to_float(spoken(str(n))) for n in random.integers(0, 10, 72)]
    words = [Resampler(8000, 16000).process(w, last=True) for w in words]  # as on a call
    words = [np.pad(w, (0, random.integers(4000, 9000))) for w in words]

    def found(memory):
        model = vad.Vad(vad.fetch_model())
        model._model = memory or model._model
        return sum(isinstance(e, SpeechStarted) for e in listen(line_of(*words), model=model)[0])

    assert found(None) == len(words) > found(Silero(vad.fetch_model(), memory=1))


@pytest.mark.parametrize("below_db", [26, 42])
@pytest.mark.slow
def test_talk_in_the_room_neither_starts_a_stretch_nor_keeps_one_open(below_db):
    caller = to_float(prompt("conf-full", 16000))
    room = to_float(prompt("demo-congrats", 16000))[:160_000] * 10 ** (-below_db / 20)
    ((alone, end),) = listen(line_of(np.zeros(48_000), caller))
    assert len(listen(line_of(room))[0]) >= 2  # it would be heard, were it the caller
    room[48_000:][: len(caller)] += caller
    ((started, ended),) = listen(line_of(room), faintest_db=end.level_db - 18)
    assert (started.start_s, ended.end_s) == pytest.approx((alone.start_s, end.end_s), abs=0.25)


def speech_at(level_db, *names):
    samples = np.concatenate([to_float(prompt(name, 16000)) for name in names])
    return samples * 10 ** (level_db / 20) / samples.std()


def crowd(level_db, seconds):
    """Eight talkers, at other speeds and so in other voices."""
    talk, size = speech_at(0, "demo-instruct"), seconds * 16000
    voices = [
        resample(talk[n * 90_000 :][: 2 * size], 14_000 + n * 600, 16_000)[:size] for n in range(8)
    ]
    return sum(voices) * 10 ** (level_db / 20) / sum(voices).std()


@pytest.mark.parametrize(("caller_db", "crowd_db"), [(-20, -35), (-30, -45), (-20, -32)])
@pytest.mark.slow
def test_a_callers_stretch_ends_in_a_crowd(caller_db, crowd_db):
    caller, room = speech_at(caller_db, "conf-full"), crowd(crowd_db, 14)
    ((alone, end),) = listen(line_of(np.zeros(96_000), caller))
    room[96_000:][: len(caller)] += caller
    (events,) = listen(line_of(room))
    started, ended = events[-2:]
    assert all(event.end_s < 4 for event in events[1:-2:2])  # while it learns the crowd
    assert (started.start_s, ended.end_s) == pytest.approx((alone.start_s, end.end_s), abs=0.35)


@pytest.mark.parametrize("noise_db", [-70, -32])
@pytest.mark.slow
def test_one_level_voice_is_no_crowd(noise_db, monkeypatch):
    """A phone's compressor flattens a voice, and so does noise."""
    voice = speech_at(-26, "demo-congrats")[:320_000]
    envelope = np.sqrt(signal.fftconvolve(voice**2, np.hanning(800) / 400, "same") + 1e-5)
    line = line_of(np.zeros(16_000), voice * (envelope * 20) ** -0.67 if noise_db < -50 else voice)
    line += np.random.default_rng(0).normal(0, 10 ** (noise_db / 20), len(line))
    found = listen(line)
    monkeypatch.setattr(Babble, "feed", lambda *window: None)
    assert found == listen(line) != [[]]


CROWD, VOICE_IN_NOISE = [-40, -37, -35, -34] * 16, [-40, -39.5, -39, -32] * 16


@pytest.mark.parametrize(
    ("windows", "ceiling_db"),
    [
        ([(CROWD, 0.7)], -28),
        ([(VOICE_IN_NOISE, 0.7)], -math.inf),
        ([([-40] * 20, 0.02), (CROWD, 0.7)], -math.inf),
        ([([-70] * 20, 0.02), (CROWD, 0.7)], -28),
        ([(CROWD, 0.7), ([-70] * 20, 0.02)], -math.inf),
        ([([level + 20 for level in CROWD], 0.7)], -22),
    ],
    ids=["crowd", "on a floor", "in known noise", "after silence", "gone", "loud"],
)
def test_what_is_taken_for_a_crowd(windows, ceiling_db):
    babble = Babble()
    for levels_db, chance in windows:
        for level_db in levels_db:
            babble.feed(level_db, chance)
    assert babble.ceiling_db == ceiling_db


def test_a_stretch_that_turns_out_to_be_the_rooms_is_dropped():
    segmenter, window = Segmenter(), np.full(512, 0.003, np.float32)
    assert isinstance([segmenter.feed(window, 1, 0) for _ in range(20)][1], SpeechStarted)
    segmenter.faintest_db = -40
    assert segmenter.feed(window, 1, 0).pcm == b""


def test_a_file_that_is_no_model_is_an_error(tmp_path):
    (path := tmp_path / "vad.onnx").write_text("nonsense")
    with pytest.raises(TrunklineError, match="not silero_vad_16k"):
        vad.Vad(path)
