"""baresip as a PBX on a trunk with a password and SRTP. Its SIP and media are not pjsua2's."""

import pytest
import trustme

from tests.support import namespace, speech
from tests.support.baresip import baresip
from tests.support.softphone import AGENT_HZ

PASSWORD = "sesame"
ACCOUNT = f";auth_user=pbx;auth_pass={PASSWORD};mediaenc=srtp-mand"
CONFIG = """
[sip]
tls_port = 5071
tls_certificate = "gateway.pem"

[trunks.pbx]
host = "127.0.0.1"
srtp = true
challenge = true
username = "pbx"
password_env = "TRUNK_PASSWORD"
dial = ["baresip"]
ping_s = 0
"""


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    folder = tmp_path_factory.mktemp("baresip")
    certificate = trustme.CA().issue_cert("127.0.0.1")
    certificate.private_key_and_cert_chain_pem.write_to_path(folder / "gateway.pem")
    with namespace.gateway(folder, CONFIG, {"TRUNK_PASSWORD": PASSWORD}) as gateway:
        yield gateway


def test_an_opus_call_over_tls_and_srtp_survives_hold(gateway, tmp_path):
    with baresip(tmp_path, speech.pause(120), "opus/48000/1", gateway.network, ACCOUNT) as phone:
        phone.command("dial", "sip:loadtest@127.0.0.1:5071;transport=tls")
        phone.hears(AGENT_HZ)
        gateway.converse(phone)
        phone.command("hold")  # which also ends baresip's recording for good
        gateway.call_when(lambda call: len(namespace.messages(call, "in", "ACK")) == 2)
        phone.command("resume")
        gateway.call_when(lambda call: len(namespace.messages(call, "in", "ACK")) == 3)
        gateway.hears_speech(phone)
        phone.command("sndcode", "42#")
        gateway.hears("42#")
        phone.command("hangup")
        record = gateway.finished_call()
    assert (record["trunk"], record["codec"]) == ("pbx", "opus")
    assert (record["srtp"], record["dtmf"]) == ("AES_CM_128_HMAC_SHA1_80", "42#")
    assert {step["peer"].partition(":")[0] for step in record["sip"]} == {"tls"}
    assert any("a=recvonly" in step["message"] for step in record["sip"])


def test_an_outbound_call_is_answered_with_g722_and_gets_its_bye(gateway, tmp_path):
    with baresip(tmp_path, speech.pause(120), "G722/16000/1", gateway.network, ACCOUNT) as phone:
        call = gateway.request("POST", "/v1/calls", {"to": "baresip"})
        phone.wait_for("Incoming call")
        phone.command("accept")
        phone.hears(AGENT_HZ)
        gateway.has_opened()
        gateway.converse(phone)
        record = gateway.request("DELETE", f"/v1/calls/{call['id']}")
        phone.wait_for("terminated")
    assert (record["outcome"], record["codec"]) == ("answered", "G722")
    assert record["srtp"] == "AES_CM_128_HMAC_SHA1_80"
