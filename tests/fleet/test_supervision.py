"""`trunkline serve` looks after the processes that it starts, and keeps other users from them."""

import contextlib
import os
import socket
from pathlib import Path

import httpx
import psutil
import pytest

from tests.fleet.parts import AGENT, ENGINES, SECRET, Parts, Receiver, linked
from tests.support import requirements, servers
from tests.support.servers import eventually, eventually_async
from trunkline.gateway.local_redis import local_redis
from trunkline.gateway.workers.worker_link import WorkerLostError, link_to
from trunkline.sim.phones.sip_phone import dial


def serve(folder, more="", **env):
    (config := folder / "app.toml").write_text(ENGINES + AGENT + more)
    return servers.gateway(folder, "--config", config, env=env)


def child(gateway, *words):
    """The child process with one of these words in its command."""

    def look():
        for each in psutil.Process(gateway.process.pid).children():
            with contextlib.suppress(psutil.NoSuchProcess):
                if any(word in " ".join(each.cmdline()) for word in words):
                    return each
        return None

    return eventually(look)


def alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def health(gateway):
    reply = gateway.get("/healthz")
    return reply.status_code, reply.json()["status"], reply.json().get("down")


def until_health(gateway, *wanted):
    eventually(lambda: health(gateway) == wanted)


async def test_a_killed_redis_is_replaced_and_webhooks_and_worker_restarts_go_on(tmp_path):
    broken, program = tmp_path / "broken", tmp_path / "redis-server"
    real = requirements.program("redis-server")
    program.write_text(f'#!/bin/sh\n[ -e {broken} ] && echo No luck && exit 1\nexec {real} "$@"\n')
    program.chmod(0o755)
    with (
        Receiver() as receiver,
        serve(tmp_path, receiver.table, HOOK=SECRET, PATH=str(tmp_path)) as gateway,
    ):
        broken.touch()
        child(gateway, "redis-server").kill()
        until_health(gateway, 503, "failing", ["redis"])
        async with dial(gateway.uri) as phone:
            assert await phone.next_reply(quiet_s=0.1)
        assert "No luck" in gateway.log.read_text()
        broken.unlink()
        await eventually_async(lambda: receiver.of("call.ended"))
        until_health(gateway, 200, "ok", [])

        (first,) = linked(gateway, 1)
        child(gateway, "trunkline worker").kill()
        eventually(lambda: linked(gateway, 1)[0]["id"] != first["id"])


def test_a_worker_that_cannot_start_again_fails_healthz_until_it_can(tmp_path):
    with serve(tmp_path, PYTHONPATH=f"{tmp_path}:{servers.ROOT}") as gateway:
        (fault := tmp_path / "sitecustomize.py").write_text("import os; os._exit(1)")
        child(gateway, "trunkline worker").kill()
        until_health(gateway, 503, "failing", ["worker"])
        fault.unlink()
        until_health(gateway, 200, "ok", [])
        child(gateway, "trunkline.media.process").kill()
        until_health(gateway, 503, "failing", ["media"])
        until_health(gateway, 200, "ok", [])


def test_a_fleets_redis_that_is_away_does_not_fail_a_liveness_probe(tmp_path):
    with Parts(tmp_path) as parts:
        gateway = parts.gateway()
        assert health(gateway) == (200, "degraded", ["worker"])
        psutil.Process(parts.redis.info()["process_id"]).kill()
        until_health(gateway, 200, "degraded", ["redis", "worker"])


async def test_without_redis_server_no_child_is_open_to_others_or_outlasts_a_kill(tmp_path):
    with serve(tmp_path, PATH="") as gateway:
        url, parent = httpx.URL(linked(gateway, 1)[0]["url"]), psutil.Process(gateway.process.pid)
        family = [parent, *parent.children()]
        sockets = [each for process in family for each in process.net_connections("tcp")]
        ports = {each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN}
        assert ports == {gateway.sip[1], httpx.URL(gateway.http).port, url.port}

        with pytest.raises(WorkerLostError, match="refuses us"):
            async with link_to(str(url)):
                pass
        speech = url.copy_with(scheme="http", path="/v1/audio/speech")
        assert httpx.post(speech, json={"input": "Hi."}, trust_env=False).status_code == 401
        token = child(gateway, "trunkline worker").environ()["TRUNKLINE_PRIVATE_TOKEN"]
        assert not any(token in " ".join(process.cmdline()) for process in family)
        assert "not a setting" not in gateway.log.read_text()

        folder = Path(child(gateway, "fake_redis").cmdline()[-1]).parent
        gateway.process.kill()
        eventually(lambda: not any(map(alive, family)))
    async with local_redis():
        assert not folder.exists()


def test_without_a_token_another_user_can_get_only_probes_and_tickets(tmp_path):
    def status_for_nobody(method, path):
        os.seteuid(65534)
        try:
            sock = socket.socket()
        finally:
            os.seteuid(0)
        with sock:
            sock.connect(("127.0.0.1", httpx.URL(gateway.http).port))
            sock.sendall(f"{method} {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            return int(sock.recv(100).split()[1])

    if os.geteuid():
        requirements.missing("root, to connect as another user")
    with serve(tmp_path, '[audiosocket]\nlisten = "127.0.0.1:0"\n') as gateway:
        assert gateway.get("/v1/calls").status_code == 200
        for path in ("/v1/calls", "/v1/workers", "/v1/webrtc/config"):
            assert status_for_nobody("GET", path) == 403
        assert status_for_nobody("GET", "/healthz") == 200
        assert status_for_nobody("POST", "/v1/audiosocket/tickets") == 201
