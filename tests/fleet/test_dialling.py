"""Outbound calls from two gateways to one carrier."""

import asyncio
import contextlib
import socket
import struct
import threading
from types import SimpleNamespace

import httpx
import pytest

import trunkline
from tests.fleet.parts import AGENT, Parts, linked
from tests.support.servers import eventually_async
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


def post(url, key, header="Idempotency-Key", **body):
    headers = {header: key}
    return httpx.post(f"{url}/v1/calls", json=body, headers=headers, timeout=60, trust_env=False)


async def test_retries_at_once_and_later_on_either_gateway_ring_once(fleet):
    calls = (trunkline.dial("101", gateway=url, idempotency_key="a") for url in fleet.urls * 4)
    ((call_id, outcome),) = {(call["id"], call["outcome"]) for call in await asyncio.gather(*calls)}
    assert outcome == "busy"
    for url in fleet.urls:
        again = post(url, "a", to="101")
        assert (again.status_code, again.json()["id"]) == (201, call_id)
        assert again.headers["Idempotent-Replayed"] == "true"
        with pytest.raises(trunkline.DialError, match="used for a different request"):
            await trunkline.dial("102", gateway=url, idempotency_key="a")
    for spelling in [('"a"',), ("a", "x-idempotency-key")]:
        assert post(fleet.urls[0], *spelling, to="101").json()["id"] == call_id
    assert (len(fleet.rung("101")), fleet.rung("102")) == (1, [])


async def test_a_refused_request_leaves_its_key_free_and_a_bad_key_is_refused(fleet):
    one, two = fleet.urls
    assert post(one, "b", to="900").status_code == 403
    assert post(two, "b", to="103", wait=True).json()["outcome"] == "busy"
    for refusal in (post(one, key, to="104") for key in ("", "k" * 256)):
        assert refusal.status_code == 422 and "1 to 255 ASCII" in refusal.text
    with pytest.raises(trunkline.DialError, match="ASCII"):
        await trunkline.dial("104", gateway=one, idempotency_key="é")


async def test_without_redis_a_known_key_is_replayed_and_an_unknown_one_rings_nobody(fleet):
    one, two = fleet.urls
    call = post(one, "c", to="105", wait=True).json()
    fleet.parts.redis.shutdown(nosave=True)
    assert post(one, "c", to="105").json()["id"] == call["id"]
    assert post(two, "c", to="105").status_code == 503
    fleet.parts.start_redis()
    await eventually_async(lambda: post(two, "d", to="106").status_code == 201)
    assert len(fleet.rung("105")) == 1
