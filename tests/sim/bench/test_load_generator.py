import asyncio
import gc
import json
import select
import socket
import time
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from tests.support import servers
from tests.support.signals import tone
from trunkline.gateway.sip.sessions.session import Ended
from trunkline.media.audio.g711 import LAWS
from trunkline.media.audio.pcm import to_pcm
from trunkline.settings.loading import load_settings
from trunkline.sim.bench import load_generator
from trunkline.sim.bench.harness import LOAD_TEST
from trunkline.sim.bench.load_generator import LoadGenerator, RtpCaller
from trunkline.sim.bench.scripted_caller import Habits, Script, ScriptedCaller
from trunkline.sim.bench.scripted_llm import QUESTIONS

SCRIPT = Script(np.concatenate([to_pcm(tone(440, 1)), np.zeros(800, np.int16)]))


def converse(delay_ticks, late_ticks=()):
    """The agent answers for 2 s, `delay_ticks` after the caller's last loud packet."""
    scripted, last_loud = ScriptedCaller(SCRIPT, "PCMA", 0, 0), None
    for tick in range(1500):
        if np.abs(LAWS["PCMA"].decode(scripted.speak(tick * 0.02))).max() > 1000:
            last_loud = tick
        answering = last_loud and 0 <= tick - last_loud - delay_ticks < 100
        payload = (SCRIPT.speech if answering else SCRIPT.silence)["PCMA"][0]
        scripted.hear(payload, 160 * tick, tick * 0.02 + 0.015 * (tick in late_ticks))
    return scripted


def test_a_scripted_caller_times_each_reply_and_counts_those_that_never_come():
    assert [delay_s for _, delay_s in converse(35).replies] == pytest.approx([0.7] * 5, abs=1e-3)
    assert [delay_s for _, delay_s in converse(10**6).replies] == [None, None]


def exchange(habits, agent_is_loud):
    """Returns the caller, and the ticks at which it began each line of one second."""
    script, began = Script(to_pcm(tone(440, 1)), habits=habits), []
    scripted = ScriptedCaller(script, "PCMA", 0, 0)
    for tick in range(3000):
        if scripted.speak(tick * 0.02) is script.speech["PCMA"][0]:
            began.append(tick)
        loud = began and agent_is_loud(tick - began[-1])
        scripted.hear(
            (script.speech if loud else script.silence)["PCMA"][1], 160 * tick, tick * 0.02
        )
    return scripted, began


@pytest.mark.parametrize(("share", "least", "most"), [(0, 370, 421), (1, 120, 196)])
def test_callers_interrupt_their_share_of_replies(share, least, most):
    scripted, began = exchange(Habits(interrupting=share), lambda n: 70 <= n <= 320 or 0 < n < 10)
    assert least <= min(np.diff(began)) and max(np.diff(began)) <= most and not scripted.cut_off_s


def test_an_agent_that_talks_over_a_caller_or_breaks_off_is_noticed():
    scripted, began = exchange(Habits(), lambda n: 40 <= n < 45 or 70 <= n < 90 or 105 <= n < 120)
    assert len(scripted.cut_off_s) == len(began) > 9 and not scripted.replies
    assert {pause_s for _, pause_s in scripted.pauses} == {0.3}


def test_the_delay_runs_from_the_last_sound_to_the_first():
    script = Script(np.concatenate([to_pcm(tone(440, 1.005)), np.zeros(900, np.int16)]))
    scripted, frames = ScriptedCaller(script, "PCMA", 0, -3), script.speech["PCMA"]
    assert np.abs(LAWS["PCMA"].decode(frames[-1])[-40:]).max() > 1000
    for _ in frames:
        scripted.speak(0)
    scripted.hear(script.silence["PCMA"][0][:80] + frames[1][:80], 0, 0.4)
    assert scripted.replies == [(0, pytest.approx(0.41, abs=5e-4))]


async def test_a_caller_who_has_long_had_no_answer_is_a_fault_and_one_who_has_just_called_is_not():
    (generator := LoadGenerator()).lines = 2
    generator.callers += [
        RtpCaller(Mock(**{"recvmsg.side_effect": OSError}), SCRIPT, n) for n in (0, 1)
    ]
    generator.callers[0].dialled_s -= 60
    generator.callers[1].dialled_s += 60
    assert (await generator.observe(0.01)).faults == {"not answered": 1}


async def test_callers_come_and_go_and_one_who_is_refused_tries_again(monkeypatch):
    monkeypatch.setattr(load_generator, "_REDIAL_S", (0, 0))
    monkeypatch.setattr(load_generator, "_JOIN_S", 0)
    placed, enough = [], asyncio.Event()

    def connect(stack, number):
        placed.append(caller := RtpCaller(None, SCRIPT, number))
        stack.callback(caller.signal, Ended("hung_up"))
        if len(placed) == 2:
            caller.signal(Ended("busy"))
        if len(placed) == 4:
            enough.set()
        return caller

    line = asyncio.create_task((generator := LoadGenerator()).keep_calling(connect, 0, (0, 0.01)))
    await enough.wait()
    assert generator.callers == placed[-1:]
    assert [caller.fault for caller in placed[:3]] == ["", "refused (busy)", ""]
    line.cancel()


async def test_callers_leave_one_after_another_when_the_level_is_over(monkeypatch):
    monkeypatch.setattr(load_generator, "_SETTLE_S", 0)
    monkeypatch.setattr(load_generator, "gc", Mock())
    left_s = []

    def connect(stack, number):
        stack.callback(lambda: left_s.append(time.monotonic()))
        (caller := RtpCaller(Mock(**{"recvmsg.side_effect": OSError}), SCRIPT, 0)).settled.set()
        return caller

    async with load_generator.generate_load(5, connect, join_s=0, call_s=(60, 60)):
        pass
    assert len(left_s) == 5 and left_s[-1] - left_s[0] > 2 / load_generator.CALLS_PER_S


async def test_no_full_garbage_collection_stops_the_callers(monkeypatch):
    monkeypatch.setattr(load_generator, "_SETTLE_S", 0)
    monkeypatch.setattr(load_generator, "gc", Mock())

    def full_collections_as_the_heap_doubles():
        before = gc.get_stats()[2]["collections"]
        heap = [[] for _ in range(len(gc.get_objects()) + 500_000)]
        del heap
        return gc.get_stats()[2]["collections"] - before

    gc.collect()  # the interpreter measures growth from the last one
    async with load_generator.generate_load(0, Mock(), join_s=0):
        assert full_collections_as_the_heap_doubles() == 0
    assert full_collections_as_the_heap_doubles() > 0


def test_lateness_is_that_of_the_packets_that_were_late():
    late_s = np.array(converse(35, late_ticks={5, 700, 900}).lateness_s(from_s=1))
    assert late_s[late_s > 1e-6] == pytest.approx([0.015, 0.015])


@pytest.mark.realtime
async def test_the_generator_notices_when_it_cannot_keep_its_own_clock():
    class Slow:
        scripted, fault, lost = None, "", 0

        def send(self, now_s):
            time.sleep(0.05)

        def receive(self):
            pass

    (generator := LoadGenerator()).callers.append(Slow())
    running = asyncio.create_task(generator.run())
    assert "its own packets left up to" in (await generator.observe(1)).overload
    running.cancel()


@pytest.mark.realtime
async def test_the_generator_notices_one_long_stall():
    running = asyncio.create_task((generator := LoadGenerator()).run())
    asyncio.get_running_loop().call_later(0.5, time.sleep, 0.3)
    assert "its own packets left up to" in str((await generator.observe(3)).overload)
    running.cancel()


async def test_a_turn_that_is_open_when_the_level_ends_is_waited_for():
    scripted = ScriptedCaller(SCRIPT, "PCMA", 0, time.time() - 5)
    for _ in SCRIPT.speech["PCMA"]:
        scripted.speak(time.time())
    (generator := LoadGenerator()).callers.append(
        SimpleNamespace(scripted=scripted, fault="", lost=0, receive=int)
    )
    loud = SCRIPT.speech["PCMA"][0]
    asyncio.get_running_loop().call_later(0.4, lambda: scripted.hear(loud, 0, time.time()))
    assert len((await generator.observe(0.1)).delays_s) == 1


def test_bench_medias_own_profile_is_the_load_test_one(tmp_path):
    (path := tmp_path / "own.toml").write_text(LOAD_TEST)
    shipped = load_settings(servers.ROOT / servers.LOADTEST, environ={})
    assert load_settings(path, environ={}) == shipped


def bench(folder, *arguments, **env):
    done = servers.run("bench", *arguments, "--json", folder / "out.json", env=env)
    assert done.returncode == 0, done.stderr
    return json.loads((folder / "out.json").read_text())


@pytest.mark.realtime
@pytest.mark.heavy
def test_bench_media_measures_a_gateway_whose_calls_have_speech_both_ways(tmp_path):
    (level,) = bench(tmp_path, "media", "--calls", "10", "--seconds", "8")["levels"]
    assert (level["calls"], level["dropped"], level["unanswered"]) == (10, 0, 0)
    assert level["replies"] >= 5 and level["late_most_ms"] >= level["late_p99_ms"] > 0
    assert level["cpu_us"] > level["bare_us"] > 0 and level["call_kb"] > 0


@pytest.mark.realtime
@pytest.mark.heavy
def test_bench_calls_finds_that_a_worker_refuses_calls_beyond_its_limit(tmp_path):
    options = ["--config", servers.LOADTEST, "--calls", "5", "--seconds", "6"]
    results = bench(tmp_path, "calls", *options, TRUNKLINE_WORKER_MAX_CALLS="3")
    assert (results["held"], results["failed"], results["levels"][0]["failed"]) == (0, 5, 2)
    assert results["levels"][0]["replies"] >= 1


REPLAY = 'voice.engine = "replay"\nrecognizer.engine = "replay"\n'


@pytest.mark.realtime
@pytest.mark.heavy
def test_bench_calls_has_an_llm_of_its_own_and_says_where_the_delay_is(tmp_path):
    (config := tmp_path / "engines.toml").write_text(REPLAY)
    options = ["--config", config, "--calls", "6", "--seconds", "10", "--gateways", "2"]
    question = QUESTIONS / "order.wav"
    options += ["--llm-ms", "400", "--play", question]
    with socket.create_server(("127.0.0.1", 0)) as database:
        url = f"postgresql://127.0.0.1:{database.getsockname()[1]}/real_calls"
        results = bench(tmp_path, "calls", *options, TRUNKLINE_DATA_URL=url)
        assert select.select([database], [], [], 0)[0] == []
    (level,) = results["levels"]
    assert "400 ms" in results["about"]["agent"] and len(results["about"]["target"].split()) == 2
    assert (level["calls"], level["failed"], level["unanswered"], level["apologies"]) == (
        6,
        0,
        0,
        0,
    )
    assert level["replies"] >= 4 and level["reply_p50_ms"] > level["mean_ms"]["brain"] >= 400
    assert level["cpu_%"].keys() == {"control", "media", "worker", "redis"}


@pytest.mark.realtime
@pytest.mark.heavy
def test_an_apology_is_no_reply(tmp_path):
    agent = 'llm = { url = "http://127.0.0.1:9/v1", model = "m" }\nagents.a.instructions = "Help."'
    (config := tmp_path / "away.toml").write_text(REPLAY + agent)
    options = [
        "--config",
        config,
        "--calls",
        "2",
        "--seconds",
        "4",
        "--play",
        QUESTIONS / "order.wav",
    ]
    results = bench(tmp_path, "calls", *options)
    assert results["held"] == 0 and results["levels"][0]["apologies"] > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--config", servers.LOADTEST, "--llm-ms", "9"], "is for the scripted LLM"),
        (["--target", "127.0.0.1:9", "--random-weights"], "its own config"),
        (["--say", "Hi", "--play", "a.wav"], "either --say or --play"),
        (["--play", "missing.wav"], "Cannot read missing.wav"),
    ],
)
def test_bench_calls_refuses_what_it_cannot_honour(options, message):
    done = servers.run("bench", "calls", *options, env={"COLUMNS": "200"})
    assert done.returncode and message in done.stderr


@pytest.mark.realtime
def test_a_benchmark_will_not_start_a_gateway_that_has_real_trunks(tmp_path):
    config = servers.replay_config(tmp_path, {"carrier": {"host": "127.0.0.1:9"}})
    done = servers.run("bench", "calls", "--config", config)
    assert done.returncode == 1 and "real calls a benchmark must not take" in done.stderr
