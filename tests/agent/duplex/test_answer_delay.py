"""A duplex model's time to its real answer."""

from types import SimpleNamespace

import pytest

from trunkline.agent.duplex.playback import Playback
from trunkline.media import events


@pytest.mark.parametrize("tool_comes_before_the_sound", [False, True])
def test_words_before_a_tool_are_not_the_answer(tool_comes_before_the_sound):
    line = SimpleNamespace(rate_hz=8000, play=lambda *audio, **keys: None)
    playback = Playback(line, "a", turns := [])
    playback.asked_s = 10
    playback.add(1, bytes(16_000), True)
    steps = [lambda: playback.played(events.Played(11.5, 1, 8000, True)), playback.await_tool]
    for step in reversed(steps) if tool_comes_before_the_sound else steps:
        step()
    assert (turns[0].delay_s, turns[0].answer_delay_s) == (0.5, None)
    for number, end_s in (2, 19.5), (3, 25):
        playback.add(number, bytes(16_000), True)
        playback.played(events.Played(end_s, number, 8000, True))
    assert [turn.answer_delay_s for turn in turns] == [8.5, None, None]
