"""Events on their way to a real receiver, through the disk and a real Redis."""

import json
import ssl

import httpx
import msgspec
import pytest

from tests.gateway.records.parts import RELEASE, ended_call, ids_of, running, until
from tests.support import servers
from trunkline.common.errors import TrunklineError
from trunkline.contracts import registry
from trunkline.gateway.records import event_mirror, outbox
from trunkline.gateway.records.archive import Archive
from trunkline.gateway.records.call_store import CallStore
from trunkline.gateway.records.event_mirror import EventMirror
from trunkline.settings.sections import WebhookSettings


@pytest.fixture
async def redis(tmp_path):
    with servers.redis_server(tmp_path) as url:
        async with await registry.connect(url) as client:
            yield client


def in_memory(box):
    return sum(len(event.body) for events in box.calls.values() for event in events)


async def test_a_calls_events_arrive_in_order_and_a_stuck_call_holds_up_no_other(
    tmp_path, receiver
):
    stuck, other = ended_call(0), ended_call(1)
    receiver.refused = {ids_of(stuck)[1]}
    async with running(tmp_path, receiver) as gateway:
        for call in (stuck, other):
            await gateway.store.finish(call)
        await until(lambda: receiver.of("call.ended") and gateway.outbox.results["failed"] > 1)
        assert set(receiver.events) == {ids_of(stuck)[0], *ids_of(other)}
        receiver.refused = set()
        await until(lambda: not gateway.outbox.calls)
    assert [id_ for id_ in receiver.events if stuck.id in id_] == ids_of(stuck)


@pytest.mark.slow
async def test_what_fits_neither_memory_nor_redis_waits_on_the_disk(
    tmp_path, receiver, redis, monkeypatch
):
    monkeypatch.setattr(outbox, "_MEMORY_BYTES", 20_000)
    monkeypatch.setattr(event_mirror, "_MOST_BYTES", 10_000)
    receiver.status, calls = 503, [ended_call(number) for number in range(20)]
    async with running(tmp_path, receiver) as gateway:
        mirror = EventMirror(redis, gateway.outbox, "a")
        for call in calls:
            await gateway.store.finish(call)
            await mirror.write()
        await until(lambda: in_memory(gateway.outbox) <= 20_000)
        assert 0 < sum(map(len, await redis.hvals("trunkline:v1:events:crm:of:a"))) <= 10_000
        receiver.status = 200
        await until(lambda: not gateway.outbox.calls)
        await mirror.write()
    for call in calls:
        assert [id_ for id_ in receiver.events if call.id in id_] == ids_of(call)
    assert await redis.keys() == [] and list(tmp_path.glob("live/*/*.*")) == []


@pytest.mark.slow
async def test_only_a_dead_gateways_events_are_taken_over(tmp_path, receiver, redis):
    calls = {"dead": ended_call(0), "alive": ended_call(1)}
    for name, call in calls.items():
        async with running(tmp_path / name, receiver, delivers=False) as gateway:
            await gateway.store.finish(call)
            await EventMirror(redis, gateway.outbox, name).write()
    await redis.set(registry.gateway_key("alive"), "http://127.0.0.1 1")
    async with running(tmp_path / "heir", receiver, delivers=False) as gateway:
        await EventMirror(redis, gateway.outbox, "heir").adopt(alive=[])
    assert not await redis.exists("trunkline:v1:events:crm:of:dead")
    async with running(tmp_path / "heir", receiver) as gateway:
        await until(lambda: not gateway.outbox.calls)
    assert list(receiver.events) == ids_of(calls["dead"])


@pytest.mark.slow
async def test_the_stream_of_an_earlier_release_is_delivered(tmp_path, receiver, redis):
    entries = json.loads((RELEASE / "stream.json").read_text())
    for entry_id, fields in entries:
        await redis.xadd(key := registry.events_key("crm"), fields, entry_id)
    async with running(tmp_path, receiver) as gateway:
        await EventMirror(redis, gateway.outbox, "a").adopt(alive=[])
        await until(lambda: not gateway.outbox.calls)
    assert list(receiver.events.values()) == [json.loads(each["body"]) for _, each in entries]
    assert await redis.xlen(key) == 0


async def test_an_event_that_is_refused_for_good_is_named_and_costs_no_other(
    tmp_path, receiver, caplog
):
    first, refused, *later = ids_of(call := ended_call(0))
    receiver.refused = {refused}
    async with running(tmp_path, receiver, retry_s=0.001) as gateway:
        await gateway.store.finish(call)
        await until(lambda: not gateway.outbox.calls)
    assert list(receiver.events) == [first, *later]
    assert f"gave up on {refused}," in caplog.text and gateway.outbox.results["expired"] == 1


async def test_no_record_is_archived_before_its_events_are_on_the_disk(tmp_path):
    (obstacle := tmp_path / "live").touch()
    box = outbox.Outbox(obstacle, "crm", WebhookSettings(url="http://127.0.0.1/", secret_env="A"))
    store = CallStore(Archive(tmp_path), [box])
    await store.finish(call := ended_call(0))
    assert store.archive.get(call.id) is None
    obstacle.unlink()
    await store.save_refused()
    (file,) = obstacle.iterdir()
    assert store.archive.get(call.id) == call
    assert [event.id for event in outbox.decode_events(file.read_bytes())] == ids_of(call)


async def test_events_with_no_room_anywhere_are_named(tmp_path, receiver, caplog, monkeypatch):
    monkeypatch.setattr(outbox, "_MOST_BYTES", 1)
    async with running(tmp_path, receiver, delivers=False) as gateway:
        await gateway.store.finish(call := ended_call(0))
    dropped = [id_ for id_ in ids_of(call) if f"gave up on {id_}," in caplog.text]
    assert dropped == ids_of(call)[1:] and gateway.outbox.results["dropped"] == len(dropped)


async def test_a_damaged_file_of_events_is_named_and_stops_no_other(tmp_path, receiver, caplog):
    damaged, other = ended_call(0), ended_call(1)
    async with running(tmp_path, receiver, delivers=False) as gateway:
        for call in (damaged, other):
            await gateway.store.finish(call)
    next(tmp_path.glob(f"live/*/{damaged.id}*.events")).write_bytes(msgspec.json.encode([1]))
    async with running(tmp_path, receiver) as gateway:
        await until(lambda: not gateway.outbox.calls)
    assert list(receiver.events) == ids_of(other)
    assert f"{damaged.id}.crm.events, and leave it there" in caplog.text


async def test_an_error_that_the_http_client_lets_through_is_only_a_failure(
    tmp_path, receiver, monkeypatch
):
    async def send(*request, **options):
        raise ssl.SSLError("certificate required")

    monkeypatch.setattr(httpx.AsyncClient, "send", send)
    async with running(tmp_path, receiver) as gateway:
        await gateway.store.finish(call := ended_call(0))
        await until(lambda: gateway.outbox.results["failed"] > 1)
    assert [event.id for event in gateway.outbox.calls[call.id]] == ids_of(call)


@pytest.mark.parametrize("password", ["12/secret", "secret/12", "secret#1", "[secret"])
async def test_a_password_that_breaks_the_url_is_not_shown(password):
    with pytest.raises(TrunklineError, match="percent-encoded") as error:
        await registry.connect(f"redis://:{password}@127.0.0.1:1")
    assert "secret" not in str(error.value)
