"""The GPU's Whisper, run on the CPU in fp32."""

import numpy as np
import pytest

from tests.support import servers, speech
from trunkline import settings
from trunkline.inference import recognizers
from trunkline.inference.recognizers import whisper_format, whisper_torch
from trunkline.inference.recognizers.whisper_torch import load_whisper
from trunkline.media.pcm import to_float
from trunkline.settings import RecognizerSettings


@pytest.fixture(scope="module")
def whisper():
    return load_whisper(RecognizerSettings())


def test_a_batchs_words_equal_transformers(whisper):
    utterances = [speech.prompt(name, 16000) for name in [*speech.prompts(8), "goodbye"]]
    got = [
        text
        for batch in (utterances[:6], utterances[6:8], utterances[8:])
        for text in whisper.transcribe([to_float(pcm) for pcm in batch])
    ]
    assert got == [speech.transcribe(pcm, 16000) for pcm in utterances]


def test_a_cramped_card_takes_smaller_batches_in_less_memory_for_the_same_words(whisper):
    small = load_whisper(RecognizerSettings(), cramped=True)
    said = [to_float(speech.prompt(name, 16000)) for name in ("conf-full", "goodbye")]
    assert small.max_batch == 2 and small._audio.nbytes * 3 == whisper._audio.nbytes
    assert small.transcribe(said) == whisper.transcribe(said)


@pytest.mark.parametrize(
    ("changes", "cramped"),
    [
        ({}, False),
        ({"worker.memory_gb": 12}, True),
        ({"worker.memory_gb": 12, "voice.talker": "vllm", "voice.url": "http://talker"}, False),
    ],
)
def test_a_card_is_cramped_when_the_talker_shares_little_memory(monkeypatch, changes, cramped):
    monkeypatch.setattr(recognizers, "free_bytes", lambda cap_gb: (cap_gb or 80) * 1e9)
    monkeypatch.setattr(whisper_torch, "load_whisper", lambda settings, random, cramped: cramped)
    profile = settings.load(servers.ROOT / "config" / "gpu.toml", changes)
    assert recognizers.load_recognizer(profile) is cramped


def test_silence_has_no_words_and_a_trial_decodes_at_least_as_many_tokens_as_asked(whisper):
    said = to_float(speech.prompt("check-number-dial-again", 16000))
    assert whisper.transcribe([np.zeros(16000, np.float32), said], tokens=4) == [
        "",
        "Please check the number",
    ]
    whisper.transcribe([said], tokens=30)  # far past the end of the words
    assert int(whisper._position) == 3 + 32  # four at a time


def test_an_overflow_gives_no_words_and_spoils_no_later_batch(whisper, caplog):
    said = [to_float(speech.prompt("conf-full", 16000))]
    wanted = whisper.transcribe(said)
    assert whisper.transcribe([np.full(16000, np.nan, np.float32)]) == [""]
    assert "overflowed" in caplog.text
    assert whisper.transcribe(said) == wanted


def test_an_utterance_that_reaches_its_bound_does_not_hold_the_batch(whisper, monkeypatch):
    long = to_float(np.concatenate([speech.prompt(name, 16000) for name in speech.prompts(4)]))
    short = to_float(speech.prompt("goodbye", 16000))
    monkeypatch.setattr(whisper_format, "most_tokens", lambda n: 8 if n == len(long) else 200)
    assert all(whisper.transcribe([long, short]))
    assert int(whisper._position) == 3 + 8


def test_a_batch_may_be_in_another_language(whisper):
    samples = [to_float(speech.prompt("conf-full", 16000))]
    german = load_whisper(RecognizerSettings(language="de")).transcribe(samples)
    assert whisper.transcribe(samples, language="de") == german != whisper.transcribe(samples)
