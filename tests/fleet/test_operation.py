"""One gateway in an operator's hands: its disk, its signals, its logs and its Redis."""

import asyncio
import json
import signal
import subprocess
from datetime import UTC, datetime, timedelta

import psutil
import trustme

from tests.fleet.parts import AGENT, ENGINES, Parts, linked, metric
from tests.support import requirements, servers
from tests.support.servers import eventually, eventually_async
from trunkline.media.audio import wav
from trunkline.sim.phones.sip_phone import dial

LEAKY = """
import logging, os
from trunkline import Agent, Call

agent = Agent()

@agent.on_start
async def start(call: Call) -> None:
    logging.getLogger("shop").warning("Using %s", os.environ["TRUNKLINE_REDIS_URL"])
    raise ValueError(os.environ["SHARED"])
"""


def serve(folder, more="", **options):
    (config := folder / "app.toml").write_text(ENGINES + AGENT + "record = true\n" + more)
    return servers.gateway(folder, "--config", config, **options)


async def converse(phone):
    assert await phone.next_reply(quiet_s=0.3)
    await phone.press("1#")
    assert await phone.next_reply(quiet_s=0.3)


def last_alive(gateway):
    return datetime.fromisoformat(next(gateway.data.glob("live/*/alive")).read_text())


async def test_a_killed_serve_finishes_a_call_whose_phone_has_gone_meanwhile(tmp_path):
    with serve(tmp_path) as gateway:
        async with dial(gateway.uri) as phone:
            await converse(phone)
            (call,) = gateway.calls()
            await eventually_async(
                lambda: any("open" in f.read_text() for f in gateway.data.glob("live/*/*.json"))
            )
            await eventually_async(lambda: list(gateway.data.glob("live/*/alive")))
            spoken_at = datetime.now(UTC)
            await eventually_async(lambda: last_alive(gateway) > spoken_at + timedelta(seconds=3))
            gateway.process.kill()
    with serve(tmp_path) as gateway:
        record = gateway.finished_call()  # once its phone has not taken the re-INVITE
        assert datetime.fromisoformat(record["ended_at"]) > spoken_at + timedelta(seconds=3)
        assert (record["end_reason"], record["turns"]) == ("gateway_lost", call["turns"])
        (file := tmp_path / "got.wav").write_bytes(
            gateway.get(f"/v1/calls/{call['id']}/recording").content
        )
        assert len(wav.read(file, 8000)) > 8000 * (record["turns"][-1]["end_s"] - 0.5)
    assert [path.name for path in gateway.data.glob("live/*/*")] == ["reserve"]


async def test_a_drain_ends_the_calls_that_outlast_its_limit_and_old_records_go(tmp_path):
    with serve(tmp_path, "[fleet]\ndrain_s = 5\n") as gateway:
        async with dial(gateway.uri) as phone:
            gateway.process.send_signal(signal.SIGTERM)
            await converse(phone)
            await eventually_async(lambda: phone.ended)
        assert await asyncio.to_thread(gateway.process.wait, 30) == 0
    (file,) = gateway.data.glob("calls/*/*.json")
    assert json.loads(file.read_text())["end_reason"] == "shutdown"
    assert file.with_suffix(".wav").exists()
    with serve(tmp_path, "[data]\nkeep_days = 0.00001\n") as gateway:
        eventually(lambda: not list(gateway.data.glob("calls/*/*")))
        assert gateway.calls() == []


async def test_a_full_disk_ends_no_call_and_its_record_is_saved_when_there_is_room(tmp_path):
    requirements.namespaces()
    (data := tmp_path / "data").mkdir()
    mount = f'mount -t tmpfs -o size=1m none {data} && exec "$@"'
    program = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    with serve(tmp_path, program=[*program, *servers.TRUNKLINE]) as gateway:
        filler = f"/proc/{gateway.process.pid}/root{data}/filler"
        async with dial(gateway.uri) as phone:
            assert subprocess.run(["cp", "/dev/zero", filler], capture_output=True).returncode
            await converse(phone)
        record = gateway.finished_call()
        assert (record["end_reason"], len(record["turns"])) == ("caller_hangup", 3)
        eventually(lambda: metric(gateway, "trunkline_unsaved_records"))
        async with dial(gateway.uri) as phone:
            await converse(phone)
        subprocess.run(["rm", filler], check=True)
        eventually(
            lambda: gateway.finished_call() and not metric(gateway, "trunkline_unsaved_records")
        )
        assert gateway.calls()[1] == record


async def test_metrics_follow_a_call(tmp_path):
    with serve(tmp_path, "[worker]\nmax_calls = 5\n") as gateway:
        async with dial(gateway.uri) as phone:
            assert metric(gateway, "trunkline_calls_live", line="sip") == 1
            assert metric(gateway, "trunkline_worker_headroom_calls") == 4
            await converse(phone)
        reply = gateway.finished_call()["turns"][-1]
        eventually(lambda: metric(gateway, "trunkline_calls_ended_total", reason="caller_hangup"))
        delays = {"total": reply["delay_s"], "voice": reply["delay"]["voice_s"]}
        for stage, seconds in delays.items():
            assert metric(gateway, "trunkline_reply_delay_seconds_sum", stage=stage) == seconds
        assert metric(gateway, "trunkline_answer_delay_seconds_sum") == reply["answer_delay_s"]

        def very_late():
            name = "trunkline_clock_lateness_seconds_bucket"
            return metric(gateway, name, le="+Inf") - metric(gateway, name, le="0.25")

        children, before = psutil.Process(gateway.process.pid).children(), very_late()
        media = next(each for each in children if "trunkline.media.process" in each.cmdline())
        media.suspend()
        await asyncio.sleep(0.4)
        media.resume()
        eventually(lambda: very_late() > before)


async def test_with_redis_over_tls_json_logs_have_the_call_id_and_no_secret(tmp_path):
    authority, port, password = trustme.CA(), servers.free_port(), "p@ss word"
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        pem := tmp_path / "redis.pem"
    )
    command = [requirements.program("redis-server"), "--bind", "127.0.0.1", "--port", 0]
    command += ["--tls-port", port, "--save", ""]
    command += ["--tls-cert-file", pem, "--tls-key-file", pem, "--tls-auth-clients", "no"]
    url = f"rediss://:p%40ss%20word@127.0.0.1:{port}"
    env = {"TRUNKLINE_REDIS_URL": (trusted := f"{url}?ssl_ca_certs={ca}")}
    env |= {"TRUNKLINE_WORKER_TOKEN_ENV": "SHARED", "SHARED": "a long shared token"}
    (tmp_path / "shop.py").write_text(LEAKY)
    config = AGENT + 'python = "shop.py:agent"\n[log]\nformat = "json"\n'
    with servers.process([*command, "--requirepass", password], log := tmp_path / "log") as redis:
        servers.printed(redis, log, "Ready to accept")
        with Parts(tmp_path, config, trusted, **env) as parts:
            for bad, words in ((url, "certificate"), (trusted.replace("word", "x"), "password")):
                said = servers.run("worker", "--config", parts.config, "--redis", bad).stderr
                assert words in said and "p%40ss" not in said
            parts.worker()
            linked(gateway := parts.gateway(), 1)
            async with dial(gateway.uri) as phone:
                await converse(phone)
            record, text = gateway.finished_call(), gateway.log.read_text()
            gateway.log.write_text("")  # the hook's traceback is meant
    lines = [json.loads(line) for line in text.splitlines() if line.startswith("{")]
    assert sum(line.get("call_id") == record["id"] for line in lines) >= 3
    assert text.count("[secret]") >= 2 and "p%40ss" not in text and env["SHARED"] not in text
