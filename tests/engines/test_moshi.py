"""Phone calls to a real moshi.server."""

import asyncio
import contextlib
import json
import os
import signal
import sys
from pathlib import Path

import pytest

from tests.support import servers
from tests.support.duplex import PEERS, config
from trunkline.sim.phones.dialler import CallFailedError
from trunkline.sim.phones.sip_phone import dial

pytestmark = pytest.mark.realtime


@contextlib.contextmanager
def moshi(folder):
    port, log = servers.free_port(), folder / "moshi.log"
    (folder / "step_s").write_text("0")
    env = {"PYTHONPATH": str(PEERS), "NO_TORCH_COMPILE": "1", "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, "-uP", Path(__file__).with_name("moshi_server.py"), folder, port]
    with servers.process(command, log, env, signal.SIGKILL) as child:
        servers.printed(child, log, "Running on")
        child.url, child.folder = f"ws://127.0.0.1:{port}/api/chat", folder
        yield child


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with moshi(tmp_path_factory.mktemp("moshi")) as server:
        yield server


def step_in(server, seconds):
    (draft := server.folder / "draft").write_text(str(seconds))
    draft.replace(server.folder / "step_s")


async def test_each_server_takes_one_caller_and_one_that_hangs_ends_only_its_call(server, tmp_path):
    step_in(server, 0)
    with (
        moshi(tmp_path) as other,
        servers.gateway(
            tmp_path, "--config", config(tmp_path, "moshi", server.url, other.url)
        ) as g,
    ):
        async with dial(g.uri) as one, dial(g.uri) as two:
            with pytest.raises(CallFailedError, match="503"):
                async with dial(g.uri):
                    pass
            await servers.eventually_async(lambda: all(call["turns"] for call in g.calls()))
            assert await one.next_reply(most_s=0.5) and await two.next_reply(most_s=0.5)
            os.kill(other.pid, signal.SIGSTOP)
            await servers.eventually_async(lambda: two.ended)
            assert not one.ended
        servers.eventually(lambda: all(map(servers.ended, g.calls())))
        hung, whole = g.calls()
        assert (hung["end_reason"], whole["end_reason"]) == ("model_failed", "caller_hangup")
        assert "has not answered" in hung["end_detail"]
        assert hung["turns"][-1]["text"].startswith("Sorry, we have a technical problem")
        pieces = [
            line.split("'")[1]
            for line in (server.folder / "moshi.log").open()
            if "text token" in line
        ]
        said = "".join(turn["text"] for turn in whole["turns"]).replace(" ", "")
        assert len(said) > 20 and said in "".join(pieces).replace(" ", "")
        async with dial(g.uri) as phone:  # the server is free again
            assert await phone.next_reply(most_s=0.5)


def test_at_90_ms_a_step_the_backlog_is_dropped_and_the_delay_does_not_grow(server, tmp_path):
    step_in(server, 0.09)
    file, results = config(tmp_path, "moshi", server.url), tmp_path / "results.json"
    done = servers.run("bench", "voice", "--config", file, "--seconds", 20, "--json", results)
    assert done.returncode == 0, done.stderr
    (row,) = json.loads(results.read_text())["levels"]
    print(row)
    assert row["dropped_%"] > 7  # of 11%, once the window is full
    assert row["behind_late_ms"] < min(row["behind_early_ms"] + 160, 700)  # or it would be 2 s


async def test_a_slow_calls_record_and_log_say_what_was_dropped(server, tmp_path):
    step_in(server, 0.09)
    with servers.gateway(tmp_path, "--config", config(tmp_path, "moshi", server.url)) as gateway:
        async with dial(gateway.uri):
            await servers.eventually_async(lambda: "the model is behind" in gateway.log.read_text())
            await asyncio.sleep(1)
        assert gateway.finished_call()["dropped_s"] >= 0.08


def test_the_doctor_finds_a_slow_model_and_wrong_words(server, tmp_path):
    step_in(server, 0.1)
    done = servers.run("doctor", "--config", config(tmp_path, "moshi", server.url))
    report = done.stdout.partition("duplex: moshi")[2]
    assert "FAIL  speed     It is slower than real time" in report and "FAIL  words" in report
