"""A call's CPU and memory in Trunkline and in Pipecat, in one run and on the same core.

python -m venv other && other/bin/pip install "pipecat-ai[websocket]==1.15.0" uvicorn
python benchmarks/pipecat_ratio.py other/bin/python
"""

import argparse
import asyncio
import base64
import contextlib
import json
import time
from asyncio.subprocess import PIPE
from pathlib import Path

from websockets.asyncio.client import connect

from trunkline.common.tasks import background
from trunkline.gateway.subprocesses import child
from trunkline.media.audio.pcm import FRAME_S
from trunkline.media.clock import FrameClock
from trunkline.sim.bench.harness import Meter, usage_of
from trunkline.sim.bench.media_cost import MediaBench, media_bench
from trunkline.sim.bench.scripted_caller import ScriptedCaller


async def converse(url: str, talker: ScriptedCaller) -> None:
    async with connect(url, compression=None, proxy=None, open_timeout=60) as socket:

        async def listen() -> None:
            async for text in socket:
                if media := json.loads(text).get("media"):
                    talker.hear(base64.b64decode(media["payload"]), 0, time.time())

        async with background(listen()):
            clock = FrameClock(time.monotonic())
            while True:
                payload = base64.b64encode(talker.speak(time.time())).decode()
                await socket.send(json.dumps({"event": "media", "media": {"payload": payload}}))
                await asyncio.sleep(clock.wait_s(time.monotonic()))


async def pipecat(bench: MediaBench, python: str, calls: int, seconds: float) -> dict[str, float]:
    async with contextlib.AsyncExitStack() as stack:
        command = [python, str(Path(__file__).with_name("pipecat_bot.py"))]
        with bench.cores.measured():
            process = await stack.enter_async_context(
                child(command, PIPE, {"ORT_DISABLE_TELEMETRY": "1"})
            )
        assert process.stdout
        url, meter = f"ws://127.0.0.1:{int(await process.stdout.readline())}/", Meter(process.pid)
        talkers, first_bytes = list[ScriptedCaller](), 0
        for number in range(calls):
            talkers.append(ScriptedCaller(bench.script, "PCMU", number, time.time()))
            await stack.enter_async_context(background(converse(url, talkers[-1])))
            await asyncio.sleep(7 / calls if number else 10)
            first_bytes = first_bytes or meter.memory_bytes
        await asyncio.sleep(5)
        from_s = time.time()
        with usage_of(meter) as usage:
            await asyncio.sleep(seconds)
        delays_s = [delay_s for t in talkers for at_s, delay_s in t.replies if at_s >= from_s]
        return {
            "calls": calls,
            "replies": len(delays_s) - delays_s.count(None),
            "unanswered": delays_s.count(None),
            "core_%": round(100 * usage.cpu, 1),
            "cpu_us": round(usage.cpu / calls * FRAME_S * 1e6, 1),
            "call_kb": round((meter.memory_bytes - first_bytes) / (calls - 1) / 1000),
        }


async def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("python", help="one that has Pipecat")
    parser.add_argument("--calls", type=int, default=20, help="few enough for Pipecat to keep up")
    parser.add_argument("--seconds", type=float, default=30)
    options = parser.parse_args()
    async with media_bench(None) as bench:
        theirs = await pipecat(bench, options.python, options.calls, options.seconds)
        print("Pipecat", theirs, flush=True)
        for calls in (options.calls, 200):
            ours, _ = await bench.level(calls, options.seconds)
            print(
                "Trunkline", ours, f"CPU ratio {ours['cpu_us'] / theirs['cpu_us']:.3f}", flush=True
            )


if __name__ == "__main__":
    asyncio.run(main())
