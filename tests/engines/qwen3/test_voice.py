"""Qwen3-TTS behind the scheduler, and the settings and checkpoints that it refuses."""

import json
import shutil
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile
import torch
from safetensors.torch import load_file, save_file

from tests.engines.qwen3.tiny_checkpoint import CODEBOOK
from tests.support.qwen3_voice import settings_for
from tests.support.signals import snr_db
from trunkline.common.errors import TrunklineError
from trunkline.common.prose.sentences import MAX_WEIGHT
from trunkline.contracts import wire
from trunkline.inference.gpu import sampling
from trunkline.inference.scheduling.benchmark import BenchmarkStream
from trunkline.inference.scheduling.scheduler import Scheduler
from trunkline.inference.voices import audition
from trunkline.inference.voices.interfaces import Due, FixedLength, Sentence
from trunkline.inference.voices.loader import load_voice
from trunkline.inference.voices.qwen3 import cloning as cloning_module
from trunkline.inference.voices.qwen3.config import DEFAULT_MODEL, FRAME_S
from trunkline.inference.voices.qwen3.loader import load_qwen3
from trunkline.media.audio.pcm import from_bytes, to_float
from trunkline.media.audio.resample import Resampler, design


@pytest.fixture
def voice(custom):
    return load_qwen3(settings_for(custom.folder, max_calls=20, cache_gb=0.02))


def test_the_first_pass_gives_the_first_audio_if_it_is_as_short_as_on_a_gpu(voice, monkeypatch):
    monkeypatch.setattr("trunkline.inference.voices.batched.batch_size._SHORTEST_PASS_S", 60)
    chunks = []
    voice.start(0, Sentence("Hello.", 0))
    voice.advance([Due(0, 0)], chunks.extend)
    assert [len(chunk.samples) for chunk in chunks] == [1920]


def test_a_seeded_sentence_is_the_same_alone_and_in_a_crowd(voice):
    def sentence(seed, frames=6):
        return Sentence("Hello there.", seed, FixedLength(14 + seed, frames))

    (alone,) = audition.speak(voice, [sentence(7)])
    crowd = audition.speak(voice, [*(sentence(n, 1 + n % 5) for n in range(23)), sentence(7)])
    assert snr_db(crowd[-1].samples, alone.samples) > 80
    (other,) = audition.speak(voice, [Sentence("Hello there.", 8, FixedLength(21, 6))])
    assert snr_db(other.samples, alone.samples) < 20


def test_every_code_of_every_frame_gets_a_random_number_of_its_own(voice):
    talker, used = voice._talker, []
    sample, draw = talker._sample, talker._draw
    talker._sample = lambda *given: used.append(given[4].item()) or sample(*given)
    talker._draw = lambda *given: used.append(given[1].item()) or draw(*given)
    audition.speak(voice, [Sentence("Hello.", 0, FixedLength(12, 2))])
    assert len(used) == len(set(used)) == 3 * 16


def test_a_benchmark_gets_its_length_of_prompt_and_of_audio(voice):
    scheduler = Scheduler(voice)
    request = wire.BenchmarkSpeak(1, 0, "Hello.", 24000, 10**9, prompt_tokens=40, frames=15)
    stream = BenchmarkStream(request, voice, 0)
    assert len(voice._prompter(stream.sentence()).rows) == 39  # it names no language
    scheduler.add("peer", stream)
    while voice.advance(scheduler.plan(0), scheduler.deliver):
        pass
    *pieces, last = scheduler.take_outbox()["peer"]
    assert sum(len(piece.pcm) for piece in pieces) == 2 * 15 * 2048 and last == wire.Done(1)


def test_a_telephone_gets_the_same_speech_from_the_codec_as_other_rates_do_from_the_host(voice):
    def heard(rate_hz):
        request = wire.BenchmarkSpeak(
            1, 0, "Hi.", rate_hz, 10**9, seed=3, prompt_tokens=20, frames=4
        )
        (scheduler := Scheduler(voice)).add("peer", BenchmarkStream(request, voice, 0))
        while voice.advance(scheduler.plan(0), scheduler.deliver):
            pass
        return to_float(from_bytes(b"".join(m.pcm for m in scheduler.take_outbox()["peer"][:-1])))

    wanted = Resampler(24000, 8000).process(heard(24000))
    assert snr_db(heard(8000)[design(24000, 8000).delay :], wanted) > 40


def test_random_weights_speak_for_the_usual_time(voice):
    voice.imitates = True
    (take,) = audition.speak(voice, [Sentence("Fifteen letters", 0)])
    assert take.whole and len(take.samples) / 24_000 == pytest.approx(1.2, abs=0.09)


def test_emotion_tags_are_not_read_out(voice):
    tagged, plain = (voice._prompter(Sentence(t, 0)).rows for t in ("Oh <laugh> no.", "Oh no."))
    np.testing.assert_array_equal(tagged, plain)


def test_the_longest_sentence_fits_one_prefill_and_the_context(custom, cloning, tmp_path):
    """Beyond the one it would wait for ever, and beyond the other it would end the worker."""
    soundfile.write(path := tmp_path / "voice.wav", np.sin(np.arange(30 * 8000)) / 4, 8000)
    cloned = settings_for(cloning.folder, reference=path, reference_text="Z" * 375)
    sentence = Sentence("\U0001d160" * (MAX_WEIGHT // 4), 0, language="en")  # NFC triples it
    for settings in (settings_for(custom.folder), cloned):
        voice = load_qwen3(settings)
        (rows, trailing), limits = voice._prompter(sentence), voice._talker.limits
        assert 3 * MAX_WEIGHT < len(rows) + len(trailing) < limits.context
        assert len(rows) <= limits.prefill
        assert len(rows) + sentence.longest_s / FRAME_S < limits.context


def test_the_default_checkpoint_loads_in_bf16_from_the_hubs_cache(custom, tmp_path, monkeypatch):
    repo = tmp_path / f"models--{DEFAULT_MODEL.replace('/', '--')}"
    snapshot = shutil.copytree(custom.folder, repo / "snapshots" / ("a" * 40))
    (repo / "refs").mkdir()
    (repo / "refs/main").write_text(snapshot.name)
    weights = load_file(custom.folder / "model.safetensors")
    save_file({n: w.bfloat16() for n, w in weights.items()}, snapshot / "model.safetensors")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    voice = load_qwen3(settings_for(None, dtype="bfloat16"))
    (take,) = audition.speak(voice, [Sentence("Hello.", 0, FixedLength(12, 2))])
    assert take.whole and take.samples.any()


def test_a_recording_is_encoded_once(cloning, monkeypatch):
    monkeypatch.setattr(cloning_module, "encode", encode := Mock(wraps=cloning_module.encode))
    reference = {"reference": cloning.recording, "reference_text": "Thank you."}
    voice = load_qwen3(settings_for(cloning.folder, **reference))
    voice._codec.launch = launch = Mock(wraps=voice._codec.launch)
    audition.speak(voice, [Sentence("Hello.", n, FixedLength(12, 1)) for n in range(3)])
    assert encode.call_count == 1
    assert sum(len(call.args[0]) for call in launch.call_args_list) == 3 * 2


@pytest.mark.parametrize(
    ("level", "pause_s", "added"), [(0.3, 0, 6), (0.005, 0, 6), (0.3, 0.08, 6), (0.3, 0.32, 0)]
)
def test_a_recording_that_ends_abruptly_gets_a_pause(cloning, tmp_path, level, pause_s, added):
    sound = np.random.default_rng(0).normal(0, level, 20 * 1920 - 960)
    sound[len(sound) - int(pause_s * 24_000) :] *= 0.01
    soundfile.write(path := tmp_path / "voice.wav", sound, 24_000)
    voice = load_qwen3(settings_for(cloning.folder, reference=path, reference_text="Thank you."))
    assert f"and {20 + added} frames" in voice.about["voice reference"]


def test_the_worker_starts_only_if_its_recogniser_hears_the_words(custom, monkeypatch):
    def soon_stops(logits, *rest, sample=sampling.sample):
        return sample(logits.index_fill(1, torch.tensor(CODEBOOK), 99), *rest)

    def hears(sounds, language):
        assert language == "de"
        return audition.SENTENCES["de"][: len(sounds)]

    monkeypatch.setattr(sampling, "sample", soon_stops)
    settings = settings_for(custom.folder, 4, {"recognizer": {"language": "de"}})
    assert "found 0% of its test words" in load_voice(settings, hears).about["voice check"]
    with pytest.raises(TrunklineError, match=r"qwen3-tts .* is not speech: .* 100% of its test"):
        load_voice(settings, lambda sounds, language: ["Hm."] * len(sounds))


def test_speakers_are_offered_as_the_checkpoint_and_the_config_spell_them(custom):
    voice = load_qwen3(settings_for(custom.folder, name="Vivian"))
    assert voice.speakers == {"ryan", "vivian", "eric", "Vivian"}
    assert voice.languages == {"en", "de", "zh"}
    default, named = (voice._prompter(Sentence("Hi", 0, speaker=s)).rows for s in (None, "vivian"))
    np.testing.assert_array_equal(default, named)


@pytest.mark.parametrize(
    ("voice", "agent", "message"),
    [
        ({"name": "tara"}, {}, "voice.name: .* no speaker 'tara'. It has eric, ryan, vivian"),
        ({}, {"voice": "bob"}, "agents.a.voice: .* no speaker 'bob'"),
        ({}, {"language": "nl-BE"}, "agents.a.language: .* not speak 'nl'. It speaks de, en, zh"),
        ({"reference": "a.wav"}, {}, "cannot clone a voice. Name a Base checkpoint"),
        ({"cache_gb": 0.0001}, {}, "cannot hold one long sentence"),
    ],
)
def test_what_a_checkpoint_with_speakers_lacks_is_refused(custom, voice, agent, message):
    with pytest.raises(TrunklineError, match=message):
        load_qwen3(settings_for(custom.folder, more={"agents": {"a": agent}}, **voice))


@pytest.mark.parametrize(
    ("seconds", "level", "voice", "message"),
    [
        (2, 0.1, {"reference": None}, "has no speakers of its own"),
        (2, 0.1, {"name": "ryan"}, "voice.name: .* has one voice"),
        (2, 0.1, {"reference_text": "quiz " * 30}, "cannot be what is said in the 2.0 s"),
        (2, 0.1, {"reference_text": " "}, "cannot be what is said"),
        (0, 0.1, {}, "voice.reference .* holds no audio"),
        (31, 0.1, {}, "lasts 31.0 s, and Qwen3-TTS takes 1 to 30 s"),
        (2, 0, {}, "is silent"),
    ],
)
def test_a_useless_reference_is_refused(cloning, tmp_path, seconds, level, voice, message):
    noise = np.random.default_rng(0).normal(0, level, (8000 * seconds, 2))
    soundfile.write(path := tmp_path / "voice.wav", noise, 8000)
    with pytest.raises(TrunklineError, match=message):
        load_qwen3(settings_for(cloning.folder, **{"reference": path} | voice))


@pytest.mark.parametrize(
    ("top", "talker", "message"),
    [
        ({"tts_model_type": "voice_design"}, {}, "not a 12 Hz CustomVoice or Base checkpoint"),
        ({"tokenizer_type": "qwen3_tts_tokenizer_25hz"}, {}, "not a 12 Hz"),
        ({"talker_config": {}}, {}, "has no 'codec_language_id' in its config.json"),
        ({"quantization_config": {}}, {}, "is quantised"),
        ({}, {"use_sliding_window": True}, "has a sliding window"),
        ({}, {"vocab_size": 3072}, "codebooks of different sizes"),
        ({}, {"num_hidden_layers": 3}, "has no tensor talker.model.layers.2"),
    ],
)
def test_a_checkpoint_that_cannot_run_is_refused(custom, tmp_path, top, talker, message):
    folder = shutil.copytree(custom.folder, tmp_path / "copy")
    config = json.loads((folder / "config.json").read_text()) | top
    config["talker_config"] |= talker
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(TrunklineError, match=message):
        load_qwen3(settings_for(folder))
