import asyncio
import gc
import sys
import weakref
from types import SimpleNamespace

import pytest

from tests.support.rig import instantly
from trunkline.agent.cascade.speaker import AHEAD_S
from trunkline.common.tasks import background
from trunkline.contracts import wire
from trunkline.gateway.workers import lease
from trunkline.gateway.workers.cushion import Cushion
from trunkline.gateway.workers.full_collections import PauseForecast, collect_with_notice
from trunkline.gateway.workers.worker_link import Inbox
from trunkline.inference.scheduling.scheduler import Scheduler
from trunkline.inference.voices.replay import ReplayVoice
from trunkline.media.audio.playout_buffer import CUSHION_S, REPORT_S, PlayoutBuffer


def learnt(gaps_s, every_s=0.1):
    cushion = Cushion()
    for n, gap_s in enumerate(gaps_s):
        cushion.note_gap(gap_s, n * every_s)
    return cushion.seconds


def test_it_follows_the_workers_gaps_once_it_has_seen_some():
    assert learnt([]) == learnt([0.02] * 3) == CUSHION_S
    assert 0.04 < learnt([0.02] * 50) < 0.06 < learnt([0.02, 0.05] * 25) < CUSHION_S
    assert learnt([0.11] * 2) > 0.13
    assert learnt([0.02] * 50 + [9]) == 0.25


@pytest.mark.parametrize(("count", "every_s"), [(300, 0.01), (25, 1)])
def test_one_long_gap_is_forgotten(count, every_s):
    assert learnt([0.15] + [0.02] * count, every_s) == learnt([0.02] * 50)


@instantly
async def test_old_garbage_is_collected_only_while_replies_have_a_long_cushion(monkeypatch):
    monkeypatch.setattr(sys, "getallocatedblocks", iter([200_000, 700_000]).__next__)
    cushion, thresholds, seen = Cushion(), gc.get_threshold(), []

    def freed():
        cushion.note_gap(0.2, 0)
        seen.append(cushion.seconds)

    async with background(collect_with_notice(lambda: [cushion])):
        await asyncio.sleep(1)
        cycle = Cushion()
        cycle.itself = cycle
        weakref.finalize(cycle, freed)
        gc.collect(1)
        del cycle
        kept = [[] for _ in range(10**6)]  # for which the interpreter would collect many times
        assert kept and not seen
        await asyncio.sleep(30)
    assert seen == [pytest.approx(0.64)]
    assert cushion.seconds == CUSHION_S and gc.get_threshold() == thresholds


@pytest.mark.parametrize("pause_s", [0.06, 0.17, 0.42])
def test_a_reply_outlasts_a_collection_though_the_calls_have_grown_since_the_last(pause_s):
    forecast = PauseForecast(1000)
    forecast.note(1000 + 10**6, 0.06)
    forecast.note(1000 + 10**6, 0.001)
    cushion_s = forecast.cushion_s(1000 + round(10**6 * pause_s / 0.06))
    assert play(0.04, cushion_s, pause_s)[1] == 0 and cushion_s < 2 * pause_s + 0.15


def test_one_slow_collection_is_forgotten():
    forecast = PauseForecast(0)
    forecast.note(20_000, 0.06)
    assert forecast.cushion_s(100_000) > 0.4
    forecast.note(100_000, 0.02)
    assert forecast.cushion_s(100_000) == 0.25


def test_without_that_it_stalls_and_no_cushion_is_longer_than_the_credit_allows():
    assert play(0.04, 0.25, pause_s=0.42)[1] == 1
    assert PauseForecast(0).cushion_s(10**9) <= AHEAD_S


def test_before_a_pause_a_reply_that_is_playing_is_given_credit_to_outlast_it():
    link = SimpleNamespace(cushion=Cushion(), send=(sent := []).append)
    stream = lease.WorkerSpeechStream(link, 1, Inbox(), wire.Speak(1, 1, "", 8000, 8000))
    with link.cushion.held_at(0.9):
        stream.report(1000, 9000, 0)
    stream.report(1000, 9000, 0)
    assert 0.9 + REPORT_S < (sent[0].credit - 1000) / 8000 <= 1.4
    assert sent[1] == wire.Playout(1, 1000, 9000)


def stalls_in_a_pause(pause_s, age_s, reserves):
    """Of a reply that began `age_s` before it, from a voice 2.4 times as fast as the line."""
    scheduler, buffer = Scheduler(voice := ReplayVoice()), PlayoutBuffer(8000)
    link = SimpleNamespace(cushion=Cushion(), send=lambda sent: scheduler.playout(0, sent, now_s))
    request = wire.Speak(1, 1, "on and on " * 20, 8000, int(AHEAD_S * 8000))
    stream = lease.WorkerSpeechStream(link, 1, Inbox(), request)
    scheduler.speak(0, request, 0)
    held_s = PauseForecast(0).cushion_s(round(pause_s / 0.6e-6))
    for tick in range(200):
        now_s, (_, played) = tick * 0.02, buffer.pull()
        warned = age_s - held_s <= now_s < age_s
        if tick % 7 == 0:
            voice.advance(scheduler.plan(now_s), scheduler.deliver)
        if age_s <= now_s < age_s + pause_s:
            continue
        with link.cushion.held_at(held_s * (warned and reserves)):
            for progress in played:
                stream.report(progress.samples, progress.samples + request.credit, 0)
        for audio in scheduler.take_outbox().get(0, []):
            buffer.add(0, audio.pcm, False, held_s if warned else CUSHION_S)
    return buffer.stalls


@pytest.mark.parametrize(("reserves", "stalls"), [(True, False), (False, True)])
def test_a_reply_of_any_age_outlasts_a_long_pause_only_with_a_reserve(reserves, stalls):
    assert any(stalls_in_a_pause(0.8, tenths / 10, reserves) for tenths in range(25)) == stalls


def play(gap_s, cushion_s, pause_s=0):
    """Returns when a reply starts, and its stalls. It has 68 ms, and then 85 ms after each gap."""
    buffer, chunks, start_s = PlayoutBuffer(8000), 0, None
    for tick in range(60):
        while chunks * gap_s + pause_s * bool(chunks) <= tick * 0.02:
            buffer.add(0, b"\x00\x20" * (680 if chunks else 544), False, cushion_s)
            chunks += 1
        if buffer.pull()[0].any() and start_s is None:
            start_s = tick * 0.02
    return start_s, buffer.stalls


@pytest.mark.parametrize(
    ("gap_s", "start_s"), [(0.021, 0), (0.041, 0.02), (0.065, 0.06), (0.08, 0.08)]
)
def test_a_reply_starts_as_soon_as_it_can_without_stalling(gap_s, start_s):
    assert play(gap_s, learnt([gap_s] * 50)) == (start_s, 0)
    assert play(gap_s, None)[0] > gap_s - 0.001 and play(0.08, 0.02)[1]


@pytest.mark.parametrize(
    ("due_s", "paused", "gaps"), [(0, False, [1, 2]), (0.5, False, []), (0, True, [])]
)
async def test_only_gaps_at_the_start_of_a_reply_that_is_due_count(
    monkeypatch, due_s, paused, gaps
):
    seen, inbox, times_s = [], Inbox(), iter([0, 1, 3, 7, 15])
    cushion = SimpleNamespace(note_gap=lambda gap_s, now_s: seen.append(gap_s), held_s=0)
    link = SimpleNamespace(cushion=cushion, send=lambda message: None)
    monkeypatch.setattr(lease, "time", SimpleNamespace(monotonic=lambda: next(times_s)))
    stream = lease.WorkerSpeechStream(link, 1, inbox, wire.Speak(1, 1, "", 8000, 8000, due_s))
    stream.report(0, 8000, due_s, paused)
    for _ in range(5):
        inbox.put_nowait(wire.Audio(1, bytes(1000)))
        await anext(stream)
    assert seen == gaps
