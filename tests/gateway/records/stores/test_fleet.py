"""Real gateways on the shared stores, of which one is retired with its disk, in an outage."""

import shutil
import signal

import httpx
import pytest

from tests.fleet.parts import AGENT, Parts, linked, metric
from tests.gateway.records.search.parts import ids
from tests.gateway.records.stores.parts import rows
from tests.support.servers import eventually, eventually_async
from tests.support.stores import PASSWORD
from trunkline.sim.phones.sip_phone import dial

pytestmark = pytest.mark.realtime


async def make_call(gateway):
    """Returns its id, once it has ended."""

    def live():
        return gateway.get("/v1/calls", state="live", q="hello").json()["calls"]

    async with dial(gateway.uri):
        (call,) = await eventually_async(live)
    await eventually_async(lambda: not live())
    return call["id"]


async def test_a_retired_gateways_calls_stay(stores, postgres, seaweedfs, tmp_path):
    env = {"TRUNKLINE_DATA_URL": stores.url, "TRUNKLINE_DATA_RECORDINGS": stores.recordings}
    with Parts(tmp_path, f"{AGENT}record = true\n", **env) as parts:
        parts.worker()
        old, new = parts.gateway("old"), parts.gateway("new")
        linked(old, 1)
        first = await make_call(old)
        eventually(lambda: first in rows(stores) and seaweedfs.objects(stores.recordings))
        eventually(lambda: metric(old, "trunkline_spooled_calls") == 0)  # its files go later
        with postgres.away(), seaweedfs.away():
            second = await make_call(old)
            eventually(lambda: old.get("/healthz").json()["down"] == ["bucket", "database"])
            assert metric(old, "trunkline_spooled_calls") == 1
            page = new.get("/v1/calls").json()
            assert (ids(page["calls"]), page["unreachable"]) == ([second], ["database"])
            audio = new.get(f"/v1/calls/{second}/recording").raise_for_status().content
            old.process.send_signal(signal.SIGTERM)
            eventually(lambda: "Still running" in old.log.read_text())
        assert old.process.wait(120) == 0
        shutil.rmtree(old.data)

        eventually(lambda: new.get("/healthz").json()["status"] == "ok")
        eventually(lambda: ids(new.get("/v1/calls", q="hello").json()["calls"]) == [second, first])
        assert new.get(f"/v1/calls/{second}/recording").content == audio
        erase = f"{new.http}/v1/calls/{first}/erase"
        assert httpx.post(erase, timeout=200, trust_env=False).is_success
        assert list(rows(stores)) == [second]
        assert first not in str(list(seaweedfs.objects(stores.recordings)))
        for gateway in (old, new):
            assert not any(each in gateway.log.read_text() for each in (PASSWORD, "p%40ss"))
