"""SIPp as a caller and as a callee, kept to loopback."""

import contextlib
import csv
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.support import requirements, servers

SCENARIOS = Path(__file__).parents[1] / "end_to_end" / "sipp"


def _command(host, port, scenario, options):
    """A scenario is one of SIPp's own, one of ours, or a file."""
    file = scenario if isinstance(scenario, Path) else SCENARIOS / f"{scenario}.xml"
    chosen = ["-sn", scenario] if scenario in ("uac", "uas") else ["-sf", file]
    local = ["-i", host, "-mi", host, "-ci", "127.0.0.1", "-bind_local"]
    ports = ["-p", port, "-mp", servers.free_port(socket.SOCK_DGRAM)]
    limits = ["-m", "1", "-timeout", "120", "-timeout_error", "-nostdin"]
    return list(
        map(str, [requirements.program("sipp"), *chosen, *local, *ports, *limits, *options])
    )


def _address(peer):
    host, port = peer.sip
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def sipp_command(gateway, scenario, *options):
    return _command(
        gateway.sip[0], servers.free_sip_port(), scenario, [*options, _address(gateway)]
    )


def sipp(folder, gateway, scenario, *options):
    """Fails the test unless every call follows the scenario."""
    command = sipp_command(gateway, scenario, *options)
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=150)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr


class Sipp:
    def __init__(self, child, sip, statistics):
        self.sip, self._child, self._statistics = sip, child, statistics
        self.uri = f"sip:100@{_address(self)}"

    def totals(self):
        """Waits for its last call, and returns how many succeeded and how many failed."""
        self._child.wait(150)
        *_, last = csv.DictReader(self._statistics.read_text().splitlines(), delimiter=";")
        return int(last["SuccessfulCall(C)"]), int(last["FailedCall(C)"])

    def succeeded(self):
        return self.totals() == (1, 0)


@contextlib.contextmanager
def _running(folder, host, scenario, options, network=None):
    own, port = Path(tempfile.mkdtemp(prefix="sipp-", dir=folder)), servers.free_sip_port()
    statistics = own / "statistics.csv"
    command = _command(host, port, scenario, [*options, "-trace_stat", "-stf", statistics])
    command = [*(network.enter if network else []), *command]
    with servers.process(command, own / "sipp.log", cwd=folder) as child:
        try:
            # Its first statistics are written once its sockets are open.
            servers.eventually(lambda: child.poll() is not None or statistics.exists())
            yield Sipp(child, (host, port), statistics)
        finally:
            child.kill()  # it would wait for its calls


def caller(folder, peer, scenario, *options, host=None, network=None):
    """Calls `peer.sip` in the background."""
    return _running(folder, host or peer.sip[0], scenario, [*options, _address(peer)], network)


def callee(folder, scenario, *options, host="127.0.0.1"):
    return _running(folder, host, scenario, options)


def refusing(folder, status):
    """A scenario for a callee. SIPp takes no keyword in place of a status code."""
    text = (SCENARIOS / "callee_refuses.xml").read_text().replace("486 Busy Here", status)
    (file := folder / "callee_refuses.xml").write_text(text)
    return file
