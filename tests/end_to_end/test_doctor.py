import re
import socket

import pytest

from tests.support import dns, servers, sipp
from tests.support.kamailio import PASSWORD, Kamailio
from trunkline.gateway.trunks.trunk_doctor import own_address


@pytest.fixture(scope="module")
def kamailio(tmp_path_factory):
    with Kamailio(tmp_path_factory.mktemp("carrier"), name="carrier.test").running() as running:
        yield running


@pytest.fixture(scope="module")
def dead_port():
    """It refuses TCP, and is silent over UDP."""
    with socket.socket() as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        tcp.bind(address := ("127.0.0.1", servers.free_sip_port()))
        udp.bind(address)
        yield address[1]


@pytest.fixture(scope="module")
def dns_server(tmp_path_factory, kamailio, dead_port):
    records = [
        dns.host("a.carrier.test"),
        dns.service("_sips._tcp.carrier.test", "a.carrier.test", kamailio.port("tls"), 10),
        dns.service("_sip._tcp.carrier.test", "a.carrier.test", dead_port, 10),
        dns.service("_sip._tcp.carrier.test", "a.carrier.test", kamailio.port("tcp"), 20),
    ]
    with dns.dnsmasq(tmp_path_factory.mktemp("dns"), *records) as server:
        yield server


@pytest.fixture
def doctor(tmp_path, dns_server):
    """Returns the exit status, and the text of each finding by its verdict and subject."""

    def examine(trunk, *options, env=PASSWORD, **sip):
        file = servers.replay_config(tmp_path, {"pbx": trunk}, dns_server=dns_server, **sip)
        done = servers.run("doctor", "--config", file, *options, env=env)
        print(done.stdout)
        assert done.stderr == ""
        assert env["TRUNK_PASSWORD"] not in done.stdout
        lines = re.findall(r"^  (\w+) +(\w+) +(.*)", done.stdout, re.M)
        return done.returncode, {f"{verdict} {subject}": text for verdict, subject, text in lines}

    return examine


def only_failure(result, subject):
    status, findings = result
    assert (status, [key for key in findings if "FAIL" in key]) == (1, [f"FAIL {subject}"])
    return findings[f"FAIL {subject}"]


def test_a_sound_trunk_passes_every_check_and_nothing_is_registered(doctor, kamailio, tmp_path):
    with sipp.callee(tmp_path, "callee_stays") as phone:
        trunk = kamailio.trunk("tls", host="carrier.test")
        status, findings = doctor(trunk, "--call", phone.sip[1], tls_ca=kamailio.ca)
        assert phone.succeeded()
    assert status == 0
    assert list(findings) == ["ok DNS", "ok reach", "ok address", "ok password", "ok call"]
    assert f"tls:127.0.0.1:{kamailio.port('tls')}" in findings["ok DNS"]
    assert "answered, with PCMU" in findings["ok call"]
    assert kamailio.contacts() == []


def test_one_dead_server_of_two_is_only_a_note(doctor, kamailio, dead_port):
    status, findings = doctor(kamailio.trunk("tcp", host="carrier.test"))
    assert status == 0
    assert f":{dead_port}: connection refused" in findings["note reach"]
    assert {"ok reach", "ok password"} <= findings.keys()


def test_a_wrong_password(doctor, kamailio):
    text = only_failure(doctor(kamailio.trunk(), env={"TRUNK_PASSWORD": "barley"}), "password")
    assert "Check username, and the password in the variable TRUNK_PASSWORD" in text


def test_a_wrong_password_on_a_trunk_that_does_not_register(doctor, kamailio, dead_port):
    trunk, wrong = kamailio.trunk(register=False), {"TRUNK_PASSWORD": "barley"}
    text = only_failure(doctor(trunk, "--call", dead_port, env=wrong), "call")
    assert "the password in the variable TRUNK_PASSWORD" in text


def test_an_unknown_name(doctor, kamailio):
    text = only_failure(doctor(kamailio.trunk(host="carier.test")), "DNS")
    assert "no IPv4 address for carier.test. Check the spelling" in text


@pytest.mark.parametrize(
    ("transport", "words"),
    [("udp", "did not answer OPTIONS"), ("tcp", "Nothing listens there")],
)
def test_a_dead_port(doctor, kamailio, dead_port, transport, words):
    trunk = kamailio.trunk(transport, host=f"127.0.0.1:{dead_port}")
    assert words in only_failure(doctor(trunk), "reach")


def test_tls_to_a_port_that_does_not_speak_it(doctor, kamailio):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        trunk = kamailio.trunk("tls", host=f"127.0.0.1:{mute.getsockname()[1]}")
        assert "Check that this is its TLS port" in only_failure(doctor(trunk), "reach")


def test_a_private_address_for_a_public_peer():
    failure = own_address("10.0.0.7", "198.51.100.1", seen="203.0.113.5")
    assert failure.verdict == "FAIL" and 'Set sip.advertise to "203.0.113.5"' in failure.text
    assert own_address("10.0.0.7", "10.0.0.5", None).verdict == "ok"
    assert own_address("203.0.113.9", "198.51.100.1", "203.0.113.5").verdict == "note"


def test_an_untrusted_certificate(doctor, kamailio):
    text = only_failure(doctor(kamailio.trunk("tls", host="carrier.test")), "reach")
    assert "its certificate is not trusted" in text
    assert "set sip.tls_ca" in text


def test_a_certificate_for_another_name(doctor, kamailio):
    trunk = kamailio.trunk("tls", host=f"a.carrier.test:{kamailio.port('tls')}")
    text = only_failure(doctor(trunk, tls_ca=kamailio.ca), "reach")
    assert "not valid for 'a.carrier.test'" in text
    assert "Check that host is the name on it" in text


def test_no_common_codec(doctor, kamailio, dead_port):
    text = only_failure(doctor(kamailio.trunk(codecs=["PCMA"]), "--call", dead_port), "call")
    assert "488" in text
    assert "It refuses our audio. Check codecs (PCMA)" in text
