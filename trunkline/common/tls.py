"""TLS for HTTP and for the link to workers: version 1.2 or later, and verified."""

import logging
import ssl
from datetime import UTC, datetime
from pathlib import Path

from trunkline.common.errors import TrunklineError
from trunkline.common.network import Address

log = logging.getLogger(__name__)


class ServerTls:
    """A listener's `context`, whose certificate can be replaced while it listens."""

    def __init__(self, context: ssl.SSLContext) -> None:
        self.context = self.latest = context
        context.sni_callback = self._use_latest  # it is called for a client that sends no name too

    def _use_latest(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        connection.context = self.latest


def server_context(table: str, certificate: Path, key: Path | None) -> ssl.SSLContext:
    """Loads the files that `tls_certificate` and `tls_key` name in the config's `table`."""
    _check_certificate(f"{table}.tls_certificate", certificate)
    setting, path = (f"{table}.tls_key", key) if key else (f"{table}.tls_certificate", certificate)
    pem = _read(setting, path)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:  # the empty password keeps OpenSSL from asking for one
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        if b"PRIVATE KEY-----" not in pem:
            cause = f"has no PEM private key. Name the key's file in {table}.tls_key"
        elif b"ENCRYPTED" in pem:
            cause = "has an encrypted key. Decrypt it with: openssl pkey -in OLD -out NEW"
        elif getattr(error, "reason", "") in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            cause = f"does not hold the key of the first certificate in {certificate}"
        else:
            cause = f"cannot be used: {error.strerror}"
        raise TrunklineError(f"{setting}: {path} {cause}.") from None
    return context


def warn_if_in_the_clear(table: str, listen: Address, certificate: Path | None) -> None:
    if not (certificate or listen.loopback):
        log.warning(
            "%s.listen is %s with no TLS, so its token crosses the network in the clear. Set "
            "%s.tls_certificate, unless the network is private.",
            *(table, listen, table),
        )


def client_context(setting: str, authorities: Path | None) -> ssl.SSLContext:
    """Verifies servers against the file that `setting` names, or else the system's authorities."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if authorities:
        trust(context, setting, authorities)
    else:
        context.set_default_verify_paths()
    return context


def own_server_context(setting: str, certificate: Path) -> ssl.SSLContext:
    """For a child on a loopback port of ours, whose certificate names its public address."""
    context = client_context(setting, certificate)
    context.check_hostname = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def trust(context: ssl.SSLContext, setting: str, authorities: Path) -> None:
    """Adds a file's certificates to those that a context trusts."""
    _read(setting, authorities)
    try:
        context.load_verify_locations(authorities)
    except OSError:
        raise TrunklineError(f"{setting}: {authorities} has no PEM certificate.") from None


def refusal(error: BaseException | None) -> str | None:
    """Why a server's certificate was refused, if that is what a client library's error means."""
    while error:
        if isinstance(error, ssl.SSLCertVerificationError):
            return error.verify_message.rstrip(".")
        error = error.__cause__ or error.__context__
    return None


def _check_certificate(setting: str, path: Path) -> None:
    """OpenSSL would serve one that is out of date, and every client would then refuse it."""
    from cryptography import x509

    try:
        first = x509.load_pem_x509_certificate(_read(setting, path))
    except ValueError:
        raise TrunklineError(f"{setting}: {path} has no PEM certificate.") from None
    start, end, now = first.not_valid_before_utc, first.not_valid_after_utc, datetime.now(UTC)
    if now > end:
        raise TrunklineError(f"{setting}: {path} expired on {end:%Y-%m-%d %H:%M} UTC. Renew it.")
    if now < start:
        raise TrunklineError(
            f"{setting}: {path} is not valid until {start:%Y-%m-%d %H:%M} UTC. Check the clock."
        )


def _read(setting: str, path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise TrunklineError(f"{setting}: cannot read {path}: {error.strerror}.") from None
