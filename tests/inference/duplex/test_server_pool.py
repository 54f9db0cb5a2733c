"""Which of a duplex model's servers a call is given to, and which are left to rest."""

import contextlib
import socket

import pytest

from trunkline.common.errors import TrunklineError
from trunkline.contracts import wire
from trunkline.inference.duplex.interfaces import DuplexCall, UnsupportedError
from trunkline.inference.duplex.realtime import Realtime
from trunkline.inference.duplex.server_pool import ServerPool
from trunkline.settings.engines import DuplexSettings


@pytest.fixture
def urls():
    with contextlib.ExitStack() as stack:
        ports = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        yield [f"ws://localhost:{port.getsockname()[1]}/?key=secret" for port in ports]


@pytest.mark.parametrize(
    ("fault", "tried", "end", "room"),
    [(TrunklineError, 2, wire.Done, 3), (UnsupportedError, 1, wire.Failed, 6)],
    ids=["the server's fault", "the agent's"],
)
async def test_only_a_servers_own_fault_rests_it_and_has_the_next_tried(
    urls, monkeypatch, fault, tried, end, room
):
    async def converse(self, url, call):
        asked.append(url)
        if url == urls[0]:
            raise fault("no")

    asked, sent = [], []
    monkeypatch.setattr(Realtime, "converse", converse)
    servers = ServerPool(DuplexSettings(engine="realtime", urls=urls, calls_per_server=3))
    await servers.converse(DuplexCall(wire.Converse(1, 1, "", 8000), sent.append))
    assert (asked, [type(each) for each in sent], servers.capacity) == (urls[:tried], [end], room)
    assert "secret" not in str(servers.about)
