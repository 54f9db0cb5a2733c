"""TLS 1.2 or later, with every server's certificate verified."""

import ssl

from trunkline.common.errors import TrunklineError
from trunkline.settings import SipSettings


def client_context(settings: SipSettings) -> ssl.SSLContext:
    return _context(settings, ssl.PROTOCOL_TLS_CLIENT)


def server_context(settings: SipSettings) -> ssl.SSLContext:
    context = _context(settings, ssl.PROTOCOL_TLS_SERVER)
    if settings.tls_verify_clients:
        context.verify_mode = ssl.CERT_REQUIRED
    return context


def _context(settings: SipSettings, protocol: int) -> ssl.SSLContext:
    context = ssl.SSLContext(protocol)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        if settings.tls_ca:
            context.load_verify_locations(settings.tls_ca)
        else:
            context.set_default_verify_paths()
    except OSError as error:
        raise TrunklineError(
            f"sip.tls_ca: {settings.tls_ca} is not a file of PEM certificates: {error.strerror}."
        ) from None
    try:
        if settings.tls_certificate:  # the empty password keeps OpenSSL from asking for one
            context.load_cert_chain(settings.tls_certificate, settings.tls_key, password="")
    except OSError as error:
        raise TrunklineError(
            f"sip.tls_certificate: cannot use {settings.tls_certificate}: {error.strerror}. It "
            "must be a PEM certificate, with its key unencrypted in it or in sip.tls_key."
        ) from None
    return context
