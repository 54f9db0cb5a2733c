"""A clocked model's speech, through the real playout buffer."""

import random

import pytest

from trunkline.agent.duplex.playback import Playback
from trunkline.media import events
from trunkline.media.audio.playout_buffer import PlayoutBuffer


class Line(PlayoutBuffer):
    play = PlayoutBuffer.add


def play(arrivals_s, chunk_s, loud):
    """Returns the stalls, and the seconds that were queued at the end."""
    playback, end_s = Playback(line := Line(8000), "a", []), arrivals_s[-1]
    playback.clocked = True
    playback.note(events.Flowing(0, True))
    for tick in range(round(end_s * 50) + 1):
        while arrivals_s and arrivals_s[0] <= tick / 50:
            level = b"\x10\x10" if loud(arrivals_s.pop(0)) else b"\0\0"
            playback.add(0, level * round(chunk_s * 8000), False)
        for step in line.pull()[1]:
            playback.played(events.Played(tick / 50, step.clip, step.samples, step.ended))
    return line.stalls, len(line._clips[0].audio) / 16_000


@pytest.mark.parametrize("chunk_s", [0.08, 0.4])
def test_chunks_that_come_just_in_time_are_played_without_a_gap(chunk_s):
    rng = random.Random(1)
    arrivals_s = [0] + [n * chunk_s + rng.uniform(0, 0.05) for n in range(1, 200)]
    assert play(arrivals_s, chunk_s, lambda at_s: True)[0] == 0


@pytest.mark.parametrize(("loud", "most_s"), [(True, 0.7), (False, 0.45)])
def test_what_piled_up_in_a_pause_does_not_stay_as_delay(loud, most_s):
    arrivals_s = [max(at_s, 5) if at_s > 2 else at_s for at_s in (0.08 * n for n in range(200))]
    stalls, queued_s = play(arrivals_s, 0.08, lambda at_s: loud)
    assert stalls == 1 and queued_s < most_s


def test_a_reply_that_was_given_up_before_any_of_it_came_is_not_played():
    playback = Playback(line := Line(8000), "a", turns := [])
    playback.cut(before=2)
    for number in (1, 2):
        playback.add(number, b"\x10\x10" * 160, True)
    assert [step.clip for step in line.pull()[1]] == [2] and len(turns) == 1
