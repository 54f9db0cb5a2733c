import numpy as np
import pytest
import torch

from tests.support import speech
from trunkline.contracts.errors import TrunklineError
from trunkline.inference.recognizers.mel import log_mel
from trunkline.inference.recognizers.mel_torch import SAMPLES, LogMel
from trunkline.inference.recognizers.whisper_ct2 import Whisper
from trunkline.media.pcm import to_float
from trunkline.settings import RecognizerSettings


@pytest.fixture(scope="module")
def whisper():
    return Whisper(RecognizerSettings())


@pytest.mark.parametrize("bands", [80, 128])
def test_features_equal_transformers(bands):
    from transformers import WhisperFeatureExtractor

    samples = to_float(speech.prompt("conf-full", 16000))
    wanted = WhisperFeatureExtractor(bands)(samples, sampling_rate=16000).input_features[0]
    assert np.abs(log_mel(samples, bands, 3000) - wanted).max() < 1e-3

    window = torch.from_numpy(np.pad(samples, (0, SAMPLES - len(samples))))
    batch = LogMel(bands, window.device)(torch.stack([window, 100 * window]))
    assert np.abs(batch[0].numpy() - wanted).max() < 1e-3  # a loud neighbour sets no floor


def test_an_utterance_longer_than_the_short_window_is_heard_to_its_end(whisper):
    script = speech.prompts(6)
    samples = to_float(np.concatenate([speech.prompt(name, 16000) for name in script]))
    assert 15 < len(samples) / 16000 < 30
    assert (
        speech.word_error_rate(" ".join(script.values()), whisper.transcribe([samples])[0]) < 0.15
    )


def test_silence_and_noise_have_no_words(whisper):
    noise = np.random.default_rng(0).normal(0, 0.01, 16000).astype(np.float32)
    assert [whisper.transcribe([audio])[0] for audio in (noise * 0, noise, noise[:0])] == [""] * 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"language": "english"}, "knows af, am"),
        ({"model": "HuggingFaceTB/SmolLM2-135M"}, "not a Whisper"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(TrunklineError, match=message):
        Whisper(RecognizerSettings(**settings))


def test_a_request_may_name_another_language(whisper):
    samples = [to_float(speech.prompt("conf-full", 16000))]
    german = Whisper(RecognizerSettings(language="de")).transcribe(samples)
    assert whisper.transcribe(samples, language="de") == german != whisper.transcribe(samples)
