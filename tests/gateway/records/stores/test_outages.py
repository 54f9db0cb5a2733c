"""The data folder as the spool: an outage delays calls, loses none, and brings none back."""

import asyncio
import contextlib
import shutil

import msgspec
import pytest

from tests.gateway.records.parts import ids_of, running, until
from tests.gateway.records.search.parts import api, call, files_with, ids, stored
from tests.gateway.records.stores.parts import elsewhere, recorded_call, rows, spooled
from tests.support.stores import sql
from trunkline.common.errors import TrunklineError
from trunkline.gateway.records import call_record, outbox
from trunkline.gateway.records.erasure.marks import mark_of
from trunkline.gateway.records.stores import spool
from trunkline.gateway.records.stores.bucket import Bucket
from trunkline.gateway.records.stores.call_files import opened, path_of
from trunkline.gateway.records.stores.interfaces import StoreError
from trunkline.gateway.records.stores.postgres import database
from trunkline.gateway.records.stores.shared import SharedStores

pytestmark = pytest.mark.slow


def key_of(record):
    return f"{record.id[:8]}/{record.id}.wav"


async def test_calls_wait_in_the_folder_and_move_when_the_stores_are_back(
    stores, postgres, seaweedfs, receiver
):
    before, _ = recorded_call(stores)
    async with running(stores, receiver) as gateway, api(gateway.store) as client:
        await gateway.store.finish(before)
        await gateway.spool.drain()
        with postgres.away(), seaweedfs.away():
            during, audio = recorded_call(stores, 1, "zeppelin")
            await gateway.store.finish(during)
            await until(lambda: not any(map(gateway.spool.works, gateway.spool.names)))
            page = (await client.get("/calls")).json()
            assert (ids(page["calls"]), page["unreachable"]) == ([during.id], ["database"])
            assert (await client.get("/overview")).json()["unreachable"] == ["database"]
            assert (await client.get(f"/calls/{during.id}/recording")).content == audio
            for path in ("?format=csv", f"/{before.id}", f"/{before.id}/recording"):
                assert (await client.get(f"/calls{path}")).status_code == 503
            assert (await client.post(f"/calls/{before.id}/erase")).status_code == 502
            await until(lambda: f"{during.id}-ended" in receiver.events)
            draining = asyncio.create_task(gateway.spool.drain())
            assert not (await asyncio.wait([draining], timeout=0.2))[0]
            assert gateway.store.shared.spooled == {during.id}
        await draining
        await until(lambda: all(map(gateway.spool.works, gateway.spool.names)))
        assert ids((await client.get("/calls")).json()["calls"]) == ids([during, before])
    assert rows(stores).keys() == {before.id, during.id} and spooled(stores) == []
    assert seaweedfs.objects(stores.recordings)[key_of(during)] == audio


async def test_a_gateway_starts_and_stops_in_an_outage_and_says_what_it_leaves(
    stores, postgres, seaweedfs, receiver
):
    record, audio = recorded_call(stores)
    with postgres.away(), seaweedfs.away(), pytest.raises(TrunklineError) as stopped:
        async with running(stores, receiver) as gateway:
            await gateway.store.finish(record)
    for words in (f"{record.id}.json", f"{record.id}.wav", str(stores.dir), "records import"):
        assert words in str(stopped.value)
    async with running(stores, receiver):
        pass
    assert list(rows(stores)) == [record.id] and spooled(stores) == []
    assert seaweedfs.objects(stores.recordings) == {key_of(record): audio}


async def test_a_frozen_database_holds_up_one_calls_end_for_a_moment(
    stores, postgres, receiver, monkeypatch
):
    async with running(stores, receiver) as gateway:
        await gateway.store.finish(first := call(0))
        with monkeypatch.context() as patch, postgres.frozen():
            patch.setattr(database, "_ONE_CALL_S", 0.2)
            await gateway.store.finish(second := call(1))
            assert spooled(stores) == [f"{second.id}.json"] and not gateway.store.live
        await gateway.spool.drain()
    assert rows(stores).keys() == {first.id, second.id}


async def test_a_database_that_refuses_writes_is_still_read(stores, receiver):
    async with running(stores, receiver) as gateway, api(gateway.store) as client:
        await gateway.store.finish(first := call(0))
        await gateway.spool.drain()
        sql(stores.url, "ALTER TABLE trunkline_calls ADD CONSTRAINT no CHECK (false) NOT VALID")
        await gateway.store.finish(second := call(1))
        await until(lambda: not gateway.spool.works("database"))
        assert ids((await client.get("/calls")).json()["calls"]) == ids([second, first])
        sql(stores.url, "ALTER TABLE trunkline_calls DROP CONSTRAINT no")
    assert rows(stores).keys() == {first.id, second.id}


async def test_what_a_store_refuses_holds_up_no_other_call(
    stores, seaweedfs, receiver, monkeypatch
):
    monkeypatch.setattr(spool, "_UPLOADS_AT_ONCE", 1)
    async with running(stores, receiver):
        pass
    bad, *good = (recorded_call(stores, n)[0] for n in range(3))
    stored(stores.dir, bad, *good)
    sql(stores.url, f"ALTER TABLE trunkline_calls ADD CONSTRAINT no CHECK (id <> '{bad.id}')")
    put = Bucket.put

    async def put_but_one(bucket, name, *more):
        if name.call_id == bad.id:
            raise StoreError("EntityTooLarge")
        return await put(bucket, name, *more)

    monkeypatch.setattr(Bucket, "put", put_but_one)
    with pytest.raises(TrunklineError, match=f"{bad.id}.json, {bad.id}.wav"):
        async with running(stores, receiver):
            await until(lambda: spooled(stores) == [f"{bad.id}.json", f"{bad.id}.wav"])
    assert sorted(rows(stores)) == ids(good)
    assert sorted(seaweedfs.objects(stores.recordings)) == list(map(key_of, good))


async def test_an_erasure_in_an_outage_is_finished_by_a_gateway_that_never_heard_of_it(
    stores, seaweedfs, receiver
):
    gone, _ = recorded_call(stores)
    async with running(stores, receiver) as gateway:
        await gateway.store.finish(gone)
    with seaweedfs.away():
        async with running(stores, receiver) as gateway, api(gateway.store) as client:
            assert (await client.get(f"/calls/{gone.id}/recording")).status_code == 503
            answer = await client.post(f"/calls/{gone.id}/erase")
            assert (answer.status_code, answer.json()["unreachable"]) == (202, ["bucket"])
    assert key_of(gone) in seaweedfs.objects(stores.recordings) and not rows(stores)
    async with running(elsewhere(stores), receiver):
        await until(lambda: key_of(gone) not in seaweedfs.objects(stores.recordings))


async def test_no_late_copy_brings_an_erased_call_back(stores, seaweedfs, receiver):
    """The late gateways have no Redis to tell them. One runs all along, and one starts later."""
    gone, _ = recorded_call(stores, 0, "zeppelin")
    stored(stores.dir, gone)
    shutil.copytree(
        stores.dir, (returning := elsewhere(stores, "returning")).dir, dirs_exist_ok=True
    )
    (journal := returning.dir / "live" / "old-abcdef").mkdir(parents=True)
    (journal / f"{gone.id}.json").write_bytes(call_record.encode(gone))
    async with running(other := elsewhere(stores), receiver, delivers=False) as cut_off:
        async with running(stores, receiver) as gateway, api(gateway.store) as client:
            await gateway.spool.drain()
            assert (await client.post(f"/calls/{gone.id}/erase")).status_code == 200
        shutil.copytree(returning.dir / "calls", other.dir / "calls", dirs_exist_ok=True)
        await until(lambda: gone.id in cut_off.store.erased)
        await cut_off.store.sweep()
    async with running(returning, receiver) as gateway:
        await gateway.store.sweep()
    assert not rows(stores) and gone.id not in str(seaweedfs.objects(stores.recordings))
    assert files_with(stores.dir.parent, "zeppelin", gone.id) == [] == receiver.attempts


async def test_an_erasure_wins_every_race_with_a_write(stores, seaweedfs):
    writer, eraser = SharedStores(stores), SharedStores(stores)
    for store in (*writer.all, *eraser.all):
        await store.open()
    for number in range(15):
        record, _ = recorded_call(stores, number)

        async def erase(record=record, number=number):
            await asyncio.sleep(number / 3000)
            return await eraser.erase(record.id)

        with opened(path_of(stores.dir, f"{record.id}.wav")) as (name, file, stat):
            writes = writer.put(record), writer.bucket.put(name, file, stat.st_size)
            assert (await asyncio.gather(*writes, erase()))[-1] == []
    await asyncio.gather(writer.aclose(), eraser.aclose())
    assert not rows(stores) and ".wav" not in str(list(seaweedfs.objects(stores.recordings)))


async def test_an_upload_that_an_erasure_overtook_goes_when_the_bucket_is_back(stores, seaweedfs):
    writer, eraser = Bucket(stores.recordings), Bucket(stores.recordings)
    record, _ = recorded_call(stores)
    await eraser.erase([mark_of(record.id)], [record.id])
    with contextlib.ExitStack() as stack, pytest.raises(StoreError):

        def cut_off(**_):
            if key_of(record) in seaweedfs.objects(stores.recordings):
                stack.enter_context(seaweedfs.away())

        writer._s3.meta.events.register("after-call.s3.PutObject", cut_off)
        name, file, stat = stack.enter_context(opened(path_of(stores.dir, f"{record.id}.wav")))
        await writer.put(name, file, stat.st_size)
    assert key_of(record) in seaweedfs.objects(stores.recordings)
    await eraser.open()  # as the writer's successor would
    assert record.id not in str(list(seaweedfs.objects(stores.recordings)))
    await asyncio.gather(writer.aclose(), eraser.aclose())


async def test_a_live_calls_recording_and_a_damaged_file_stay_and_hold_up_nothing(
    stores, seaweedfs, receiver
):
    live, _ = recorded_call(stores, 0, state="active", end_reason=None)
    (journal := stores.dir / "live" / "notes").mkdir(parents=True)
    (journal / f"{live.id}.json").touch()
    archive = stored(stores.dir, (good := recorded_call(stores, 2)[0]))
    archive.save((damaged := call(1)).id, b"{}")
    with pytest.raises(TrunklineError, match=damaged.id):
        async with running(stores, receiver) as gateway:
            await gateway.spool.drain()
    assert spooled(stores) == [f"{live.id}.wav", f"{damaged.id}.json"]
    assert list(rows(stores)) == [good.id]
    assert list(seaweedfs.objects(stores.recordings)) == [key_of(good)]


@pytest.mark.parametrize(
    ("in_redis", "memory", "waits"), [(True, 2**20, False), (True, 0, True), (False, 2**20, True)]
)
async def test_a_stop_waits_for_events_of_which_redis_has_no_copy(
    stores, receiver, monkeypatch, in_redis, memory, waits
):
    monkeypatch.setattr(outbox, "_MEMORY_BYTES", memory)
    async with running(stores, receiver, delivers=False, in_redis=in_redis) as gateway:
        await gateway.store.finish(record := call(0))
        draining = asyncio.create_task(gateway.spool.drain())
        if waits:
            assert not (await asyncio.wait([draining], timeout=0.2))[0]
            await gateway.outbox.remove(record.id, ids_of(record))
            await gateway.outbox.waiting(record.id)
        await draining


@pytest.mark.parametrize(("unset", "stays"), [("url", "json"), ("recordings", "wav")])
async def test_either_store_works_without_the_other(stores, receiver, unset, stays):
    today = (call_record.now() - call(0).started_at).total_seconds() / 3600  # whose folder stays
    record, audio = recorded_call(stores, today - 1)
    async with running(stores.model_copy(update={unset: None}), receiver) as gateway:
        await gateway.store.finish(record)
        await gateway.spool.drain()
        await until(lambda: spooled(stores) == [f"{record.id}.{stays}"])
        async with api(gateway.store) as client:
            assert (await client.get(f"/calls/{record.id}/recording")).content == audio
            assert (await client.post(f"/calls/{record.id}/erase")).status_code == 200
    assert spooled(stores) == []


async def test_an_analysis_outlives_its_gateway_and_its_folder(stores, receiver):
    async with running(stores, receiver, analysed=["c"]) as first:
        await first.store.finish(record := call(0))
        await first.spool.drain()
    shutil.rmtree(stores.dir)
    async with running(elsewhere(stores), receiver, analysed=["c"]) as second:
        db = second.store.shared.database
        await until(lambda: db.is_open)
        assert await db.claim_analyses([], 9) == []
        sql(stores.url, "UPDATE trunkline_analyses SET held_until = now()")
        await until(lambda: second.store.analyses.calls == {record.id})
        assert await db.claim_analyses([], 9) == []
        done = msgspec.structs.replace(record, analysis_state="done")
        assert await second.store.replace(await second.store.read(record.id), done)
    assert sql(stores.url, "SELECT id FROM trunkline_analyses") == []
