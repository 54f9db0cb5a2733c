"""Looks for leaks: twice 2,000 calls that end in every way, and then one call of 30 minutes.

With --chaos, it kills, freezes and restarts the parts of a fleet under live calls instead.
"""

import argparse
import asyncio
import contextlib
import math
import os
import time
from collections import Counter
from pathlib import Path

from census import census, leaks
from chaos import chaos
from endings import AGENTS, ENDINGS, Ending, Rig, config_for
from long_call import long_call
from phones import phones_for
from servers import servers_for
from upheavals import UPHEAVALS, idle

from trunkline.gateway.subprocesses import LocalWorker
from trunkline.sim.bench.media_cost import QUESTION, script_of
from trunkline.sim.bench.scripted_caller import Script

NOT_PRODUCED = {
    "agent_not_ready": "needs a voice that is slow but not hung",
    "error": "needs a fault in Trunkline",
    "gateway_lost": "needs a call that cannot move",
    "wrong_ticket": "is only given off loopback",
}
_AT_ONCE = 30
_LINGER_S = 32 + 8  # a SIP transaction's, and the last BYE may itself go unanswered


async def place(rig: Rig, worker: LocalWorker, count: int, faults: list[str]) -> Counter[str]:
    """Places at least `count` calls, and returns the reasons for which they should have ended."""

    async def one(ending: Ending) -> None:
        try:
            await ending.place(rig)
        except Exception as error:  # the census may still tell why
            faults.append(f"a call that was to end as {ending.reason} went wrong: {error!r}")
        finally:
            room.release()

    wanted, room = Counter[str](), asyncio.Semaphore(_AT_ONCE)
    for upheaval in UPHEAVALS:
        wanted += await upheaval(rig, worker)
        await idle(rig)
    mix = [ending for ending in ENDINGS for _ in range(ending.weight)]
    async with asyncio.TaskGroup() as group:
        for ending in mix * max(math.ceil((count - wanted.total()) / len(mix)), 1):
            await room.acquire()
            group.create_task(one(ending))
            wanted[ending.reason] += 1
            await asyncio.sleep(0.02)
    await idle(rig)
    await asyncio.sleep(_LINGER_S)
    return wanted


async def reasons(rig: Rig) -> Counter[str]:
    """As the gateway has counted them. Of one that was stopped, only the webhook knows."""
    stopped = Counter(reason for reason in rig.servers.ended.values() if reason == "shutdown")
    return Counter[str]((await rig.gateway.get("/healthz"))["ended"]) + stopped


async def many_calls(script: Script, count: int) -> list[str]:
    async with phones_for(script) as phones, servers_for(config_for(phones.address)) as servers:
        (servers.folder / "agents.py").write_text(AGENTS)
        async with servers.worker() as worker, servers.gateway("main") as gateway:
            with contextlib.suppress(PermissionError):  # like a media process, phones keep time
                os.setpriority(os.PRIO_PROCESS, 0, -10)
            rig, start_s = Rig(servers, gateway, phones), time.monotonic()
            faults: list[str] = []
            cold = await census(rig, worker)
            # An allocator keeps what the busiest moment took, which a shorter run does not reach.
            wanted = await place(rig, worker, count, faults)
            baseline, warm = await census(rig, worker), await reasons(rig)
            print(f"Warmed up with {warm.total()} calls in {time.monotonic() - start_s:.0f} s")
            faults += [f"the warm-up had no {reason}" for reason in wanted.keys() - warm.keys()]

            start_s = time.monotonic()
            wanted = await place(rig, worker, count, faults)
            after, got = await census(rig, worker), await reasons(rig) - warm
        print(f"{got.total()} calls in {time.monotonic() - start_s:.0f} s")
        print(f"{'':20}{'meant':>8}{'counted':>8}")
        for reason in sorted(wanted | got):
            print(f"{reason:20}{wanted[reason]:8}{got[reason]:8}")
        for reason, why in NOT_PRODUCED.items():
            print(f"Not attempted: {reason}, which {why}")
        faults += [f"no call ended as {reason}" for reason in wanted.keys() - got.keys()]
        faults += [f"calls ended as {reason}" for reason in got.keys() - wanted.keys()]
        saved = {path.stem for path in servers.folder.glob("*/calls/*/*.json")}
        print(f"{len(saved)} records, and {len(servers.ended)} ends told to the webhook")
        if odd := saved ^ servers.ended.keys():
            faults.append(f"{len(odd)} calls have a record or an event, but not both")
        return faults + servers.tracebacks() + leaks(cold, baseline, after)


async def main(given: argparse.Namespace) -> None:
    script = await script_of(QUESTION)
    if given.chaos:
        faults = await chaos(script, given.chaos, given.at_once, given.seed, given.log)
    else:
        faults = await many_calls(script, given.calls) if given.calls else []
        faults += await long_call(script, given.minutes) if given.minutes else []
    if faults:
        raise SystemExit("\n".join(f"FAILED: {fault}" for fault in faults))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=2000, help="0 leaves them out")
    parser.add_argument("--minutes", type=float, default=30, help="0 leaves the long call out")
    group = parser.add_argument_group("outages")
    group.add_argument("--chaos", type=float, nargs="?", const=60, metavar="MINUTES")
    group.add_argument("--at-once", type=int, default=50, help="calls")
    group.add_argument("--seed", type=int, default=1)
    group.add_argument("--log", type=Path, help="where to keep the servers' log")
    asyncio.run(main(parser.parse_args()))
