"""Runs the real commands as processes, on free loopback ports."""

import asyncio
import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx

from tests.support import requirements

ROOT = Path(__file__).parents[2]
LOADTEST = str(ROOT / "config" / "loadtest.toml")
REAL_MODELS = {
    "TRUNKLINE_WORKER_MAX_CALLS": "8",  # however busy the machine is at its start
    "TRUNKLINE_VOICE_SEED": "0",  # or now and then a word is slurred, and misheard
}
TRUNKLINE = [sys.executable, "-m", "trunkline"]


def free_port(kind=socket.SOCK_STREAM):
    with socket.socket(socket.AF_INET, kind) as sock:
        sock.bind(("127.0.0.1", 0))
        return sock.getsockname()[1]


def free_sip_port():
    """Free for both UDP and TCP."""
    while True:
        with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as sock:
            sock.bind(("127.0.0.1", port := free_port()))
            return port


def eventually(check, limit_s=30):
    """Returns the first true value of `check()`."""
    deadline = time.monotonic() + limit_s
    while not (value := check()):
        assert time.monotonic() < deadline, f"still not true after {limit_s} s"
        time.sleep(0.05)
    return value


async def eventually_async(check, limit_s=30):
    return await asyncio.to_thread(eventually, check, limit_s)


def run(*arguments, env=None, before=(), **options):
    return subprocess.run(
        [*before, *TRUNKLINE, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        timeout=300,
        **options,
    )


@contextlib.contextmanager
def process(command, log, env=None, stop=signal.SIGTERM, **options):
    requirements.not_quick("a process of its own")
    with log.open("w") as file:
        child = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=subprocess.STDOUT,
            env=os.environ | (env or {}),
            **options,
        )
    try:
        yield child
    finally:
        child.send_signal(stop)
        try:
            child.wait(30)
        finally:
            child.kill()
            print(f"--- {log.name}\n{log.read_text(errors='replace')[-4000:]}")


def printed(child, log, pattern):
    def look():
        found = re.search(pattern, log.read_text(errors="replace"), re.S)
        assert found or child.poll() is None, "the process has ended"
        return found

    return eventually(look, 500)  # a first start downloads the models


def replay_config(folder, trunks=None, **sip):
    """Writes a config with engines that cost nothing, these trunks, and these `[sip]` keys."""
    tables = {"voice": {"engine": "replay"}, "recognizer": {"engine": "replay"}, "sip": sip}
    tables |= {"agents.brief": {"greeting": "Hello."}}
    tables |= {f"trunks.{name}": keys for name, keys in (trunks or {}).items()}
    lines = []
    for table, keys in tables.items():
        lines += [f"[{table}]", *(f"{k} = {json.dumps(v, default=str)}" for k, v in keys.items())]
    (file := folder / "replay.toml").write_text("\n".join(lines))
    return file


def ended(call):
    return call["state"] == "ended"


def has_rung(call):
    return any(step["message"].startswith("SIP/2.0 180") for step in call["sip"])


def has_turns(call):
    """Which takes some RTP."""
    return bool(call["turns"])


class Gateway:
    def __init__(self, child, log, data):
        self.process, self.log, self.data = child, log, data
        self.uri, host, port, self.http = printed(
            child, log, r"Dial (sip:\S+@(\S+):(\d+)) .*(https?://\S+)/v1/calls\n"
        ).groups()
        self.sip = (host.strip("[]"), int(port))

    def get(self, path, **query):
        return httpx.get(self.http + path, params=query, timeout=60, trust_env=False)

    def calls(self):
        return self.get("/v1/calls", limit=500).json()["calls"]

    def dial(self, to, **order):
        response = httpx.post(
            f"{self.http}/v1/calls", json={"to": to, **order}, timeout=120, trust_env=False
        )
        assert response.status_code == 201, response.text
        return response.json()

    def hang_up(self, call):
        response = httpx.delete(f"{self.http}/v1/calls/{call['id']}", timeout=60, trust_env=False)
        assert response.status_code == 200, response.text
        return response.json()

    def call_when(self, call, check):
        """The call's record, once `check` is true of it."""

        def look():
            record = self.get(f"/v1/calls/{call['id']}").json()
            return check(record) and record

        return eventually(look, 60)

    def trunks(self):
        return {trunk["name"]: trunk for trunk in self.get("/v1/trunks").json()["trunks"]}

    def finished_call(self):
        """The newest call, once it has ended."""
        return eventually(lambda: [c for c in self.calls()[:1] if ended(c)])[0]


@contextlib.contextmanager
def gateway(folder, *arguments, command="serve", program=TRUNKLINE, env=None, tracebacks=False):
    folder.mkdir(exist_ok=True)
    log, data = folder / f"{command}.log", folder / "data"
    ports = ["--sip", "127.0.0.1:0", "--http", "127.0.0.1:0", "--data", data]
    with process(
        [*program, command, *ports, *arguments], log, env, signal.SIGINT, cwd=folder
    ) as child:
        yield Gateway(child, log, data)
    assert tracebacks or "Traceback" not in log.read_text()


@contextlib.contextmanager
def worker(folder, *arguments, env=None):
    folder.mkdir(exist_ok=True)
    log = folder / "worker.log"
    with process(
        [*TRUNKLINE, "worker", "--http", "127.0.0.1:0", *arguments], log, env, signal.SIGINT
    ) as child:
        child.url = printed(child, log, r"ready at (\S+)\n")[1]
        yield child
    assert "Traceback" not in log.read_text()


@contextlib.contextmanager
def redis_server(folder, port=None):
    port, log = port or free_port(), folder / "redis.log"
    command = [requirements.program("redis-server"), "--bind", "127.0.0.1", "--port", port]
    command += ["--save", ""]
    with process(command, log, cwd=folder) as child:
        printed(child, log, "Ready to accept")
        yield f"redis://127.0.0.1:{port}"
