"""A network that leads nowhere, for peers that would otherwise look beyond this machine.

It needs no privileges. All of 127.0.0.0/8 is free inside, so each peer can have its own address.
"""

import contextlib
import http.client
import json
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

from tests.support import requirements, servers, speech
from tests.support.softphone import AGENT_HZ, RATE_HZ
from trunkline.agent.brains.embedder import shared_embedder
from trunkline.inference.recognizers.loader import load_recognizer
from trunkline.inference.voices.piper import PiperVoice
from trunkline.media.detect import vad
from trunkline.settings.engines import VoiceSettings
from trunkline.settings.loading import load_settings

LAN = "10.9.0.1"
QUESTION = "What are your opening hours?"  # what the replay recogniser makes of any speech
# A socket stays in the namespace where it was made, whichever process then uses it.
_HOLDER = """
import socket, subprocess
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
link = socket.socket(fileno=0)
while link.recv(1):
    with socket.socket() as made:
        socket.send_fds(link, [b"."], [made.fileno()])
"""


class Namespace:
    def __init__(self, pid, link):
        self._link = link
        self.enter = ["nsenter", f"--target={pid}", "--user", "--net", "--preserve-credentials"]
        self._socket().close()  # so the holder is inside by now

    def add_lan(self):
        """Browsers gather no candidates on loopback. Both ends of this cable stay inside."""
        script = [
            "link add lan type veth peer name nowhere",
            f"address add {LAN}/24 dev lan",
            "link set lan up",
            "link set nowhere up",
            "route add default dev lan",
        ]
        command = [*self.enter, requirements.program("ip"), "-batch", "-"]
        subprocess.run(command, input="\n".join(script), text=True, check=True)

    def listen(self):
        sock = self._socket()
        sock.bind(("127.0.0.1", 0))
        sock.listen()
        return sock

    def connect(self, port):
        sock = self._socket()
        sock.connect(("127.0.0.1", port))
        return sock

    def _socket(self):
        self._link.send(b".")
        _, descriptors, _, _ = socket.recv_fds(self._link, 1, 1)
        return socket.socket(fileno=descriptors[0])


@contextlib.contextmanager
def namespace():
    requirements.namespaces()
    requirements.program("ip")
    ours, theirs = socket.socketpair()
    script = 'PATH="$PATH:/usr/sbin:/sbin" exec "$@"'
    command = ["unshare", "--map-root-user", "--net", "sh", "-c", script, "sh", sys.executable]
    with theirs:
        holder = subprocess.Popen([*command, "-c", _HOLDER], stdin=theirs)
    with holder, ours:
        yield Namespace(holder.pid, ours)


class Gateway:
    def __init__(self, network, served, token=None):
        self.network, self.log, self._sip_port = network, served.log, served.sip[1]
        self.http, self.data, self.process = served.http, served.data, served.process
        self._headers = {"Content-Type": "application/json"}
        self._headers |= {"Authorization": f"Bearer {token}"} if token else {}
        self._http_port = urlsplit(served.http).port

    def uri(self, agent):
        return f"sip:{agent}@127.0.0.1:{self._sip_port}"

    def request(self, method, path, body=None):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._http_port)) as api:
            api.sock = self.network.connect(self._http_port)
            api.request(method, path, body and json.dumps(body), self._headers)
            reply = api.getresponse()
            assert reply.status < 300, reply.read()
            return json.load(reply)

    def calls(self):
        return self.request("GET", "/v1/calls")["calls"]

    def call_when(self, check, limit_s=30):
        """The newest call's record, once `check` is true of it."""
        try:
            return servers.eventually(lambda: [c for c in self.calls()[:1] if check(c)], limit_s)[0]
        except AssertionError:
            print(json.dumps(self.calls()[:1], indent=1))
            raise

    def finished_call(self):
        return self.call_when(lambda call: call["state"] == "ended")

    def hears(self, text):
        """Waits until the newest call has a turn that ends so. Keys may join unanswered speech."""
        self.call_when(lambda call: any(turn["text"].endswith(text) for turn in call["turns"]))

    def has_opened(self):
        """Waits for the question that ends an outbound call's opening, which nothing interrupts."""
        self.hears("?")

    def hears_speech(self, phone):
        """The phone speaks, and that becomes one more turn."""

        def questions(call):
            return sum(turn["text"] == QUESTION for turn in call["turns"])

        before = questions(self.calls()[0])
        phone.say(speech.prompt("auth-thankyou", RATE_HZ))
        self.call_when(lambda call: questions(call) > before)

    def converse(self, phone):
        """Proves audio both ways."""
        self.hears_speech(phone)
        phone.forget()
        phone.hears(AGENT_HZ)
        # Until a word of the reply has been played, more speech would join the caller's turn.
        self.call_when(lambda call: call["turns"][-1]["role"] == "agent")


def messages(record, direction, start):
    """Those of a call's ladder that start so."""
    steps = (step for step in record["sip"] if step["direction"] == direction)
    return [step["message"] for step in steps if step["message"].startswith(start)]


@contextlib.contextmanager
def gateway(folder, config, env=None, network=None, token=None, http="127.0.0.1:0"):
    """`trunkline serve` in `network` or a new one, with `config` added to the load-test profile."""
    vad.fetch_model()  # nothing can be downloaded inside
    shared_embedder()
    if token:
        config += '\n[http]\ntoken_env = "API_TOKEN"'
        env = (env or {}) | {"API_TOKEN": token}
    (path := folder / "trunkline.toml").write_text(Path(servers.LOADTEST).read_text() + config)
    with contextlib.nullcontext(network) if network else namespace() as network:
        program = [*network.enter, *servers.TRUNKLINE]
        arguments = ["--config", path, "--http", http]
        with servers.gateway(folder, *arguments, program=program, env=env) as served:
            yield Gateway(network, served, token)


@contextlib.contextmanager
def demo(folder, network):
    """The demo shop on the real CPU models."""
    vad.fetch_model()  # nothing can be downloaded inside
    shared_embedder()
    PiperVoice(VoiceSettings())
    load_recognizer(load_settings(None))
    program = [*network.enter, *servers.TRUNKLINE]
    with servers.gateway(folder, program=program, env=servers.REAL_MODELS) as served:
        yield Gateway(network, served)
