"""pjsua2 as a carrier: one trunk with everything secured, and one with older habits."""

import time

import pytest
import trustme

from tests.support import namespace, servers
from tests.support.pjsua import pjsua
from tests.support.softphone import AGENT_HZ

SECURE, PLAIN = "127.0.0.2", "127.0.0.3"
PASSWORD = "open sesame"

CONFIG = f"""
[sip]
tls_certificate = "gateway.pem"
tls_ca = "ca.pem"

[trunks.secure]
host = "{SECURE}"
transport = "tls"
srtp = true
challenge = true
digest = "SHA-256"
username = "secure"
password_env = "TRUNK_PASSWORD"
dial = ["1??"]
ping_s = 0

[trunks.plain]
host = "{PLAIN}"
challenge = true
username = "plain"
password_env = "TRUNK_PASSWORD"
dtmf = "info"
dial = ["2??"]
ping_s = 0

[agents.keypad]
python = "keypad.py:agent"
greeting = "Hello, how can I help you today?"
intents.keys = {{ examples = ["1190*#"], tool = "press_back" }}
"""
AGENT = '''
from trunkline import Agent, Call

agent = Agent()


@agent.tool
async def press_back(call: Call) -> str:
    """Presses keys."""
    await call.send_dtmf("770*#")
    return "Those were my keys."
'''


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, authority):
    folder = tmp_path_factory.mktemp("pjsua2")
    certify(folder / "gateway.pem", "127.0.0.1", authority)
    (folder / "keypad.py").write_text(AGENT)
    with namespace.gateway(folder, CONFIG, {"TRUNK_PASSWORD": PASSWORD}) as gateway:
        yield gateway


def certify(path, host, authority):
    authority.cert_pem.write_to_path(ca := path.with_name("ca.pem"))
    authority.issue_cert(host).private_key_and_cert_chain_pem.write_to_path(path)
    return str(ca), str(path)


def secure_phone(folder, gateway, authority, password=PASSWORD, certified=SECURE):
    tls, login = certify(folder / "own.pem", certified, authority), ("secure", password, "SHA256")
    return pjsua(
        folder, gateway.network, SECURE, "G722", tls=tls, srtp=True, login=login, strict=True
    )


def plain_phone(folder, gateway, password=PASSWORD):
    return pjsua(folder, gateway.network, PLAIN, "PCMA", login=("plain", password, "MD5"))


def exchange_keys(phone, gateway, way):
    for keys in ["1190*#"] if way == "rfc4733" else "1190*#":
        phone.press(keys, by_info=way == "info")
    gateway.hears("1190*#")
    phone.wait_for(keys=[(key, way) for key in "770*#"])


def test_a_secured_wideband_call_survives_hold_and_carries_keys(gateway, authority, tmp_path):
    with secure_phone(tmp_path, gateway, authority) as phone:
        phone.dial("sip:keypad@127.0.0.1;transport=tls")
        phone.wait_for(stage="CONFIRMED")
        assert "algorithm=SHA-256" in phone.received("SIP/2.0 401")
        assert "Require: 100rel" in phone.received("SIP/2.0 180")
        assert "Session-Expires: 90;" in phone.received("SIP/2.0 200")
        phone.hears(AGENT_HZ)
        gateway.converse(phone)
        phone.hold()
        phone.wait_for(held=True)
        assert "a=recvonly" in phone.received("SIP/2.0 200")
        phone.resume()
        phone.wait_for(held=False)
        gateway.converse(phone)
        exchange_keys(phone, gateway, "rfc4733")
        servers.eventually(phone.round_trips)
        reports = phone.reports_sent()  # the next one gives the gateway its round trip
        servers.eventually(lambda: phone.reports_sent() > reports)
        servers.eventually(lambda: phone.round_trips() >= 2)
        time.sleep(0.2)  # it is read at the next tick, which a BYE can overtake
        phone.hang_up()
        record = gateway.finished_call()

    assert (record["trunk"], record["codec"]) == ("secure", "G722")
    assert record["srtp"].endswith("HMAC_SHA1_80")
    assert (record["end_reason"], record["dtmf"]) == ("caller_hangup", "1190*#")
    assert namespace.messages(record, "in", "PRACK")
    assert None not in record["quality"].values()
    assert record["one_way_audio"] is None
    assert not {"srtp_rejected", "rtp_lost"} & record["media"].keys()


def test_an_md5_trunk_exchanges_keys_by_info(gateway, tmp_path):
    with plain_phone(tmp_path, gateway) as phone:
        phone.dial(gateway.uri("keypad"))
        phone.wait_for(stage="CONFIRMED")
        exchange_keys(phone, gateway, "info")
        phone.forget()
        phone.hears(AGENT_HZ)
        assert "algorithm=MD5" in phone.received("SIP/2.0 401")
        phone.hang_up()
        record = gateway.finished_call()
    assert (record["trunk"], record["codec"], record["srtp"]) == ("plain", "PCMA", None)
    assert (record["end_reason"], record["dtmf"]) == ("caller_hangup", "1190*#")


@pytest.mark.parametrize("trunk", ["secure", "plain"])
def test_a_wrong_password_is_refused(gateway, authority, tmp_path, trunk):
    before = len(gateway.calls())
    if trunk == "secure":
        uri, opened = (
            "sip:keypad@127.0.0.1;transport=tls",
            secure_phone(tmp_path, gateway, authority, "wrong"),
        )
    else:
        uri, opened = gateway.uri("keypad"), plain_phone(tmp_path, gateway, "wrong")
    with opened as phone:
        phone.dial(uri)
        phone.wait_for(stage="DISCONNECTED", status=403)
    assert f"the password for '{trunk}' is wrong" in gateway.log.read_text()
    assert len(gateway.calls()) == before


def test_an_outbound_call_is_answered_over_tls_with_srtp(gateway, authority, tmp_path):
    with secure_phone(tmp_path, gateway, authority) as phone:
        order = {"to": "100", "agent": "keypad", "headers": {"X-Campaign": "spring"}}
        call = gateway.request("POST", "/v1/calls", order)
        assert "X-Campaign: spring" in phone.received("INVITE sip:100@")
        phone.answer()
        phone.hears(AGENT_HZ)
        gateway.has_opened()
        gateway.converse(phone)
        record = gateway.request("DELETE", f"/v1/calls/{call['id']}")
        phone.wait_for(stage="DISCONNECTED")
    assert (record["direction"], record["outcome"]) == ("outbound", "answered")
    assert (record["codec"], record["srtp"]) == ("G722", "AES_CM_128_HMAC_SHA1_80")
    assert namespace.messages(record, "out", "PRACK")


def test_a_trunk_with_a_certificate_for_another_host_is_not_called(gateway, authority, tmp_path):
    with secure_phone(tmp_path, gateway, authority, certified="other.test") as phone:
        record = gateway.request("POST", "/v1/calls", {"to": "100", "wait": True})
        assert phone.state() == {}
    assert record["outcome"] == "failed"
    assert "certificate" in record["end_detail"]


@pytest.mark.parametrize(("code", "outcome"), [(486, "busy"), (603, "rejected")])
def test_a_refused_outbound_call_has_a_clear_outcome(gateway, tmp_path, code, outcome):
    with plain_phone(tmp_path, gateway) as phone:
        gateway.request("POST", "/v1/calls", {"to": "200"})
        phone.wait_for(stage="EARLY")
        phone.answer(code)
        assert gateway.finished_call()["outcome"] == outcome
