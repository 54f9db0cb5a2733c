from hypothesis import given
from hypothesis import strategies as st

from trunkline.inference.voices.orpheus.remote_talkers.token_text import NOT_AUDIO, TokenText


def read(*parts):
    text = TokenText()
    return [id_ for part in parts for id_ in text.feed(part)]


@given(st.lists(st.integers(0, 28_683)), st.sampled_from(["", " "]), st.data())
def test_tokens_are_the_same_wherever_the_text_is_split(numbers, gap, data):
    whole = gap.join(f"<custom_token_{n}>" for n in numbers)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(whole)))))
    parts = [whole[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    assert read(*parts) == [128_256 + n for n in numbers]


def test_a_token_counts_as_soon_as_it_is_whole_and_no_sooner():
    text = TokenText()
    assert [text.feed(part) for part in ("<custom_token_1", "0", "><")] == [[], [], [128_266]]


def test_other_text_counts_by_the_word_and_hides_no_token():
    got = read("Hello there<|eot_id|><cus", "tom<custom_token_<custom_token_2>")
    assert got == [*[NOT_AUDIO] * 5, 128_258]


def test_what_cannot_be_a_token_is_not_held_back():
    assert read("<custom_token_", "9" * 5000) == [NOT_AUDIO]
    assert read("<custom_token_\u0663>", "<custom_token_>") == [NOT_AUDIO] * 2
