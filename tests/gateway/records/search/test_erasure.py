import contextlib
import json
import shutil
import sqlite3
import zlib

import msgspec
import pytest
from fakeredis import FakeAsyncRedis

from tests.gateway.records.parts import RELEASE, ids_of, running, until
from tests.gateway.records.search.parts import api, call, caught_up, files_with, ids, stored
from trunkline.common.tasks import background
from trunkline.contracts import registry
from trunkline.gateway.fleet.erasures import SharedErasures
from trunkline.gateway.records import call_record, outbox, rescue
from trunkline.gateway.records.archive import Archive
from trunkline.gateway.records.call_store import CallStore
from trunkline.gateway.records.erasure.marks import mark_of
from trunkline.gateway.records.rescue import Rescue, Rescued
from trunkline.gateway.records.search.query import CallQuery

WORD = "zeppelin"


async def erase(store, record):
    async with api(store) as client:
        return await client.post(f"/calls/{record.id}/erase")


@pytest.mark.parametrize("spilled", [False, True])
async def test_no_byte_of_an_erased_call_is_left(tmp_path, receiver, monkeypatch, spilled):
    if spilled:
        monkeypatch.setattr(outbox, "_MEMORY_BYTES", 0)
    receiver.status = 500
    gone, kept = call(1, WORD, caller="+15550004711"), call(1.5, "balloon")
    stored(tmp_path, *(call(n / 10, f"word{n}") for n in range(40)))
    async with running(tmp_path, receiver, analysed=["c"]) as gateway:
        store = gateway.store
        for each in (gone, kept):
            await store.finish(each)
        await store.replace(gone, msgspec.structs.replace(gone, analysis={"what": WORD}))
        for suffix in (".wav", ".partial.wav", ".draft"):
            store.archive.recording(gone.id).with_suffix(suffix).write_text(WORD)
        with contextlib.closing(sqlite3.connect(tmp_path / "index" / "2026010.sqlite")) as other:
            other.execute(
                "SELECT * FROM state"
            ).fetchall()  # which keeps the log from being deleted
            await store.finish(call(2, "later"))
            assert {name.rpartition(".")[2] for name in files_with(tmp_path, WORD, gone.id)} >= {
                *("json", "wav", "events", "analysis", "sqlite")
            }
            assert (await erase(store, gone)).json() == {"id": gone.id, "unreachable": []}
            assert files_with(tmp_path, WORD, gone.id, "5550004711") == []
        assert ids(await store.newest("~", 9, CallQuery(q="balloon"))) == [kept.id]
        assert (await erase(store, gone)).status_code == 404
        receiver.status = 200
        await until(lambda: not gateway.outbox.calls)
    assert set(ids_of(kept)) <= receiver.events.keys()
    assert WORD not in json.dumps(receiver.events)


async def test_a_live_or_unknown_call_is_left_alone(tmp_path):
    (store := CallStore(stored(tmp_path))).update(live := call(0, state="active"))
    assert (await erase(store, live)).status_code == 409
    assert (await erase(store, call(1))).status_code == 404
    assert await store.get(live.id) and not store.erased.marks


async def test_nothing_brings_an_erased_call_back(tmp_path, receiver, spare):
    gone, backup = call(0, WORD, analysis_state="pending"), tmp_path / "backup"
    async with running(data := tmp_path / "data", receiver, delivers=False) as gateway:
        await gateway.store.finish(gone)
        shutil.copytree(data, backup, ignore=shutil.ignore_patterns("index", "reserve"))
        await erase(gateway.store, gone)
        assert not await gateway.store.replace(gone, msgspec.structs.replace(gone, analysis={}))
        await gateway.store.announce_analysis(gone)
        await gateway.store.finish(gone)
        await gateway.store.adopt(gone)
        gateway.store.archive.save(gone.id, call_record.encode(gone))
        assert files_with(data, WORD) == [] and not gateway.outbox.calls

    shutil.copytree(backup, data, dirs_exist_ok=True)
    (folder := next(data.glob("live/*")) / f"{gone.id}.json").write_bytes(call_record.encode(gone))
    with contextlib.closing(Rescue(folder.parent)) as rescuer:
        assert rescuer.keep([Rescued(gone.id, call_record.encode(gone).decode())])
    async with running(data, receiver) as gateway, background(gateway.store.keep_saving()):
        assert await gateway.store.get(gone.id) is None
        await until(lambda: not list(data.rglob(f"{gone.id}*")) and not list(spare.iterdir()))
    assert files_with(data, WORD) == [] and receiver.attempts == []


async def test_an_erasure_that_was_cut_short_is_finished_by_the_next_start(tmp_path):
    archive = stored(tmp_path, gone := call(0, WORD))
    archive.erased.keep([mark_of(gone.id)])
    store = CallStore(Archive(tmp_path))
    assert await store.newest("~", 9) == [] == await store.summaries("~", 9, CallQuery())
    await store.sweep()
    assert files_with(tmp_path, WORD) == []


async def test_a_backup_that_is_restored_with_its_index_loses_the_call_again(tmp_path):
    store = CallStore(stored(data := tmp_path / "data", gone := call(0, WORD), call(1)))
    shutil.copytree(data, tmp_path / "backup")
    await erase(store, gone)
    shutil.copytree(tmp_path / "backup", data, dirs_exist_ok=True)
    await CallStore(caught_up(Archive(data))).sweep()
    assert files_with(data, WORD, gone.id) == []


async def test_an_erasure_writes_only_its_own_part_of_the_index(tmp_path):
    gone, *others = (call(hours, f"{WORD}{hours}") for hours in (300, 0, 301, 600))
    store = CallStore(stored(tmp_path, gone, *others))
    before = {path.name: path.read_bytes() for path in tmp_path.glob("index/*")}
    await erase(store, gone)
    after = {path.name: path.read_bytes() for path in tmp_path.glob("index/*")}
    assert [name for name in before if before[name] != after[name]] == ["2026011.sqlite"]
    assert ids(await store.newest("~", 9, CallQuery(q="hello"))) == ids(others[::-1])


async def test_a_damaged_part_of_the_index_keeps_no_word(tmp_path):
    store = CallStore(stored(tmp_path, gone := call(0, WORD), kept := call(1)))
    (part,) = tmp_path.glob("index/*")
    part.write_bytes(b"damaged" + part.read_bytes())
    assert (await erase(store, gone)).status_code == 200 and files_with(tmp_path, WORD) == []
    assert await store.newest("~", 9, CallQuery(q="hello")) == [kept]


async def test_an_erasure_that_the_disk_refuses_says_so_and_is_tried_again(tmp_path):
    store = CallStore(stored(tmp_path, gone := call(0, WORD)))
    (obstacle := store.archive.recording(gone.id)).mkdir()
    response = await erase(store, gone)
    assert response.status_code == 503 and "keeps trying" in response.text
    obstacle.rmdir()
    await store.sweep()
    assert files_with(tmp_path, WORD) == []


async def test_a_record_that_waits_for_the_disk_goes_from_the_reserve_too(tmp_path, receiver):
    async with running(tmp_path, receiver, delivers=False) as gateway:
        gone, kept = call(0, WORD), call(1)
        items = [Rescued(each.id, call_record.encode(each).decode()) for each in (kept, gone)]
        (folder := tmp_path / "live" / "sibling-abcdef").mkdir()
        with contextlib.closing(Rescue(folder)) as rescuer, rescue.locked(folder):
            rescuer.make_reserve()
            rescuer.keep(items)
            (obstacle := tmp_path / "calls" / gone.id[:8]).touch()
            await gateway.store.finish(gone)
            assert gateway.store.unsaved and (await erase(gateway.store, gone)).status_code == 200
            assert rescue.read_items(folder / "reserve") == (items[:1], True)
            frame = zlib.compress(msgspec.json.encode(items[0]))
            assert not any((folder / "reserve").read_bytes().partition(frame)[2])
            obstacle.unlink()
            await gateway.store.save_refused()
    assert files_with(tmp_path, WORD) == []


async def test_events_that_an_earlier_release_left_for_a_lost_webhook_go_too(tmp_path, receiver):
    shutil.copytree(RELEASE / "data", tmp_path, dirs_exist_ok=True)
    redis, key = FakeAsyncRedis(), registry.events_key("crm")
    for _, event in json.loads((RELEASE / "stream.json").read_text()):
        await redis.xadd(key, event)
    async with running(tmp_path, receiver, delivers=False, name="other") as gateway:
        gone = await gateway.store.get("20261231-084036129-c9879862")
        assert any(name.endswith("events.json") for name in files_with(tmp_path, gone.id))
        await erase(gateway.store, gone)
        await SharedErasures(redis, gateway.store).exchange()
        assert files_with(tmp_path, gone.id) == []
        assert gone.id not in str(await redis.xrange(key))
