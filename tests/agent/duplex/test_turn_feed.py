"""What a model that takes whole turns is asked, when the caller pauses and goes on."""

from types import SimpleNamespace

import pytest

from tests.agent.duplex.test_playback import Line
from trunkline.agent.duplex.playback import Playback
from trunkline.agent.duplex.turn_feed import TurnFeed
from trunkline.media import events


@pytest.mark.parametrize(
    ("played_s", "second_request"), [(0, b"onetwo"), (0.04, b"onetwo"), (1, b"two")]
)
def test_words_stay_in_the_request_until_a_word_of_their_answer_is_heard(played_s, second_request):
    turns, asked = [], []
    playback = Playback(Line(8000), "a", turns)
    line = SimpleNamespace(pause=lambda paused: None)
    feed = TurnFeed(line, playback, SimpleNamespace(ask=lambda _, pcm, __: asked.append(pcm)))
    feed.speech_ended(b"one", turns)
    playback.asked_s = 1.0
    playback.words(1, "We open at nine.")
    playback.add(1, b"\x10\x10" * 16_000, last=True)
    playback.played(events.Played(2 + played_s, 1, round(8000 * played_s), False))
    feed.speech_ended(b"two", turns)
    assert asked == [b"one", second_request]
