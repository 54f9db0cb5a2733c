"""Gateways and workers on the replay engines, around a real Redis."""

import contextlib
import http.server
import json
import socket
import threading
import uuid

import httpx
import redis
from prometheus_client.parser import text_string_to_metric_families
from standardwebhooks import Webhook

from tests.support import servers

ENGINES = '[voice]\nengine = "replay"\n[recognizer]\nengine = "replay"\n'
AGENT = '[agents.desk]\nsilence_s = 0\ngreeting = "Hello there."\nfallback = "We are open."\n'
SECRET = "whsec_" + "c2lnbmluZyBrZXkgZm9yIHRoZSB0ZXN0cw=="


class Parts(contextlib.ExitStack):
    def __init__(self, folder, config=AGENT, url=None, **env):
        super().__init__()
        self.folder, self.env, self._port = folder, env, servers.free_port()
        self.config = folder / "fleet.toml"
        self.config.write_text(ENGINES + config)
        self.url = url or self.start_redis()
        self.redis = self.enter_context(redis.Redis.from_url(self.url))

    def start_redis(self):
        return self.enter_context(servers.redis_server(self.folder, self._port))

    def gateway(self, name="gateway", *arguments, **env):
        options = "--config", self.config, "--redis", self.url, *arguments
        start = servers.gateway(self.folder / name, *options, command="gateway", env=self.env | env)
        return self.enter_context(start)

    def worker(self, name="worker", calls=4, **env):
        env = self.env | {"TRUNKLINE_WORKER_MAX_CALLS": str(calls)} | env
        options = "--config", self.config, "--redis", self.url
        worker = self.enter_context(servers.worker(self.folder / name, *options, env=env))
        worker.http = worker.url.replace("ws:", "http:").partition("/v1")[0]
        return worker


def linked(gateway, count):
    def ready():
        found = [w for w in gateway.get("/v1/workers").json()["workers"] if w["state"] == "ready"]
        return [found] * (len(found) == count)

    return servers.eventually(ready, 120)[0]


def metric(server, name, **labels):
    text = httpx.get(f"{server.http}/metrics", trust_env=False).text
    samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
    found = [s.value for s in samples if s.name == name and labels.items() <= s.labels.items()]
    assert found, f"there is no {name} with {labels}"
    return sum(found)


def options_status(gateway):
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.settimeout(10)
        sock.connect(gateway.sip)
        token = uuid.uuid4().hex
        lines = [
            f"OPTIONS {gateway.uri} SIP/2.0",
            "Via: SIP/2.0/UDP {}:{};branch=z9hG4bK{}".format(*sock.getsockname(), token),
            "From: <sip:probe@127.0.0.1>;tag=probe",
            f"To: <{gateway.uri}>",
            f"Call-ID: {token}",
            "CSeq: 1 OPTIONS",
            "Max-Forwards: 70",
            "Content-Length: 0",
        ]
        sock.send("\r\n".join([*lines, "", ""]).encode())
        return int(sock.recv(4096).split()[1])


class Receiver(http.server.ThreadingHTTPServer):
    """Checks each event with the Standard Webhooks library, and answers with `status`."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.status, self.attempts, self.events = 200, [], {}
        self.refused = set()  # ids that get 400
        self.table = (
            f'[webhooks.crm]\nurl = "http://127.0.0.1:{self.server_port}/"\nsecret_env = "HOOK"\n'
        )
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)

    def of(self, kind):
        return [event for event in list(self.events.values()) if event["type"] == kind]


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body, status = self.rfile.read(int(self.headers["content-length"])), self.server.status
        Webhook(SECRET).verify(body, dict(self.headers))
        event = json.loads(body)
        assert event["id"] == self.headers["webhook-id"]
        self.server.attempts.append(event["id"])
        status = 400 if event["id"] in self.server.refused else status
        if status == 200:
            self.server.events[event["id"]] = event
        self.send_response(status)
        self.end_headers()

    def log_message(self, *line):
        pass
