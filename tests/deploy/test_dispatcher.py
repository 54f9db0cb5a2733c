"""The shipped Kamailio config, between peers that write their messages by hand."""

import contextlib
import queue
import re
import socket
import threading
import uuid
from types import SimpleNamespace

import pytest

from tests.support import servers
from tests.support.dispatcher import dispatcher

pytestmark = pytest.mark.realtime

CARRIER, STRANGER = "127.0.0.2", "127.0.0.3"


def headers(message, name):
    return re.findall(rf"^{name}: (.*)\r$", message, re.M)


def target(message):
    return headers(message, "Contact")[0].strip("<>")


class Peer:
    """Answers a probe with `probed`, an INVITE with `invited`, and with None not at all."""

    def __init__(self, host, proxy=None):
        self.probed, self.invited = 200, 200
        self.requests, self._replies, self._open = [], queue.Queue(), True
        self._transport = "TCP" if proxy else "UDP"
        self._socket = socket.socket(type=socket.SOCK_STREAM if proxy else socket.SOCK_DGRAM)
        self._socket.bind((host, 0))
        if proxy:
            self._socket.connect(proxy.sip)
        self._socket.settimeout(0.05)
        self.sip = self._socket.getsockname()
        self.contact = "sip:peer@{}:{};transport={}".format(*self.sip, self._transport.lower())
        self._thread = threading.Thread(target=self._listen)
        self._thread.start()

    def close(self):
        self._open = False
        self._thread.join()
        self._socket.close()

    def got(self, method):
        """Without repeats."""
        return [each for each in dict.fromkeys(self.requests) if each.startswith(method)]

    def send(self, proxy, method, uri=None, routes=(), to_tag="", call=None):
        call = call or uuid.uuid4().hex
        branch = call if method in ("INVITE", "CANCEL") and not to_tag else uuid.uuid4().hex
        lines = [
            f"{method} {uri or proxy.uri} SIP/2.0",
            "Via: SIP/2.0/{} {}:{};branch=z9hG4bK{}".format(self._transport, *self.sip, branch),
            *(f"Route: {route}" for route in routes),
            "From: <sip:peer@127.0.0.1>;tag=peer",
            f"To: <sip:100@127.0.0.1>{to_tag and ';tag=' + to_tag}",
            f"Call-ID: {call}",
            f"CSeq: {2 if to_tag else 1} {method}",
            f"Contact: <{self.contact}>",
            "Max-Forwards: 70",
        ]
        self._write(lines, proxy.sip)
        return call

    def ask(self, proxy, method, *details, **more):
        return self.final(self.send(proxy, method, *details, **more), method)

    def final(self, call, method):
        while True:
            reply = self._replies.get(timeout=15)
            ours = headers(reply, "Call-ID") == [call] and method in headers(reply, "CSeq")[0]
            if ours and not reply.startswith("SIP/2.0 1"):
                return reply

    def _listen(self):
        unread = ""
        while self._open:
            with contextlib.suppress(TimeoutError):
                data, source = self._socket.recvfrom(65536)
                *messages, unread = (unread + data.decode()).split("\r\n\r\n")
                for message in messages:
                    self._take(message + "\r\n", source or self._socket.getpeername())

    def _take(self, message, source):
        method = message.split()[0]
        if method == "SIP/2.0":
            self._replies.put(message)
            return
        self.requests.append(message)
        if status := {"OPTIONS": self.probed, "INVITE": self.invited, "ACK": None}.get(method, 200):
            self._answer(message, status, source)
        if method == "CANCEL":
            self._answer(self.got("INVITE")[-1], 487, source)

    def _answer(self, request, status, source):
        lines = [f"SIP/2.0 {status} As Told", f"Contact: <{self.contact}>"]
        for name in ("Via", "Record-Route", "From", "Call-ID", "CSeq"):
            lines += [f"{name}: {value}" for value in headers(request, name)]
        self._write([*lines, "To: <sip:100@127.0.0.1>;tag=answer"], source)

    def _write(self, lines, address):
        self._socket.sendto("\r\n".join([*lines, "Content-Length: 0", "", ""]).encode(), address)


@pytest.fixture
def peer():
    with contextlib.ExitStack() as stack:
        yield lambda *details: stack.enter_context(contextlib.closing(Peer(*details)))


@pytest.fixture
def gateways(peer):
    return [peer("127.0.0.1"), peer("127.0.0.1")]


@pytest.fixture
def proxy(tmp_path, gateways):
    with dispatcher(tmp_path, [each.sip for each in gateways], [CARRIER]) as running:
        yield running


@pytest.fixture
def carrier(peer):
    return peer(CARRIER)


def status(reply):
    return int(reply.split()[1])


def test_calls_are_spread_evenly(proxy, gateways, carrier):
    assert [status(carrier.ask(proxy, "INVITE")) for _ in range(6)] == [200] * 6
    assert [len(each.got("INVITE")) for each in gateways] == [3, 3]


@pytest.mark.parametrize("tcp", [False, True], ids=["udp", "tcp"])
@pytest.mark.parametrize("behind_nat", [False, True], ids=["plain", "behind_nat"])
def test_requests_within_a_call_go_both_ways(proxy, gateways, peer, tcp, behind_nat):
    carrier = peer(CARRIER, proxy if tcp else None)
    for each in gateways * behind_nat:
        each.contact = "sip:peer@127.0.0.9:5060"
    answer = carrier.ask(proxy, "INVITE")
    [gateway] = [each for each in gateways if each.got("INVITE")]
    routes, [call] = headers(answer, "Record-Route"), headers(answer, "Call-ID")
    assert routes

    carrier.send(proxy, "ACK", target(answer), routes[::-1], "answer", call)
    servers.eventually(lambda: gateway.got("ACK"))
    again = carrier.ask(proxy, "INVITE", target(answer), routes[::-1], "answer", call)
    assert status(carrier.ask(proxy, "INFO", target(again), routes[::-1], "answer", call)) == 200
    assert len(gateway.got("INVITE")) == 2 and gateway.got("INFO")

    back = target(gateway.got("INVITE")[0])
    assert status(gateway.ask(proxy, "BYE", back, routes, "peer", call)) == 200
    assert carrier.got("BYE")


def test_behind_nat_only_the_carrier_is_given_the_public_address(tmp_path, gateways, carrier):
    gateway = gateways[0]
    with dispatcher(tmp_path, [gateway.sip], [CARRIER], public="127.0.0.9") as proxy:
        answer = carrier.ask(proxy, "INVITE")
        routes, [call] = headers(answer, "Record-Route"), headers(answer, "Call-ID")
        inner, outer = (re.search(r"sip:([\d.]+):?(\d*)", route).groups() for route in routes)
        assert (inner[0], outer[0]) == ("127.0.0.1", "127.0.0.9")
        info = carrier.ask(proxy, "INFO", target(answer), routes[::-1], "answer", call)
        inside = SimpleNamespace(sip=(inner[0], int(inner[1])))
        bye = gateway.ask(inside, "BYE", carrier.contact, routes, "peer", call)
        assert (status(info), status(bye)) == (200, 200)
        assert "127.0.0.9" in headers(carrier.got("BYE")[0], "Via")[0]


def test_a_caller_can_give_up(proxy, gateways, carrier):
    for each in gateways:
        each.invited = 180
    call = carrier.send(proxy, "INVITE")
    servers.eventually(lambda: any(each.got("INVITE") for each in gateways))
    carrier.send(proxy, "CANCEL", call=call)
    assert status(carrier.final(call, "INVITE")) == 487
    assert sorted((len(g.got("INVITE")), len(g.got("CANCEL"))) for g in gateways) == [
        (0, 0),
        (1, 1),
    ]


@pytest.mark.parametrize("answer", [503, None])
def test_a_gateway_that_fails_its_probe_is_left_out_until_it_passes(
    proxy, gateways, carrier, answer
):
    ill, well = gateways
    routes = ["<sip:{}:{};lr>".format(*proxy.sip)]
    ill.probed = answer
    servers.eventually(lambda: proxy.active() == {well.sip}, 10)
    assert [status(carrier.ask(proxy, "INVITE")) for _ in range(2)] == [200, 200]
    assert not ill.got("INVITE")
    assert status(carrier.ask(proxy, "BYE", ill.contact, routes, "answer")) == 200  # it may drain
    assert status(ill.ask(proxy, "BYE", carrier.contact, routes, "peer")) == 200
    ill.probed = 200
    servers.eventually(lambda: proxy.active() == {ill.sip, well.sip}, 10)


@pytest.mark.parametrize("answer", [503, None])
def test_a_call_fails_over(proxy, gateways, carrier, answer):
    ill, well = gateways
    ill.invited = answer
    assert [target(carrier.ask(proxy, "INVITE")) for _ in range(2)] == [well.contact] * 2
    assert ill.got("INVITE")


@pytest.mark.parametrize("answers", [(503, 503), (503, None)], ids=str)
def test_when_all_refuse_the_caller_is_told_when_to_retry(proxy, gateways, carrier, answers):
    gateways[0].invited, gateways[1].invited = answers
    reply = carrier.ask(proxy, "INVITE")
    assert (status(reply), headers(reply, "Retry-After")) == (503, ["5"])
    assert all(each.got("INVITE") for each in gateways)


def test_with_no_gateway_in_service_calls_and_pings_get_503(proxy, gateways, carrier):
    assert status(carrier.ask(proxy, "OPTIONS")) == 200
    for each in gateways:
        each.probed = 503
    servers.eventually(lambda: not proxy.active(), 10)
    for method in ("INVITE", "OPTIONS"):
        reply = carrier.ask(proxy, method)
        assert (status(reply), headers(reply, "Retry-After")) == (503, ["5"])


def test_a_redirect_reaches_the_caller_unchanged(proxy, gateways, carrier):
    full, redirecting = gateways
    full.invited, redirecting.invited = 503, 302
    redirecting.contact = "sip:overflow@127.0.0.9"
    for _ in gateways:
        reply = carrier.ask(proxy, "INVITE")
        assert (status(reply), target(reply)) == (302, "sip:overflow@127.0.0.9")


@pytest.mark.parametrize("tcp", [False, True], ids=["udp", "tcp"])
@pytest.mark.parametrize("host", [STRANGER, "127.0.0.1"], ids=["stranger", "gateways_host"])
def test_nothing_is_relayed_for_a_stranger(proxy, gateways, carrier, peer, host, tcp):
    stranger, own = peer(host, proxy if tcp else None), "<sip:{}:{};lr>".format(*proxy.sip)
    for victim in (gateways[0], carrier):
        for routes in ([], [own], [own, f"<{victim.contact};lr>"]):
            for tag in ("", "forged"):
                stranger.send(proxy, "ACK", victim.contact, routes, tag)
                assert status(stranger.ask(proxy, "INVITE", victim.contact, routes, tag)) == 403
    assert not any(each.got(("INVITE", "ACK")) for each in (*gateways, carrier))


def test_a_carrier_reaches_only_gateways(proxy, gateways, carrier, peer):
    other, own = peer("127.0.0.1"), "<sip:{}:{};lr>".format(*proxy.sip)
    alias = "{};alias={}~{}~1".format(gateways[0].contact, *other.sip)
    for uri, routes in [
        (other.contact, [own]),
        (gateways[0].contact, [own, f"<{other.contact};lr>"]),
        (gateways[0].contact, [f"<{other.contact};lr>"]),
        (alias, [own]),
    ]:
        assert status(carrier.ask(proxy, "INVITE", uri, routes, "forged")) == 403
        assert status(carrier.ask(proxy, "INVITE", uri, routes)) == 200
    assert status(carrier.ask(proxy, "INVITE", other.contact, [], "forged")) == 481
    assert status(carrier.ask(proxy, "MESSAGE", other.contact)) == 405
    assert not other.requests


def test_a_gateway_cannot_dial_through_it(proxy, gateways, carrier):
    assert status(gateways[0].ask(proxy, "INVITE", carrier.contact)) == 403


def test_a_call_is_not_ended_for_a_silent_gateway(proxy, carrier, gateways):
    gateways[0].close()
    routes = ["<sip:{}:{};lr>".format(*proxy.sip)]
    wanted = {"INVITE": 491, "UPDATE": 491, "INFO": 500, "BYE": 200}
    for method, code in wanted.items():
        assert status(carrier.ask(proxy, method, gateways[0].contact, routes, "answer")) == code
