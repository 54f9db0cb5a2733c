import random

import pytest

from tests.support.sip import Network
from trunkline.common.network import Address
from trunkline.gateway.sip import user_agent
from trunkline.gateway.sip.interfaces import Hop, Target
from trunkline.gateway.sip.sessions.outbound import Invitation
from trunkline.gateway.sip.sessions.session import Connected, Ended
from trunkline.gateway.sip.user_agent import UserAgent


@pytest.mark.parametrize(
    ("method", "changes", "code"),
    [
        ("OPTIONS", {}, 200),
        ("NOTIFY", {"Event": "message-summary"}, 481),
        ("REGISTER", {}, 405),
        ("CANCEL", {}, 481),
        ("DANCE", {}, 501),
        ("BYE", {}, 481),
        ("INVITE", {"To": "<sip:a@b>;tag=gone"}, 481),
        ("INVITE", {"Require": "precondition"}, 420),
        ("INVITE", {"uri": "sips:a@b"}, 416),
        ("INVITE", {"body": "x", "Content_Type": "text/plain"}, 415),
        ("INVITE", {"body": "m=audio 4000 RTP/AVP 18"}, 488),
        ("INVITE", {"body": "m=audio many"}, 488),
        ("INVITE", {"Call_ID": None}, 400),
        ("INVITE", {"CSeq": "1 BYE"}, 400),
        ("INVITE", {"Content_Length": "99"}, 400),
        ("INVITE", {"Contact": "<nonsense"}, 400),
    ],
)
def test_a_request_that_is_no_call_gets_the_fitting_response(peer, method, changes, code):
    assert peer.codes(method, **changes) == [code]
    assert not peer.calls
    assert peer.agent.dropped["sip_malformed"] == (code == 400)


def test_options_fails_while_no_call_could_be_served(peer):
    peer.agent.available = lambda: False
    assert peer.codes("OPTIONS") == [503]


def test_responses_go_back_through_a_nat(peer):
    via = "SIP/2.0/UDP 10.0.0.7:6000;branch=z9hG4bK"
    (plain,) = peer.send("OPTIONS", Via=f"{via}1")
    (symmetric,) = peer.send("OPTIONS", Via=f"{via}2;rport, SIP/2.0/TCP proxy;branch=z9hG4bK3")
    assert (plain.sent_to, symmetric.sent_to) == (("127.0.0.2", 6000), peer.address)
    assert symmetric.headers.getlist("Via") == [
        f"{via}2;received=127.0.0.2;rport=5070",
        "SIP/2.0/TCP proxy;branch=z9hG4bK3",
    ]


@pytest.mark.parametrize(
    "respell",
    [
        lambda m: (
            m.replace(b"Via:", b"v:").replace(b"From:", b"f :").replace(b"Call-ID", b"CALL-id")
        ),
        lambda m: m.replace(b";tag=theirs", b"\r\n\t;tag=theirs"),
        lambda m: m.replace(b"\r\n", b"\n").replace(b"Content-Length", b"X-Length"),
        lambda m: b"\r\n" + m + b"\0\0",
        lambda m: m.replace(b"From: ", b"From: Jos\xe9 "),
        lambda m: m.replace(b"From: ", b'From: "<\\"Zo\xc3\xab>;tag=x" '),
        lambda m: m.replace(b"<sip:100@127.0.0.2>;", b"sip:100@pbx_1;"),
        lambda m: m.replace(b"INVITE sip:shop@127.0.0.1", b"INVITE sip:*67#@pbx1;user=phone?a=b"),
        lambda m: m.replace(b";branch=z9hG4bKINVITE1", b""),
    ],
)
def test_other_spellings_of_an_invite_are_calls_too(peer, respell):
    peer.agent.receive(respell(peer.text("INVITE", body=peer.sdp()).encode()), peer.hop)
    (call,) = peer.calls
    assert call.caller.user == "100" and call.dialog.call_id == "call-1"
    assert peer.take()[0].code == 100


def test_bytes_that_are_not_utf_8_are_echoed_as_they_came_and_kept_from_the_record(peer):
    sent = []
    peer.network.deliver = lambda data, hop: sent.append(data)
    headers = {"From": '"Jos\xe9" <sip:\xe9100@127.0.0.2>;tag=\xe9', "Call_ID": "call-\xe9"}
    invite = peer.text("INVITE", body=peer.sdp(), X_Name="Zo?", **headers).encode("latin-1")
    peer.agent.receive(invite.replace(b"Zo?", "Zoë".encode()), peer.hop)
    (call,) = peer.calls
    assert f"From: {headers['From']}\r\n".encode("latin-1") in sent[0]
    assert b"Call-ID: call-\xe9\r\n" in sent[0]
    assert call.caller.user == "\ufffd100"  # and not 100, who is someone else
    assert call.caller.without_password == "sip:\ufffd100@127.0.0.2"
    assert call.headers["X-Name"] == "Zoë" and call.headers["From"].startswith('"Jos\ufffd" ')


def test_mangled_messages_never_raise_and_never_touch_another_call(peer):
    peer.confirmed()
    peer.network.deliver = lambda data, hop: None
    peer.agent.on_call = lambda call: (peer.calls.append(call), call.answer(20002))
    peer.tag, rng = None, random.Random(0)
    for n in range(6000):
        method = rng.choice(["INVITE", "INVITE", "ACK", "BYE", "CANCEL"])
        text = peer.text(
            method, body=peer.sdp(), Call_ID=f"other-{n // 3}", Record_Route="<sip:p;lr>"
        )
        data = bytearray(
            text.encode() if n % 9 else b"SIP/2.0 200 OK" + text.encode()[text.index("\r") :]
        )
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(data))
            data[at : at + rng.randint(0, 9)] = bytes(
                rng.choices(b'\r\n :;,<>"@=%0\xff\0', k=rng.randint(0, 3))
            )
        peer.agent.receive(bytes(data), peer.hop)
        peer.clock.advance(0.1)
    assert peer.agent.dropped["sip_malformed"] > 1000 and len(peer.calls) > 100
    assert [type(event) for event in peer.events] == [Connected]


def test_past_the_transaction_limit_only_live_calls_are_served(peer, monkeypatch):
    monkeypatch.setattr(user_agent, "MAX_TRANSACTIONS", 1)
    peer.confirmed()
    assert peer.codes("INVITE", To="<sip:a@b>", Call_ID="other") == peer.codes("INFO", 2) == [503]
    assert peer.codes("BYE", 2) == [200]


def pair(clock, lose):
    """Two agents, 30 ms apart."""
    agents = {}
    for host in ("127.0.0.1", "127.0.0.2"):
        own = Address(host, 5060)

        def send(data, to, own=own):
            if not lose(data):
                clock.call_later(0.03, lambda: agents[to.address].receive(data, Hop("udp", own)))

        agents[own] = UserAgent(clock, Network(clock, send, host))
    return agents.values()


def dial(caller):
    invitation = Invitation("sip:shop@127.0.0.2", "sip:a@127.0.0.1", Target("udp", "127.0.0.2"))
    session, events = caller.dial(invitation), []
    session.listener = events.append
    session.start(4000)
    return session, events


def test_calls_survive_a_line_that_loses_a_fifth_of_the_messages(clock):
    rng, theirs = random.Random(0), []
    caller, callee = pair(clock, lambda data: rng.random() < 0.2)
    callee.on_call = lambda call: (setattr(call, "listener", theirs.append), call.answer(20000))
    calls = [dial(caller) for _ in range(200)]
    clock.advance(40)
    for session, _ in calls:
        session.hang_up()
    clock.advance(80)
    assert [[type(event) for event in events] for _, events in calls] == [[Connected, Ended]] * 200
    assert theirs[200:] == [Ended("remote_hangup")] * 200
    assert caller.idle and callee.idle


@pytest.mark.parametrize(("answer_s", "reason"), [(10, "cancelled"), (0.04, "remote_hangup")])
def test_hanging_up_early_cancels_or_if_the_answer_crosses_it_says_bye(clock, answer_s, reason):
    caller, callee = pair(clock, lambda data: False)
    theirs = []

    def ring(call):
        call.listener = theirs.append
        clock.call_later(answer_s, lambda: call.answer(20000))

    callee.on_call = ring
    dial(caller)[0].hang_up()
    clock.advance(80)
    assert theirs[-1] == Ended(reason) and caller.idle and callee.idle


def test_a_caller_learns_of_a_refusal_or_of_silence(clock):
    sent_s = []
    _, refused = dial(next(iter(pair(clock, lambda data: False))))
    _, ignored = dial(next(iter(pair(clock, lambda data: sent_s.append(clock.now_s) or True))))
    clock.advance(40)
    assert (refused, ignored) == (
        [Ended("rejected", "404 Not Found")],
        [Ended("failed", "no response from udp:127.0.0.2:5060")],
    )
    assert sent_s == [0, 0.5, 1.5, 3.5, 7.5, 15.5, 31.5]
