"""What is said of a certificate or a key that cannot be used."""

from datetime import UTC, datetime, timedelta

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from trunkline.common import tls
from trunkline.common.errors import TrunklineError
from trunkline.common.network import Address
from trunkline.settings.loading import load_settings


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, ca, now = tmp_path_factory.mktemp("pem"), trustme.CA(), datetime.now(UTC)
    for name, options in {
        "good": {},
        "other": {},
        "rsa": {"key_type": trustme.KeyType.RSA},
        "expired": {"not_after": now - timedelta(days=2)},
        "early": {"not_before": now + timedelta(days=2)},
    }.items():
        issued = ca.issue_cert("127.0.0.1", **options)
        issued.cert_chain_pems[0].write_to_path(folder / f"{name}.crt")
        issued.private_key_pem.write_to_path(folder / f"{name}.key")
    key = serialization.load_pem_private_key((folder / "good.key").read_bytes(), None)
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    locked = key.private_bytes(*form, serialization.BestAvailableEncryption(b"sesame"))
    (folder / "locked.key").write_bytes(locked)
    return folder


@pytest.mark.parametrize(
    ("certificate", "key", "words"),
    [
        ("gone.crt", "good.key", "^http.tls_certificate: cannot read .* No such file"),
        ("good.crt", "gone.key", "^http.tls_key: cannot read .* No such file"),
        ("good.key", "good.crt", "^http.tls_certificate: .* has no PEM certificate"),
        ("good.crt", None, "has no PEM private key. Name the key's file in http.tls_key"),
        ("good.crt", "other.key", "^http.tls_key: .* does not hold the key of"),
        ("good.crt", "rsa.key", "^http.tls_key: .* does not hold the key of"),
        ("good.crt", "locked.key", "has an encrypted key"),
        ("expired.crt", "expired.key", r"expired on \d{4}-"),
        ("early.crt", "early.key", "is not valid until"),
    ],
)
def test_the_cause_is_named(files, certificate, key, words):
    with pytest.raises(TrunklineError, match=words):
        tls.server_context("http", files / certificate, key and files / key)


def test_a_file_of_authorities_must_have_one(files):
    with pytest.raises(TrunklineError, match=r"^worker\.tls_ca: .* has no PEM certificate"):
        tls.client_context("worker.tls_ca", files / "good.key")


@pytest.mark.parametrize("table", ["HTTP", "WORKER"])
def test_a_key_alone_does_not_leave_tls_off_in_silence(table):
    with pytest.raises(TrunklineError, match="tls_key needs tls_certificate"):
        load_settings(environ={f"TRUNKLINE_{table}_TLS_KEY": "a.key"})


@pytest.mark.parametrize(
    ("host", "certificate", "warned"),
    [("0.0.0.0", None, True), ("127.0.0.1", None, False), ("10.0.0.7", "worker.pem", False)],
)
def test_a_token_that_crosses_the_network_in_the_clear_is_warned_of(
    caplog, host, certificate, warned
):
    tls.warn_if_in_the_clear("worker", Address(host, 8081), certificate)
    assert ("Set worker.tls_certificate" in caplog.text) == warned
