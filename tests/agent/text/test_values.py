import datetime

import pytest
import regex

from trunkline.agent.text.dates import dates
from trunkline.agent.text.questions import asked_for, is_reprompt
from trunkline.agent.text.values import Wanted


def value(kind, text, pattern=None, count=None):
    wanted = Wanted(kind, count, pattern and regex.compile(pattern))
    return next(iter(wanted.values([text])), "")


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("A B 1 2 3 4.", "AB1234"),
        ("AB-1234", "AB1234"),
        ("Yes, it's ab1234, thank you.", "AB1234"),
        ("B as in Bravo, K like in kite, double four", "BK44"),
        ("P as in Bravo 7", "B7"),
        ("S for Sam, F for Freddie, 9", "SF9"),
        ("C for Delta", "C4D"),
        ("A for B 2", "A4B2"),
        ("Tango Romeo for two Quebec X-ray", "TR42QX"),
        ("F E G B fifty-four eighty-three", "FEGB5483"),
        ("h k t e d one seventy", "HKTED170"),
        ("K, double L, triple 7", "KLL777"),
        ("double you X 5", "WX5"),
        ("Q 4 oh 7", "Q407"),
        ("oh K 5 5", "OK55"),
        ("see 4 why 9 zed", "C4Y9Z"),
        ("I think my ID is X 7 7", "X77"),
        ("My code is A 1 2", "A12"),
        ("I have 2 bookings, the code is X Y 1 2", "XY12"),
        ("X Y 1 2, that's X Y 1 2.", "XY12"),
        ("X, um, Y, let me see, 1 dash 2", "XY12"),
        ("A B 1 2 9, no, sorry, five", "AB125"),
        ("A B 1 9, sorry, 1 2 3 4", "AB1234"),
        ("A B 1 2 3 4, no, A D 1 2 3 4", "AD1234"),
        ("A B 7, let me start again, C D 8 9", "CD89"),
        ("No, it's C D 8 9", "CD89"),
        ("N O 1 2", "NO12"),
        ("I don't know.", ""),
        ("I do not have a code for you.", ""),
        ("Can I speak to a person?", ""),
        ("Thank you.", ""),
        ("OK.", ""),
    ],
)
def test_a_code_is_found_however_it_is_said(text, code):
    assert value("code", text) == code


@pytest.mark.parametrize(
    ("text", "pattern", "code"),
    [
        ("A O 1 2", r"[A-Z]\d{3}", "A012"),
        ("A 0 1 2", r"[A-Z]{2}\d\d", "AO12"),
        ("E 1 H 1 and G", r"[A-Z]\d[A-Z]\d[A-Z]{2}", "E1H1NG"),
        ("It's a B 1 2", r"[A-Z]\d\d", "B12"),
        ("A B, where is it now, 1 2 3 4", r"[A-Z]{2}\d{4}", "AB1234"),
        ("A B 1 2 3", r"[A-Z]{2}\d{4}", ""),
    ],
)
def test_a_pattern_settles_what_is_in_doubt(text, pattern, code):
    assert value("code", text, pattern) == code


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("S-M-I-T-H.", "SMITH"),
        ("Smith. That's S, M, I, T, H.", "SMITH"),
        ("It's Anne, a double n e", "ANNE"),
        ("Alpha Bravo Bravo India Echo", "ABBIE"),
        ("O apostrophe N E I double L", "O'NEILL"),
        ("J O, new word, L I", "JO LI"),
        ("John, J O H N, surname Lee, L E E", "JOHNLEE"),
        ("N O R M A N", "NORMAN"),
        ("M as in Mary, E, L, B, no, V as in Victor, I, N", "MELVIN"),
        ("Beacon.", "BEACON"),
        ("It's Mike, M-I-K-E", "MIKE"),
        ("Li, L I", "LI"),
        ("My name is Charlie Brown, B R O W N", "BROWN"),
        ("S M I T H, S M I T H", "SMITH"),
        ("S M I T H, as in blacksmith", "SMITH"),
        ("S M Y, sorry, I T H", "SMITH"),
        ("Excuse me?", ""),
        ("Sorry, what?", ""),
        ("Operator.", ""),
        ("I would rather not say.", ""),
    ],
)
def test_a_spelling_is_found_however_it_is_said(text, word):
    assert value("spelling", text) == word


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("john dot smith at gmail dot com", "john.smith@gmail.com"),
        ("My email is John.Smith@Gmail.com. Thanks.", "john.smith@gmail.com"),
        ("Sure, it's j-o-h-n forty two at yahoo dot co dot uk", "john42@yahoo.co.uk"),
        ("You can reach me at ann underscore lee at g mail.com, thank you", "ann_lee@gmail.com"),
        ("B as in Bravo, o, double b, at my dash firm dot i o", "bobb@my-firm.io"),
        ("mike smith, all one word, at hotmail dot com", "mikesmith@hotmail.com"),
        ("kim at gmail, no, sorry, yahoo dot com", "kim@yahoo.com"),
        ("kim at gmail dot com, sorry, tim at gmail dot com", "tim@gmail.com"),
        ("no-reply@example.org", "no-reply@example.org"),
        ("john at gmail dot com, no, sorry, yahoo dot com", "john@yahoo.com"),
        ("Oh, john at gmail dot com", "john@gmail.com"),
        ("My email address, john at gmail dot com", "john@gmail.com"),
        ("jo lee, J-O L-E-E, at gmail dot com", "jolee@gmail.com"),
        ("victor at capital one dot com", "victor@capitalone.com"),
        ("mike j k at gmail dot com", "mikejk@gmail.com"),
        ("kilo india mike at gmail dot com", "kim@gmail.com"),
        ("It is tom.one@point.com.", "tom.one@point.com"),
        ("john smith@gmail.com", "johnsmith@gmail.com"),
        ("I am at home.", ""),
        ("john at gmail", ""),
    ],
)
def test_an_email_address_is_found_however_it_is_said(text, address):
    assert value("email", text) == address


@pytest.mark.parametrize(
    ("text", "date"),
    [
        ("June 18th, 1968.", "1968-06-18"),
        ("I was born on the eighteenth of June nineteen sixty-eight", "1968-06-18"),
        ("may twenty first nineteen sixty", "1960-05-21"),
        ("March twenty, two thousand and five", "2005-03-20"),
        ("Sept. 3rd, nineteen oh nine", "1909-09-03"),
        ("Oh, January first two thousand", "2000-01-01"),
        ("the 2nd of Feb twenty twenty one", "2021-02-02"),
        ("six eighteen sixty eight", "1968-06-18"),
        ("oh six, one eight, one nine six eight", "1968-06-18"),
        ("3/4/90", "1990-03-04"),
        ("18/06/1968", "1968-06-18"),
        ("the 3rd of the 4th 1990", "1990-04-03"),
        ("1968-06-18", "1968-06-18"),
        ("06181968#", "1968-06-18"),
        ("19680618", "1968-06-18"),
        ("5-21-1960", "1960-05-21"),
        ("April 5th, 27", "2027-04-05"),
        ("June 18th, no, sorry, July 18th 1968", "1968-07-18"),
        ("June 18th 1968, sorry, the 19th", "1968-06-19"),
        ("June 18th 1968, I mean 1986", "1986-06-18"),
        ("June 18th 1968, no, 69", "1969-06-18"),
        ("16th of May 1927, 16th of May 1927", "1927-05-16"),
        ("June 18th 1968, if I may", "1968-06-18"),
        ("June 18th, 1968, I'm 57.", "1968-06-18"),
        ("June the 18th, not the 19th, 1968", "1968-06-18"),
        ("June 18th 2010, no sorry, 11", "2011-06-18"),
        ("February 30th, 1990", ""),
        ("June 18th", ""),
        ("September 1980", ""),
        ("I may have forgotten.", ""),
    ],
)
def test_a_date_is_found_however_it_is_said(text, date):
    assert next(dates(text, datetime.date(2026, 12, 30)), "") == date


@pytest.mark.parametrize(
    ("answer", "texts"),
    [
        ("yes", ["Yes.", "Yeah, that's right", "Correct", "Why not?", "Uh-huh", "No, sorry, yes"]),
        ("yes", ["It is.", "Yes, I no longer need it.", "Sure, no problem.", "1"]),
        ("no", ["No.", "That's not right", "Yes, no, that is wrong", "I don't think so", "2"]),
        ("no", ["Of course not", "No, it's 4521", "It isn't", "Incorrect."]),
        ("no", ["Yeah, that's not my number.", "Yeah, that isn't it", "Yeah, I don't think so"]),
        ("", ["Almost right", "Is that right?", "Okay, what?", "Okay, hold on", "No idea"]),
        ("", ["I didn't catch that", "I can't hear you", "I'm not really sure", "Yes, I didn't"]),
        ("", ["I don't know", "I'm not sure", "Yes, but it ends in 5", "What?", "12", ""]),
    ],
)
def test_yes_and_no_are_told_apart_and_doubt_is_neither(answer, texts):
    assert [value("yes_no", text) for text in texts] == [answer] * len(texts)


def test_a_later_hypothesis_counts_only_after_the_earlier_ones_and_if_it_fits():
    wanted = Wanted("digits", pattern=regex.compile(r"\d{5}"))
    assert wanted.values(["1 9 0 8", "1 9 0 0 8", "19008.", "1 9 0 1 8"]) == ["19008", "19018"]
    assert Wanted("spelling").values(["D A L 3", "D A L Z"]) == ["DALZ", "DAL3"]


@pytest.mark.parametrize(
    ("pattern", "text", "progress"),
    [
        (r"[A-Z]{2}\d{4}", "I don't know", "none"),
        (r"[A-Z]{2}\d{4}", "A B 1", "short"),
        (r"[A-Z]{2}\d{4}", "A B 1 2 3 4", "whole"),
        (r"[A-Z]{2}\d{4}", "7 7 7", "open"),
        (r"\d{5}(\d{4})?", "1 5 2 1 3", "open"),
        (r"\d{5}(\d{4})?", "1 5 2 1 3 0 0 1 1", "whole"),
    ],
)
def test_a_value_is_whole_once_nothing_could_be_added(pattern, text, progress):
    assert Wanted("code", pattern=regex.compile(pattern)).progress(text) == progress


@pytest.mark.parametrize(
    ("question", "kind", "whole", "not_yet"),
    [
        ("What's your ZIP code?", "digits", "15213", "1521"),
        ("May I have your phone number, please?", "digits", "412 555 0199", "1 412 555 019"),
        ("Which is the best number to reach you?", "digits", "07700 900123", "412 5550"),
        ("Please read me the six-digit code.", "digits", "123456", "12345"),
        ("What are the last four digits of your phone number?", "digits", "0199", "019"),
        ("What is your order number?", "digits", None, "4521"),
        ("What is your 8 to 10 digit account number?", "digits", None, "1234567890"),
        ("Tell me your zip code and phone number.", "digits", None, "15213"),
        ("What's your street address and zip code?", "digits", None, "12345"),
        ("Please read me the 2 letters and 4 digits.", "code", None, "1234"),
        ("Could you give me your booking reference?", "code", None, "AB12"),
        ("How do you spell that?", "spelling", None, "A N N"),
        ("And your date of birth?", "date", "May 1st 1990", "May 1st"),
        ("What is your email address?", "email", "a at b dot org", "a at b"),
    ],
)
def test_a_question_says_what_it_asks_for(question, kind, whole, not_yet):
    wanted = asked_for(question)
    assert wanted.kind == kind and wanted.progress(not_yet) != "whole"
    assert not whole or wanted.progress(whole) == "whole"


@pytest.mark.parametrize(
    "sentence",
    ["Your order number is 12.", "Is 555 0199 your number?", "Shall I email it?", "Anything else?"],
)
def test_other_sentences_ask_for_no_value(sentence):
    assert asked_for(sentence) is None


def test_an_agents_own_words_show_that_it_has_not_understood():
    assert all(map(is_reprompt, ["Sorry, I didn\u2019t catch that.", "I do not understand."]))
    assert is_reprompt("Sorry, could you repeat that?")
    assert not is_reprompt("I can't get that order cancelled.")
    assert not any(map(is_reprompt, ["I understand.", "I can't find it.", "You didn't hear?"]))


@pytest.mark.parametrize("kind", ["digits", "code", "spelling", "email", "date", "yes_no"])
@pytest.mark.parametrize("text", ["", "oh " * 5000, "1 no " * 3000, "a at b dot " * 900, "٣ é ²"])
def test_any_text_at_all_is_read_without_an_error(kind, text):
    assert all(isinstance(each, str) for each in Wanted(kind).values([text]))
