import numpy as np
import pytest
import torch

from tests.support import speech
from trunkline.agent.text.digits import find_number
from trunkline.agent.text.values import Wanted
from trunkline.common.errors import TrunklineError
from trunkline.contracts.wire import Hint
from trunkline.inference.recognizers.interfaces import Query, Recognition, Utterance
from trunkline.inference.recognizers.loader import ENGLISH_MODEL, load_recognizer
from trunkline.inference.recognizers.whisper.ct2 import Ct2Whisper
from trunkline.inference.recognizers.whisper.mel import log_mel
from trunkline.inference.recognizers.whisper.mel_torch import LogMel
from trunkline.inference.recognizers.whisper.model_format import DecodeStep, read_format
from trunkline.media.audio.pcm import to_float
from trunkline.media.audio.resample import resample
from trunkline.settings.loading import load_settings

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def whisper():
    return load_recognizer(load_settings(None))


@pytest.mark.parametrize("bands", [80, 128])
def test_features_equal_transformers(bands):
    from transformers import WhisperFeatureExtractor

    samples = to_float(speech.prompt("conf-full", 16000))
    wanted = WhisperFeatureExtractor(bands)(samples, sampling_rate=16000).input_features[0]
    assert np.abs(log_mel(samples, bands, 3000) - wanted).max() < 1e-3

    window = torch.from_numpy(np.pad(samples, (0, 480_000 - len(samples))))
    batch = LogMel(bands, window.device)(torch.stack([window, 100 * window]))
    assert np.abs(batch[0].numpy() - wanted).max() < 1e-3  # a loud neighbour sets no floor


def hear(whisper, samples, **keys):
    return whisper.transcribe([Utterance(samples, **keys)])[0]


def on_a_line(pcm):
    return resample(to_float(np.pad(pcm, (2400, 1000))), 8000, 16000)


def read_out(symbols):
    names = (f"{'digits' if c.isdigit() else 'letters'}/{c.lower()}" for c in symbols)
    return on_a_line(np.concatenate([speech.prompt(name) for name in names]))


def test_a_long_utterance_is_heard_to_its_end(whisper):
    script = speech.prompts(6)
    samples = to_float(np.concatenate([speech.prompt(name, 16000) for name in script]))
    assert 15 < len(samples) / 16000 < 30
    assert speech.word_error_rate(" ".join(script.values()), hear(whisper, samples).texts[0]) < 0.15


@pytest.mark.parametrize("model", ["openai/whisper-base.en", "openai/whisper-base"])
def test_a_window_that_fits_gives_the_words_once(model):
    script = speech.prompts(8)
    queries = [Query(on_a_line(speech.prompt(name))) for name in script]
    heard = " ".join(result.texts[0] for result in Ct2Whisper(model).decode(queries))
    assert speech.word_error_rate(" ".join(script.values()), heard) < 0.08


@pytest.mark.parametrize("hint", [Hint(), Hint("digits"), Hint("code", ("Acme", "Zyrtec"))])
def test_silence_and_noise_have_no_words(whisper, hint):
    noise = np.random.default_rng(0).normal(0, 0.05, 16000).astype(np.float32)
    thump = np.sin(np.arange(16000) / 25, dtype=np.float32) * 0.999 ** np.arange(16000, dtype="f")
    for audio in (noise * 0, noise / 500, noise, thump, noise[:0]):
        assert hear(whisper, audio, hint=hint) == Recognition([], voiced=False)


@pytest.mark.parametrize("gain", [1, 0.02])
def test_a_real_thank_you_is_kept(whisper, gain):
    heard = hear(whisper, gain * on_a_line(speech.prompt("auth-thankyou")))
    assert heard.voiced and heard.texts[0].lower().startswith("thank you")


@pytest.mark.parametrize(
    ("kind", "value"), [("digits", "550019937268"), ("code", "KR7400"), ("spelling", "HALLORAN")]
)
def test_a_value_that_is_expected_is_heard_exactly(whisper, kind, value):
    assert Wanted(kind).values(hear(whisper, read_out(value), hint=Hint(kind)).texts)[0] == value


def test_a_lone_digit_is_written_once(whisper):
    said = [on_a_line(speech.prompt(f"digits/{digit}")) for digit in range(10)]
    heard = [hear(whisper, each, hint=Hint("digits")) for each in said]
    assert [find_number(each.texts[0]) for each in heard] == list("0123456789")


def test_other_words_than_were_expected_are_still_heard(whisper):
    said = on_a_line(speech.spoken("Give me a minute, I will find it."))
    assert hear(whisper, said, hint=Hint("digits")).texts[0].lower().startswith("give me a minute")


def test_a_vocabulary_spells_a_name_as_the_agent_does(whisper):
    said = on_a_line(speech.spoken("I am calling about my Kwikset lock."))
    hint = Hint(vocabulary=("Acme", "Qwicksett"))
    assert "Qwicksett" in hear(whisper, said, hint=hint).texts[0] != hear(whisper, said).texts[0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"recognizer.language": "english"}, "knows af, am"),
        ({"recognizer.model": "HuggingFaceTB/SmolLM2-135M"}, "not a Whisper"),
        ({"recognizer.second_model": "HuggingFaceTB/SmolLM2-135M"}, "second_model: Hugg"),
        ({"recognizer.model": ENGLISH_MODEL, "recognizer.language": "de"}, "a multilingual one"),
    ],
)
def test_a_wrong_setting_is_named(changes, message):
    with pytest.raises(TrunklineError, match=message):
        load_recognizer(load_settings(None, changes))


def test_an_agent_in_another_language_gets_a_model_that_knows_it(whisper, tmp_path):
    (config := tmp_path / "de.toml").write_text('agents.a.language = "de"')
    both = load_recognizer(load_settings(config))
    samples = to_float(speech.prompt("conf-full", 16000))
    assert hear(both, samples, language="de").texts != hear(both, samples).texts
    assert ENGLISH_MODEL in whisper.about["recognizer"] != both.about["recognizer"]


def test_near_misses_change_one_token_where_the_model_was_in_doubt():
    format_ = read_format(ENGLISH_MODEL)

    def misses(text, **rivals):
        def token(word):
            return format_.tokenizer.encode(f" {word}", add_special_tokens=False).ids[0]

        steps = [DecodeStep(token(word), 0, token("x"), -9) for word in text.split()]
        for at, (word, margin) in rivals.items():
            steps[int(at[1])] = DecodeStep(steps[int(at[1])].token, 0, token(word), -margin)
        return format_.near_misses(steps)

    assert misses("C A L E", _0=("V", 1), _3=("Y", 0.5)) == ["C A L Y", "V A L E"]
    assert misses("1 9 0 8", _3=("0", 1))[0] == "1 9 0 0 8"
    assert misses("6 5 5 5 8", _3=("8", 1))[0] == "6 5 5 8"
    assert misses("4 5 2 1", _1=("9", 5)) == []


def test_by_default_french_comes_back_as_french_and_not_as_made_up_english(whisper):
    heard = hear(whisper, on_a_line(speech.foreign_prompt("fr", "conf-onlyperson")))
    assert heard.language == "fr" and heard.chances["fr"] > 0.9 and "conférence" in heard.texts[0]


def test_a_rival_is_an_alternative_only_if_it_fits_the_whole_sound(whisper):
    samples = on_a_line(speech.prompt("conf-full"))
    (said,) = hear(whisper, samples).texts
    wrong = said.replace("full", "empty"), said.rsplit(maxsplit=1)[0], "word " * 500, "", "<|en|>"
    assert hear(whisper, samples, hint=Hint(rivals=(*wrong, said))).texts == [said, said]
