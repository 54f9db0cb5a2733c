"""How often a value that a real caller reads out arrives exactly, and how soon it is answered.

    python benchmarks/speech/values.py FOLDER zip phone number twelve code spelling date

The callers ring over SIP, and give ten answers a call, each at its first attempt. The agent gives
no count or pattern. `number` is every third zip code and phone number, asked for as "your number".
Times hold only with --calls 1. recordings.py describes FOLDER.
"""

import argparse
import asyncio
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from recordings import Recording, read_out

from trunkline.sim.bench.harness import GatewayUnderTest, own_gateway
from trunkline.sim.phones.gateway_api import ask
from trunkline.sim.phones.sip_phone import dial

KINDS = ["zip", "phone", "number", "twelve", "code", "spelling", "date"]
ANSWERS = 10


class Trial(NamedTuple):
    said: str
    got: str
    delay_s: float
    place: int  # among its call's answers
    parts_s: dict[str, float]  # of the delay, at the gateway


async def one_call(server: GatewayUnderTest, kind: str, answers: list[Recording]) -> list[Trial]:
    async def turns() -> Any:
        calls = (await ask(f"{server.http}/v1/calls")).json()["calls"]
        return next(call for call in calls if call["sip_call_id"] == phone.session.key[0])["turns"]

    delays_s, parts_s = [], []
    async with dial(f"sip:{kind}-{len(answers)}@{server.uri.partition('@')[2]}") as phone:
        await phone.next_reply(quiet_s=0.5)
        await phone.press("1#")
        await phone.next_reply(quiet_s=0.5)
        for answer in answers:
            await phone.say(answer.pcm)
            reply = await phone.next_reply(wait_s=15, quiet_s=0.5)
            delays_s.append(reply.start_s - phone.spoke_until_s if reply else 15)
            last = (await turns())[-1]
            parts_s.append(last["delay"] or {})
            if last["text"].startswith("Sorry"):  # there is no second attempt, so it gets no value
                await phone.next_reply(wait_s=1, quiet_s=0.5)
                await phone.press("#")
                await phone.next_reply(quiet_s=0.5)
    values = json.loads(next(use["result"] for turn in await turns() for use in turn["tools"]))
    rows = enumerate(zip(answers, values, delays_s, parts_s, strict=True))
    return [Trial(said.text, got, delay_s, at, parts) for at, (said, got, delay_s, parts) in rows]


async def measure(
    server: GatewayUnderTest, kind: str, answers: list[Recording], at_once: int
) -> str:
    room = asyncio.Semaphore(at_once)

    async def limited(some: list[Recording]) -> list[Trial]:
        async with room:
            return await one_call(server, kind, some)

    calls = [answers[at : at + ANSWERS] for at in range(0, len(answers), ANSWERS)]
    trials = [trial for each in await asyncio.gather(*map(limited, calls)) for trial in each]
    for trial in trials:
        if trial.got != trial.said:
            print(f"    {trial.said} came as {trial.got or 'nothing'}, answer {trial.place + 1}")
    late = [trial for trial in trials if trial.place >= ANSWERS // 2]
    p50, p95 = np.percentile([trial.delay_s for trial in trials], [50, 95])
    parts = ", ".join(
        f"{name} {np.mean([t.parts_s[name] for t in trials if t.parts_s]):.2f}"
        for name in next(trial.parts_s for trial in trials if trial.parts_s)
    )
    return (
        f"{right(trials)} right ({right(late)} late in a call); p50 {p50:.2f} s, p95 {p95:.2f}; "
        f"means at the gateway: {parts}"
    )


def right(trials: list[Trial]) -> str:
    return f"{sum(trial.got == trial.said for trial in trials)} of {len(trials)}"


async def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("kinds", nargs="+", choices=KINDS)
    parser.add_argument("--count", type=int, default=40, help="of each kind, at most")
    parser.add_argument("--calls", type=int, default=1, help="at once")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    recordings = read_out(options.folder, options.count, options.seed)
    numbers = [each for each in recordings if each.label in ("zip", "phone")]
    async with own_gateway(Path(__file__).with_name("interview.toml")) as server:
        for kind in options.kinds:
            answers = [each for each in recordings if each.label == kind] or numbers[::3]
            result = await measure(server, kind, answers[: options.count], options.calls)
            print(f"{kind}: {result}", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
