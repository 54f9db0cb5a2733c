"""Real phones that forward and transfer the agent's calls, and ask for other packet lengths."""

import contextlib
import wave

import pytest

from tests.support import namespace, servers
from tests.support.baresip import baresip
from tests.support.pjsua import pjsua
from tests.support.softphone import AGENT_HZ
from tests.support.speech import pause

USER, CUSTOMER = "127.0.0.2", "127.0.0.3"
CONFIG = f"""
[trunks.pbx]
host = "{USER}"
allow = ["127.0.0.0/29"]
dial = ["2??"]
ping_s = 0
caller_id = "+15555550199"
from_user = "acme"
user_phone = true
headers = {{ X-Account = "acme" }}

[agents.recorded]
python = "noting.py:agent"
greeting = "Hello, how can I help you today?"
record = true
phrases.recording_notice = "We record."
"""


NOTING = """
from trunkline import Agent, Call

agent = Agent()

@agent.on_end
def note(call: Call) -> None:
    print("The caller was", call.caller, flush=True)
"""


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("pbx")).joinpath("noting.py").write_text(NOTING)
    with namespace.gateway(folder, CONFIG) as gateway:
        yield gateway


@contextlib.contextmanager
def phones(folder, gateway, srtp=False):
    """Their codecs differ, but for one that they share."""
    with (
        pjsua(folder / "user", gateway.network, USER, "PCM", srtp=srtp) as user,
        pjsua(folder / "customer", gateway.network, CUSTOMER, "PCMA", srtp=srtp) as customer,
    ):
        yield user, customer


def answer(phone):
    phone.wait_for(stage="EARLY")
    phone.answer()
    phone.wait_for(stage="CONFIRMED")


def assert_the_agent_has(gateway, customer, forwarded=False):
    """A call that is `forwarded` had no earlier party, so its first is the callee."""
    gateway.call_when(lambda call: call["connected_to"])
    gateway.converse(customer)
    customer.hang_up()
    record = gateway.finished_call()
    assert (record["end_reason"], record["codec"]) == ("caller_hangup", "PCMA")
    assert CUSTOMER in record["connected_to"]
    moves, party = ([], "callee") if forwarded else ([record["connected_to"]], "new_party")
    assert [each["to"] for each in record["far_end_transfers"]] == moves
    assert (record["ended_by"], record["transfers"]) == (party, [])
    return record


def test_a_forwarded_call_reaches_the_other_phone_without_the_trunks_headers(gateway, tmp_path):
    with phones(tmp_path, gateway) as (user, customer):
        gateway.request("POST", "/v1/calls", {"to": "200"})
        user.wait_for(stage="EARLY")
        invite = user.received("INVITE")
        assert invite.startswith(f"INVITE sip:200@{USER};user=phone ")
        assert f"\nFrom: <sip:acme@{USER}>" in invite and "\nX-Account: acme\n" in invite
        assert f"\nP-Asserted-Identity: <sip:+15555550199@{USER};user=phone>\n" in invite
        user.forward(f"sip:201@{CUSTOMER}")
        answer(customer)
        assert "X-Account" not in customer.received("INVITE")
        customer.hears(AGENT_HZ)
        gateway.has_opened()
        assert assert_the_agent_has(gateway, customer, forwarded=True)["outcome"] == "answered"


@pytest.mark.parametrize("srtp", [False, True])
@pytest.mark.parametrize("first", ["agent", "customer"])
def test_an_attended_transfer_joins_the_agent_and_the_customer(gateway, tmp_path, first, srtp):
    """Whoever was called first gets the REFER, and the other the INVITE with Replaces."""
    with phones(tmp_path, gateway, srtp) as (user, customer):
        for whom in sorted(["agent", "customer"], key=lambda each: each != first):
            if whom == "agent":
                user.dial(gateway.uri("loadtest"))
                user.hears(AGENT_HZ)
            else:
                user.dial(f"sip:201@{CUSTOMER}")
                answer(customer)
                user.wait_for(stage="CONFIRMED")
            if whom == first:
                user.hold()
                user.wait_for(held=True)
        user.join()
        user.received("BYE")
        record = assert_the_agent_has(gateway, customer)
    invites = namespace.messages(record, "out" if first == "agent" else "in", "INVITE")
    assert "\nReplaces: " in invites[-1]
    assert bool(record["srtp"]) == srtp


def test_baresip_transfers_blind_with_long_packets_and_the_recording_stops(gateway, tmp_path):
    with (
        pjsua(tmp_path / "customer", gateway.network, CUSTOMER, "PCMA") as customer,
        baresip(
            tmp_path / "user", pause(120), "G722/16000/1", gateway.network, ";ptime=40"
        ) as user,
    ):
        user.command("dial", gateway.uri("recorded"))
        user.hears(AGENT_HZ)
        gateway.call_when(lambda call: call["recording_notice_heard"])
        user.command("transfer", f"sip:201@{CUSTOMER}")
        answer(customer)
        user.wait_for("terminated")
        record = assert_the_agent_has(gateway, customer)
    servers.eventually(lambda: "The caller was 201\n" in gateway.log.read_text())
    assert "a=ptime:40" in namespace.messages(record, "out", "SIP/2.0 200")[0]
    with wave.open(str(next(gateway.data.rglob(f"{record['id']}.wav")))) as file:
        recorded_s = file.getnframes() / file.getframerate()
    assert 0 < recorded_s < next(t["end_s"] for t in record["turns"] if t["role"] == "caller")
