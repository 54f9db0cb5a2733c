"""Real TLS between the real commands, and a fleet's events over it."""

import asyncio
import signal
import socket
import ssl
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import httpx
import pytest
import trustme
from fastapi import FastAPI
from fastapi.responses import StreamingResponse

import trunkline
from tests.fleet.parts import AGENT, Parts, linked
from tests.reloading.parts import following, logged, reload, write
from tests.support import servers
from tests.support.servers import eventually, eventually_async
from trunkline.common.http import serve_http
from trunkline.sim.phones import gateway_api
from trunkline.sim.phones.dialler import CallFailedError
from trunkline.sim.phones.sip_phone import dial

pytestmark = pytest.mark.realtime

CA = trustme.CA()
KEYS = 'tls_certificate = "server.pem"\ntls_ca = "ca.pem"\n'
CONFIG = f'{AGENT}[http]\ntoken_env = "API"\n{KEYS}[worker]\n{KEYS}'
TOKEN = {"Authorization": "Bearer open-sesame"}
TRUSTING = ssl.create_default_context(cadata=CA.cert_pem.bytes().decode())
CLIENT = {"headers": TOKEN, "verify": TRUSTING}


def issue(folder, name="127.0.0.1", file="server.pem", ca=CA, **options):
    CA.cert_pem.write_to_path(folder / "ca.pem")
    issued = ca.issue_cert(name, **options)
    issued.private_key_and_cert_chain_pem.write_to_path(folder / file)
    return ssl.PEM_cert_to_DER_cert(issued.cert_chain_pems[0].bytes().decode())


def shown_at(url):
    address = httpx.URL(url)
    return ssl.PEM_cert_to_DER_cert(ssl.get_server_certificate((address.host, address.port)))


def with_tls(gateway):
    gateway.get = lambda path, **query: httpx.get(
        gateway.http + path, params=query, timeout=60, trust_env=False, **CLIENT
    )
    return gateway


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    issue(folder := tmp_path_factory.mktemp("tls"))
    with Parts(folder, CONFIG, API="open-sesame") as parts:
        parts.sound = parts.worker()
        parts.one, parts.two = with_tls(parts.gateway("one")), with_tls(parts.gateway("two"))
        linked(parts.one, 1)
        yield parts


async def test_a_call_over_wss_is_streamed_by_and_found_through_another_gateway(fleet):
    assert fleet.one.http.startswith("https://") and fleet.sound.url.startswith("wss://")
    assert httpx.get(f"{fleet.two.http}/v1/events", verify=TRUSTING).status_code == 401
    with following(fleet.one.http, **CLIENT) as near, following(fleet.two.http, **CLIENT) as far:
        async with dial(fleet.one.uri) as phone:
            assert await phone.next_reply(quiet_s=0.3)
        await eventually_async(
            lambda: all(s and s[-1]["type"] == "call.ended" for s in (near, far))
        )
    assert [each["type"] for each in far] == ["call.started", "call.turn", "call.ended"]
    assert near == far
    await eventually_async(lambda: not fleet.redis.zcard("trunkline:v1:calls"))
    await eventually_async(lambda: fleet.two.calls())  # which only the other's disk has
    await eventually_async(lambda: fleet.redis.pubsub_channels() == [])


def test_a_renewed_certificate_is_taken_and_an_expired_one_is_not(fleet):
    renewed = issue(fleet.folder, key_type=trustme.KeyType.RSA)
    reload(fleet.one, **CLIENT)
    fleet.sound.send_signal(signal.SIGHUP)
    assert shown_at(fleet.one.http) == renewed != shown_at(fleet.two.http)
    eventually(lambda: shown_at(fleet.sound.url) == renewed)
    issue(fleet.folder, not_after=datetime.now(UTC) - timedelta(days=1))
    try:
        assert "expired on" in reload(fleet.one, 422, **CLIENT)["detail"]
        fleet.sound.send_signal(signal.SIGHUP)
        eventually(lambda: "expired on" in (fleet.folder / "worker/worker.log").read_text())
        assert shown_at(fleet.one.http) == shown_at(fleet.sound.url) == renewed
    finally:
        issue(fleet.folder)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"name": "elsewhere.test"}, "mismatch"), ({"ca": trustme.CA()}, "local issuer")],
)
def test_a_worker_with_the_wrong_certificate_is_not_used_and_the_api_says_why(
    fleet, options, cause
):
    def problems():
        return [w["problem"] or "" for w in fleet.one.get("/v1/workers").json()["workers"]]

    issue(fleet.folder, file="wrong.pem", **options)
    env = {"TRUNKLINE_WORKER_TLS_CERTIFICATE": "wrong.pem"}
    arguments = "--config", fleet.config, "--redis", fleet.url
    with servers.worker(fleet.folder / "wrong", *arguments, env=env):
        eventually(lambda: any(cause in each and "tls_ca" in each for each in problems()))
        assert [each["url"] for each in linked(fleet.one, 1)] == [fleet.sound.url]


async def test_the_client_and_the_commands_take_a_private_authority(fleet, monkeypatch):
    order, ca = {"gateway": fleet.one.http, "token": "open-sesame"}, fleet.folder / "ca.pem"
    with pytest.raises(trunkline.DialError, match=r"is refused: .* tls_ca"):
        await trunkline.dial("100", **order)
    with pytest.raises(trunkline.DialError, match="no trunk has a host"):
        await trunkline.dial("100", tls_ca=ca, **order)
    with pytest.raises(CallFailedError, match="TRUNKLINE_HTTP_TLS_CA"):
        await gateway_api.ask(f"{fleet.one.http}/healthz")
    monkeypatch.setenv("TRUNKLINE_HTTP_TLS_CA", str(ca))
    assert (await gateway_api.ask(f"{fleet.one.http}/healthz")).is_success


def test_the_doctor_reaches_a_worker_and_the_images_health_check_passes(fleet):
    options = "--check", "--config", fleet.config, "--worker", fleet.sound.url
    assert servers.run("doctor", *options, env=fleet.env).returncode == 0
    for url in (fleet.one.http, fleet.sound.url):
        command = [sys.executable, servers.ROOT / "docker/healthcheck.py", "AT"]
        subprocess.run(command, env={"AT": httpx.URL(url).netloc.decode()}, check=True)


async def test_serve_has_tls_to_its_own_worker_and_ends_its_streams_when_it_stops(tmp_path):
    issue(tmp_path)
    issue(tmp_path, "worker.test", "own.pem", trustme.CA())
    sip = '[sip]\ntls_port = 0\ntls_certificate = "server.pem"\n'
    text = CONFIG.replace(f"[worker]\n{KEYS}", '[worker]\ntls_certificate = "own.pem"\n') + sip
    write(config := tmp_path / "app.toml", text)
    with servers.gateway(tmp_path, "--config", config, env={"API": "open-sesame"}) as gateway:
        url = linked(with_tls(gateway), 1)[0]["url"]
        sip_tls = servers.printed(gateway.process, gateway.log, r"over TLS is on (\S+)")[1]
        renewed, own = issue(tmp_path), issue(tmp_path, "worker.test", "own.pem", trustme.CA())
        gateway.process.send_signal(signal.SIGHUP)
        logged(gateway, "The worker has read its certificate again")
        assert [shown_at(u) for u in (url, gateway.http, f"//{sip_tls}")] == [own, renewed, renewed]
        with following(gateway.http, **CLIENT) as streamed:
            async with dial(gateway.uri) as phone:
                assert await phone.next_reply(quiet_s=0.3)
                gateway.process.send_signal(signal.SIGINT)
                await eventually_async(lambda: None in streamed)
        assert streamed[-2]["data"]["call"]["end_reason"] == "shutdown"
        assert await asyncio.to_thread(gateway.process.wait, 60) == 0


async def test_a_reader_that_has_stalled_does_not_hold_up_the_end(caplog):
    app, began, ended = FastAPI(), asyncio.Event(), asyncio.Event()

    async def endless():
        try:
            while True:
                began.set()
                yield bytes(2**20)
                await asyncio.sleep(0)
        finally:
            ended.set()

    app.get("/")(lambda: StreamingResponse(endless()))
    with socket.create_server(("127.0.0.1", 0)) as sock, socket.socket() as reader:
        async with serve_http(app, sock):
            reader.connect(sock.getsockname())
            reader.sendall(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
            await began.wait()
        await eventually_async(ended.is_set)
