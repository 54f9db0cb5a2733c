"""Outbound calls from two gateways to one carrier."""

import asyncio
import contextlib
import socket
import struct
import threading
from types import SimpleNamespace

import pytest

import trunkline
from tests.fleet.parts import AGENT, Parts, linked
from trunkline.gateway.sip.syntax import messages

GAP_S = 0.25
_SO_TIMESTAMPNS = 35


@contextlib.contextmanager
def busy_carrier():
    """Answers each INVITE with 486, and notes whom it was for and when the kernel got it."""

    def serve():
        while True:
            data, ((*_, stamp),), _, source = sock.recvmsg(65536, 64)
            if not data:
                return
            if (request := messages.parse(data)).method == "INVITE":
                seconds, nanoseconds = struct.unpack("ll", stamp)
                calls.setdefault(request.call_id, (request.uri, seconds + nanoseconds / 1e9))
                sock.sendto(messages.encode(messages.response_to(request, 486, "t")), source)

    calls = {}
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
        sock.bind(("127.0.0.1", 0))
        (thread := threading.Thread(target=serve, daemon=True)).start()
        yield sock.getsockname()[1], calls
        sock.sendto(b"", sock.getsockname())
        thread.join()


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    def rung(number):
        return sorted(at_s for uri, at_s in calls.values() if uri.startswith(f"sip:{number}@"))

    with busy_carrier() as (port, calls):
        trunk = f'host = "127.0.0.1:{port}"\ndial = ["1??"]\nping_s = 0\ncalls_per_s = {1 / GAP_S}'
        with Parts(tmp_path_factory.mktemp("fleet"), f"{AGENT}[trunks.carrier]\n{trunk}") as parts:
            parts.worker(calls=12)
            gateways = [parts.gateway("one"), parts.gateway("two")]
            assert all(linked(each, 1) for each in gateways)
            yield SimpleNamespace(parts=parts, urls=[each.http for each in gateways], rung=rung)


async def test_calls_from_both_gateways_keep_to_one_pace(fleet):
    """The last waits for longer than it may ring, which does not count against it."""
    calls = (trunkline.dial("100", gateway=url, ring_s=1.5) for url in fleet.urls * 5)
    assert [call["outcome"] for call in await asyncio.gather(*calls)] == ["busy"] * 10
    times_s = fleet.rung("100")
    assert all(late - early > 3 * GAP_S for early, late in zip(times_s, times_s[4:], strict=False))
