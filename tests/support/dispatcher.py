"""Kamailio with the dispatcher config that we ship, on loopback."""

import contextlib
import re
import subprocess
import tempfile
from pathlib import Path

from tests.support import kamailio, requirements, servers

CONFIG = servers.ROOT / "docker" / "kamailio.cfg"


class Dispatcher:
    def __init__(self, sip, log, control):
        self.sip, self.log, self._control = sip, log, control
        self.uri = "sip:100@{}:{}".format(*sip)

    def active(self):
        """The set of (host, port) that get new calls. All do until their first probe, at 2 s."""
        states = self._states()
        assert states, "Kamailio does not answer"
        return {(host, int(port)) for host, port, state in states if state in "AT"}

    def _states(self):
        command = [requirements.program("kamcmd"), "-s", f"unix:{self._control}", "dispatcher.list"]
        listed = subprocess.run(command, capture_output=True, text=True, timeout=30).stdout
        return re.findall(r"URI: sip:(\S+):(\d+)\s+FLAGS: (\w)", listed)


@contextlib.contextmanager
def dispatcher(folder, gateways, carriers=("127.0.0.1",), public=None, network=None):
    """`gateways` is a list of (host, port), and `carriers` the hosts that may call.

    With `public`, it gives carriers that host as its own, and has another socket for gateways.
    """
    own = Path(tempfile.mkdtemp(prefix="dispatcher-", dir=folder))
    sip, log = ("127.0.0.1", servers.free_sip_port()), own / "kamailio.log"
    lists = {
        "GATEWAYS": [f"1 sip:{host}:{port}\n" for host, port in gateways],
        "CARRIERS": [f"1 {host}\n" for host in carriers],
    }
    command = ["-f", CONFIG, "-w", own]
    for name, lines in lists.items():
        (own / name).write_text("".join(lines))
        command += ["-A", f'{name}="{own / name}"']
    for transport in ("udp", "tcp"):
        command += ["-l", "{}:{}:{}".format(transport, *sip) + f"/{public}:5060" * bool(public)]
    if public:
        inner = f"udp:127.0.0.1:{servers.free_sip_port()}"
        command += ["-l", f"{inner}/{inner[4:]}", "-A", f'INNER_SOCKET="{inner}"']
    with tempfile.TemporaryDirectory() as short:  # a Unix socket's path has 107 bytes at most
        proxy = Dispatcher(sip, log, Path(short) / "kamailio_ctl")
        with kamailio.started([*command, "-Y", short], log, proxy._states, network):
            yield proxy
