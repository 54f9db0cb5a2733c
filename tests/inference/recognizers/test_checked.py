"""What is believed of a model that writes what it is told to, for real speech and for noise."""

import threading

import numpy as np
import pytest

from tests.support import speech
from trunkline.contracts.wire import Hint
from trunkline.inference.recognizers.checked import CheckedRecognizer
from trunkline.inference.recognizers.interfaces import Decoded, Recognition, Utterance
from trunkline.media.audio.pcm import to_float
from trunkline.media.detect import vad
from trunkline.media.detect.silero import Silero

pytestmark = pytest.mark.slow

NAMES = Hint(vocabulary=("Acme", "Zyrtec", "Blue Harbor"))
NOISE = np.random.default_rng(0).normal(0, 0.05, 16000).astype(np.float32)


class Scripted:
    max_batch, available = 4, True

    def __init__(self, *results):
        self.about, self.queries = {"recognizer": "scripted"}, []
        self._results = [Decoded([r]) if isinstance(r, str) else r for r in results]

    def decode(self, queries):
        self.queries += queries
        return [self._results.pop(0) for _ in queries]


class Doubtful:
    def best_chances(self, sounds, enough):
        return [0.7] * len(sounds)


@pytest.fixture(scope="module")
def said():
    return to_float(speech.prompt("conf-full", 16000))


def hear(model, samples, hint=None, second=None, vad_model=None, language=""):
    recognizer = CheckedRecognizer(model, vad_model or Silero(vad.fetch_model()), "en", second)
    return recognizer.transcribe([Utterance(samples, language, hint or Hint())])[0]


def test_noise_is_never_decoded_and_its_neighbours_in_a_batch_keep_their_places(said):
    recognizer = CheckedRecognizer(Scripted("One.", "Two."), Silero(vad.fetch_model()), "en")
    heard = recognizer.transcribe([Utterance(each) for each in (NOISE, said, NOISE[:0], said)])
    assert heard == [
        Recognition([]),
        Recognition(["One."], True, "en"),
        Recognition([]),
        Recognition(["Two."], True, "en"),
    ]


class Polyglot:
    """Writes Spanish for the longer sounds, if it may detect the language."""

    max_batch, available = 8, True

    def __init__(self):
        self.about, self.decoding = {}, threading.Event()

    def decode(self, queries):
        self.decoding.set()
        return [self._one(query) for query in queries]

    def _one(self, query):
        if query.detect == "never":
            return Decoded(["The hat is red."])
        if len(query.samples) > 40_000:
            return Decoded(["El sombrero es rojo."], language="es", chances={"es": 0.99})
        return Decoded(["The hat is red."], chances={"en": 0.99})


class Chances:
    def __init__(self, chances, once=None):
        self._chances, self._once = chances, once

    def best_chances(self, sounds, enough):
        assert self._once is None or self._once.wait(30), "the model waited for the verdict"
        return self._chances


def test_decoding_while_the_sound_is_judged_changes_no_result():
    short, long = np.tile(NOISE, 2), np.tile(NOISE, 3)
    sounds, chances = [short, long] * 3 + [NOISE[:0]], [0.1, 0.1, 0.7, 0.7, 0.9, 0.9, 0]
    utterances = [Utterance(each, "en", Hint(languages=("en", "es"))) for each in sounds]
    in_turn = CheckedRecognizer(Polyglot(), Chances(chances), "en").transcribe(utterances)
    assert [each.language for each in in_turn] == ["", "", "en", "en", "en", "es", ""]

    model = Polyglot()
    at_once = CheckedRecognizer(model, Chances(chances, model.decoding), "en", overlap=True)
    assert at_once.transcribe(utterances) == in_turn


@pytest.mark.parametrize(
    ("result", "kept"),
    [("Thank you.", False), ("So", False), (Decoded(["Hat"], -2), False), ("Yes, please.", True)],
)
def test_a_doubtful_sound_has_words_only_if_they_are_sure_and_not_stock(said, result, kept):
    assert bool(hear(Scripted(result), said, vad_model=Doubtful()).texts) == kept
    assert hear(Scripted(result), said).texts


@pytest.mark.parametrize(
    "first",
    ["", "[BLANK_AUDIO]", "...", Decoded(["4 5 " + "1 " * 20], cut_off=True), "A B 1 2 A B 1 2"],
)
def test_clear_speech_that_comes_out_wrong_gets_another_kind_of_try(said, first):
    model = Scripted(first, "A B 1 2")
    assert hear(model, said, Hint("code")) == Recognition(["A B 1 2"], True, "en")
    one, two = model.queries
    assert one.prompt and not two.prompt and two.full_window and len(two.samples) > len(one.samples)


def test_clear_speech_with_no_words_twice_is_reported_as_that(said):
    assert hear(Scripted("", Decoded(["so " * 9], cut_off=True)), said) == Recognition(
        [], voiced=True
    )


def test_a_fixed_length_is_decoded_once_even_if_it_is_noise(said):
    model = Scripted("", "")
    recognizer = CheckedRecognizer(model, Silero(vad.fetch_model()), "en")
    recognizer.transcribe([Utterance(each, output_tokens=12) for each in (NOISE, said)])
    assert [query.output_tokens for query in model.queries] == [12, 12]


def test_words_that_are_only_cut_short_are_kept(said):
    assert hear(Scripted(Decoded(["मेरा ऑर्डर कहाँ"], cut_off=True)), said).texts


def test_what_a_caller_really_said_twice_stands(said):
    twice = "4 5 2 1 4 5 2 1"
    assert hear(Scripted(twice, twice), said).texts == hear(Scripted(twice, ""), said).texts
    assert hear(Scripted(twice, twice), said).texts == [twice]


@pytest.mark.parametrize(
    ("margins", "texts"), [((2, 9), ["15"]), ((0.2, 1), ["50", "15"]), ((0.2, 0.1), ["15", "50"])]
)
def test_a_second_model_hears_a_close_call_and_the_surer_one_comes_first(said, margins, texts):
    first, second = (
        Scripted(Decoded([t], margin=m)) for t, m in zip(["15", "50"], margins, strict=True)
    )
    assert hear(first, said, Hint("digits"), second).texts == texts


@pytest.mark.parametrize(
    ("hint", "first", "heard"),
    [
        ("digits", "5 8 8 8.", "5 8 8"),
        ("digits", "8 8", "5 8 8"),
        ("digits", "8 8 8 5.", "8 8 8 5."),
        ("digits", "8", "8"),
        ("", "888", "888"),
    ],
)
def test_a_second_model_hears_a_value_that_ends_in_a_run(said, hint, first, heard):
    model, second = Scripted(Decoded([first], margin=1)), Scripted(Decoded(["5 8 8"], margin=2))
    assert hear(model, said, Hint(hint), second).texts[0] == heard


@pytest.mark.parametrize(
    ("hint", "prompted", "unprompted", "believed"),
    [
        (NAMES, "Acme, Zyrtec, Blue Harbor.", "Mm-hmm.", "Mm-hmm."),
        (NAMES, "Yes. Acme, Zyrtec.", "Yes.", "Yes."),
        (NAMES, "Blue Harbor.", "No.", "No."),
        (NAMES, "Zyrtec.", "Zertek.", "Zyrtec."),
        (NAMES, "Is Zyrtec sold by Acme?", "Is Zertek sold by Akme?", "Is Zyrtec sold by Acme?"),
        (NAMES, "I take Zyrtec.", None, "I take Zyrtec."),
        (Hint("digits"), "1 8 5 2.", "Yes.", "Yes."),
        (Hint("digits"), "4 1 2 3 9 0 0 6 4", "412-39", "412-39"),
        (Hint("digits"), "1 8 5 2.", "1852", "1 8 5 2."),
        (Hint("spelling"), "D A L Z E L O C K V A Z", "D-A-L-Z-E-L-L", "D-A-L-Z-E-L-L"),
        (Hint("date"), "April 9th, 1907.", "Pardon?", "Pardon?"),
    ],
)
def test_the_prompt_never_comes_back_as_the_callers_words(
    said, hint, prompted, unprompted, believed
):
    model = Scripted(prompted, unprompted)
    assert hear(model, said, hint).texts == [believed]
    assert [bool(query.prompt) for query in model.queries] == [True] + [False] * bool(unprompted)


@pytest.mark.parametrize(
    ("language", "stock"),
    [("es", "¡Gracias!"), ("fr", "Merci."), ("de", "Tschüss."), ("it", "Grazie."), ("pt", "E aí")],
)
def test_each_language_has_its_own_stock_words_for_a_noise(said, language, stock):
    assert not hear(Scripted(stock), said, vad_model=Doubtful(), language=language).texts
    assert hear(Scripted(stock), said, language=language).texts == [stock]


@pytest.mark.parametrize(
    "credit",
    [
        "Thanks for watching!",
        "Subtítulos realizados por la comunidad de Amara.org",
        "Sous-titrage ST' 501",
        "Merci d'avoir regardé cette vidéo !",
        "Untertitel im Auftrag des ZDF, 2017",
        "Sottotitoli e revisione a cura di QTSS",
        "Obrigado por assistir.",
    ],
)
def test_the_end_of_a_video_is_never_the_callers_words(said, credit):
    assert hear(Scripted(credit, "Yes."), said).texts == ["Yes."]
    assert hear(Scripted(credit, credit), said) == Recognition([], voiced=True)


def test_a_caller_may_talk_about_subtitles(said):
    for text in ("Untertitel gehen nicht.", "Thanks for watching my account so closely."):
        assert hear(Scripted(text), said).texts == [text]


SPANISH = Decoded(["Quiero mi pedido."], language="es", chances={"es": 0.99, "pt": 0.001})
SHAKY = Decoded(["Key arrow me potato."], -1.2)


@pytest.mark.parametrize("first", [SHAKY, "(speaking in foreign language)"])
def test_the_second_model_says_what_an_english_only_one_could_not_follow(said, first):
    second = Scripted(SPANISH)
    heard = hear(Scripted(first), np.tile(said, 2), second=second)
    assert heard == Recognition(SPANISH.texts, True, "es", {"es": 0.99})
    assert second.queries[0].detect in ("first", "only")


def test_shaky_english_keeps_its_words(said):
    heard = hear(Scripted(SHAKY), np.tile(said, 2), second=Scripted(Decoded([""])))
    assert (heard.texts, heard.language) == (SHAKY.texts, "en")


@pytest.mark.parametrize(
    ("first", "length_s"),
    [(Decoded(["Where is it now?"], -0.4), 3), (Decoded(["1 5 2 1 7"], -1.2), 3), (SHAKY, 1.5)],
)
def test_an_ordinary_turn_does_not_wait_for_the_second_model(said, first, length_s):
    second = Scripted()
    assert hear(Scripted(first), np.tile(said, 2)[: int(length_s * 16000)], second=second).texts
    assert not second.queries


def test_a_doubtful_sound_is_not_searched_for_a_language(said):
    model = Scripted("Yes, please.")
    hear(model, said, Hint(languages=("en", "es")), vad_model=Doubtful())
    assert model.queries[0].detect == "never"


def test_a_bad_line_that_only_sounds_foreign_is_heard_in_the_calls_language(said):
    model = Scripted(Decoded(["您嘴膜轉一看"], -1.2, language="zh"), "That is all.")
    assert hear(model, said) == Recognition(["That is all."], True, "en")
    assert model.queries[1].detect == "never"


def test_a_retry_keeps_the_language_that_was_found(said):
    model = Scripted(Decoded([""], language="es", chances={"es": 0.9}), "Hola a todos.")
    heard = hear(model, said, Hint(languages=("en", "es")))
    assert heard == Recognition(["Hola a todos."], True, "es", {"es": 0.9})
    assert [query.language for query in model.queries] == ["en", "es"]
