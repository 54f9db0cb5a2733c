"""Runs the Compose file's services as processes, in a network namespace, and calls them.

The gateways are installed by their Dockerfile's own commands. The worker has the replay engines.
"""

import contextlib
import http.client
import json
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlencode

import pytest

from tests.deploy.containers import DOCKER, SECRETS, Container, Dockerfile, compose, output, tool
from tests.support import namespace, requirements, servers, speech, stores
from tests.support.namespace import LAN

WEBHOOK = '\n[webhooks.closed]\nurl = "http://127.0.0.1:9/"\nsecret_env = "WEBHOOK_SECRET"\n'
MORE_ENV = {
    "gateway": {"WEBHOOK_SECRET": "whsec_" + "c2VjcmV0" * 4},
    "worker": {
        "TRUNKLINE_VOICE_ENGINE": "replay",
        "TRUNKLINE_RECOGNIZER_ENGINE": "replay",
        "TRUNKLINE_WORKER_MAX_CALLS": "10",
    },
}
PYTHON, CAN_BUILD = "/usr/bin/python3", "import ensurepip, tomllib"
GATEWAYS = {"gateway-1": 8080, "gateway-2": 8090}


class Fleet:
    def __init__(self, folder, network, stack, installed):
        self.folder, self.network, self._stack, self._installed = folder, network, stack, installed
        self._services, self.containers, self._checks = compose(ADDRESS=LAN, **SECRETS), {}, {}

    def start(self, name):
        service, kind = self._services[name], name.partition("-")[0]
        built = service.get("build", {}).get("dockerfile")
        image = built and Dockerfile(Path(built).stem)
        container = Container(self.folder / name, image, self._installed.get(kind))
        for mount in service["volumes"]:
            if mount["type"] == "bind":
                file = container.put(Path(mount["source"]), mount["target"])
                text = file.read_text().replace("192.0.2.10", LAN).replace("198.51.100.0", LAN)
                text = text.replace("\nfallback =", "\nrecord = true\nfallback =")
                file.write_text(text + WEBHOOK * (kind == "gateway"))
        command = service["entrypoint"] or service["command"] or image.command
        if image:
            command = [*image.entrypoint, *command]
        if name == "kamailio":  # these two paths are in its config file, which is not rewritten
            for each in ("gateways", "carriers"):
                command += ["-A", f'{each.upper()}="/etc/kamailio/{each}.list"']
        if name == "prometheus":
            command = [shutil.copy(tool(name), container.home), *command]
        env = service.get("environment", {}) | MORE_ENV.get(kind, {})
        if name == "seaweedfs":
            shutil.copy(stores.program("weed"), container.folder)
            env["PATH"] = f"{container.folder}:/usr/bin:/bin"
            self._stack.callback(stores.remove_sockets, (18333, 18334, 18888, 19333))
        self.containers[name] = self._stack.enter_context(
            container.running(self.network, command, env)
        )
        if image or "healthcheck" in service:
            self._checks[name] = image.health_check if image else service["healthcheck"]["test"][1:]

    def start_postgres(self):
        """What its image's entrypoint does is done here."""
        service, folder = self._services["postgres"], self.folder / "postgres"
        user, password = (service["environment"][f"POSTGRES_{k}"] for k in ("USER", "PASSWORD"))
        folder.mkdir()
        data = stores.init_database(folder, user, password)
        postgres = [*stores.not_as_root(), stores.program(service["command"][0])]
        output([*postgres, "--single", "-D", data, "postgres"], input=f"CREATE DATABASE {user}\n")
        command = [*self.network.enter, *stores.AS_NOBODY, postgres[-1], *service["command"][1:]]
        running = servers.process(
            [*command, "-D", data, "-k", ""], folder / "log", stop=signal.SIGINT
        )
        self._stack.enter_context(running)
        check, *options = service["healthcheck"]["test"][1:]
        check = [*self.network.enter, stores.program(check), *options]
        servers.eventually(lambda: subprocess.run(check, capture_output=True).returncode == 0, 120)

    def healthy(self, name):
        return self.containers[name].execute(self._checks[name]).returncode == 0

    def wait_for(self, *names):
        def well(name):
            assert self.containers[name].process.poll() is None, f"{name} has ended"
            return self.healthy(name)

        servers.eventually(lambda: all(map(well, names)), 120)

    def get(self, port, path, token=None):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as api:
            api.sock = self.network.connect(port)
            api.request("GET", path, headers={"Authorization": f"Bearer {token}"} if token else {})
            reply = api.getresponse()
            return reply.status, reply.read()

    def query(self, expression):
        status, body = self.get(9090, "/api/v1/query?" + urlencode({"query": expression}))
        assert status == 200, (expression, body)
        return json.loads(body)["data"]["result"]


@pytest.fixture(scope="module")
def folder():
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.fixture(scope="module")
def installed(folder):
    if subprocess.run([requirements.debian_file(PYTHON, "python3"), "-c", CAN_BUILD]).returncode:
        requirements.missing("Debian's python3-venv, for Python 3.11 or later")
    tool("docker-compose")  # before the slow build, since most tests need it too
    gateway = Container(folder / "image", Dockerfile("gateway")).build()
    return {"gateway": gateway, "worker": gateway}  # the replay engines need nothing more


@pytest.fixture(scope="module")
def fleet(folder, installed):
    for name in ("redis-server", "kamailio"):
        requirements.program(name)
    with namespace.namespace() as network, contextlib.ExitStack() as stack:
        network.add_lan()
        fleet = Fleet(folder, network, stack, installed)
        fleet.start("seaweedfs")
        fleet.start_postgres()
        for wave in (["redis"], ["worker", "prometheus", *GATEWAYS], ["kamailio"]):
            for name in wave:
                fleet.start(name)
            fleet.wait_for(*(name for name in wave if name != "prometheus"))
        yield fleet


@pytest.fixture(scope="module")
def called(fleet):
    """One call to each gateway, through Kamailio."""
    for port in GATEWAYS.values():
        servers.eventually(lambda port=port: fleet.get(port, "/readyz")[0] == 200)
    call = [sys.executable, "-m", "trunkline", "call", f"sip:support@{LAN}:5060"]
    for _ in GATEWAYS:
        output(
            [*fleet.network.enter, *call, "--play", speech.prompt_file("auth-thankyou")],
            cwd=servers.ROOT,
        )


def test_the_gateway_image_has_the_gateways_packages_and_none_of_the_workers(installed):
    script = """
import importlib, importlib.util, pkgutil, trunkline
for found in pkgutil.walk_packages(trunkline.__path__, "trunkline."):
    if found.name.split(".")[1] in ("gateway", "agent", "media"):
        if found.name != "trunkline.gateway.fake_redis":  # a program that only `serve` runs
            importlib.import_module(found.name)
print(*(name for name in ("torch", "triton", "piper", "ctranslate2", "pip", "onnxruntime")
        if importlib.util.find_spec(name)))
"""
    assert (
        output([installed["gateway"] / "bin/python", "-I", "-B", "-c", script]) == "onnxruntime\n"
    )


def test_each_gateway_answers_a_call_and_keeps_it_in_the_stores(fleet, called):
    def ended():
        body = fleet.get(8080, "/v1/calls?state=ended", SECRETS["API_TOKEN"])[1]
        calls = json.loads(body)["calls"]
        return len({call["gateway"] for call in calls}) == len(GATEWAYS) and calls

    records = servers.eventually(ended)
    servers.eventually(lambda: not list(fleet.folder.glob("gateway-*/**/data/calls/*/*")), 120)
    for record in records:
        assert (record["trunk"], record["end_reason"]) == ("dispatcher", "caller_hangup")
        assert namespace.QUESTION in [turn["text"] for turn in record["turns"]]
        status, audio = fleet.get(8090, f"/v1/calls/{record['id']}/recording", SECRETS["API_TOKEN"])
        assert (status, audio[:4]) == (200, b"RIFF")


def test_the_bucket_needs_its_secret_and_answers_its_pods_probe(fleet, called):
    assert fleet.get(8333, "/recordings")[0] == 403
    assert fleet.get(8333, "/healthz")[0] == 200


def test_the_api_and_redis_need_their_secrets(fleet):
    assert fleet.get(8080, "/v1/calls")[0] == 401
    assert fleet.get(8080, "/v1/calls", SECRETS["API_TOKEN"])[0] == 200
    bare = fleet.containers["redis"].execute(["env", "-u", "REDISCLI_AUTH", "redis-cli", "ping"])
    assert "NOAUTH" in bare.stdout


def test_prometheus_has_data_for_every_query_of_the_dashboard(fleet, called):
    servers.eventually(lambda: [each["value"][1] for each in fleet.query("up")] == ["1"] * 3)
    panels = json.loads((DOCKER / "grafana/trunkline.json").read_text())["panels"]
    empty = [t["expr"].replace("$__rate_interval", "1m") for p in panels for t in p["targets"]]

    def all_answered():
        empty[:] = [expression for expression in empty if not fleet.query(expression)]
        return not empty

    with contextlib.suppress(AssertionError):
        servers.eventually(all_answered)
    assert all_answered(), empty


def test_told_to_stop_they_exit_cleanly_and_fail_their_health_checks(fleet, called):
    """This comes last."""
    for name in (*GATEWAYS, "worker"):
        container = fleet.containers[name]
        container.process.send_signal(signal.SIGTERM)
        assert container.process.wait(30) == 0
        assert not fleet.healthy(name)
        assert "Traceback" not in container.log.read_text()
