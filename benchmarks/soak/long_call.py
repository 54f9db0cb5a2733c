"""One long conversation, whose last replies must be as quick as its first."""

from statistics import median

import numpy as np
from servers import servers_for

from trunkline.sim.bench.harness import LOAD_TEST, Meter
from trunkline.sim.bench.load_generator import generate_load, over_sip
from trunkline.sim.bench.scripted_caller import Script
from trunkline.sim.phones.dialler import dialler

_REPLIES = 10
_SLOWER_S = 0.04  # two frames: the caller's clock and the gateway's each round to one


async def long_call(script: Script, minutes: float) -> list[str]:
    """Prints what it measured, and returns what was wrong."""
    async with (
        servers_for(f"{LOAD_TEST}record = true\n") as servers,
        servers.worker(),
        servers.gateway("long") as gateway,
        dialler(f"sip:loadtest@{gateway.sip}") as sip,
    ):
        meter = Meter(gateway.process.pid)
        async with generate_load(1, over_sip(sip, script), join_s=0) as crowd:
            first_mb = meter.memory_bytes / 1e6
            found = await crowd.observe(minutes * 60)
            last_mb = meter.memory_bytes / 1e6
        (record,) = (await gateway.get("/v1/calls"))["calls"]
    if found.faults or len(found.delays_s) < 2 * _REPLIES:
        return [f"the long call had {len(found.delays_s)} replies, and {dict(found.faults)}"]

    print(
        f"A call of {minutes:g} minutes: {len(found.delays_s)} turns, {found.unanswered} "
        f"unanswered, {found.lost_packets} packets lost, "
        f"{record['media'].get('playout_stalls', 0)} stalls; "
        f"the gateway went from {first_mb:.1f} to {last_mb:.1f} MB"
    )
    faults = [f"{found.unanswered} turns of the long call had no reply"] * bool(found.unanswered)
    recorded = [turn["delay_s"] for turn in record["turns"] if turn.get("delay_s")]
    for place, delays_s in (("at the caller", found.delays_s), ("in the record", recorded)):
        first_s, last_s = median(delays_s[:_REPLIES]), median(delays_s[-_REPLIES:])
        print(
            f"  delay {place}: median {first_s * 1000:.0f} ms in the first {_REPLIES} replies, "
            f"{last_s * 1000:.0f} ms in the last {_REPLIES}; at most {max(delays_s) * 1000:.0f} ms"
        )
        tenths = (f"{np.median(part) * 1000:.0f}" for part in np.array_split(delays_s, 10))
        print("    medians of each tenth of the call:", *tenths)
        if last_s > first_s + _SLOWER_S:
            faults.append(f"the long call's replies became slower {place}")
    return faults
