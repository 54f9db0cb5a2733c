"""What large configs cost `trunkline serve`: its control process's memory, and its time to start.

The worker replays canned speech, so that loading its models is not in the times.
"""

import asyncio
import sys
import tempfile
import time
from pathlib import Path

import psutil

from trunkline.gateway.subprocesses import own_command

LONG_EXAMPLE = "I would like to ask about the thing that I ordered from you last week " * 6
NESTING = 100_000


def intents(count: int, reply_key: str = "reply") -> str:
    def intent(n: int) -> str:
        examples = [f"Where is the item number {n} of my order {k}?" for k in range(5)]
        return f'[agents.a.intents.i{n}]\nexamples = {examples}\n{reply_key} = "It is {n}."\n'

    return "".join(map(intent, range(count)))


def agents(count: int) -> str:
    """Agents with ten numbers, ten warm transfers and an intent each, and a trunk for every ten."""
    lines = []
    for n in range(count):
        lines += [f"[agents.a{n}]", f"numbers = {[f'+1555{n:05}{k:02}' for k in range(10)]}"]
        lines += [f'transfers.t{k} = {{ to = "+1555555010{k}", warm = true }}' for k in range(10)]
        lines += [f'intents.i = {{ examples = ["Where is order {n}?"], transfer = "t0" }}']
    for n in range(count // 10):
        lines += [
            f"[trunks.t{n}]",
            f'host = "127.0.0.1:{7000 + n}"',
            'country = "US"',
            "ping_s = 0",
        ]
    return "\n".join(lines)


CONFIGS = {
    "the demo": "",
    "100 intents": intents(100),
    "100 intents, one long example": intents(100).replace("Where", LONG_EXAMPLE, 1),
    "1,000 intents": intents(1000),
    "400 intents, the last key misspelt": intents(400) + "hangup = true",
    "1,000 intents, the last key misspelt": intents(1000) + "hangup = true",
    "1,000 intents, each with a key misspelt": intents(1000, "rply"),
    "1,000 intents, a syntax error": intents(1000) + "hang_up = yes",
    "100 agents": agents(100),
    "1,000 agents": agents(1000),
    "nested arrays": "a = " + "[" * NESTING,
    "nested dotted keys": "a." * NESTING + "a = 1",
}


async def measure(name: str, folder: Path) -> None:
    (config := folder / "app.toml").write_text(CONFIGS[name])
    places = {"sip.listen": "127.0.0.1:0", "http.listen": "127.0.0.1:0", "data.dir": folder}
    engines = {"voice.engine": "replay", "recognizer.engine": "replay"}
    start_s = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        async with own_command("serve", config, places | engines, log) as process:
            assert process.stdout
            try:
                await process.stdout.readuntil(b"/v1/calls\n")
            except asyncio.IncompleteReadError:
                log.seek(0)
                outcome = f"refused: {log.readline().strip().removeprefix(f'error: {folder}/')}"
            else:
                control = psutil.Process(process.pid)
                memory_mb, cpu_s = control.memory_info().rss / 1e6, sum(control.cpu_times()[:2])
                outcome = f"ready: {memory_mb:.0f} MB, {cpu_s:.1f} s of CPU"
            print(f"{name}: {time.perf_counter() - start_s:.1f} s, {outcome}", flush=True)


if __name__ == "__main__":
    for chosen in sys.argv[1:] or CONFIGS:
        with tempfile.TemporaryDirectory() as scratch:
            asyncio.run(measure(chosen, Path(scratch)))
