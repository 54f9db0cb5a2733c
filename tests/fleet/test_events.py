"""Events reach a webhook at least once, whatever fails on their way."""

import signal
from datetime import UTC, datetime, timedelta

import pytest

from tests.fleet.parts import AGENT, ENGINES, SECRET, Parts, Receiver, linked, metric
from tests.support import servers
from tests.support.servers import eventually, eventually_async
from trunkline.sim.phones.sip_phone import dial

PIN = "73915284"
PYTHON = """
from trunkline import Agent, Call

agent = Agent()

@agent.tool
async def pay(call: Call) -> str:
    return "Paid with " + await call.collect_digits("Your PIN?", count=8, secure=True)
"""
SHOP = """
python = "shop.py:agent"
intents.pay = { examples = ["1#"], tool = "pay" }
intents.person = { examples = ["2#"], transfer = "person" }
transfers.person = "sip:person@127.0.0.1"
"""


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


async def short_call(gateway):
    async with dial(gateway.uri) as phone:
        assert await phone.next_reply(quiet_s=0.2)
    return gateway.finished_call()


@pytest.mark.parametrize("path", [{}, {"PATH": ""}], ids=["redis", "fakeredis"])
async def test_a_calls_events_are_signed_retried_and_free_of_secure_entry(tmp_path, receiver, path):
    (tmp_path / "shop.py").write_text(PYTHON)
    (config := tmp_path / "app.toml").write_text(ENGINES + AGENT + SHOP + receiver.table)
    receiver.status = 500
    with servers.gateway(tmp_path, "--config", config, env={"HOOK": SECRET} | path) as gateway:
        async with dial(gateway.uri) as phone:
            for keys in ("1#", PIN, "2#"):
                assert await phone.next_reply(quiet_s=0.3)
                receiver.status = 200
                await phone.press(keys)
            await eventually_async(lambda: phone.ended)
        record = gateway.finished_call()
        eventually(lambda: len(receiver.events) == 3 + len(record["turns"]))
        assert metric(gateway, "trunkline_webhook_deliveries_total", result="failed") >= 1
    assert receiver.attempts.count(f"{record['id']}-started") > 1
    turns = sorted(
        (e["data"]["index"], e["data"]["turn"]["text"]) for e in receiver.of("call.turn")
    )
    assert turns == list(enumerate(turn["text"] for turn in record["turns"]))
    assert receiver.of("call.transferred")[0]["data"]["transfer"]["name"] == "person"
    del record["sip"]
    assert receiver.of("call.ended")[0]["data"] == {"call": record}
    assert "[secure entry]" in repr(receiver.events) and PIN not in repr(receiver.events)


def copied_calls(parts):
    return sum(map(parts.redis.hlen, parts.redis.keys("trunkline:v1:events:crm:of:*")))


async def test_events_outlive_an_emptied_redis_and_a_gateway_with_its_disk(tmp_path, receiver):
    receiver.status = 503
    with Parts(tmp_path, AGENT + receiver.table, HOOK=SECRET) as parts:
        parts.worker()
        linked(gateway := parts.gateway(), 1)
        first = await short_call(gateway)
        eventually(lambda: copied_calls(parts) == 1)
        parts.redis.shutdown(nosave=True)
        second = await short_call(gateway)
        parts.start_redis()
        eventually(lambda: copied_calls(parts) == 2)
        gateway.process.send_signal(signal.SIGTERM)
        assert gateway.process.wait(30) == 0
        receiver.status = 200
        parts.gateway("other")
        eventually(lambda: len(receiver.events) == 6 and not copied_calls(parts))
        ended = {event["data"]["call"]["id"] for event in receiver.of("call.ended")}
        assert ended == {first["id"], second["id"]}


async def test_an_event_is_given_up_after_retry_s(tmp_path, receiver):
    receiver.status, more = 404, 'retry_s = 2\nevents = ["call.ended"]\n'
    with Parts(tmp_path, AGENT + receiver.table + more, HOOK=SECRET) as parts:
        parts.worker()
        linked(gateway := parts.gateway(), 1)
        record = await short_call(gateway)
        eventually(lambda: metric(gateway, "trunkline_webhook_deliveries_total", result="expired"))
        eventually(lambda: not copied_calls(parts))
        assert set(receiver.attempts) == {f"{record['id']}-ended"}


def test_a_secret_that_is_not_base64_is_an_error(tmp_path, receiver):
    (config := tmp_path / "app.toml").write_text(receiver.table)
    done = servers.run("serve", "--config", config, env={"HOOK": "open sesame"}, cwd=tmp_path)
    assert "webhooks.crm.secret_env" in done.stderr and "sesame" not in done.stderr


async def test_a_call_that_has_been_announced_gets_its_end_though_its_gateway_dies(
    tmp_path, receiver
):
    with Parts(tmp_path, AGENT + receiver.table, HOOK=SECRET) as parts:
        parts.worker()
        doomed, _ = parts.gateway("doomed"), parts.gateway("other")
        linked(doomed, 1)
        async with dial(doomed.uri) as phone:
            await eventually_async(lambda: receiver.of("call.started"))
            (key,) = await eventually_async(lambda: parts.redis.keys("*:alive"))
            later = (datetime.now(UTC) + timedelta(seconds=3)).isoformat()  # than the greeting
            await eventually_async(lambda: parts.redis.get(key).decode() > later)
            doomed.process.kill()
            phone.session.hang_up()  # or the call would go on
            (ended,) = await eventually_async(lambda: receiver.of("call.ended"), 60)
            await eventually_async(lambda: not parts.redis.exists(key))
    assert ended["data"]["call"]["end_reason"] == "gateway_lost"
    assert datetime.fromisoformat(ended["data"]["call"]["ended_at"]) > datetime.fromisoformat(later)
