"""Exits with 0 if /healthz is well at the HOST:PORT in the variable that the argument names."""

import http.client
import os
import sys

host, _, port = os.environ[sys.argv[1]].rpartition(":")
host = {"0.0.0.0": "127.0.0.1", "[::]": "::1"}.get(host, host.strip("[]"))
connection = http.client.HTTPConnection(host, int(port), timeout=4)
try:
    connection.request("GET", "/healthz")
    status = connection.getresponse().status
except OSError as error:
    sys.exit(f"{host} port {port}: {error}")
sys.exit(0 if status == 200 else f"/healthz answers {status}")
