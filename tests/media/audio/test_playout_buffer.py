import numpy as np

from trunkline.media.audio.playout_buffer import PlayoutBuffer, Progress
from trunkline.media.clock import FrameClock


def steady(samples, level=10000):
    return np.full(samples, level, np.int16).tobytes()


def pull(buffer, ticks):
    frames, progress = zip(*(buffer.pull() for _ in range(ticks)), strict=True)
    assert {len(frame) for frame in frames} == {160}
    return np.concatenate(frames).astype(int), [step for steps in progress for step in steps]


def test_a_burst_plays_whole_and_clips_join_without_a_gap():
    buffer, speech = (
        PlayoutBuffer(8000),
        np.random.default_rng(0).integers(-9000, 9000, 80001).astype(np.int16),
    )
    buffer.add(0, speech[:50001].tobytes(), last=True)
    buffer.add(1, speech[50001:].tobytes(), last=True)
    out, progress = pull(buffer, 510)
    assert np.array_equal(out[40:80001], speech[40:]) and not out[80041:].any()
    assert [step for step in progress if step.ended] == [
        Progress(0, 50001, True),
        Progress(1, 30000, True),
    ]
    assert progress[:2] == [Progress(0, 160, False), Progress(0, 1760, False)]
    assert buffer.stalls == 0


def test_an_unfinished_clip_waits_for_a_cushion_but_not_for_ever():
    buffer = PlayoutBuffer(8000)
    buffer.add(0, steady(460), last=False)
    assert not pull(buffer, 5)[0].any()
    assert pull(buffer, 1)[0].any()

    buffer = PlayoutBuffer(8000)
    buffer.add(0, steady(800), last=False)
    assert pull(buffer, 1)[0].any()


def test_a_gap_is_faded_over_and_counted_once():
    for size in (800, 870, 955):
        buffer = PlayoutBuffer(8000)
        buffer.add(0, steady(size), last=False)
        before, _ = pull(buffer, 20)
        buffer.add(0, steady(800), last=True)
        after, progress = pull(buffer, 10)
        assert np.abs(np.diff(np.concatenate([[0], before, after]))).max() < 300
        assert (buffer.stalls, progress[-1]) == (1, Progress(0, size + 800, True))


def test_a_pause_loses_nothing_and_a_flush_says_what_was_played():
    buffer = PlayoutBuffer(8000)
    buffer.add(0, steady(8000), last=True)
    buffer.add(1, steady(8000), last=False)
    pull(buffer, 3)
    buffer.pause(True)
    paused, progress = pull(buffer, 50)
    assert progress == [Progress(0, 480, False)]
    assert paused[0] > 9000 and not paused[40:].any()
    buffer.pause(False)
    pull(buffer, 2)
    assert buffer.flush() == [Progress(0, 800, True), Progress(1, 0, True)]
    assert not pull(buffer, 5)[0][40:].any() and buffer.stalls == 0


def test_a_clip_without_audio_still_ends():
    buffer = PlayoutBuffer(8000)
    buffer.add(0, b"", last=True)
    assert pull(buffer, 2)[1] == [Progress(0, 0, True)]


def test_the_clock_catches_up_after_a_late_tick_but_not_after_a_long_stop():
    clock = FrameClock(0)
    waits = [round(clock.wait_s(now_s), 3) for now_s in (0.005, 0.07, 0.071, 0.072, 5, 5.001)]
    assert waits == [0.015, 0, 0, 0.008, 0, 0.019]
