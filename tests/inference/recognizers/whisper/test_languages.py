"""Real speakers of Spanish and French, heard by the CPU's Whisper and by the GPU's."""

import numpy as np
import pytest

from tests.support import speech
from trunkline.common.errors import TrunklineError
from trunkline.contracts.wire import Hint
from trunkline.inference.gpu.graphs import GraphRunner
from trunkline.inference.recognizers.checked import CheckedRecognizer
from trunkline.inference.recognizers.interfaces import Query, Utterance
from trunkline.inference.recognizers.loader import ENGLISH_MODEL, MULTILINGUAL_MODEL
from trunkline.inference.recognizers.whisper.batched import load_whisper
from trunkline.inference.recognizers.whisper.ct2 import Ct2Whisper
from trunkline.media.audio.pcm import to_float
from trunkline.media.audio.resample import resample
from trunkline.media.detect import vad
from trunkline.media.detect.silero import Silero

pytestmark = pytest.mark.slow

BOTH = Hint(vocabulary=("Acme", "Blue Harbor"), languages=("en", "es"))


def said(language, name="conf-onlyperson"):
    pcm = speech.prompt(name) if language == "en" else speech.foreign_prompt(language, name)
    return resample(to_float(np.pad(pcm, (2400, 1000))), 8000, 16000)


@pytest.fixture(scope="module")
def batched():
    return load_whisper(MULTILINGUAL_MODEL, "cpu")


@pytest.fixture(scope="module", params=["cpu", "gpu"])
def hear(request):
    cpu = request.param == "cpu"
    model = Ct2Whisper(MULTILINGUAL_MODEL) if cpu else request.getfixturevalue("batched")
    return CheckedRecognizer(model, Silero(vad.fetch_model()), "en").transcribe


def test_a_sentence_is_written_in_the_language_spoken_whichever_the_call_is_in(hear):
    there, same, back, word = hear(
        [
            Utterance(said("es"), "en", BOTH),
            Utterance(said("en"), "en", BOTH),
            Utterance(said("en"), "es", BOTH),
            Utterance(said("en", "digits/6")[:20000], "es", BOTH),
        ]
    )
    assert [each.language for each in (there, same, back, word)] == ["es", "en", "en", "es"]
    assert "persona" in there.texts[0] and there.chances["es"] > 0.6
    assert all("only person" in each.texts[0] for each in (same, back))
    assert not word.chances


def test_with_one_language_another_is_not_translated_and_a_bad_line_is_still_english(hear):
    english = said("en")
    noise = np.random.default_rng(0).normal(0, english.std() / 2, len(english)).astype(np.float32)
    french, noisy = hear([Utterance(said("fr")), Utterance(english + noise)])
    assert french.language == "fr" and "vous" in french.texts[0].lower()
    assert noisy.language == "en" and "only person" in noisy.texts[0]


def test_detection_on_a_gpu_adds_no_wait_and_a_change_of_language_no_encoding(batched, monkeypatch):
    calls, english = [], said("en", "conf-full")
    monkeypatch.setattr(GraphRunner, "wait", lambda _: calls.append("wait"))
    encode = batched._model.encode
    monkeypatch.setattr(batched._model, "encode", lambda *a: calls.append("encode") or encode(*a))

    def work(language, detect):
        calls.clear()
        batched.decode([Query(english, language, other_languages=("en",), detect=detect)])
        return calls.count("encode"), calls.count("wait")

    _, waits = work("en", "never")
    assert (work("en", "first"), work("es", "first")) == ((1, waits), (1, waits + 1))


def test_an_english_only_model_refuses_a_call_that_may_turn_to_spanish():
    with pytest.raises(TrunklineError, match="a multilingual one"):
        Ct2Whisper(ENGLISH_MODEL).decode([Query(said("en"), other_languages=("es",))])
