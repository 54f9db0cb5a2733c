import pytest

from trunkline.sim.scenarios.callers.rivals import rivals


@pytest.mark.parametrize(
    ("heard", "phrase", "rival"),
    [
        ("Hi! What is your water number?", "order number", "Hi! What is your order number?"),
        ("Thank you. But die!", "goodbye", "Thank you. Goodbye!"),
        ("Go to bye.", "Goodbye.", "Goodbye."),
        ("We do rather wait?", "would you rather", "Would you rather wait?"),
        ("Order 4521 is racked.", "ORDER 4521 is packed", "Order 4521 is packed."),
        ("It\u2019s on it\u2019s whey.", "it's way", "It's on it's way."),
    ],
)
def test_only_the_words_that_differ_are_replaced(heard, phrase, rival):
    assert rival in rivals(heard, phrase) and rival in rivals(heard, f"nothing like it | {phrase}")


@pytest.mark.parametrize(
    ("heard", "phrase", "language"),
    [
        ("Order 4529.", "order 4521", "en"),
        ("Within thirty days.", "within thirteen days", "en"),
        ("Thanks for", "thanks four", "en"),
        ("Sesenta euros.", "setenta euros", "es"),
        ("Code P.", "code B", "en"),
        ("It is not open.", "it is now open", "en"),
        ("We won't refund.", "we want refund", "en"),
        ("I cannot.", "I could", "en"),
        ("We will not refund.", "we will refund", "en"),
        ("We will refund.", "we will not refund", "en"),
        ("Unavailable.", "available", "en"),
        ("Das ist nicht da.", "das ist noch da", "de"),
        ("That's unavailable.", "that is available", "en"),
        ("Your total is $15.50.", "total is $15", "en"),
        ("You get $50 off.", "50% off", "en"),
        ("It weighs 1,500 kilos.", "500 pounds", "en"),
        ("On May thirteenth.", "thirtieth", "en"),
        ("It is 2 million.", "2 billion", "en"),
        ("Doscientas.", "trescientas", "es"),
        ("Am dreizehnten.", "dreißigsten", "de"),
        ("At 9 am.", "9 pm", "en"),
        ("Code ABC.", "abd", "en"),
        ("Het is niet open.", "is nu open", "nl"),
        ("", "hello", "en"),
        ("Hello.", "#", "en"),
    ],
)
def test_numbers_letters_and_negations_get_no_benefit_of_the_doubt(heard, phrase, language):
    assert rivals(heard, phrase, language) == []
