"""Supervision, of a stand-in that has vLLM's arguments and, like it, a child process."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support import servers
from trunkline.inference.voices.orpheus.remote_talkers.vllm_server import VllmServer

pytestmark = pytest.mark.realtime

STAND_IN = """
import http.server, json, os, pathlib, subprocess, sys

folder, options = pathlib.Path(sys.argv[1]), dict(zip(sys.argv[2::2], sys.argv[3::2]))
if (folder / "fail once").exists():
    (folder / "fail once").unlink()
    sys.exit(3)
child = subprocess.Popen(["sh", "-c", "trap '' TERM; exec sleep 600"])
state = {"data": [{"id": options["--model"]}], "pids": [os.getpid(), child.pid]}
state |= {name: value for name, value in os.environ.items() if name.startswith("VLLM_")}

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(state).encode())

http.server.HTTPServer((options["--host"], int(options["--port"])), Handler).serve_forever()
"""
OWNER = """
import sys, time
from trunkline.inference.voices.orpheus.remote_talkers.vllm_server import VllmServer

print("at", VllmServer(sys.argv[1:], "talker", None).endpoint.url, flush=True)
time.sleep(600)
"""


@pytest.fixture
def command(tmp_path):
    return [sys.executable, "-c", STAND_IN, str(tmp_path)]


def state(url):
    with contextlib.suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False).json()


def gone(pids):
    states = subprocess.run(["ps", "-o", "stat=", *map(str, pids)], capture_output=True).stdout
    return all(state.startswith(b"Z") for state in states.split())


def test_it_is_private_and_closing_ends_all_its_processes(command):
    with contextlib.closing(VllmServer(command, "talker", None)) as server:
        seen = state(server.endpoint.url)
        assert server.endpoint.url.host == seen["VLLM_HOST_IP"] == "127.0.0.1"
        assert seen["VLLM_NO_USAGE_STATS"] == "1"
        assert server.endpoint.headers == {"Authorization": f"Bearer {seen['VLLM_API_KEY']}"}
        assert not gone(seen["pids"])
    servers.eventually(lambda: gone(seen["pids"]))


def test_it_is_restarted_until_it_stays_up(command, caplog):
    with contextlib.closing(VllmServer(command, "talker", None)) as server:
        first = state(server.endpoint.url)["pids"]
        Path(command[-1], "fail once").touch()
        os.kill(first[0], signal.SIGKILL)
        servers.eventually(lambda: gone(first))
        assert servers.eventually(lambda: state(server.endpoint.url))["pids"] != first
    assert "status -9" in caplog.text and "status 3" in caplog.text


def test_it_does_not_outlive_a_killed_worker(command, tmp_path):
    log = tmp_path / "owner.log"
    with servers.process([sys.executable, "-c", OWNER, *command], log) as owner:
        pids = state(servers.printed(owner, log, r"at (http\S+)\n")[1])["pids"]
        owner.kill()
        servers.eventually(lambda: gone(pids))
