"""Keeps calls going through a fleet's outages: none may be lost, run a tool twice, or leak."""

import asyncio
import contextlib
import functools
import itertools
import json
import random
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import numpy as np
import psutil
from outages import Fleet, Member, redis_at
from phones import Phone, Phones, phones_for, when
from redis import Redis
from servers import Servers, client_for, metric, servers_for, until

from trunkline.common.tasks import first_of
from trunkline.sim.bench.scripted_caller import Script

_GATEWAYS, _WORKERS = 3, 2
_CALL_S = (20, 90)
_GIVE_UP_S = 30  # a caller who has had no packet, or no sound, for so long has lost the call
_LINGER_S = 45  # a SIP transaction's, and the lives of Redis keys
_SLACK_TASKS = 2  # such as one that is asking a peer
_SLACK_OBJECTS = 4  # of a kind, since each loop's variable holds its last call
_DIGITS = 6
_BYE_UNHEARD = "the far end had hung up"  # while its gateway was away

AGENTS = """
import asyncio
import gc
import json
import os
import threading
import time
from pathlib import Path

from trunkline import Agent, Call
from trunkline.agent.cascade.parts import CascadeParts
from trunkline.gateway.calls.phone_call import PhoneCall
from trunkline.gateway.legs.base import Leg
from trunkline.gateway.media_pool.media_line import MediaLine
from trunkline.gateway.records.call_record import Record
from trunkline.gateway.sip.sessions.dialog import Dialog
from trunkline.gateway.workers.call_speech import CallSpeech

KINDS = PhoneCall, CascadeParts, Leg, MediaLine, Record, Dialog, CallSpeech


def count_when_asked() -> None:
    asked = Path(__file__).with_name(f"{os.getpid()}.asked")
    while True:
        time.sleep(0.5)
        if asked.exists():
            gc.collect()
            held = [type(each) for each in gc.get_objects()]
            counts = {kind.__name__: sum(kind in t.__mro__ for t in held) for kind in KINDS}
            asked.write_text(json.dumps(counts))
            asked.rename(asked.with_suffix(".counted"))


threading.Thread(target=count_when_asked, daemon=True).start()
books = Agent(greeting="Hello.")


def note(*words: str) -> None:
    with Path(__file__).with_name("runs.txt").open("a") as file:
        file.write(" ".join(words) + "\\n")


@books.on_start
def start(call: Call) -> None:
    note("start", call.id)


@books.on_end
def end(call: Call) -> None:
    note("end", call.id)


@books.tool
async def book(call: Call, number: str) -> str:
    note("book", call.id, number)
    await asyncio.sleep(int(number) % 3)
    return "It is booked."
"""


def _config(calls: int) -> str:
    """A frozen gateway keeps its leases for a while, so a worker has room for each call twice."""
    return f"""
worker.max_calls = {2 * calls + 4}
voice.engine = "replay"
recognizer.engine = "replay"

[agents.talks]
greeting = "Hello."
fallback = "We open at nine."
silence_s = 0
record = true

[agents.books]
python = "agents.py:books"
silence_s = 0
max_reprompts = 1000
intents.book = {{ examples = ["1"], tool = "book", ask_number = "Which one?" }}
"""


@dataclass
class Callers:
    """Some talk. The others key in bookings, and never the same number twice."""

    fleet: Fleet
    phones: Phones
    servers: Servers
    open: bool = True
    unanswered: int = 0
    faults: list[str] = field(default_factory=list)
    sip_ids: list[str] = field(default_factory=list)  # of the answered calls
    gaps_s: list[float] = field(default_factory=list)  # each call's longest, between packets
    numbers: Iterator[int] = field(default_factory=lambda: itertools.count(2 * 10 ** (_DIGITS - 1)))

    async def keep_calling(self, rng: random.Random, agent: str) -> None:
        await asyncio.sleep(rng.uniform(0, 3))
        while self.open:
            gateway = rng.choice([each for each in self.fleet.gateways if each.up])
            with self.phones.dial(gateway.now.sip, agent) as phone:
                phone.talks = agent == "talks"
                try:
                    await phone.answered()
                except (ConnectionError, TimeoutError):  # its gateway was hit as it rang
                    self.unanswered += 1
                else:
                    await self._stay(phone, time.time() + rng.uniform(*_CALL_S))
            await asyncio.sleep(1)

    async def _stay(self, phone: Phone, until_s: float) -> None:
        """Hangs up only after an answer from the agent, which shows that the call is alive."""
        assert phone.scripted
        self.sip_ids.append(sip_id := phone.session.dialog.call_id)
        while await self._hears_agent(phone):
            if time.time() > until_s or not self.open:
                self.gaps_s.append(float(np.diff(phone.scripted.arrivals_s).max(initial=0)))
                return
        how = "was hung up on" if phone.fault else "was left in silence"
        call_id = self.servers.ids.get(sip_id, sip_id)
        self.faults.append(f"{call_id} {how}, at {self.fleet.age_s:.0f} s")
        print(self.faults[-1], flush=True)

    async def _hears_agent(self, phone: Phone) -> bool:
        assert phone.scripted
        sounds, deadline_s = phone.scripted.answered, time.time() + _GIVE_UP_S
        while not phone.fault and time.time() < deadline_s:
            if not phone.talks:
                phone.press("1#")
                await first_of(phone.over.wait(), asyncio.sleep(2))
                phone.press(f"{next(self.numbers)}#")
            await first_of(phone.over.wait(), asyncio.sleep(5))
            if phone.scripted.answered > sounds:
                return not phone.fault
        return False


async def _objects_of_calls(pid: int, folder: Path) -> dict[str, int]:
    """As the agents' file counts them, from inside that gateway."""
    (counted := folder / f"{pid}.counted").unlink(missing_ok=True)
    counted.with_suffix(".asked").touch()
    await when(counted.exists, "a gateway to count its objects")
    return dict(json.loads(counted.read_text()))


async def _census(fleet: Fleet, servers: Servers) -> Counter[str]:
    """What an idle fleet holds. Memory is counted in objects, since every process is replaced."""
    counts = Counter[str]()
    for gateway in fleet.gateways:
        api, process = gateway.now.api, psutil.Process(gateway.now.process.pid)
        counts[f"{gateway.name}: calls"] = int(await metric(api, "trunkline_calls_live"))
        counts[f"{gateway.name}: tasks"] = int(await metric(api, "trunkline_tasks"))
        family = [process, *process.children(recursive=True)]
        counts[f"{gateway.name}: processes"] = len(family)
        counts[f"{gateway.name}: UDP sockets"] = sum(len(p.net_connections("udp")) for p in family)
        journal = servers.folder.glob(f"{gateway.name}/live/*/*")
        counts[f"{gateway.name}: journal files"] = len(list(journal))
        for kind, count in (await _objects_of_calls(process.pid, servers.folder)).items():
            counts[f"{gateway.name}: {kind} objects"] = count
    for worker in fleet.workers:
        async with client_for(f"http://{httpx.URL(worker.now.url).netloc.decode()}") as api:
            for name in ("load_calls", "streams"):
                counts[f"{worker.name}: {name}"] = int(
                    await metric(api, f"trunkline_worker_{name}")
                )
    orphans = [child for gateway in fleet.gateways for child in gateway.left_behind]
    counts["orphaned processes"] = sum(
        child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in orphans
    )
    with Redis.from_url(servers.redis_url, decode_responses=True) as redis:
        for key in redis.scan_iter():
            if redis.ttl(key) == -1:
                parts = key.split(":")[2:]
                kind = ":".join(part if part.isalpha() else "*" for part in parts)
                counts[f"redis: lasting keys like {kind}"] += 1
    return counts


def _leaks(before: Counter[str], after: Counter[str]) -> list[str]:
    print(f"{'':50}{'before':>8}{'after':>8}")
    names = sorted({*before, *after})
    for name in names:
        print(f"{name:50}{before[name]:8}{after[name]:8}")
    slack = {name: _SLACK_TASKS for name in names if name.endswith("tasks")}
    slack |= {name: _SLACK_OBJECTS for name in names if name.endswith("objects")}
    grown = [name for name in names if after[name] > before[name] + slack.get(name, 0)]
    return [f"{name} grew from {before[name]} to {after[name]}" for name in grown]


def _run_twice(servers: Servers) -> list[str]:
    """A move may cut a number in two, and the pieces of two numbers may be alike."""
    runs = Counter((servers.folder / "runs.txt").read_text().splitlines())
    whole = {run: n for run, n in runs.items() if len(run.split()[-1]) >= _DIGITS}
    kinds = Counter(run.split()[0] for run in whole)
    print(f"{kinds['book']} tools, {kinds['start']} start hooks, {kinds['end']} end hooks")
    faults = [f"{run} ran {times} times" for run, times in whole.items() if times > 1]
    return faults + [f"{kind} never ran" for kind in ("book", "start", "end") if not kinds[kind]]


def _wrongly_ended(servers: Servers, callers: Callers) -> list[str]:
    """Each answered call has one record and one end, and only its caller has ended it.

    A gateway that is lost as it saves a record leaves a copy on two disks. Those must agree.
    """
    paths = list(servers.folder.glob("*/calls/*/*.json"))
    stored = (json.loads(path.read_bytes()) for path in paths)
    versions = {(r["id"], r["ended_at"], r["end_reason"], json.dumps(r["turns"])) for r in stored}
    records, faults = Counter(call_id for call_id, *_ in versions), []
    print(f"{len(paths) - len(versions)} records are on a second disk too")
    for sip_id in callers.sip_ids:
        call_id = servers.ids.get(sip_id, sip_id)
        files, ends = records[call_id], len(servers.end_events[call_id])
        reason, detail = servers.ended.get(call_id), servers.end_details.get(call_id)
        if (files, ends) != (1, 1) or not (reason == "caller_hangup" or detail == _BYE_UNHEARD):
            faults.append(f"{call_id} has {files} records and {ends} ends, as {reason} ({detail})")
    return faults + ["no call moved"] * (not any(servers.moves.values()))


def _report(fleet: Fleet, callers: Callers, servers: Servers) -> None:
    print(", ".join(f"{what} {count}" for what, count in sorted(fleet.suffered.items())))
    print(
        f"{len(callers.sip_ids)} calls, {len(callers.faults)} lost, "
        f"{sum(servers.moves.values())} moves; {callers.unanswered} more were not answered"
    )
    unheard = [*servers.end_details.values()].count(_BYE_UNHEARD)
    print(f"{unheard} callers hung up while their gateway was away")
    if callers.gaps_s:
        median_s, p95_s, most_s = np.percentile(callers.gaps_s, [50, 95, 100])
        print(f"A call's longest gap: median {median_s:.2f}, p95 {p95_s:.2f}, most {most_s:.2f} s")


async def chaos(
    script: Script, minutes: float, calls: int, seed: int, log: Path | None
) -> list[str]:
    """Prints what it measured, and returns what was wrong."""
    async with contextlib.AsyncExitStack() as stack:
        path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="soak-")), "redis.sock")
        phones = await stack.enter_async_context(phones_for(script))
        servers = await stack.enter_async_context(servers_for(_config(calls), f"unix://{path}"))
        (servers.folder / "agents.py").write_text(AGENTS)
        (servers.folder / "runs.txt").touch()
        if log:
            stack.callback(lambda: log.write_text(Path(servers.log.name).read_text()))
        names = [f"gateway-{number}" for number in range(_GATEWAYS)]
        fleet = Fleet(
            [Member(name, functools.partial(servers.gateway, name)) for name in names],
            [Member(f"worker-{number}", servers.worker) for number in range(_WORKERS)],
            Member("redis", functools.partial(redis_at, path)),
        )
        for member in fleet.members:
            stack.push_async_callback(member.stop)
            await member.start()
        await until(fleet.is_whole, "the gateways to find their workers")
        before, callers = await _census(fleet, servers), Callers(fleet, phones, servers)
        print(f"Seed {seed}: {calls} calls at a time, for {minutes:g} minutes")
        async with asyncio.TaskGroup() as group:
            for number, agent in zip(range(calls), itertools.cycle(("books", "talks"))):
                group.create_task(callers.keep_calling(random.Random(f"{seed} {number}"), agent))
            await fleet.upset(seed, minutes * 60)
            await fleet.freeze_each_gateway()
            callers.open = False
        await asyncio.sleep(_LINGER_S)
        _report(fleet, callers, servers)
        faults = callers.faults + _wrongly_ended(servers, callers) + _run_twice(servers)
        return faults + servers.tracebacks() + _leaks(before, await _census(fleet, servers))
