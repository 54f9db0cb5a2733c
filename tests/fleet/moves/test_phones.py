"""Real phones on every transport, directly and behind Kamailio, whose gateways go one by one.

All the calls go through each loss together, so the tests of this file share them.
"""

import contextlib
import functools
import signal
import time
from types import SimpleNamespace

import pytest
import trustme

from tests.fleet.parts import AGENT, ENGINES
from tests.support import namespace, requirements, servers, sipp, speech
from tests.support.baresip import baresip
from tests.support.dispatcher import dispatcher
from tests.support.pjsua import pjsua
from tests.support.softphone import AGENT_HZ, RATE_HZ
from trunkline.agent.brains.embedder import shared_embedder
from trunkline.contracts import registry
from trunkline.media.detect import vad

pytestmark = pytest.mark.heavy

FIRST, SECOND = "127.0.0.11", "127.0.0.12"
SECURE, CALLED, PROXIED, HOLDING, SIPP = (f"127.0.0.{n}" for n in range(2, 7))
REDIS = "redis://127.0.0.1:6379"
CONFIG = f"""
[sip]
tls_certificate = "../own.pem"
tls_ca = "../ca.pem"

[media]
timeout_s = 600  # SIPp sends no RTP

[trunks.called]
host = "{CALLED}"
transport = "tls"
srtp = true
dial = ["*"]
ping_s = 0
"""


class Fleet(contextlib.ExitStack):
    """Redis, a worker and Kamailio in a namespace. `gateway` is the one that has the calls."""

    def start(self, folder):
        vad.fetch_model()  # nothing can be downloaded inside
        shared_embedder()
        self.folder, self.network = folder, self.enter_context(namespace.namespace())
        self.phones, self.sipps, self.ids, self.started = {}, {}, {}, 0
        authority = trustme.CA()
        authority.cert_pem.write_to_path(folder / "ca.pem")
        certificate = authority.issue_cert(FIRST, SECOND, SECURE, CALLED, "127.0.0.1")
        certificate.private_key_and_cert_chain_pem.write_to_path(folder / "own.pem")
        (folder / "worker.toml").write_text(ENGINES + "[worker]\nmax_calls = 40\n")
        redis = [requirements.program("redis-server"), "--bind", "127.0.0.1", "--save", ""]
        servers.printed(*self._run("redis", redis), "Ready to accept")
        worker = ["worker", "--http", "127.0.0.1:0", "--config", "worker.toml", "--redis", REDIS]
        self._run("worker", [*servers.TRUNKLINE, *worker])  # which loads beside the gateway
        self.gateway = self.new_gateway(FIRST)
        gateways, carriers = [(FIRST, 5060), (SECOND, 5060)], ["127.0.0.1", PROXIED, SIPP]
        self.proxy = self.enter_context(
            dispatcher(folder, gateways, carriers, network=self.network)
        )
        servers.eventually(lambda: self.proxy.active() == {(FIRST, 5060)})

    def new_gateway(self, host):
        self.started += 1
        (own := self.folder / f"gateway-{self.started}").mkdir()
        (own / "trunkline.toml").write_text(ENGINES + AGENT + CONFIG)
        options = "--config", "trunkline.toml", "--redis", REDIS, "--sip", f"{host}:5060"
        program = [*self.network.enter, *servers.TRUNKLINE]
        served = servers.gateway(own, *options, command="gateway", program=program)
        gateway = namespace.Gateway(self.network, self.enter_context(served))
        gateway.host = host
        servers.eventually(lambda: "ready" in str(gateway.request("GET", "/v1/workers")), 120)
        for phone in self.phones.values():
            phone.say([])  # baresip hangs up when its audio runs out
        return gateway

    def standby(self):
        return self.new_gateway(FIRST if self.gateway.host == SECOND else SECOND)

    def record(self, name):
        return self.gateway.request("GET", f"/v1/calls/{self.ids[name]}")

    def wait_for_moves(self, to, before):
        """Returns once each call's record at that gateway shows one more move."""

        def arrived(name):
            call = self.record(name)
            return call["gateway_moves"] == before[name] + 1 and call["state"] == "active"

        self.gateway = to
        for name in before:
            servers.eventually(lambda name=name: arrived(name))

    def wait_until_stored(self, ids):
        """A call that was answered only a moment before a kill has no owner to claim it from."""
        ask = " ".join(["EXISTS", *map(registry.owner_key, ids), "\r\n"]).encode()
        with self.network.connect(6379) as redis:
            servers.eventually(lambda: redis.send(ask) and int(redis.recv(9)[1:]) == len(ids))

    def moves(self):
        return {name: self.record(name)["gateway_moves"] for name in self.ids}

    def converse(self, phones=None):
        """Proves audio both ways, on every phone at once."""
        phones = phones or self.phones

        def questions(name):
            return sum(turn["text"] == namespace.QUESTION for turn in self.record(name)["turns"])

        def all_are_heard():
            """A few words that fall into the agent's own may be no turn, so they are repeated."""
            nonlocal again_s
            unheard = [name for name in phones if questions(name) == before[name]]
            if time.monotonic() > again_s:
                print("Speaking on", unheard)
                again_s = time.monotonic() + 5
                for name in unheard:
                    phones[name].forget()
                    phones[name].say(speech.prompt("auth-thankyou", RATE_HZ))
            time.sleep(0.2)
            return not unheard

        before, again_s = {name: questions(name) for name in phones}, 0
        servers.eventually(all_are_heard, 60)
        for name, phone in phones.items():
            phone.hears(AGENT_HZ)
            # Until a word of the reply has been played, more speech would join the caller's turn.
            servers.eventually(lambda name=name: self.record(name)["turns"][-1]["role"] == "agent")

    def answered(self, name):
        def find():
            calls = self.gateway.calls()
            return [
                c for c in calls if c["to"].startswith(f"sip:{name}@") and c["state"] == "active"
            ]

        return servers.eventually(find)[0]["id"]

    def pjsua(self, name, host, codec, secure=False, **options):
        tls = (str(self.folder / "ca.pem"), str(self.folder / "own.pem")) if secure else None
        phone = pjsua(self.folder / name, self.network, host, codec, tls=tls, **options)
        return self.enter_context(phone)

    def baresip(self, name, port, to, account=""):
        own, certificate = self.folder / name, self.folder / "own.pem"
        phone = baresip(own, speech.pause(120), "PCMU", self.network, account, port, certificate)
        (phone := self.enter_context(phone)).command("dial", f"sip:{name}@{to}")
        return phone

    def sipp(self, name, scenario, to, *options):
        options = "-s", name, "-timeout", "600", *options
        caller = sipp.caller(self.folder, to, scenario, *options, host=SIPP, network=self.network)
        return self.enter_context(caller)

    def _run(self, name, command):
        log = self.folder / f"{name}.log"
        running = servers.process([*self.network.enter, *command], log, cwd=self.folder)
        return self.enter_context(running), log


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Fleet() as fleet:
        fleet.start(tmp_path_factory.mktemp("phones"))
        phones, proxy = fleet.phones, "{}:{}".format(*fleet.proxy.sip)
        for name, host, codec, to, options in [
            (
                "pjsua-tls",
                SECURE,
                "G722",
                f"{FIRST};transport=tls",
                {"secure": True, "strict": True},
            ),
            ("pjsua-tcp-proxy", PROXIED, "PCMA", f"{proxy};transport=tcp", {"tcp": True}),
        ]:
            phones[name] = fleet.pjsua(name, host, codec, srtp=True, **options)
            phones[name].dial(f"sip:{name}@{to}")
        phones["called"] = called = fleet.pjsua("called", CALLED, "PCMU", secure=True, srtp=True)
        fleet.gateway.request("POST", "/v1/calls", {"to": "called"})
        called.wait_for(status=180)
        called.answer()
        fleet.holder = fleet.pjsua("holding", HOLDING, "PCMU")
        fleet.holder.dial(f"sip:holding@{FIRST}")
        for name, port, to in [
            ("baresip-udp-proxy", 5070, proxy),
            ("baresip-tcp", 5072, f"{FIRST};transport=tcp"),
            ("baresip-tls", 5074, f"{FIRST}:5061;transport=tls"),
        ]:
            phones[name] = fleet.baresip(name, port, to)
        for name, to, transport in [
            ("sipp-udp", SimpleNamespace(sip=(FIRST, 5060)), "u1"),
            ("sipp-tcp-proxy", fleet.proxy, "t1"),
        ]:
            fleet.sipps[name] = fleet.sipp(name, "caller_follows", to, "-t", transport)
        for name in (*phones, *fleet.sipps, "holding"):
            fleet.ids[name] = fleet.answered(name)
        fleet.holder.wait_for(stage="CONFIRMED")
        fleet.holder.hold()
        fleet.holder.wait_for(held=True)
        fleet.converse()
        yield fleet


def test_after_a_kill_calls_go_on_or_else_get_a_bye(fleet):
    standby = fleet.standby()  # first, as these two calls last only so long
    follows = (sipp.SCENARIOS / "caller_follows.xml").read_text()
    (refuses := fleet.folder / "refuses.xml").write_text(follows.replace("200 OK", "488 No", 1))
    refusing = fleet.sipp("refusing", refuses, SimpleNamespace(sip=(fleet.gateway.host, 5060)))
    deaf = fleet.baresip("deaf", 5076, fleet.gateway.host, ";mediaenc=srtp-mand")
    lost = [fleet.answered(name) for name in ("refusing", "deaf")]
    deaf.hears(AGENT_HZ)
    fleet.wait_until_stored(lost)
    before = fleet.moves()
    fleet.gateway.process.kill()
    fleet.wait_for_moves(standby, before)
    fleet.converse()

    assert refusing.succeeded()
    deaf.wait_for("terminated")  # Debian's baresip 1.0 takes no new SRTP key
    for call, cause in zip(lost, ["488", "hears nothing"], strict=True):
        ended = functools.partial(standby.request, "GET", f"/v1/calls/{call}")
        servers.eventually(lambda ended=ended, cause=cause: cause in (ended()["end_detail"] or ""))


def test_calls_are_handed_over_on_sigterm_unless_that_would_end_them(fleet):
    before, old, standby = fleet.moves(), fleet.gateway, fleet.standby()
    staying = fleet.baresip("staying", 5078, old.host, ";mediaenc=srtp-mand")
    route = f"/v1/calls/{fleet.answered('staying')}"
    old.process.terminate()
    fleet.wait_for_moves(standby, before)
    fleet.converse()

    record = old.request("GET", route)
    assert record["srtp"] and (record["state"], record["gateway_moves"]) == ("active", 0)
    staying.command("hangup")
    assert old.process.wait(60) == 0


def test_a_frozen_gateway_lets_go_without_a_bye(fleet):
    before, old, standby = fleet.moves(), fleet.gateway, fleet.standby()
    old.process.send_signal(signal.SIGSTOP)
    try:
        fleet.wait_for_moves(standby, before)
        fleet.converse()  # while the frozen one's media process still runs
    finally:
        old.process.send_signal(signal.SIGCONT)
    old.process.terminate()
    assert old.process.wait(60) == 0
    assert {fleet.record(name)["state"] for name in fleet.ids} == {"active"}


def test_a_replacement_takes_over_the_ports_and_the_calls(fleet):
    before, old = fleet.moves(), fleet.gateway
    old.process.terminate()
    replacement = fleet.new_gateway(old.host)
    assert old.process.wait(60) == 0
    fleet.wait_for_moves(replacement, before)
    fleet.converse()


def test_after_it_all_each_side_can_still_end_its_call(fleet):
    assert fleet.holder.state()["held"]
    fleet.holder.resume()
    fleet.converse({"holding": fleet.holder})
    fleet.holder.hang_up()
    for name, phone in fleet.phones.items():
        phone.command("hangup") if name.startswith("baresip") else phone.hang_up()
    for name, caller in fleet.sipps.items():
        fleet.gateway.request("DELETE", f"/v1/calls/{fleet.ids[name]}")
        assert caller.succeeded()
    for name in (*fleet.phones, "holding"):
        servers.eventually(lambda name=name: fleet.record(name)["end_reason"] == "caller_hangup")
    records = {name: fleet.record(name) for name in fleet.ids}
    assert (records["called"]["direction"], records["called"]["outcome"]) == (
        "outbound",
        "answered",
    )
    assert records["pjsua-tls"]["codec"] == "G722"
    assert all(records[name]["srtp"] for name in ("pjsua-tls", "pjsua-tcp-proxy", "called"))
