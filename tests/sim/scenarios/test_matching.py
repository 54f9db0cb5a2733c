import pytest

from trunkline.sim.scenarios.callers.matching import has_phrase


@pytest.mark.parametrize(
    ("heard", "phrase"),
    [
        ("Thank you. Good bye.", "goodbye"),
        ("We are open from 9 to 6.", "nine to six"),
        ("We are open from 9-6.", "nine to six"),
        ("open from nine to six", "9:00 to 6:00"),
        ("Order 4521 comes in 30 days", "four five two one comes in thirty days"),
        ("Order 4, 5, 2, 1.", "order 4521"),
        ("It is 0123.", "oh one two three"),
        ("on the 3rd of May 2026", "third of May twenty twenty-six"),
        ("That is $1,250.50, or 5%.", "twelve fifty dollars and fifty cents or five percent"),
        ("1.5 kg for $1.05", "one point five kg for one dollar and five cents"),
        ("It takes 2.25 days.", "two point two five days"),
        ("At 9.30, or at 10.00.", "nine thirty or at ten"),
        ("It is £15, or $20.00.", "$20"),
        ("It is 15.", "$15"),
        ("You have to parcels.", "two parcels"),
        ("Order 4 to 1.", "421"),
        ("You have 4.", "four"),
        ("Cafe Muller", "café Müller"),
        ("I didn't get it", "did not get | didn\u2019t get"),
    ],
)
def test_a_phrase_is_found_however_it_is_spelled(heard, phrase):
    assert has_phrase(heard, phrase)


@pytest.mark.parametrize(
    ("heard", "phrase"),
    [
        ("We are open from 9 to 5.", "nine to six"),
        ("It is unavailable.", "available"),
        ("I do not know.", "no"),
        ("Order 45217.", "4521"),
        ("Order 123.", "0123"),
        ("Saturday to Monday", "Monday to Saturday"),
        ("It costs $15.", "fifty dollars"),
        ("It costs $15.", "$1.05"),
        ("It takes 1.5 hours.", "15 hours"),
        ("It takes 2.5 days.", "5 days"),
        ("It takes 2.25 days.", "25 days | takes 2"),
        ("It is £15.", "$15"),
        ("Thank you for calling.", "four"),
        ("We are open from 9 to 6.", "2"),
        ("", "hello"),
    ],
)
def test_other_words_are_not_taken_for_it(heard, phrase):
    assert not has_phrase(heard, phrase)


def test_numbers_are_spelled_in_the_scenarios_language():
    assert has_phrase("in 21 Tagen", "einundzwanzig Tagen", "de")
    assert has_phrase("21 siku", "21 siku", "xx") and not has_phrase("21", "twenty-one", "de")
