"""A gateway's rules for trunks and for its API, met by a peer that writes SIP by hand."""

import contextlib
import socket

import httpx
import pytest

from tests.support import servers
from tests.support.sip import Clock, Peer
from trunkline.gateway.sip.syntax import messages
from trunkline.media.rtp import rtp_packet

CONFIG = """
[sip]
max_call_s = 12
[http]
token_env = "API_TOKEN"
[media]
first_port = 31000
last_port = 31099
[voice]
engine = "replay"
[recognizer]
engine = "replay"
[agents.sales]
greeting = "Sales."
numbers = ["+442079460000"]
[trunks.carrier]
allow = ["127.0.0.2"]
country = "GB"
max_calls = 1
"""
TOKEN = {"Authorization": "Bearer open-sesame"}


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    (config := (folder := tmp_path_factory.mktemp("trunks")) / "app.toml").write_text(CONFIG)
    with servers.gateway(folder, "--config", config, env={"API_TOKEN": "open-sesame"}) as gateway:
        gateway.get = lambda path, **query: httpx.get(
            gateway.http + path, params=query, headers=TOKEN, trust_env=False
        )
        yield gateway


class Carrier(Peer):
    def __init__(self, gateway, sip, media):
        super().__init__(Clock())
        self.gateway, self.sip, self.media, self.id = gateway, sip, media, messages.new_token()

    def ask(self, method, cseq=1, body="", **changes):
        """Returns the final response."""
        via = f"SIP/2.0/UDP 127.0.0.2;rport;branch=z9hG4bK{self.id}{method}"
        contact = "<sip:{}:{}>".format(*self.sip.getsockname())
        text = self.text(method, cseq, body, Via=via, Call_ID=self.id, Contact=contact, **changes)
        self.sip.sendto(text.encode(), self.gateway.sip)
        while method != "ACK":
            if (response := self.next()).code >= 200 and response.cseq.method == method:
                return response
        return None

    def next(self):
        return messages.parse(self.sip.recv(65536))

    def call(self, number="02079460000", host="127.0.0.1", **changes):
        offer = self.sdp(host=host, port=self.media.getsockname()[1])
        response = self.ask("INVITE", 1, offer, uri=f"sip:{number}@127.0.0.1;line=x", **changes)
        self.tag = response.headers["To"].partition(";tag=")[2]
        if response.code == 200:
            self.ask("ACK")
        return response


@pytest.fixture
def carrier(gateway):
    with contextlib.ExitStack() as stack:

        def new():
            pair = [stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in "12"]
            for sock, host in zip(pair, ("127.0.0.2", "127.0.0.1"), strict=True):
                sock.bind((host, 0))
                sock.settimeout(30)
            return Carrier(gateway, *pair)

        yield new


def test_the_dialled_number_picks_the_agent_within_the_trunks_limit(gateway, carrier):
    assert carrier().call("02079460001").code == 404
    assert "['+442079460001', '02079460001', 'shop']. Agents answer to" in gateway.log.read_text()
    routes = ", ".join(f"<sip:127.0.0.{n};lr>" for n in (2, 3, 4))
    first, last = carrier(), carrier()
    assert first.call(Record_Route=routes).headers["Record-Route"] == routes
    assert carrier().call().code == 503
    assert gateway.get("/v1/trunks").json()["trunks"][0]["calls"] == 1
    first.ask("INFO", 2, "Signal=11", Content_Type="application/dtmf-relay")
    servers.eventually(lambda: gateway.calls()[0]["dtmf"] == "#")
    first.ask("BYE", 3)
    record = gateway.finished_call()
    assert (record["agent"], record["trunk"]) == ("sales", "carrier")
    assert record["sip"][-1]["message"].startswith("SIP/2.0 200 OK")
    assert last.call().code == 200 and last.ask("BYE", 2).code == 200


def test_a_call_is_ended_at_its_maximum_length_and_one_way_audio_is_named(gateway, carrier):
    (mute := carrier()).call(host="localhost")
    data, (_, port) = mute.media.recvfrom(2048)
    assert rtp_packet.parse(data).payload_type == 0 and 31000 <= port <= 31099
    while getattr(mute.next(), "method", "") != "BYE":
        pass
    record = gateway.finished_call()
    assert (record["end_reason"], record["one_way_audio"]) == ("max_length", "nothing_received")
    assert "one-way audio: no RTP came" in gateway.log.read_text()


def test_with_a_token_the_api_needs_it_but_the_probes_do_not(gateway):
    def status(method, path, **options):
        return httpx.request(method, gateway.http + path, trust_env=False, **options).status_code

    order = {"to": "+442079460001"}
    assert status("GET", "/v1/calls") == status("POST", "/v1/calls", json=order) == 401
    assert status("GET", "/v1/calls", headers={"Authorization": "Bearer guess"}) == 401
    assert (status("GET", "/readyz"), status("DELETE", "/v1/calls/x", headers=TOKEN)) == (200, 404)
    assert status("POST", "/v1/calls", json=order, headers=TOKEN) == 403
    for bad in [
        {"headers": {"X-A": "a\r\nB: c"}},
        {"agent": "nobody"},
        {"too": "1"},
        {"to": "a b"},
    ]:
        assert status("POST", "/v1/calls", json=order | bad, headers=TOKEN) == 422
