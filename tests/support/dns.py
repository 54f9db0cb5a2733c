"""A dnsmasq on loopback that knows only what it is told, and asks nobody else."""

import contextlib

from tests.support import requirements, servers


def service(name, target, port, priority):
    return f"--srv-host={name},{target},{port},{priority}"


def host(name):
    return f"--host-record={name},127.0.0.1"


@contextlib.contextmanager
def dnsmasq(folder, *records):
    """Yields the value for `sip.dns_server`."""
    port, log = servers.free_sip_port(), folder / "dnsmasq.log"
    alone = ["--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--local=/#/"]
    local = ["--listen-address=127.0.0.1", "--bind-interfaces", f"--port={port}"]
    watched = ["--no-daemon", "--log-queries", "--log-facility=-"]
    command = [requirements.program("dnsmasq"), *alone, *local, *watched, *records]
    with servers.process(command, log) as child:
        servers.printed(child, log, "started")
        yield f"127.0.0.1:{port}"
