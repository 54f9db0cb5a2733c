import pytest

from trunkline.agent.text.digits import find_number


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("It is 4-5-21.", "4521"),
        ("4,521", "4521"),
        ("Forty-five, two one", "4521"),
        ("twelve thirty four", "1234"),
        ("Oh, double seven, oh eight", "7708"),
        ("I ordered 2 lamps, order 0012#", "0012"),
        ("four thousand five hundred and twenty-one", "4521"),
        ("one eight hundred five five five one two", "180055512"),
        ("twelve hundred", "1200"),
        ("4521. 4521.", "4521"),
        ("twenty twenty", "2020"),
        ("Oh, I have none", ""),
        ("Oh seven, um, double 5 to 9", "075529"),
        ("I want to pay for 12", "12"),
        ("for 5, 2, 1", "4521"),
        ("For 12.", "12"),
        ("a hundred and five", "105"),
        ("4111 1111 and then 1111 1234", "4111111111111234"),
        ("1234, no, 1235", "1235"),
        ("fifty-four eighty-three", "5483"),
        ("four, five, two, nine, no, sorry, five", "4525"),
        ("412 555 0199, I mean 0198", "4125550198"),
        ("4 1 2 5 9, sorry, 5 5 5 0 1 9 9", "4125550199"),
        ("4 5 9, no, 4 5 2 1", "4521"),
        ("9 9, let me start again, 4 5 2 1", "4521"),
        ("No, it is 4521, not 4529.", "4521"),
        ("I'm not sure but try 4521", "4521"),
        ("Order 4521, sorry, I have 2 questions", "4521"),
        ("2 lamps did not come order 4521", "4521"),
        ("My order is 4521, actually two orders", "4521"),
        ("4521. Sorry, 2 kids screaming here", "4521"),
        ("4 5 or 6", "45"),
        ("5 5 2 6 all 1 9 I 2", "552641952"),
        ("It is 45, I think, that is all", "45"),
        ("4 5 2 9, no, sorry, it's a 1", "4521"),
        ("Order no. 4521", "4521"),
        ("I ordered 2 lamps and got no lamp, order 4521", "4521"),
        ("zero one two seven a five", "012785"),
        ("It is 12 or 13", "13"),
    ],
)
def test_a_number_is_found_however_it_is_written(text, number):
    assert find_number(text) == number


def test_a_count_settles_what_is_in_doubt():
    assert [find_number("Oh, 123", count) for count in (3, 4)] == ["123", "0123"]
    assert [find_number("1111. 1111.", count) for count in (4, 8)] == ["1111", "11111111"]
    assert [find_number("For 521.", count) for count in (3, 4)] == ["521", "4521"]
    assert [find_number("For 5, 2, 1.", count) for count in (3, 4)] == ["521", "4521"]
    assert [find_number("4 5 2, no, 7 1 8", n) for n in (3, 5)] == ["718", "45718"]
    assert [find_number("555, let me see, 1234", n) for n in (4, 7)] == ["1234", "5551234"]
