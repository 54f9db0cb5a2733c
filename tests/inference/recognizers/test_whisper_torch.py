"""The GPU's Whisper, run on the CPU in fp32."""

import numpy as np
import pytest

from tests.support import speech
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


def test_silence_has_no_words_and_a_trial_decodes_as_many_tokens_as_asked(whisper):
    said = to_float(speech.prompt("check-number-dial-again", 16000))
    assert whisper.transcribe([np.zeros(16000, np.float32), said], tokens=4) == [
        "",
        "Please check the number",
    ]
    whisper.transcribe([said], tokens=32)  # far past the end of the words
    assert int(whisper._position) == 3 + 32


def test_a_batch_may_be_in_another_language(whisper):
    samples = [to_float(speech.prompt("conf-full", 16000))]
    german = load_whisper(RecognizerSettings(language="de")).transcribe(samples)
    assert whisper.transcribe(samples, language="de") == german != whisper.transcribe(samples)
