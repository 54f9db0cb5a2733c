import itertools

import numpy as np
import pytest

from tests.support.signals import level_db, tone
from trunkline.media.audio.pcm import to_float, to_pcm
from trunkline.sim.phones.impairments import CLEAN, Impairments, LossModel, Room

SILENCE = np.zeros(160, np.int16)


def packets(line, seed=0, count=50_000):
    network = LossModel(line, seed)
    return [network.delays_s() for _ in range(count)]


@pytest.mark.parametrize(("burst", "mean_run"), [(1, 1 / 0.95), (4, 4)])
def test_loss_has_its_rate_and_its_bursts(burst, mean_run):
    lost = [not copies for copies in packets(Impairments(loss=0.05, burst=burst))]
    runs = [len(list(run)) for gone, run in itertools.groupby(lost) if gone]
    assert np.mean(lost) == pytest.approx(0.05, rel=0.1)
    assert np.mean(runs) == pytest.approx(mean_run, rel=0.1)


def test_jitter_reordering_and_duplicates_have_their_sizes():
    delays_s = [copies[0] for copies in packets(Impairments(jitter_s=0.04))]
    assert np.percentile(delays_s, [0, 50, 100]) == pytest.approx([0, 0.02, 0.04], abs=0.001)
    arrivals_s = [
        0.02 * n + copies[0] for n, copies in enumerate(packets(Impairments(reorder=0.02)))
    ]
    assert np.mean(np.diff(arrivals_s) < 0) == pytest.approx(0.02, rel=0.1)
    assert np.mean(list(map(len, packets(Impairments(duplicate=0.1))))) == pytest.approx(
        1.1, abs=0.01
    )
    assert set(map(tuple, packets(CLEAN))) == {(0,)} and not any(packets(Impairments(loss=1)))


def test_a_seed_repeats_the_faults_whatever_else_is_set():
    line = Impairments(loss=0.1, jitter_s=0.04, noise_db=-40)
    assert packets(line, 3, 500) == packets(line, 3, 500) != packets(line, 4, 500)
    assert list(map(bool, packets(line, 3))) == list(map(bool, packets(Impairments(loss=0.1), 3)))
    first, again, other = (Room(line, seed).colour(SILENCE).tolist() for seed in (3, 3, 4))
    assert first == again != other


def test_noise_and_echo_have_their_levels_and_the_echo_its_delay():
    noisy = Room(Impairments(noise_db=-40), 0)
    noise = to_float(np.concatenate([noisy.colour(SILENCE) for _ in range(50)]))
    assert noise.std() == pytest.approx(0.01, rel=0.05)
    room, heard, sent = (
        Room(Impairments(echo_db=-15, echo_delay_s=0.1), 0),
        to_pcm(tone(440, 1)),
        [],
    )
    for frame in heard.reshape(-1, 160):
        room.hear(frame)
        sent.append(room.colour(SILENCE))
    assert not np.any(sent[:5]) and np.any(sent[5])
    echo_db = level_db(to_float(np.concatenate(sent[5:]))) - level_db(to_float(heard))
    assert echo_db == pytest.approx(-15, abs=0.1)


def test_the_echo_keeps_its_delay_after_a_time_without_packets():
    room = Room(Impairments(echo_db=-15, echo_delay_s=0.1), 0)
    for _ in range(2):
        room.hear(SILENCE + 9000)
        assert np.flatnonzero([room.colour(SILENCE).any() for _ in range(20)]).tolist() == [5]
