"""Serves fakeredis on the Unix socket that its argument names, where there is no real Redis."""

import os
import signal
import socket
import sys
from typing import Any

from fakeredis import TcpFakeServer


class _Connection(socket.socket):
    """fakeredis makes its sockets non-blocking, which would cut a long reply short."""

    def sendall(self, *arguments: Any) -> None:
        os.set_blocking(self.fileno(), True)
        try:
            super().sendall(*arguments)
        finally:
            os.set_blocking(self.fileno(), False)


class _UnixServer(TcpFakeServer):
    address_family = socket.AF_UNIX
    request_queue_size = 511  # as Redis has

    def get_request(self) -> tuple[socket.socket, tuple[str, int]]:
        """Gives each client an address, by which fakeredis tells them apart."""
        accepted, _ = self.socket.accept()
        return _Connection(fileno=accepted.detach()), ("unix", next(self.client_ids))


if __name__ == "__main__":
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # as Redis does
    path: Any = sys.argv[1]
    _UnixServer(path).serve_forever()
