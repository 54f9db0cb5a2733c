"""Times search, overview, export and erasure over HTTP, on a gateway with 200,000 stored calls.

With --data, the calls and their index are kept there, and a later run uses them again. The first
run, and any with --upgrade, starts from the index of ids alone that an earlier release leaves.
With --url, they are imported into that PostgreSQL database, which must have no other calls, and the
gateway searches there.
"""

import argparse
import asyncio
import contextlib
import itertools
import random
import shutil
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import psutil
import psycopg

from trunkline.agent.transcript import Turn
from trunkline.gateway.records import call_record
from trunkline.gateway.records.archive import Archive
from trunkline.gateway.records.stores.importer import Importer
from trunkline.gateway.records.stores.shared import SharedStores
from trunkline.gateway.subprocesses import own_command
from trunkline.settings.data import DataSettings

CONFIG = Path(__file__).parents[1] / "config" / "loadtest.toml"
FIRST = datetime(2026, 1, 1, tzinfo=UTC)
WORDS = [f"w{rank}" for rank in range(20_000)]
ZIPF = list(itertools.accumulate(1 / (rank + 1) for rank in range(len(WORDS))))
GREETING = "Thank you for calling Acme, how can I help you with your order today?"
RUNS = 5


def new_call(number: int, rng: random.Random) -> call_record.Record:
    """Ten turns and about 100 words. Even calls say "tea", and odd ones "coffee"."""
    at = FIRST + timedelta(seconds=150 * number + rng.random())
    turns = [Turn("agent", GREETING), Turn("caller", "coffee" if number % 2 else "tea")]
    for _ in range(4):
        asked, told = (" ".join(rng.choices(WORDS, cum_weights=ZIPF, k=k)) for k in (8, 14))
        turns += [Turn("caller", asked), Turn("agent", told, delay_s=rng.uniform(0.3, 2))]
    if number == 0:
        turns.append(Turn("caller", "zeppelin"))
    return call_record.Record(
        id=call_record.new_id(at),
        state="ended",
        caller=f"sip:+1555{number % 50_000:07}@carrier.example",
        callee="sip:+442079460123@acme.example",
        agent=("sales", "support")[number % 2],
        started_at=at,
        answered_at=at,
        end_reason=rng.choices(["caller_hangup", "agent_hangup", "transferred"], [6, 3, 1])[0],
        turns=turns,
        analysis={"resolved": rng.random() < 0.7, "topic": rng.choice(["order", "return"])},
    )


def store(folder: Path, count: int) -> None:
    rng = random.Random(0)
    for record in (new_call(number, rng) for number in range(count)):
        (day := folder / "calls" / record.id[:8]).mkdir(0o700, parents=True, exist_ok=True)
        (day / f"{record.id}.json").write_bytes(call_record.encode(record))


def prepare(folder: Path, count: int, upgrade: bool) -> list[str]:
    """Returns the calls' ids, in order."""
    if new := not (folder.exists() and any(folder.iterdir())):
        store(folder, count)
    ids = sorted(path.stem for path in folder.glob("calls/*/*.json"))
    if len(ids) != count or not ids[0].startswith(f"{FIRST:%Y%m%d-000000}"):
        raise SystemExit(f"{folder} does not hold {count} of this benchmark's calls. Give another.")
    if new or upgrade:
        shutil.rmtree(folder / "index", ignore_errors=True)
        with contextlib.closing(sqlite3.connect(folder / "index.sqlite")) as index, index:
            index.execute("CREATE TABLE IF NOT EXISTS calls (id TEXT PRIMARY KEY) WITHOUT ROWID")
            index.executemany("INSERT OR IGNORE INTO calls VALUES (?)", zip(ids))
    return ids


async def import_all(folder: Path, url: str, count: int) -> None:
    """It then does what autovacuum would soon have done."""
    start_s = time.perf_counter()
    async with contextlib.aclosing(SharedStores(DataSettings(url=url))) as shared:
        await Importer(folder, shared, None).run()
    print(f"import: {time.perf_counter() - start_s:.0f} s")
    with psycopg.connect(url, autocommit=True) as database:
        database.execute("VACUUM ANALYZE trunkline_calls")
        sql = "SELECT count(*), pg_total_relation_size('trunkline_calls') FROM trunkline_calls"
        ((stored, size),) = database.execute(sql)
        if stored != count:
            raise SystemExit("The database has other calls too. Give an empty one.")
        print(f"PostgreSQL {database.info.parameter_status('server_version')}: {size / 1e6:.0f} MB")


def searches(ids: list[str]) -> dict[str, tuple[dict[str, str], int]]:
    """Each with the number of calls that it must find."""
    common = {"q": "thank you", "to": "020 7946 0123", "agent": "sales", "transferred": "false"}
    return {
        "no filter": ({}, 50),
        "no filter, last page": ({"cursor": ids[50]}, 50),
        "a number in national form": ({"from": "(555) 000-0007"}, len(ids[7::50_000])),
        "a word in the oldest call only": ({"q": "zeppelin"}, 1),
        "a word in every call": ({"q": "thank"}, 50),
        "the same, last page": ({"q": "thank", "cursor": ids[50]}, 50),
        "the same, first day": ({"q": "thank", "until": "2026-01-01"}, 50),
        "four common filters": (common, 50),
        "two common words that never meet": ({"q": "tea coffee"}, 0),
        "the same and 13 that are in every call": ({"q": f"{GREETING} tea coffee"}, 0),
        "four common filters that never meet": (common | {"q": "coffee"}, 0),
        "a delay that no call has": ({"min_delay_s": "3"}, 0),
        "the same, with four common filters": (common | {"min_delay_s": "3"}, 0),
        "the same, with 13 words of every call": ({"q": GREETING, "min_delay_s": "3"}, 0),
        "a delay that few calls have, and those 15 words": (
            {"q": f"{GREETING} tea coffee", "min_delay_s": "1.999"},
            0,
        ),
    }


@contextlib.contextmanager
def timing(name: str, gateway: psutil.Process, runs: int = 1) -> Iterator[None]:
    """Prints a run's mean time, and the gateway's CPU time, which other programs change less."""
    start_s, cpu_s = time.perf_counter(), sum(gateway.cpu_times()[:2])
    yield
    took_s, cpu_s = time.perf_counter() - start_s, sum(gateway.cpu_times()[:2]) - cpu_s
    print(f"{name}: {took_s / runs * 1000:,.0f} ms, CPU {cpu_s / runs * 1000:,.0f} ms", flush=True)


async def settle(client: httpx.AsyncClient, gateway: psutil.Process) -> None:
    """Waits until the index is whole, and has been compared with the files.

    /readyz does nothing but wait for the event loop, as a call's next step would.
    """
    waits_s = []
    while True:
        gateway.cpu_percent()
        for _ in range(10):
            asked_s = time.perf_counter()
            await client.get("/readyz")
            waits_s.append(time.perf_counter() - asked_s)
            await asyncio.sleep(0.2)
        idle = gateway.cpu_percent() < 5
        if idle and "indexing" not in (await client.get("/v1/calls?q=zeppelin")).json():
            break
    median_s, most_s = statistics.median(waits_s), max(waits_s)
    print(f"/readyz meanwhile: median {median_s * 1000:.0f} ms, most {most_s * 1000:.0f} ms")


async def erase(
    client: httpx.AsyncClient, gateway: psutil.Process, folder: Path, number: int
) -> None:
    """Erases one more call, so that the others stay for the next run, and searches meanwhile."""
    record = new_call(number, random.Random())
    record.turns.append(Turn("caller", "dirigible"))
    in_database = not any(folder.glob("calls/*/*.json"))
    Archive(folder).save(record.id, call_record.encode(record))
    while in_database and any(folder.glob("calls/*/*.json")):  # the gateway moves it there
        await asyncio.sleep(0.1)
    took_s, day = [], {"q": "thank", "until": str(record.started_at.date())}
    with timing("erasure", gateway):
        erasure = asyncio.create_task(client.post(f"/v1/calls/{record.id}/erase"))
        while not erasure.done():
            asked_s = time.perf_counter()
            assert len((await client.get("/v1/calls", params=day)).json()["calls"]) == 50
            took_s.append(time.perf_counter() - asked_s)
            await asyncio.wait([erasure], timeout=0.1)
        erasure.result().raise_for_status()
    print(f"a search of its day meanwhile: most {max(took_s) * 1000:.0f} ms")
    if in_database:
        return
    parts = list(folder.glob("index/*.sqlite"))
    assert parts and not any(b"dirigible" in part.read_bytes() for part in parts)
    print(f"the index has {sum(part.stat().st_size for part in parts) / 1e6:.0f} MB")


async def export(client: httpx.AsyncClient, gateway: psutil.Process) -> None:
    size, before = 0, gateway.memory_info().rss
    most = before
    async with client.stream("GET", "/v1/calls?format=csv") as response:
        async for chunk in response.raise_for_status().aiter_bytes():
            size, most = size + len(chunk), max(most, gateway.memory_info().rss)
    print(f"{size / 1e6:.0f} MB exported; memory grew by {(most - before) / 1e6:.0f} MB")


async def measure(folder: Path, ids: list[str], database: str) -> None:
    places = {"sip.listen": "127.0.0.1:0", "http.listen": "127.0.0.1:0", "data.dir": str(folder)}
    places |= {"data.url": database, "data.recordings": ""}
    start_s = time.perf_counter()
    async with own_command("serve", CONFIG, places) as process:
        assert process.stdout
        url = (await process.stdout.readuntil(b"/v1/calls\n")).split()[-1].decode()
        print(f"{len(ids)} calls: ready in {time.perf_counter() - start_s:.1f} s")
        base = url.removesuffix("/v1/calls")
        async with httpx.AsyncClient(base_url=base, trust_env=False, timeout=600) as client:
            await use(client, psutil.Process(process.pid), folder, ids)


async def use(
    client: httpx.AsyncClient, gateway: psutil.Process, folder: Path, ids: list[str]
) -> None:
    with timing("the index is up to date, and the gateway has been idle for 2 s", gateway):
        await settle(client, gateway)
    for name, (query, count) in searches(ids).items():
        with timing(name, gateway, RUNS):
            answers = [await client.get("/v1/calls", params=query) for _ in range(RUNS)]
        assert len(answers[0].json()["calls"]) == count, name
    for name, query in (("a week", {"until": "2026-01-07"}), ("all", {})):
        with timing(f"overview of {name}", gateway):
            (await client.get("/v1/overview", params=query)).raise_for_status()
    await erase(client, gateway, folder, len(ids) // 2)
    with timing("export", gateway):
        await export(client, gateway)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=200_000)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--upgrade", action="store_true")
    parser.add_argument("--url", default="")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        data = (options.data or Path(temporary, "calls")).absolute()
        calls = prepare(data, options.calls, options.upgrade)
        if options.url:  # the gateway gets an empty folder, since it would move this one's calls
            asyncio.run(import_all(data, options.url, len(calls)))
            data = Path(temporary, "spool")
        asyncio.run(measure(data, calls, options.url))
