"""`trunkline bench media`: what calls cost a gateway that has one core, and how late it sends."""

import contextlib
import socket
import sys
from asyncio.subprocess import PIPE
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from trunkline.common.network import Address, listen
from trunkline.gateway.private_folder import private_folder
from trunkline.gateway.sip.sessions.session import Connected
from trunkline.gateway.subprocesses import child
from trunkline.media.audio.pcm import FRAME_S
from trunkline.media.control import Route
from trunkline.media.rtp import ports
from trunkline.sim.bench import bare, harness, load_generator
from trunkline.sim.bench.harness import Cores, GatewayUnderTest, Meter, Usage, usage_of
from trunkline.sim.bench.load_generator import Connect, LoadResult, RtpCaller, generate_load
from trunkline.sim.bench.scripted_caller import Script
from trunkline.sim.phones.dialler import dialler
from trunkline.sim.speech import own_speech

QUESTION = "Hello, can you tell me what your opening hours are?"
METHOD = {
    "calls": "G.711 over SIP on loopback; caller and agent speak in turn",
    "gateway": "all its processes on one core; the worker, Redis and the callers on the others",
    "late": "each packet's arrival against its timestamp, less the least of its call",
    "cpu_us": "for each call, every 20 ms",
    "bare_us": "the same for a Python loop that only receives and sends",
    "call_kb": "private memory above that after one call",
}
_BARE_S = 10
_LOOPBACK = Address("127.0.0.1", 0)


async def script_of(text: str) -> Script:
    async with own_speech(hears=False) as speech:
        return Script(await speech.say(text))


@dataclass
class MediaBench:
    """Measures a running gateway at each number of calls, beside a bare loop on the same core."""

    server: GatewayUnderTest
    connect: Connect
    script: Script
    cores: Cores
    idle_bytes: int = 0

    async def level(self, calls: int, seconds: float) -> tuple[dict[str, float], LoadResult]:
        meter = self.server.meter
        async with generate_load(calls, self.connect) as generator:
            with usage_of(meter) as usage:
                found = await generator.observe(seconds)
            call_bytes = (meter.memory_bytes - self.idle_bytes) / calls
        least = await self._bare(calls, min(seconds, _BARE_S))
        return {
            "calls": calls,
            "dropped": found.faults.total(),
            "lost_packets": found.lost_packets,
            "replies": len(found.delays_s) - found.unanswered,
            "unanswered": found.unanswered,
            "late_p99_ms": round(found.late_p99_s * 1000, 1),
            "late_most_ms": round(float(found.late_most_s) * 1000, 1),
            "core_%": round(usage.cpu * 100, 1),
            "cpu_us": round(usage.cpu / calls * FRAME_S * 1e6, 1),
            "bare_us": round(least.cpu / calls * FRAME_S * 1e6, 1),
            "call_kb": round(call_bytes / 1000),
            "stolen_%": round(usage.stolen * 100, 1),
        }, found

    async def _bare(self, calls: int, seconds: float) -> Usage:
        def connect(stack: contextlib.ExitStack, number: int) -> RtpCaller:
            sock = stack.enter_context(listen(_LOOPBACK, socket.SOCK_DGRAM, "RTP", ""))
            ports.stamp_arrivals(sock)
            route = Route("127.0.0.1", int(theirs[number]), "PCMU", 0, {0: "PCMU"}, (), True, True)
            (caller := RtpCaller(sock, self.script, number)).signal(Connected(route))
            return caller

        async with contextlib.AsyncExitStack() as stack:
            with self.cores.measured():
                command = [sys.executable, "-P", bare.__file__, str(calls)]
                process = await stack.enter_async_context(child(command, PIPE, {}))
            assert process.stdout
            theirs = (await process.stdout.readline()).split()
            generator = await stack.enter_async_context(generate_load(calls, connect, join_s=0))
            with usage_of(Meter(process.pid)) as usage:
                await generator.observe(seconds)
        return usage


@contextlib.asynccontextmanager
async def media_bench(config: Path | None) -> AsyncIterator[MediaBench]:
    script, cores = await script_of(QUESTION), Cores()
    with private_folder() as folder:
        (profile := folder / "loadtest.toml").write_text(harness.LOAD_TEST)
        gateway = harness.own_gateway(config or profile, cores)
        async with gateway as server, dialler(server.uri) as sip:
            bench = MediaBench(server, load_generator.over_sip(sip, script), script, cores)
            async with generate_load(
                1, bench.connect
            ) as generator:  # the first call loads what all share
                await generator.observe(5)
            bench.idle_bytes = server.meter.memory_bytes
            yield bench
