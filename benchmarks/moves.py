"""What callers get when their gateway is killed or stopped, measured at their own RTP sockets.

    python benchmarks/moves.py --calls 50

All the calls are on one gateway, in conversation with the replay engines, and a second is idle.
Each signal is tried behind the Kamailio that we ship, and with no proxy. It needs redis-server and
kamailio on PATH.
"""

import argparse
import asyncio
import contextlib
import os
import re
import shutil
import signal
import socket
import tempfile
import time
from asyncio.subprocess import DEVNULL, Process
from collections.abc import AsyncIterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import httpx
import numpy as np

from trunkline.common.network import Address
from trunkline.common.tasks import in_time
from trunkline.gateway.local_redis import local_redis
from trunkline.gateway.subprocesses import child, local_worker, own_command
from trunkline.media.audio.g711 import LAWS
from trunkline.media.rtp import ports, rtp_packet
from trunkline.sim.bench.load_generator import RtpCaller, generate_load
from trunkline.sim.bench.media_cost import QUESTION, script_of
from trunkline.sim.bench.scripted_caller import Script
from trunkline.sim.phones.dialler import dialler
from trunkline.sim.phones.timed_audio import AUDIBLE_RMS

ROOT = Path(__file__).parents[1]
CONFIG = ROOT / "config" / "loadtest.toml"
HOST = "127.0.0.1"
_TALK_S, _PROBES_S, _LIMIT_S = 8, 6, 60


class Arrival(NamedTuple):
    at_s: float  # by the kernel's stamp
    stream: int
    audible: bool


class Caller(RtpCaller):
    """Also notes each packet, of whichever gateway."""

    def __init__(self, sock: socket.socket, script: Script, seed: int) -> None:
        super().__init__(sock, script, seed)
        self.arrivals: list[Arrival] = []

    def receive(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                data, _, at_s = ports.receive(self._socket)
                packet, route = rtp_packet.parse(data), self._route
                if packet and route and self.scripted and packet.payload_type in route.audio_types:
                    power = np.square(LAWS[route.codec].decode(packet.payload), dtype=float).mean()
                    self.arrivals.append(Arrival(at_s, packet.ssrc, power > AUDIBLE_RMS**2))
                    self.scripted.hear(packet.payload, 0, at_s)

    def from_the_new_gateway(self) -> list[Arrival]:
        return [each for each in self.arrivals if each.stream != self.arrivals[0].stream]

    def goes_on(self) -> bool:
        """Whether the new gateway has answered something that was said to it."""
        if self.fault or not (self.scripted and (new := self.from_the_new_gateway())):
            return False
        return any(at_s > new[0].at_s and delay_s for at_s, delay_s in self.scripted.replies)

    def longest_gap_s(self, since_s: float) -> float:
        times = [each.at_s for each in self.arrivals if each.at_s > since_s - 0.1]
        return float(np.diff([since_s - 0.1, *times, *[time.time()] * (not times)]).max())

    def silence_s(self, since_s: float) -> float:
        """Until the agent's voice, which is later than the first packet."""
        voice = (each.at_s for each in self.from_the_new_gateway() if each.audible)
        return next(voice, time.time()) - since_s


def free_address() -> Address:
    with socket.create_server((HOST, 0)) as sock:
        return Address.of(sock.getsockname())


@contextlib.asynccontextmanager
async def gateway(
    folder: Path, sip: Address, redis_url: str, log: IO[str]
) -> AsyncIterator[tuple[Process, httpx.AsyncClient]]:
    keys: dict[str, object] = {"redis.url": redis_url, "sip.listen": sip, "data.dir": folder}
    keys["http.listen"] = f"{HOST}:0"
    async with own_command("gateway", CONFIG, keys, log) as process:
        assert process.stdout
        text = (await process.stdout.readuntil(b"/v1/calls\n")).decode()
        url = re.findall(r"(http://\S+)/v1/calls", text)[0]
        async with httpx.AsyncClient(base_url=url, timeout=60, trust_env=False) as api:
            while not (await api.get("/readyz")).is_success:
                await asyncio.sleep(0.2)
            yield process, api


@contextlib.asynccontextmanager
async def kamailio(folder: Path, gateways: list[Address], log: IO[str]) -> AsyncIterator[Address]:
    """Yields its address once its probes have found which gateways run."""
    sip, config = free_address(), ROOT / "docker" / "kamailio.cfg"
    command = ["kamailio", "-DD", "-E", "-f", str(config), "-w", str(folder), "-Y", str(folder)]
    command += ["-l", f"udp:{sip}", "-l", f"tcp:{sip}"]
    for name, rows in {"GATEWAYS": [f"sip:{g}" for g in gateways], "CARRIERS": [HOST]}.items():
        (folder / name).write_text("".join(f"1 {row}\n" for row in rows))
        command += ["-A", f'{name}="{folder / name}"']
    async with child(command, DEVNULL, {}, log) as process:
        try:
            await asyncio.sleep(_PROBES_S)
            yield sip
        finally:
            os.killpg(process.pid, signal.SIGKILL)  # its orderly exit can hang for a minute


def spread(seconds: list[float]) -> str:
    median, p95, most = np.percentile(seconds, [50, 95, 100])
    return f"{median:.2f} s at the median, {p95:.2f} s at p95, {most:.2f} s at most"


async def measure(
    calls: int, how: signal.Signals, proxied: bool, script: Script, folder: Path, log: IO[str]
) -> None:
    async with contextlib.AsyncExitStack() as stack:
        enter, places = stack.enter_async_context, [free_address(), free_address()]
        redis = await enter(local_redis())
        await enter(local_worker(CONFIG, {"redis.url": redis.url}, log))
        leaving, _ = await enter(gateway(folder / "one", places[0], redis.url, log))
        front = await enter(kamailio(folder, places, log)) if proxied else places[0]
        sip, callers = await enter(dialler(f"sip:100@{front}")), list[Caller]()

        def connect(lines: contextlib.ExitStack, number: int) -> Caller:
            sock, session = lines.enter_context(sip.rtp_socket()), sip.call()
            callers.append(caller := Caller(sock, script, number))
            session.listener = caller.signal
            lines.callback(session.hang_up)
            session.start(sock.getsockname()[1])
            return caller

        async with generate_load(calls, connect):
            _, api = await enter(gateway(folder / "two", places[1], redis.url, log))
            await asyncio.sleep(_TALK_S)
            began_s = time.time()
            leaving.send_signal(how)
            with contextlib.suppress(TimeoutError):
                await in_time(leaving.wait(), _LIMIT_S)
            exit_s = time.time() - began_s
            while time.time() < began_s + _LIMIT_S and not all(c.goes_on() for c in callers):
                await asyncio.sleep(1)
            records = (await api.get("/v1/calls", params={"limit": 500})).json()["calls"]
            print(f"{how.name}, {'behind Kamailio' if proxied else 'with no proxy'}")
            report(callers, records, began_s, exit_s if how == signal.SIGTERM else None)


def report(
    callers: list[Caller], records: list[dict[str, Any]], began_s: float, exit_s: float | None
) -> None:
    moved = sum(record["gateway_moves"] == 1 for record in records)
    sorry = sum(any("Sorry" in turn["text"] for turn in r["turns"]) for r in records)
    replies = [reply for c in callers if c.scripted for reply in c.scripted.replies]
    unanswered = sum(at_s > began_s and delay_s is None for at_s, delay_s in replies)
    print(f"  calls that go on: {sum(c.goes_on() for c in callers)} of {len(callers)}")
    print(f"  records: {len(records)}, of which {moved} have one move and {sorry} an apology")
    print(f"  longest gap in a call's RTP: {spread([c.longest_gap_s(began_s) for c in callers])}")
    if exit_s is None:
        print(f"  silence, to the agent's voice: {spread([c.silence_s(began_s) for c in callers])}")
    else:
        print(f"  turns with no reply: {unanswered}\n  time to exit: {exit_s:.1f} s")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=50, help="at most 500")
    parser.add_argument("--signal", choices=["SIGKILL", "SIGTERM"], help="only this one")
    parser.add_argument("--proxy", choices=["kamailio", "none"], help="only this way")
    options = parser.parse_args()
    if missing := [name for name in ("redis-server", "kamailio") if not shutil.which(name)]:
        raise SystemExit(f"It needs {' and '.join(missing)} on PATH.")
    script = await script_of(QUESTION)
    for name in [options.signal] if options.signal else ["SIGKILL", "SIGTERM"]:
        for proxy in [options.proxy] if options.proxy else ["kamailio", "none"]:
            with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("a+") as log:
                how, proxied = signal.Signals[name], proxy == "kamailio"
                try:
                    await measure(options.calls, how, proxied, script, Path(folder), log)
                finally:
                    log.seek(0)
                    if "Traceback" in (text := log.read()):
                        print(text[text.index("Traceback") :][:3000])


if __name__ == "__main__":
    asyncio.run(main())
