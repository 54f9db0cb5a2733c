import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trunkline.agent.text.normalization import plain, say_as


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("It is $1,204.50.", "It is one thousand two hundred and four dollars and fifty cents."),
        ("£0.01, €1 or 5 USD", "one penny, one euro or five dollars"),
        (
            "About $2.5 million, or -$3.",
            "About two point five million dollars, or minus three dollars.",
        ),
        ("€4,50 or $5m", "four euros and fifty cents or five million dollars"),
        ("$10-$20/month", "ten dollars to twenty dollars per month"),
        ("Take .5 at 9.30am", "Take zero point five at nine thirty A M"),
        ("9am-5pm, 03/04/26", "nine A M to five P M, March fourth, twenty twenty-six"),
        ("12500 miles in the 1990s", "twelve thousand five hundred miles in the nineteen nineties"),
        ("Call 911 or dial *67", "Call nine one one or dial star six seven"),
        ("Order No. 4521, ab12cd34", "Order No. four five two one, A B, one two, C D, three four"),
        ("Due 2026-03-02.", "Due March second, twenty twenty-six."),
        (
            "On Jan. 21st, 1999 or the 3rd of May.",
            "On January twenty-first, nineteen ninety-nine or May third.",
        ),
        (
            "12/25/2026, 25/12/2026",
            "December twenty-fifth, twenty twenty-six, December twenty-fifth, twenty twenty-six",
        ),
        (
            "From 9am to 5:05 p.m. or 14:00.",
            "From nine A M to five oh five P M or fourteen hundred.",
        ),
        ("Order 4521 has 12 items.", "Order four five two one has twelve items."),
        ("Order #0071, ref AB-12X.", "Order zero zero seven one, ref A B, one two, X."),
        ("Call (555) 555-0199.", "Call five five five, five five five, zero one nine nine."),
        (
            "Call +44 20 7946 0000.",
            "Call plus four four, two zero, seven nine four six, zero zero zero zero.",
        ),
        ("It is 123456.", "It is one two three, four five six."),
        (
            "We sold 250000, up 3.5%.",
            "We sold two hundred and fifty thousand, up three point five percent.",
        ),
        (
            "In 3-5 days, since 2019, 2 kg.",
            "In three to five days, since twenty nineteen, two kilograms.",
        ),
        ("A 30-day plan, the 2nd.", "A thirty-day plan, the second."),
        (
            "Mail a.b@shop.com or see https://www.shop.com/help.",
            "Mail a dot b at shop dot com or see shop dot com slash help.",
        ),
        ("- **Bold**, _soft_ and `code` 🎉", "Bold, soft and code"),
        ("## See [our terms](https://a.example/b)", "See our terms"),
        ("2. Press *star* for snake_case", "Press star for snake_case"),
        ("| Lamp | Red |", "Lamp, Red"),
        ("You may go, it is fine.", "You may go, it is fine."),
    ],
)
def test_written_text_becomes_words(written, said):
    assert say_as(plain(written), "en") == said


def test_in_another_language_only_ids_are_read_out():
    assert (
        say_as("Bestellung 70012 kostet 4,50 €.", "de")
        == "Bestellung sieben null null eins zwei kostet 4,50 €."
    )


@settings(derandomize=True, database=None, deadline=None, max_examples=500)
@given(st.lists(st.sampled_from([*"0123456789$.,-/:%#+ Aa٣", "May ", "am", "th", "000", "kg"])))
def test_no_english_text_raises_or_keeps_a_digit(parts):
    assert not set(say_as(plain("".join(parts)), "en")) & set("0123456789")
