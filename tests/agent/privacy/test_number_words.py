"""Card numbers in the words of the other five languages."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from num2words import num2words

from tests.agent.privacy.test_cards import CARD, IN_WORDS, MASKED
from trunkline.agent.privacy.card_masker import CardMasker
from trunkline.agent.privacy.numbers import pieces_in, runs_in
from trunkline.agent.privacy.redaction import HIDDEN, Redactor
from trunkline.agent.transcript import Turn

LANGUAGES = ["es", "fr", "de", "it", "pt"]
each_language = pytest.mark.parametrize("language", LANGUAGES)


def worded(digits, language, size=1, gap=" "):
    return gap.join(num2words(int(n), lang=language) for n in re.findall("." * size, digits))


def shown(*turns):
    return [turn.text for turn in CardMasker().for_record(turns, None)]


@each_language
@pytest.mark.parametrize("card", [CARD, "4111111111111111"])
@pytest.mark.parametrize(("size", "gap"), [(1, " "), (1, ", "), (2, " "), (2, ", "), (4, ", ")])
@pytest.mark.parametrize("labelled", [True, False])
def test_a_card_is_masked_by_the_digit_the_pair_or_the_group(language, card, size, gap, labelled):
    said = f"Ok: {worded(card, language, size, gap).capitalize()}. Ok?"
    turn = Turn("caller", said, language=language if labelled else "en")
    assert shown(turn) == [f"Ok: {'*' * 12}{card[-4:]}. Ok?"]


@each_language
@pytest.mark.parametrize("card", [CARD, "4111111111111111"])
@pytest.mark.parametrize("size", [1, 4])
def test_a_card_in_several_turns_is_masked_in_each(language, card, size):
    groups = re.findall("." * size, card)
    turns = [Turn("caller", f"{worded(each, language)}.", language=language) for each in groups]
    assert not re.search(r"[^\W\d]", "".join(shown(*turns)))
    assert shown(*turns)[-1] == f"{'*' * 12}{card[-4:]}."


@pytest.mark.parametrize(
    "said",
    [
        "cuatro doble cinco seis, eh, siete tres siete cinco y luego 86 89 noventa y ocho 55",
        "quatre cinq cinq six, euh, soixante-treize 75, quatre vingt six 89 puis 9855",
        "vier fünf fünf sechs, ähm, sieben drei sieben fünf und dann 8689 neun acht doppel fünf",
        "quatro cinco cinco meia sete tres sete cinco oito meia oito nove e nove oito cinco cinco",
    ],
)
def test_hesitations_repeats_and_numerals_may_come_between(said):
    assert shown(Turn("caller", said)) == [MASKED]


@each_language
def test_the_agents_echo_and_a_secure_entry_are_hidden_in_words_too(language):
    echo = Turn("agent", f"Ok: {worded(CARD, language)}?")
    assert shown(Turn("caller", CARD), echo) == [MASKED, f"Ok: {MASKED}?"]
    (redactor := Redactor()).remember("4827")
    assert redactor.redact(f"Ok: {worded('4827', language)}.") == f"Ok: {HIDDEN}."


@pytest.mark.parametrize("word", ["due", "once", "um", "cent", "null", "um, um, um", "très"])
def test_a_word_that_only_looks_like_a_number_does_not_spoil_a_card_beside_it(word):
    for card in (CARD, IN_WORDS):
        assert shown(Turn("caller", f"Well {word} {card}.")) == [f"Well {word} {MASKED}."]


@settings(max_examples=300, deadline=None)
@given(st.integers(10, 9999), st.sampled_from(LANGUAGES))
def test_any_group_is_read_with_its_place(number, language):
    words = num2words(number, lang=language).replace("dicotto", "diciotto")  # which it misspells
    assert pieces_in(f"Ok: {words}!", language) == [(4, 4 + len(words), str(number))]


def test_a_long_text_of_number_words_is_one_run():
    assert [len(number.digits) for number in runs_in("dos tres " * 20_000)] == [40_000]
