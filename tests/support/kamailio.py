"""Kamailio as a carrier on loopback."""

import contextlib
import json
import os
import re
import signal
import tempfile
from pathlib import Path

import httpx
import trustme

from tests.support import requirements, servers

PASSWORD = {"TRUNK_PASSWORD": "open sesame"}


@contextlib.contextmanager
def started(options, log, answers, network=None):
    command = [requirements.program("kamailio"), "-DD", "-E", "--atexit=no", *options]
    command = [*(network.enter if network else []), *command]
    with servers.process(command, log, start_new_session=True) as child:
        try:
            servers.eventually(lambda: child.poll() is not None or answers())
            assert child.poll() is None, "Kamailio did not start"
            yield
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)  # its orderly exit can hang for a minute


class Kamailio:
    """Its certificate is for `name`, from a CA of its own."""

    def __init__(self, folder, algorithm="MD5", expires_s=300, name="127.0.0.1"):
        self._folder = Path(tempfile.mkdtemp(prefix="kamailio-", dir=folder))
        self._log, self.ca = self._folder / "kamailio.log", self._folder / "ca.pem"
        self.sip, self._tls_port = ("127.0.0.1", servers.free_sip_port()), servers.free_port()
        authority, certificate = trustme.CA(), self._folder / "server.pem"
        authority.cert_pem.write_to_path(self.ca)
        authority.issue_cert(name).private_key_and_cert_chain_pem.write_to_path(certificate)
        self._defined = {
            "CERTIFICATE": str(certificate),
            "ALGORITHM": algorithm,
            "EXPIRES_S": expires_s,
        }

    def port(self, transport):
        return self._tls_port if transport == "tls" else self.sip[1]

    def trunk(self, transport="udp", **more):
        return {
            "host": f"127.0.0.1:{self.port(transport)}",
            "transport": transport,
            "username": "alice",
            "password_env": "TRUNK_PASSWORD",
            "dial": ["*"],
            **more,
        }

    @contextlib.contextmanager
    def running(self):
        command = ["-f", Path(__file__).with_suffix(".cfg"), "-Y", self._folder, "-w", self._folder]
        for transport in ("udp", "tcp", "tls"):
            command += ["-l", f"{transport}:127.0.0.1:{self.port(transport)}"]
        for name, value in self._defined.items():
            command += ["-A", f"{name}={json.dumps(value)}"]
        with started(command, self._log, self._answers):
            yield self

    def contacts(self):
        """What is registered just now."""
        request = {"jsonrpc": "2.0", "id": 1, "method": "ul.lookup"}
        answer = httpx.post(
            "http://{}:{}".format(*self.sip),
            json=request | {"params": ["location", "alice"]},
            timeout=30,
            trust_env=False,
        ).json()
        if "error" in answer:
            assert re.search("AOR not found|no contacts", answer["error"]["message"]), answer
            return []
        return [each["Contact"] for each in answer["result"]["Contacts"]]

    def authenticated(self, method):
        """The transport and credentials of each such request whose password it has accepted."""
        return re.findall(rf"authenticated {method} over (\w+): (.*)", self._log.read_text())

    def _answers(self):
        with contextlib.suppress(httpx.TransportError):
            return self.contacts() is not None
