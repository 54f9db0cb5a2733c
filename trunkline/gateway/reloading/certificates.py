"""A gateway's TLS contexts, which a reload renews from their files."""

import ssl

from trunkline.common import tls
from trunkline.gateway.sip.network.tls import new_context
from trunkline.gateway.sip.network.transport import Sockets
from trunkline.settings.sections import Settings

_OWN = "worker.tls_certificate"


class Certificates:
    """One reading of the files. Only a gateway with its `own_worker` has that one's key."""

    def __init__(self, settings: Settings, own_worker: bool) -> None:
        http, worker, sip = settings.http, settings.worker, settings.sip
        self._settings = settings
        self.http: tls.ServerTls | None = None
        self.of_own_worker: ssl.SSLContext | None = None
        if http.tls_certificate:
            self.http = tls.ServerTls(
                tls.server_context("http", http.tls_certificate, http.tls_key)
            )
        if own_worker and worker.tls_certificate:
            tls.server_context("worker", worker.tls_certificate, worker.tls_key)
            self.of_own_worker = tls.own_server_context(_OWN, worker.tls_certificate)
        self.of_gateways = tls.client_context("http.tls_ca", http.tls_ca)
        self.of_workers = tls.client_context("worker.tls_ca", worker.tls_ca)
        self._sip = new_context(sip, server=True) if sip.tls_certificate or sip.tls_ca else None

    def trust_additions(self) -> None:
        """Trusts what the files have gained. OpenSSL cannot take trust back."""
        http, worker = self._settings.http, self._settings.worker
        for context, setting, path in (
            (self.of_gateways, "http.tls_ca", http.tls_ca),
            (self.of_workers, "worker.tls_ca", worker.tls_ca),
            (self.of_own_worker, _OWN, worker.tls_certificate),
        ):
            if context and path:
                tls.trust(context, setting, path)

    def renew(self, newer: "Certificates", sip: Sockets) -> None:
        """Shows a later reading's certificates to new connections."""
        self.trust_additions()
        if self.http and newer.http:
            self.http.latest = newer.http.context
        if sip.server_tls and newer._sip:
            tls.ServerTls(sip.server_tls).latest = newer._sip
        sip.client_tls.cache_clear()
