"""Exits with 0 if /healthz is well at the HOST:PORT in the variable that the argument names.

The config file may have turned TLS on, so both schemes are tried. Like a kubelet, it verifies no
certificate: it sends no secret, and the certificate need not name this address.
"""

import http.client
import os
import ssl
import sys


def status_of(connection: http.client.HTTPConnection) -> int:
    connection.request("GET", "/healthz")
    return connection.getresponse().status


host, _, port = os.environ[sys.argv[1]].rpartition(":")
host = {"0.0.0.0": "127.0.0.1", "[::]": "::1"}.get(host, host.strip("[]"))
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
try:
    try:
        status = status_of(http.client.HTTPConnection(host, int(port), timeout=4))
    except (ConnectionResetError, http.client.BadStatusLine):
        status = status_of(http.client.HTTPSConnection(host, int(port), timeout=4, context=tls))
except OSError as error:
    sys.exit(f"{host} port {port}: {error}")
sys.exit(0 if status == 200 else f"/healthz answers {status}")
