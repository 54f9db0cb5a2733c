"""Search, overview and erasure across real gateways, around a real Redis."""

import csv
import io
import json
import signal

import httpx
import msgspec
import pytest

from tests.fleet.parts import AGENT, SECRET, Parts, Receiver, linked
from tests.gateway.records.search.parts import call, files_with, ids, stored
from tests.support.servers import eventually, eventually_async
from trunkline.sim.phones.sip_phone import dial

CARD = "4242424242424242"
QUICK = [call(n, "refund", [0.1] * 3, agent="old") for n in range(0, 12, 2)]
SLOW = [call(n, "refund", [n], agent="old") for n in (3, 5)]
ON_BOTH = call(7, "refund", agent="old")
LOST_COPY = msgspec.structs.replace(ON_BOTH, end_reason="gateway_lost")
FOR_LATER = call(99, "zeppelin")


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finding")
    stored(folder / "one" / "data", *QUICK, LOST_COPY, FOR_LATER)
    stored(folder / "two" / "data", *SLOW, ON_BOTH, FOR_LATER)
    with Receiver() as receiver, Parts(folder, AGENT + receiver.table, HOOK=SECRET) as parts:
        receiver.status = 500
        parts.worker()
        parts.receiver, parts.one, parts.two = receiver, parts.gateway("one"), parts.gateway("two")
        linked(parts.two, 1)
        yield parts


@pytest.fixture(autouse=True)
def acquainted(fleet):
    for gateway in (fleet.one, fleet.two):
        eventually(lambda: len(found(gateway, agent="old")) == 9)  # noqa: B023


def found(gateway, **query):
    return ids(gateway.get("/v1/calls", **query).json()["calls"])


def erase(gateway, call_id):
    return httpx.post(f"{gateway.http}/v1/calls/{call_id}/erase", timeout=200, trust_env=False)


def all_of_redis(redis):
    readers = {
        b"string": redis.get,
        b"hash": redis.hgetall,
        b"set": redis.smembers,
        b"zset": lambda key: redis.zrange(key, 0, -1),
        b"none": str,
    }
    return str({key: readers[redis.type(key)](key) for key in redis.scan_iter()})


def test_pages_an_export_and_the_overview_have_each_gateways_calls_once(fleet):
    wanted = sorted(ids([*QUICK, *SLOW, ON_BOTH]), reverse=True)
    for gateway in (fleet.one, fleet.two):
        paged, query = [], {"q": "refund", "until": "2026-01-01", "limit": 2}
        while query.get("cursor", True):
            page = gateway.get("/v1/calls", **query).json()
            paged, query["cursor"] = paged + ids(page["calls"]), page["next"]
        assert paged == wanted
        text = gateway.get("/v1/calls", q="refund", format="csv").content.decode("utf-8-sig")
        assert ids(csv.DictReader(io.StringIO(text, newline=""))) == wanted
        total = gateway.get("/v1/overview", agent="old").json()["total"]
        assert total["endings"] == {"caller_hangup": 9}
        assert total["delay"] == {"replies": 20, "p50_s": 0.1, "p95_s": 3}
        assert found(gateway, min_delay_s=3) == ids(SLOW[::-1])
        assert found(gateway, end_reason="gateway_lost") == []
    assert "Did you mean 'since'?" in fleet.one.get("/v1/calls", sinse="1").json()["detail"]


async def test_a_real_call_is_found_live_and_then_erased_through_the_other_gateway(fleet):
    one, two, said = fleet.one, fleet.two, "We are open"
    async with dial(two.uri) as phone:
        await phone.press(f"{CARD}#")
        await eventually_async(lambda: found(one, q=said, state="live"))
        (call_id,) = found(one, q=said, to="desk")
        assert found(one, q=CARD) == [] and erase(one, call_id).status_code == 409
    await eventually_async(lambda: found(one, q=said, state="ended"))
    await eventually_async(lambda: f"{call_id}-ended" in all_of_redis(fleet.redis))
    await eventually_async(lambda: not list(two.data.glob(f"live/*/{call_id}.json")))
    assert files_with(two.data, said) and not files_with(two.data, CARD)

    assert erase(one, call_id).json() == {"id": call_id, "unreachable": []}
    assert files_with(one.data, call_id) == files_with(two.data, call_id, said, "4242 ") == []
    await eventually_async(lambda: said not in all_of_redis(fleet.redis))
    assert call_id not in all_of_redis(fleet.redis)
    assert two.get(f"/v1/calls/{call_id}").status_code == 404
    assert call_id not in json.dumps(fleet.receiver.events)


def test_a_gateway_that_was_away_erases_its_copy_when_it_is_back(fleet):
    away = fleet.gateway("three", "--data", data := fleet.folder / "away")
    stored(data, FOR_LATER, only_there := call(98, "balloon"))
    eventually(lambda: found(fleet.one, q="balloon"))
    away.process.send_signal(signal.SIGKILL)
    away.process.wait()
    assert erase(fleet.one, only_there.id).status_code in (502, 404)  # 404 once it has expired
    assert erase(fleet.one, FOR_LATER.id).is_success
    assert files_with(fleet.one.data, "zeppelin") == files_with(fleet.two.data, "zeppelin") == []
    assert files_with(data, "zeppelin")

    fleet.redis.delete("trunkline:v1:erased")
    eventually(lambda: fleet.redis.scard("trunkline:v1:erased"))
    back = fleet.gateway("four", "--data", data)
    assert found(back, q="zeppelin") == []
    eventually(lambda: list(data.glob("erased/*")) and not list(data.glob("erased/*.pending")))
    assert files_with(data, "zeppelin") == [] and found(back, q="balloon") == [only_there.id]
