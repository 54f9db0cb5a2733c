import numpy as np
import pytest

from trunkline.inference.recognizers.interfaces import Query
from trunkline.inference.recognizers.spoken_language import detection, in_language_spoken


def sound(length_s):
    return np.zeros(int(length_s * 16000), np.float32)


@pytest.mark.parametrize(
    ("others", "length_s", "chances", "written_in"),
    [
        (("es",), 2, {"es": 0.6, "en": 0.1}, "es"),
        (("es",), 2, {"es": 0.6, "en": 0.3}, "en"),
        (("es",), 2, {"it": 0.5, "es": 0.4, "en": 0.01}, "es"),
        (("es",), 2, {"ja": 0.7, "es": 0.1, "en": 0.01}, "en"),
        (("es",), 2, {"fr": 0.99, "es": 0.005}, "fr"),
        ((), 2, {"es": 0.6, "en": 0.1}, "en"),
        ((), 2, {"es": 0.85, "en": 0.12}, "en"),
        ((), 2, {"es": 0.97, "en": 0.01}, "es"),
        ((), 1.5, {"es": 0.97, "en": 0.01}, "en"),
        ((), 2, {}, "en"),
    ],
)
def test_a_language_that_is_not_expected_needs_more_evidence(others, length_s, chances, written_in):
    query = Query(sound(length_s), "en", "Acme.", other_languages=others)
    spoken = in_language_spoken(query, chances)
    assert (spoken.language, bool(spoken.prompt)) == (written_in, written_in == "en")


@pytest.mark.parametrize(
    ("chances", "written_in"), [({"es": 0.68, "en": 0.15}, "es"), ({"es": 0.5, "en": 0.2}, "en")]
)
def test_less_will_do_where_another_model_has_found_no_sure_words(chances, written_in):
    assert in_language_spoken(Query(sound(2), "en", detect="only"), chances).language == written_in


def test_one_word_is_not_worth_detecting_and_one_language_only_in_doubt():
    assert [detection(sound(s), True) for s in (1, 1.5)] == ["never", "first"]
    assert [detection(sound(s), False) for s in (1.5, 2)] == ["never", "in_doubt"]
