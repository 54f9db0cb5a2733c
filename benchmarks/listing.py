"""How long a page of calls takes with 100 stored calls, and with 100,000."""

import asyncio
import statistics
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import httpx

from trunkline.agent.transcript import Turn
from trunkline.gateway.records import call_record
from trunkline.gateway.subprocesses import own_command

CONFIG = Path(__file__).parents[1] / "config" / "loadtest.toml"
TURNS = [Turn("caller", "When are you open?"), Turn("agent", "From nine to six.")] * 5


def store(folder: Path, count: int) -> list[str]:
    ids = []
    for minutes in range(count):
        at = call_record.now() - timedelta(minutes=minutes)
        record = call_record.Record(
            id=call_record.new_id(at),
            state="ended",
            caller="a",
            callee="b",
            agent="c",
            started_at=at,
            turns=TURNS,
        )
        (day := folder / "calls" / record.id[:8]).mkdir(parents=True, exist_ok=True)
        (day / f"{record.id}.json").write_bytes(call_record.encode(record))
        ids.append(record.id)
    return ids


async def measure(count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        ids = store(Path(folder), count)
        places = {"sip.listen": "127.0.0.1:0", "http.listen": "127.0.0.1:0", "data.dir": folder}
        async with own_command("serve", CONFIG, places) as process:
            assert process.stdout
            url = (await process.stdout.readuntil(b"/v1/calls\n")).split()[-1].decode()
            async with httpx.AsyncClient(trust_env=False) as client:
                for page, cursor in (("first", {}), ("last", {"cursor": ids[-51]})):
                    times_s = []
                    for _ in range(30):
                        start_s = time.perf_counter()
                        response = await client.get(url, params={"brief": "true", **cursor})
                        times_s.append(time.perf_counter() - start_s)
                        assert len(response.json()["calls"]) == 50
                    print(f"{count} calls, {page} page: {statistics.median(times_s) * 1000:.1f} ms")


if __name__ == "__main__":
    for stored in (100, 100_000):
        asyncio.run(measure(stored))
