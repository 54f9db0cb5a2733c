"""Two gateways, two workers, Redis and Kamailio fail in turn under twenty calls.

The tests share the fleet and its calls. Each mends what it broke, and the fixture tops up the
calls, so any can be run alone. Only a test that has `passed` hands its fleet to the next.
"""

import contextlib
import functools
import io
import itertools
import math
import re
import signal
import ssl
import time
import wave
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
import redis
from numpy.lib.stride_tricks import sliding_window_view

from tests.fleet.callers import phones
from tests.support import servers
from tests.support.dispatcher import dispatcher
from tests.support.servers import eventually
from trunkline.common.prose.sentences import TYPICAL_WEIGHT_PER_S, weight
from trunkline.contracts import registry

pytestmark = pytest.mark.heavy

CALLS, WORKER_CALLS = 20, 24  # one worker can take them all
QUESTION = "What are your opening hours?"
ANSWER = "We are open from nine to six, Monday to Saturday."
ANSWER_S = weight(ANSWER) / TYPICAL_WEIGHT_PER_S
MOST_SILENCE_S = 2
NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def get(url, path, **query):
    """Loading certificates for each request would hold up the callers' thread."""
    return httpx.get(url + path, params=query, timeout=60, trust_env=False, verify=NO_TLS)


def metric(url, name):
    text = get(url, "/metrics").text
    return float(re.search(rf"^trunkline_{name} (\S+)$", text, re.M)[1])


def load(worker):
    return metric(f"http://{httpx.URL(worker.url).netloc.decode()}", "worker_load_calls")


def ready_workers(gateway):
    listed = gateway.get("/v1/workers").json()["workers"]
    return {each["url"]: each["id"] for each in listed if each["state"] == "ready"}


def gateway_name(gateway):
    (folder,) = (gateway.data / "live").iterdir()
    return folder.name


class Fleet:
    def __init__(self, folder, stack):
        self._folder, self._stack, self._numbers = folder, stack, itertools.count()
        self._config = folder / "fleet.toml"
        profile = servers.ROOT.joinpath(servers.LOADTEST).read_text()
        profile = re.sub(r"max_calls = \d+", f"max_calls = {WORKER_CALLS}", profile)
        self._config.write_text(f"{profile}record = true\n")
        self._redis_port = servers.free_port()
        self.redis_process = stack.enter_context(contextlib.ExitStack())
        self.redis = stack.enter_context(redis.Redis.from_url(self.start_redis()))
        self._ports = [servers.free_sip_port() for _ in range(2)]
        with ThreadPoolExecutor() as pool:
            workers = [pool.submit(self._worker) for _ in range(2)]
            self.gateways = list(pool.map(self._gateway, range(2)))
            self.workers = [each.result() for each in workers]
        self.proxy = stack.enter_context(dispatcher(folder, [g.sip for g in self.gateways]))
        self.phones = stack.enter_context(phones(self.proxy.uri))
        self.callers = []

    def start_redis(self):
        server = servers.redis_server(self._folder, self._redis_port)
        self._redis_url = self.redis_process.enter_context(server)
        return self._redis_url

    def _worker(self):
        folder = self._folder / f"worker-{next(self._numbers)}"
        options = "--config", self._config, "--redis", self._redis_url
        return self._stack.enter_context(servers.worker(folder, *options))

    def _gateway(self, number):
        options = "--config", self._config, "--redis", self._redis_url
        options += "--sip", f"127.0.0.1:{self._ports[number]}"
        folder = self._folder / f"gateway-{number}"
        gateway = self._stack.enter_context(servers.gateway(folder, *options, command="gateway"))
        gateway.get = functools.partial(get, gateway.http)
        return gateway

    def mend(self):
        """Starts what has exited, with the same SIP port and data folder."""
        self.workers = [w if w.poll() is None else self._worker() for w in self.workers]
        for number, gateway in enumerate(self.gateways):
            if gateway.process.poll() is not None:
                assert "Traceback" not in gateway.log.read_text()
                self.gateways[number] = self._gateway(number)
        urls = {worker.url for worker in self.workers}
        eventually(lambda: all(ready_workers(g).keys() == urls for g in self.gateways))
        eventually(lambda: self.proxy.active() == {g.sip for g in self.gateways})

    def fill(self):
        """Leaves twenty calls, about as many on each gateway and worker, all in conversation."""
        self.mend()
        if self.callers:
            records = self.records()
            for key in ("gateway", "worker"):
                places = [records[caller][key] for caller in self.callers]
                kept = [
                    c for n, c in enumerate(self.callers) if places[:n].count(places[n]) < CALLS / 2
                ]
                self.hang_up([caller for caller in self.callers if caller not in kept])
        eventually(lambda: sum(map(load, self.workers)) == len(self.callers))
        self.call(CALLS - len(self.callers))
        eventually(lambda: all(caller.delays_s for caller in self.callers))

    def call(self, count):
        callers = self.phones.call(count)
        assert [caller.fault for caller in callers] == [""] * count
        self.callers += callers
        return callers

    def hang_up(self, callers):
        self.phones.hang_up(callers)
        self.callers = [caller for caller in self.callers if caller not in callers]

    def records(self, callers=None, at=None):
        callers = self.callers if callers is None else callers
        gateway = at or next(g for g in self.gateways if g.process.poll() is None)

        def look():
            calls = {call["sip_call_id"]: call for call in gateway.calls()}
            return all(caller.call_id in calls for caller in callers) and [calls]

        (calls,) = eventually(look, 10)
        return {caller: calls[caller.call_id] for caller in callers}

    def served_by(self, **places):
        records = self.records().items()
        return [caller for caller, record in records if places.items() <= record.items()]

    def hush(self):
        """Returns when nobody speaks, and nobody will until told to."""
        for caller in self.callers:
            caller.hushed = True
        eventually(
            lambda: self.phones.do(lambda: not any(c.asking or c.heard_for_s for c in self.callers))
        )

    def ask(self, callers):
        self.phones.do(lambda: [caller.ask_now() for caller in callers])


@pytest.fixture(scope="module")
def kept():
    """Holds the fleet from one test to the next."""
    with contextlib.ExitStack() as stack:
        yield stack, []


@pytest.fixture
def fleet(kept, tmp_path_factory):
    stack, sound = kept
    if not sound:
        stack.close()
    fleet = sound.pop() if sound else Fleet(tmp_path_factory.mktemp("fleet"), stack)
    fleet.fill()
    fleet.passed = lambda: sound.append(fleet)
    return fleet


class Watch:
    """What the callers hear from now on."""

    def __init__(self, fleet):
        self._fleet, self.since = fleet, time.time()

    def sounds(self, caller):
        """With the one under way at the start."""
        return [s for s in caller.sounds if s.heard_at + s.length_s > self.since]

    def converse(self, callers):
        """Returns when each has asked again, and heard the answer out."""
        now = time.time()

        def answered(caller):
            whole = caller.sounds if not caller.heard_for_s else caller.sounds[:-1]
            return caller.fault or (any(s.heard_at > now for s in whole) and caller.delays_s)

        eventually(lambda: self._fleet.phones.do(lambda: all(map(answered, callers))))

    def assert_unbroken(self, callers):
        """The calls are up, their RTP has no gap, and no turn has gone without a reply."""
        assert callers
        for caller in callers:
            assert not caller.fault
            assert time.time() - caller.last_packet_at < 1
            assert (caller.lost, caller.missing_samples) == (0, 0)
            assert caller.delays_s and None not in caller.delays_s

    def assert_clean(self, callers, span=math.inf):
        """Nor was any answer cut, or any packet held up.

        A media clock that has missed ticks stays behind, so a busy machine's small delays add up.
        A test that looks only for one long delay compares each `span` of packets by itself.
        """
        self.assert_unbroken(callers)
        for caller in callers:
            sounds = self._fleet.phones.do(
                lambda c=caller: self.sounds(c)[: -1 if c.heard_for_s else None]
            )
            answers = [sound.length_s for sound in sounds if sound is not caller.sounds[0]]
            assert answers and answers == pytest.approx([ANSWER_S] * len(answers), abs=0.15)
            late_s = self._fleet.phones.do(lambda c=caller: c.scripted.lateness_s(self.since))
            spans = sliding_window_view(late_s, min(len(late_s), span))
            assert (spans.max(1) - spans.min(1)).max() < 0.5


def spoken(record):
    return [(turn["role"], turn["text"]) for turn in record["turns"]]


def fail_a_worker(fleet, how):
    """Signals it while it speaks to half of its callers. The others are ending a turn."""
    worker = fleet.workers[0]
    name = ready_workers(fleet.gateways[0])[worker.url]
    its, before = fleet.served_by(worker=name), fleet.records()
    hearing, asking = its[::2], its[1::2]
    others = [caller for caller in fleet.callers if caller not in its]
    assert len(its) >= CALLS / 4
    moves = sum(metric(gateway.http, "worker_moves_total") for gateway in fleet.gateways)

    fleet.hush()
    watch = Watch(fleet)
    fleet.ask(hearing + others)
    time.sleep(1)
    fleet.ask(asking)
    eventually(lambda: all(caller.heard_for_s for caller in hearing))
    eventually(lambda: all(caller.finishing for caller in asking))
    worker.send_signal(how)
    assert all(caller.asking for caller in asking)
    eventually(lambda: all(watch.sounds(caller) for caller in asking))
    watch.converse(fleet.callers)
    eventually(lambda: all(len(watch.sounds(c)) > 2 for c in hearing))

    watch.assert_unbroken(its)
    watch.assert_clean(others)
    silences_s = []
    for caller in hearing:
        cut, again, *_ = watch.sounds(caller)
        assert cut.length_s < ANSWER_S - 0.5
        assert again.length_s == pytest.approx(ANSWER_S, abs=0.15)
        silences_s.append(again.start_s - cut.end_s)
    delays_s = [next(d for at, d in c.scripted.replies if at > watch.since) for c in asking]
    print(f"Silence of at most {max(silences_s):.2f} s, replies within {max(delays_s):.2f} s")
    assert max(silences_s) <= MOST_SILENCE_S
    for caller in asking:
        assert watch.sounds(caller)[0].length_s == pytest.approx(ANSWER_S, abs=0.15)

    for caller, record in fleet.records().items():
        assert record["worker"] != name
        assert record["worker_moves"] - before[caller]["worker_moves"] == (caller in its)
        assert set(spoken(record)[1:-1]) == {("caller", QUESTION), ("agent", ANSWER)}
        if how == signal.SIGSTOP and caller in asking:  # its turn did go to the frozen worker
            turns = record["turns"][len(before[caller]["turns"]) :]
            assert max(turn["delay"]["recognition_s"] for turn in turns if turn["delay"]) > 0.2
    after = sum(metric(gateway.http, "worker_moves_total") for gateway in fleet.gateways)
    assert after - moves == len(its)
    assert load(fleet.workers[1]) == CALLS


def test_a_killed_workers_sentences_are_spoken_again_within_two_seconds(fleet):
    fail_a_worker(fleet, signal.SIGKILL)
    fleet.passed()


def test_a_frozen_workers_sentences_are_spoken_again_and_its_turns_answered(fleet):
    frozen = fleet.workers[0]
    try:
        fail_a_worker(fleet, signal.SIGSTOP)
    finally:
        frozen.send_signal(signal.SIGCONT)
    eventually(lambda: load(frozen) == 0)
    fleet.passed()


def test_calls_notice_nothing_of_a_redis_restart_and_its_keys_come_back(fleet):
    def keys():
        return {key.decode() for key in fleet.redis.scan_iter()}

    def members(key):
        return {member.decode() for member in fleet.redis.smembers(key)}

    ids = {record["id"] for record in fleet.records().values()}
    eventually(lambda: {i.decode() for i in fleet.redis.zrange(registry.CALLS, 0, -1)} == ids)
    workers = set(ready_workers(fleet.gateways[0]).values())
    gateways = set(map(gateway_name, fleet.gateways))
    moves = {caller: record["worker_moves"] for caller, record in fleet.records().items()}
    watch = Watch(fleet)

    fleet.redis_process.close()
    eventually(lambda: not any(metric(gateway.http, "redis_up") for gateway in fleet.gateways))
    time.sleep(registry.ADVERT_TTL_S)  # so that no advert would still be good
    new = fleet.call(2)
    eventually(lambda: all(caller.delays_s for caller in new))
    fleet.start_redis()
    ids |= {record["id"] for record in fleet.records(new).values()}
    wanted = {*map(registry.call_key, ids), *map(registry.owner_key, ids)}
    wanted |= set(map(registry.worker_key, workers))
    parts = ("address", "calls", "alive", "beat")
    wanted |= {registry.gateway_key(name, part) for name in gateways for part in parts}
    wanted |= {registry.CALLS, registry.WORKERS, registry.GATEWAYS}
    eventually(lambda: keys() == wanted, 10)
    assert (members(registry.WORKERS), members(registry.GATEWAYS)) == (workers, gateways)
    assert {i.decode() for i in fleet.redis.zrange(registry.CALLS, 0, -1)} == ids

    watch.converse(fleet.callers)
    eventually(lambda: all(len(c.sounds) > 2 for c in new))
    watch.assert_clean(fleet.callers)
    for gateway in fleet.gateways:
        for caller, record in fleet.records(at=gateway).items():
            assert (record["state"], record["worker_moves"]) == ("active", moves.get(caller, 0))
            assert record["gateway_moves"] == 0
    fleet.hang_up(new)
    fleet.passed()


def test_any_gateway_shows_and_ends_any_call(fleet):
    for near, far in itertools.permutations(fleet.gateways):
        caller, *_ = fleet.served_by(gateway=gateway_name(far))
        record = fleet.records([caller], at=far)[caller]
        shown = near.call_when(record, lambda call: ("caller", QUESTION) in spoken(call))
        assert (shown["state"], shown["sip_call_id"]) == ("active", caller.call_id)
        assert near.hang_up(record)["end_reason"] == "api_hangup"
        assert eventually(lambda c=caller: c.session.ended)
        assert near.get(f"/v1/calls/{record['id']}").json()["end_reason"] == "api_hangup"
        fleet.callers.remove(caller)
    Watch(fleet).assert_unbroken(fleet.callers)
    fleet.passed()


def go_on_at(fleet, gateway, callers):
    """Returns their records once each has moved there, asked again and been answered. Hangs up."""

    def moved():
        records = fleet.records(callers, at=gateway)
        return all(record["gateway_moves"] for record in records.values()) and records

    before = eventually(moved)

    def answered():
        records = fleet.records(callers, at=gateway).items()
        news = (spoken(record)[len(before[caller]["turns"]) :] for caller, record in records)
        return all(("caller", QUESTION) in turns and ("agent", ANSWER) in turns for turns in news)

    eventually(answered, 60)
    assert [caller.fault for caller in callers] == [""] * len(callers)
    fleet.hang_up(callers)  # whose counts of packets mean nothing across two senders
    eventually(lambda: all(map(servers.ended, fleet.records(callers, at=gateway).values())))
    records = fleet.records(callers, at=gateway)
    assert {(r["end_reason"], r["gateway_moves"]) for r in records.values()} == {
        ("caller_hangup", 1)
    }
    return records


def test_a_stopping_gateway_gets_no_new_calls_hands_its_own_over_and_exits(fleet):
    leaving, staying = fleet.gateways
    its, watch = fleet.served_by(gateway=gateway_name(leaving)), Watch(fleet)
    assert len(its) >= CALLS / 4

    leaving.process.terminate()
    eventually(lambda: "Stopping once" in leaving.log.read_text())
    new = fleet.call(2)  # before Kamailio has had the time to notice
    assert leaving.process.wait(60) == 0
    eventually(lambda: fleet.proxy.active() == {staying.sip}, 10)
    assert {r["gateway"] for r in fleet.records(new).values()} == {gateway_name(staying)}
    for record in go_on_at(fleet, staying, its).values():
        assert not any("Sorry" in text for _, text in spoken(record))
    eventually(lambda: all(len(caller.sounds) > 2 for caller in new))
    watch.assert_clean(fleet.callers, span=100)
    fleet.passed()


def agent_seconds(data):
    """How long the agent speaks in a recording."""
    with wave.open(io.BytesIO(data)) as file:
        frames = file.readframes(file.getnframes())
        agent = np.frombuffer(frames, np.int16).reshape(-1, file.getnchannels())[:, -1]
        size = file.getframerate() // 50
    peaks = np.abs(agent[: len(agent) // size * size].reshape(-1, size).astype(int)).max(1)
    return np.count_nonzero(peaks > 1000) / 50


def test_a_killed_gateways_calls_go_on_at_the_other_and_its_recordings_are_kept(fleet):
    killed, survivor = fleet.gateways
    its, watch = fleet.served_by(gateway=gateway_name(killed)), Watch(fleet)
    others = [caller for caller in fleet.callers if caller not in its]
    assert min(len(its), len(others)) >= CALLS / 4
    fleet.hush()
    fleet.ask(fleet.callers)
    eventually(lambda: all(caller.heard_for_s > 1 for caller in its))

    for caller in its:
        caller.hushed = True  # or they would talk over the apology
    killed.process.kill()
    heard_s = {caller: sum(sound.length_s for sound in caller.sounds) for caller in its}
    killed.process.wait()
    new = fleet.call(2)
    eventually(lambda: all("I lost you" in str(spoken(r)) for r in fleet.records(its).values()))
    fleet.ask(its)
    records = go_on_at(fleet, survivor, its)
    eventually(lambda: sum(map(load, fleet.workers)) == len(others + new))
    assert fleet.proxy.active() == {survivor.sip}
    assert fleet.served_by(state="active") == others + new
    eventually(lambda: all(len(caller.sounds) > 2 for caller in new))
    watch.assert_clean(others + new, span=100)

    for caller, record in records.items():
        (path,) = killed.data.rglob(f"{record['id']}.wav")
        assert agent_seconds(path.read_bytes()) == pytest.approx(heard_s[caller], abs=1.5)
    fleet.mend()
    for caller, record in records.items():
        route = f"/v1/calls/{record['id']}/recording"
        assert eventually(lambda r=route: survivor.get(r).is_success)
        assert agent_seconds(survivor.get(route).content) > heard_s[caller] + 1
    assert fleet.records(its, at=fleet.gateways[0]) == records
    fleet.passed()


def test_at_twice_the_capacity_the_excess_is_refused_and_the_rest_stay_clean(fleet):
    def stalls():
        return sum(metric(gateway.http, "playout_stalls_total") for gateway in fleet.gateways)

    capacity, stalled, watch = 2 * WORKER_CALLS, stalls(), Watch(fleet)
    offered = fleet.phones.call(2 * capacity - CALLS, gap_s=0.02)
    accepted = [caller for caller in offered if caller.scripted]
    assert len(accepted) == capacity - CALLS
    fleet.callers += accepted
    offered += fleet.phones.call(capacity, gap_s=0.1)  # the refused try again, while the rest talk
    for caller in set(offered) - set(accepted):
        assert caller.final_response.startswith("SIP/2.0 503 ")
        assert re.search(r"^Retry-After: \d+$", caller.final_response, re.M)
    assert [load(worker) for worker in fleet.workers] == [WORKER_CALLS] * 2

    eventually(lambda: all(len(caller.sounds) > 2 for caller in accepted))
    watch.assert_clean(fleet.callers)
    assert stalls() == stalled
    fleet.hang_up(accepted)
    eventually(lambda: all(map(servers.ended, fleet.records(accepted).values())))
    for record in fleet.records(accepted).values():
        assert (record["end_reason"], record["media"].get("playout_stalls", 0)) == (
            "caller_hangup",
            0,
        )
    fleet.passed()
