"""The least that any media server must do: every 20 ms, read each call's packet and send one.

It runs as a process, which prints its ports and then returns each packet to its sender.
"""

import socket
import sys
import time


def main(count: int) -> None:
    sockets = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(count)]
    for sock in sockets:
        sock.bind(("127.0.0.1", 0))
        sock.setblocking(False)
    print(*(sock.getsockname()[1] for sock in sockets), flush=True)
    while True:
        time.sleep(-time.monotonic() % 0.02)
        for sock in sockets:
            try:  # noqa: SIM105 (a context manager would cost as much as the two calls)
                sock.sendto(*sock.recvfrom(2048))
            except OSError:
                pass


if __name__ == "__main__":
    main(int(sys.argv[1]))
