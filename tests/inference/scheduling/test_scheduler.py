from unittest.mock import Mock

import numpy as np
import pytest

from trunkline.contracts import wire
from trunkline.inference.scheduling.live_capacity import LiveCapacity
from trunkline.inference.scheduling.scheduler import Scheduler
from trunkline.inference.voices.batched.batch_size import BatchSizer
from trunkline.inference.voices.interfaces import Chunk, Due
from trunkline.inference.voices.replay import ReplayVoice


class Rig:
    def __init__(self, **limits):
        self.voice = ReplayVoice()
        self.scheduler = Scheduler(self.voice, **limits)

    def speak(
        self, stream, text="A sentence that takes three seconds to say it.", peer="a", **changes
    ):
        request = {"lease": 0, "rate_hz": 8000, "credit": 10**6} | changes
        self.scheduler.speak(peer, wire.Speak(stream, text=text, **request), 0)

    def run(self, peer="a"):
        while self.voice.advance(self.scheduler.plan(0), self.scheduler.deliver):
            pass
        return self.scheduler.take_outbox()[peer]

    def slacks(self, now_s=0):
        return [(round(due.slack_s, 2), due.key) for due in self.scheduler.plan(now_s)]


def samples(events):
    return sum(len(event.pcm) // 2 for event in events if isinstance(event, wire.Audio))


def test_the_stream_that_runs_dry_first_goes_first():
    rig = Rig()
    rig.speak(0, due_s=0.1)
    rig.speak(1, due_s=0.3)
    assert rig.slacks() == [(0.1, 0), (0.3, 1)]
    rig.voice.advance(rig.scheduler.plan(0)[:1], rig.scheduler.deliver)  # a third of a second
    assert rig.slacks(0.1) == [(0.2, 1), (0.34, 0)]
    rig.scheduler.playout("a", wire.Playout(0, position=2400, credit=0), 0.1)
    assert rig.slacks(0.1) == [(0.04, 0), (0.2, 1)]
    rig.scheduler.playout("a", wire.Playout(0, position=2400, credit=0, paused=True), 0.1)
    assert [key for _, key in rig.slacks(0.1)] == [1, 0]


def test_a_stream_stops_at_its_credit_and_goes_on_with_more():
    rig = Rig()
    rig.speak(0, credit=5000)
    assert samples(rig.run()) == 5000 and rig.slacks() == []
    rig.scheduler.playout("a", wire.Playout(0, 0, credit=5100), 0)
    assert samples(rig.run()) == 100
    rig.scheduler.playout("a", wire.Playout(0, 0, credit=10**6), 0)
    assert rig.run()[-1] == wire.Done(0)


def test_audio_that_is_far_from_due_goes_in_few_messages_and_in_time():
    rig = Rig()
    rig.speak(0, due_s=0.9, credit=8000)

    def sent_by_a_pass():
        rig.voice.advance(rig.scheduler.plan(0), rig.scheduler.deliver)  # a third of a second
        return samples(rig.scheduler.take_outbox()["a"])

    assert [sent_by_a_pass() for _ in range(3)] == [0, 0, 8000]
    rig.scheduler.playout("a", wire.Playout(0, 2000, 16000), 0)
    assert sent_by_a_pass() == 0
    rig.scheduler.playout("a", wire.Playout(0, 4100, 16000), 0.26)
    assert samples(rig.scheduler.take_outbox()["a"]) > 2700


def test_none_is_kept_back_from_a_gateway_that_wants_a_reserve():
    rig = Rig()
    rig.speak(0, due_s=0.6, credit=16000)
    rig.voice.advance(rig.scheduler.plan(0), rig.scheduler.deliver)
    assert not samples(rig.scheduler.take_outbox()["a"])
    rig.scheduler.playout("a", wire.Playout(0, 0, 16000, 0.6, reserve_s=0.8), 0)
    assert samples(rig.scheduler.take_outbox()["a"]) > 2000


@pytest.mark.parametrize("rate_hz", wire.RATES_HZ)
def test_audio_comes_at_the_rate_asked_for_and_has_every_sentence(rate_hz):
    rig = Rig()
    rig.speak(0, "One sentence.\n", rate_hz=rate_hz)
    assert samples(rig.run()) / rate_hz == pytest.approx(0.94, abs=0.01)
    rig.speak(1, "One sentence.\n***\nAnd then another one.", rate_hz=rate_hz)
    assert samples(rig.run()) / rate_hz == pytest.approx(2.39, abs=0.01)


def test_text_without_words_is_done_at_once():
    rig = Rig()
    rig.speak(0, " ... ")
    assert rig.run() == [wire.Done(0)]


def test_cancel_and_release_touch_only_their_own_streams():
    rig = Rig()
    for peer, stream, lease in [("a", 0, 1), ("a", 1, 2), ("a", 2, 3), ("b", 0, 2)]:
        rig.speak(stream, peer=peer, lease=lease)
    rig.slacks()
    rig.scheduler.cancel("a", 0)
    rig.scheduler.release("a", 2)
    assert len(rig.scheduler) == 2
    assert {event.stream for event in rig.run()} == {2}


def test_a_pass_takes_its_share_of_real_time_and_every_stream_that_would_stall():
    sizer = BatchSizer(frame_s=0.085)
    for _ in range(50):
        sizer.observe(0.034)
    assert sizer.size([Due(0.5, key) for key in range(200)]) == 88
    assert sizer.size([Due(0.05 if key < 150 else 0.5, key) for key in range(200)]) == 150


def test_a_sentence_is_due_sooner_by_the_silence_that_must_be_made_before_it():
    rig = Rig()
    rig.voice.opening_s = 0.6
    rig.speak(0, due_s=0.2)
    rig.voice.advance(rig.scheduler.plan(0), rig.scheduler.deliver)
    rig.speak(1, due_s=0.9)
    assert rig.slacks() == [(0.3, 1), (0.54, 0)]


def test_short_passes_are_spaced_out_unless_they_have_few_streams():
    sizer = BatchSizer(frame_s=0.08)
    assert sizer.is_short(0.008) and sizer.rest_s(400, 0.008) == pytest.approx(0.009)
    assert sizer.rest_s(1, 0.008) == 0
    assert not sizer.is_short(0.03) and sizer.rest_s(400, 0.03) == 0


def test_replies_that_run_through_their_opening_take_no_turns_from_those_that_play():
    sizer = BatchSizer(frame_s=0.085)
    for _ in range(50):
        sizer.observe(0.034)
    playing = [Due(0.5, key) for key in range(200)]
    opening = [Due(-0.2, key) for key in range(200, 230)]
    assert sizer.size(opening + playing) == len(opening) + sizer.size(playing)


def pcm(events):
    return b"".join(event.pcm for event in events if isinstance(event, wire.Audio))


def test_beyond_its_limit_a_new_sentence_waits_for_one_to_finish():
    rig = Rig(room=LiveCapacity(2, 2))
    for stream in range(3):
        rig.speak(stream)
    assert len(rig.slacks()) == 2
    events = rig.run()
    assert events.index(wire.Done(0)) < [event.stream for event in events].index(2)
    assert events[-1] == wire.Done(2)


def test_beyond_its_limit_a_reply_that_is_playing_goes_on():
    rig = Rig(room=LiveCapacity(1, 1))
    for stream, due_s in enumerate([0, 0, 0.9]):
        rig.speak(stream, due_s=due_s)
    assert [slack_s for slack_s, _ in rig.slacks()] == [0, 0.9]


def test_a_sentence_that_fails_ends_only_its_own_stream():
    rig = Rig()
    rig.speak(0, "One. Two.")
    rig.speak(1)
    rig.slacks()
    rig.scheduler.deliver([Chunk(0, np.zeros(0, np.float32), True, error="no luck")])
    first, *rest = rig.run()
    assert first == wire.Failed(0, "no luck") and {event.stream for event in rest} == {1}


def test_a_fixed_phrase_is_made_once_and_replayed_within_its_credit():
    rig = Rig(phrase_bytes=10**6)
    rig.speak(0, "Hello there. Welcome.", fixed=True)
    made = rig.run()
    rig.speak(1, "Hello there. Welcome.", fixed=True, credit=1000)
    assert rig.slacks() == []
    replayed = rig.run()
    assert samples(replayed) == 1000
    rig.scheduler.playout("a", wire.Playout(1, 0, 10**6), 0)
    replayed += rig.run()
    assert pcm(replayed) == pcm(made) and replayed[-1] == wire.Done(1)
    for stream, changes in enumerate([{}, {"fixed": True, "rate_hz": 16000}], 2):
        rig.speak(stream, "Hello there. Welcome.", **changes)
    assert len(rig.slacks()) == 2


def test_a_phrase_is_made_again_in_another_language_which_the_voice_is_told():
    rig = Rig(phrase_bytes=10**6)
    rig.voice.start = start = Mock(wraps=rig.voice.start)
    for language in ("en", "de", "en"):
        rig.speak(0, "Moment.", fixed=True, language=language)
        rig.run()
    assert [call.args[1].language for call in start.call_args_list] == ["en", "de"]


def test_the_phrase_cache_forgets_the_least_recently_said_and_keeps_nothing_cancelled():
    rig = Rig(phrase_bytes=30_000)  # two of these phrases

    def is_made(text, cancel=False):
        rig.speak(0, text, fixed=True)
        made = bool(rig.slacks())
        if cancel:
            rig.voice.advance(rig.scheduler.plan(0), rig.scheduler.deliver)
            rig.scheduler.cancel("a", 0)
        rig.run()
        return made

    assert [is_made(f"Phrase no {name}.") for name in "abacab"] == [
        True,
        True,
        False,
        True,
        False,
        True,
    ]
    assert is_made("Cut in half.", cancel=True) and is_made("Cut in half.")


def test_a_phrase_larger_than_the_cache_is_spoken_and_not_kept():
    rig = Rig(phrase_bytes=1000)
    for stream in range(2):
        rig.speak(stream, "Hello there.", fixed=True)
        assert rig.slacks() and rig.run()[-1] == wire.Done(stream)
