"""coturn, always inside a namespace."""

import contextlib
import re

from tests.support import requirements, servers
from tests.support.namespace import LAN

PORT = 3478
URL = f"turn:{LAN}:{PORT}"


@contextlib.contextmanager
def coturn(folder, network, secret):
    """Yields its log."""
    command = [*network.enter, requirements.program("turnserver"), "-n", "--verbose"]
    command += ["--use-auth-secret", f"--static-auth-secret={secret}"]
    command += ["--no-cli", "--no-tls", "--no-dtls", "--realm=trunkline.test", "--relay-threads=1"]
    command += [f"--listening-ip={LAN}", f"--listening-port={PORT}", f"--relay-ip={LAN}"]
    command += ["--log-file=stdout", f"--pidfile={folder}/pid", f"--userdb={folder}/users"]
    with servers.process(command, log := folder / "coturn.log", cwd=folder) as child:
        servers.printed(child, log, "UDP listener opened")
        yield log


def packets_each_way(log):
    """Of the busiest allocation. They are counted in the log when it is released."""
    counts = re.findall(r"peer usage: .*rp=(\d+), .*sp=(\d+),", log.read_text(errors="replace"))
    return max((min(map(int, pair)) for pair in counts), default=0)
