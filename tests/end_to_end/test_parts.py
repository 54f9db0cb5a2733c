"""Gateways and workers as separate processes, around a real Redis."""

import asyncio
import contextlib
import signal

import pytest
import redis

from tests.support import servers
from tests.support.servers import LOADTEST, eventually, eventually_async
from tests.support.sipp import sipp
from trunkline.contracts import registry
from trunkline.sim.phones.dialler import CallFailedError
from trunkline.sim.phones.sip_phone import dial


class Fleet(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.url = folder, self.enter_context(servers.redis_server(folder))
        self.redis = self.enter_context(redis.Redis.from_url(self.url))
        self._options = ["--config", LOADTEST, "--redis", self.url]

    def gateway(self, name="gateway", **env):
        start = servers.gateway(self.folder / name, *self._options, command="gateway", env=env)
        return self.enter_context(start)

    def worker(self, gateway, name="worker"):
        def connected():
            return sum(
                worker["connected"] for worker in gateway.get("/v1/workers").json()["workers"]
            )

        before = connected()
        start = servers.worker(
            self.folder / name, *self._options, env={"TRUNKLINE_WORKER_MAX_CALLS": "1"}
        )
        worker = self.enter_context(start)
        eventually(lambda: connected() > before)
        return worker


@pytest.fixture
def fleet(tmp_path):
    with Fleet(tmp_path) as fleet:
        yield fleet


def loads(gateway):
    return [
        (worker["load"], worker["capacity"])
        for worker in gateway.get("/v1/workers").json()["workers"]
    ]


async def test_calls_are_refused_before_ringing_unless_a_worker_has_room(fleet, tmp_path):
    gateway = fleet.gateway()
    assert [gateway.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
    sipp(tmp_path, gateway, "refused")

    fleet.worker(gateway, "first")
    fleet.worker(gateway, "second")
    assert gateway.get("/readyz").json() == {"status": "ready"}
    async with dial(gateway.uri), dial(gateway.uri):
        await eventually_async(lambda: loads(gateway) == [(1, 1), (1, 1)])
        assert gateway.get("/readyz").json() == {"status": "no_room"}
        sipp(tmp_path, gateway, "refused")
    await eventually_async(lambda: loads(gateway) == [(0, 1), (0, 1)])
    ended = {"no_worker": 1, "no_room": 1, "caller_hangup": 2}
    await eventually_async(lambda: gateway.get("/healthz").json()["ended"] == ended)


async def test_a_live_call_is_in_redis_for_every_gateway_and_leaves_when_it_ends(fleet):
    ours, theirs = fleet.gateway("ours"), fleet.gateway("theirs")
    fleet.worker(ours)
    async with dial(ours.uri):
        (call,) = await eventually_async(
            lambda: [c for c in theirs.calls() if c["state"] == "active"]
        )
        assert theirs.get(f"/v1/calls/{call['id']}").json()["sip_call_id"] == call["sip_call_id"]
        await eventually_async(lambda: fleet.redis.exists(registry.call_key(call["id"])))
        await eventually_async(lambda: loads(theirs) == [(1, 1)])
        with pytest.raises(CallFailedError, match="503"):
            async with dial(theirs.uri):
                pass
    await eventually_async(lambda: not fleet.redis.keys("*call*"))
    for gateway in (ours, theirs):
        assert [record["id"] for record in gateway.calls()] == [call["id"]]


async def test_a_stopped_gateway_says_bye_and_saves_its_calls(fleet):
    gateway = fleet.gateway()
    fleet.worker(gateway)
    async with dial(gateway.uri) as phone:
        assert await phone.next_reply(most_s=1)
        gateway.process.send_signal(signal.SIGINT)
        await eventually_async(lambda: phone.ended)
    assert await asyncio.to_thread(gateway.process.wait) == 0
    (record,) = fleet.gateway().calls()
    assert record["end_reason"] == "shutdown" and record["turns"][0]["text"].startswith("Hello")


async def test_a_call_goes_on_while_redis_is_away(fleet):
    gateway = fleet.gateway()
    fleet.worker(gateway)
    async with dial(gateway.uri) as phone:
        assert await phone.next_reply(most_s=0.5)
        fleet.redis.shutdown(nosave=True)
        await phone.press("1#")
        assert await phone.next_reply(quiet_s=0.3)
    assert gateway.finished_call()["turns"][-1]["text"].startswith("We are open")
    async with dial(gateway.uri) as phone:
        assert await phone.next_reply(most_s=0.5)
    assert gateway.finished_call()["end_reason"] == "caller_hangup"


async def test_no_free_rtp_port_refuses_the_call_and_frees_its_lease(fleet):
    gateway = fleet.gateway(TRUNKLINE_MEDIA_FIRST_PORT="19990", TRUNKLINE_MEDIA_LAST_PORT="19992")
    for name in ("first", "second"):
        fleet.worker(gateway, name)
    async with dial(gateway.uri):
        with pytest.raises(CallFailedError, match="503"):
            async with dial(gateway.uri):
                pass
        await eventually_async(lambda: sorted(loads(gateway)) == [(0, 1), (1, 1)])
    assert gateway.get("/healthz").json()["ended"]["no_rtp_port"] == 1
