import pytest
from hypothesis import given
from hypothesis import strategies as st

from trunkline.common.sentences import MAX_WEIGHT, split_sentences, take_sentence, weight


@pytest.mark.parametrize(
    "pieces",
    [
        ["Hello. ", "How are you? ", "Fine!"],
        ["Dr. Lee paid $4.50 at 9 a.m. today. ", "Then he left."],
        ['He said "stop." ', "So did I. ", "Ask J. Smith."],
        ["First\n", "1. Pack it.\n", "2. Send it."],
        ["你好。", "再见。"],
    ],
)
def test_text_is_split_where_sentences_end(pieces):
    assert split_sentences("".join(pieces)) == pieces


def test_a_streamed_sentence_is_held_until_its_end_is_certain():
    assert take_sentence("It costs 4.") == ("", "It costs 4.")
    assert take_sentence("It costs 4. T") == ("It costs 4. ", "T")


def test_a_long_sentence_is_cut_at_a_clause():
    first, second = split_sentences("word " * 30 + "and then, " + "word " * 30)
    assert first.endswith("and then, ") and second == "word " * 30


@given(st.lists(st.sampled_from(["a", "Ab ", ". ", ", ", "7", "\n", "語", "x" * 90, "1" * 60])))
def test_nothing_is_lost_and_no_piece_is_too_long_to_speak(parts):
    pieces = split_sentences("".join(parts))
    assert "".join(pieces) == "".join(parts)
    assert all(0 < weight(piece) <= MAX_WEIGHT for piece in pieces)
