"""TLS 1.2 or later, with every server's certificate verified."""

import ssl

from trunkline.common.errors import TrunklineError
from trunkline.settings.telephony import SipSettings


def new_context(settings: SipSettings, server: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    if settings.tls_verify_clients:  # a client's context verifies as it is
        context.verify_mode = ssl.CERT_REQUIRED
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
