"""What engines in a server share: when it counts as away, and how much of it is read."""

import asyncio
import contextlib
import socket
import threading

import pytest

from tests.support import servers
from trunkline.common.errors import TrunklineError
from trunkline.inference.remote import request_loop
from trunkline.inference.remote.endpoint import Endpoint
from trunkline.inference.remote.event_stream import ServerSentEvent, events


def test_a_server_is_away_only_after_three_probes_in_a_row_have_failed(monkeypatch):
    async def answers():
        seen.append(thread.available)
        return outcomes.pop(0)  # and when none are left, it raises

    monkeypatch.setattr(request_loop, "_PROBE_S", 0.001)
    outcomes, seen = [False, False, True, False, False, False, True], []
    with contextlib.closing(thread := request_loop.RequestLoop("It")):
        thread.watch(answers)
        servers.eventually(lambda: len(seen) > 10)
    assert seen[1:11] == [True] * 5 + [False] + [True] * 3 + [False]


def test_a_server_that_is_away_is_probed_ever_less_often(monkeypatch):
    async def sleep(pause_s):
        pauses_s.append(pause_s)
        if not outcomes:
            await asyncio.Future()

    async def answers():
        return outcomes.pop(0)

    monkeypatch.setattr(asyncio, "sleep", sleep)
    outcomes, pauses_s = [False] * 6 + [True], []
    with contextlib.closing(thread := request_loop.RequestLoop("It")):
        thread.watch(answers)
        servers.eventually(lambda: len(pauses_s) == 7)
    assert pauses_s == [1, 1, 2, 4, 8, 8, 1]


@pytest.mark.parametrize(("status", "complaint"), [(200, "without end"), (500, "answered 500")])
async def test_an_answer_without_end_is_not_read_to_its_end(status, complaint):
    def babble():
        with server.accept()[0] as client, contextlib.suppress(OSError):
            client.sendall(f"HTTP/1.0 {status} X\r\n\r\n".encode())
            while True:
                client.sendall(b"x" * 2**20)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=babble, daemon=True).start()
        endpoint = Endpoint("It", f"http://127.0.0.1:{server.getsockname()[1]}/v1", None)
        with pytest.raises(TrunklineError, match=complaint):
            await anext(events(endpoint, "completions", {}, ServerSentEvent))
