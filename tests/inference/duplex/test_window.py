from collections import deque

import numpy as np
import pytest

from trunkline.inference.duplex.window import FRAME_S, SendWindow


def call(step_s, minutes, loud=lambda tick: 1, chunk=1, **window):
    """Returns each frame's delay through a model that works in order, and what was dropped."""
    feed, queue, delays, dropped_s = SendWindow(1000, **{"depth_s": 0.3} | window), deque(), [], 0
    free_s, done, sent = 0, 0, []
    for tick in range(minutes * 3000):
        now_s = tick / 50
        while queue and queue[0] <= now_s:
            queue.popleft()
            if (done := done + 1) % chunk == 0:
                feed.answered(chunk * FRAME_S)
        samples = now_s + loud(tick) * np.resize([-1, 1], 20)
        frames, lost_s = feed.feed(samples.astype(np.float32))
        dropped_s, sent = dropped_s + lost_s, sent + frames
        for frame in frames:
            queue.append(free_s := max(free_s, now_s) + step_s)
            delays.append(free_s - frame.mean())
    return np.array(delays), dropped_s / (60 * minutes), sent


@pytest.mark.parametrize(("step_s", "share"), [(0.07, 0), (0.081, 1 / 81), (0.09, 1 / 9)])
def test_the_delay_never_grows_and_only_the_excess_is_dropped(step_s, share):
    delays, dropped, _ = call(step_s, 5)
    assert delays.max() < 0.7 and dropped == pytest.approx(share, abs=0.003)


def test_pauses_are_dropped_before_speech():
    _, dropped, sent = call(0.09, 1, loud=lambda tick: tick // 4 % 2)
    assert dropped > 0.09 and sum(frame.std() > 0.5 for frame in sent) >= 374


def test_a_model_that_answers_in_long_chunks_loses_nothing():
    assert call(0.07, 1, chunk=5, first_chunk_s=1.2)[1] == 0
