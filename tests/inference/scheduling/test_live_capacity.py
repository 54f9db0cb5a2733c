import pytest

from trunkline.contracts import wire
from trunkline.inference.scheduling.live_capacity import LiveCapacity
from trunkline.inference.scheduling.scheduler import Scheduler
from trunkline.inference.voices.replay import ReplayVoice


def second(room, load, close=0, wait_s=0):
    for chunk in range(2000):
        room.note_slack(0.01 if chunk < close else 0.3)
    room.note_wait(wait_s)
    room.review(load)
    return room.calls, room.streams


def test_room_that_is_not_there_is_given_up_and_comes_back_with_the_slack(caplog):
    room, load, held = LiveCapacity(500, 300, adapts=True), 500, []
    for _ in range(600):  # another program takes part of the card, and a call lasts 100 s
        load = min(load + 20, max(room.calls, load - 5))
        second(room, load, close=50 * (load > 350))
        held.append(load)
    assert min(held[60:]) > 290 and max(held[60:]) <= 360 and "fewer are taken" in caplog.text
    assert room.streams < 220
    for _ in range(100):
        second(room, load)
    assert (room.calls, room.streams) == (500, 300)


def test_replies_that_wait_for_a_place_lower_only_the_calls(caplog):
    assert second(LiveCapacity(500, 300, adapts=True), 500, wait_s=0.4) == (475, 300)
    assert "Callers wait" in caplog.text and "nearly late" not in caplog.text


@pytest.mark.parametrize("signs", [{"close": 3}, {"wait_s": 0.1}])
def test_a_few_calls_with_trouble_of_their_own_change_nothing(signs):
    assert second(LiveCapacity(500, 300, adapts=True), 500, **signs) == (500, 300)


def test_a_worker_that_does_not_adapt_keeps_its_figure():
    assert second(LiveCapacity(8, 8), 8, close=999, wait_s=9) == (8, 8)


def test_it_never_reaches_zero():
    room = LiveCapacity(3, 2, adapts=True)
    assert min(second(room, 0, close=999) for _ in range(200)) == (1, 1)


@pytest.mark.parametrize(("due_s", "calls"), [(0.9, 95), (0.1, 100)])
def test_a_late_sentence_counts_if_it_was_asked_for_in_good_time(due_s, calls):
    room, voice = LiveCapacity(100, 100, adapts=True), ReplayVoice()
    scheduler = Scheduler(voice, room)
    for stream in range(3):
        scheduler.speak(len, wire.Speak(stream, 0, "It follows another.", 8000, 10**6, due_s), 0)
    voice.advance(scheduler.plan(1), scheduler.deliver)
    room.review(100)
    assert room.calls == calls


@pytest.mark.parametrize(("late_s", "calls"), [(0, 100), (0.33, 95)])
def test_the_scheduler_reports_the_slack_of_streams_that_play(late_s, calls):
    room, voice = LiveCapacity(100, 100, adapts=True), ReplayVoice()
    scheduler = Scheduler(voice, room)
    for stream in range(3):
        scheduler.speak(len, wire.Speak(stream, 0, "A long sentence, and more.", 8000, 10**6), 0)
    voice.advance(scheduler.plan(0), scheduler.deliver)  # a third of a second each
    for stream in range(3):
        scheduler.playout(len, wire.Playout(stream, 1, 10**6), 0)
    voice.advance(scheduler.plan(late_s), scheduler.deliver)
    room.review(100)
    assert room.calls == calls
