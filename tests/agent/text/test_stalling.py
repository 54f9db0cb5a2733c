import pytest

from trunkline.agent.text.stalling import time_asked_s


@pytest.mark.parametrize(
    ("text", "wait_s"),
    [
        ("Give me a minute, I'll find it.", 90),
        ("Hang on.", 90),
        ("One moment, please.", 90),
        ("Let me go and get my card.", 90),
        ("I need to look it up.", 90),
        ("Can you give me five minutes?", 330),
        ("Let me go get my wallet from the car.", 90),
        ("Can I have a minute?", 90),
        ("A moment please", 90),
        ("Give me 30 seconds.", 90),
        ("Two minutes.", 150),
        ("Why is there a hold on my card?", 0),
        ("I need to check my order.", 0),
        ("I ordered it a minute ago.", 0),
        ("Can you hold on to my parcel?", 0),
        ("I need to get a refund.", 0),
        ("I'm looking for a lamp.", 0),
    ],
)
def test_a_request_for_time_is_told_from_other_talk(text, wait_s):
    assert time_asked_s(text) == wait_s
