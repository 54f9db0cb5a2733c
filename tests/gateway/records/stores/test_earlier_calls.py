"""A folder's calls from before it had a store, which may be the wrong one, stay in the folder."""

import shutil

import msgspec
import pytest

from tests.gateway.records.parts import running
from tests.gateway.records.search.parts import api, call, ids, stored
from tests.gateway.records.stores.parts import recorded_call, rows, spooled
from trunkline.gateway.records.stores import backlog, call_files
from trunkline.gateway.records.stores.backlog import Backlog


def records_of(folder):
    return Backlog(folder, "records", call_files.is_record)


def test_only_later_calls_are_due_also_after_a_restart(tmp_path):
    archive = stored(tmp_path, call(0), call(30))
    assert records_of(tmp_path).due() == [] and records_of(tmp_path).has_earlier()
    archive.save((later := call(31)).id, b"{}")
    assert records_of(tmp_path).due() == [f"{later.id}.json"]


def test_a_call_from_the_future_does_not_keep_later_ones_in_the_folder(tmp_path):
    stored(tmp_path, future := call(10**6))
    assert records_of(tmp_path).due() == [f"{future.id}.json"]


def test_a_day_is_read_again_only_while_it_may_have_changed(tmp_path, monkeypatch):
    (due := records_of(tmp_path).due)()
    stored(tmp_path, first := call(0))
    read, files_of = [], call_files.files_of
    monkeypatch.setattr(call_files, "files_of", lambda *a: read.append(a[1]) or files_of(*a))
    for tick_ns, reads in ((10**18, 2), (-(10**18), 1)):
        monkeypatch.setattr(backlog, "_TICK_NS", tick_ns)
        assert due() == due() == [f"{first.id}.json"] and len(read) == reads
        read.clear()
    shutil.rmtree(tmp_path / "calls")
    stored(tmp_path, second := call(1))
    assert due() == [f"{second.id}.json"]


@pytest.mark.slow
async def test_a_trial_of_the_stores_takes_none_of_them(stores, seaweedfs, receiver, caplog):
    async with running(stores.dir, receiver) as without:
        earlier, audio = recorded_call(stores, 0)
        await without.store.finish(earlier)
    async with running(stores, receiver) as gateway, api(gateway.store) as client:
        await gateway.store.finish(later := recorded_call(stores, 1)[0])
        await gateway.spool.drain()
        assert ids((await client.get("/calls")).json()["calls"]) == ids([later, earlier])
        assert (await client.get(f"/calls/{earlier.id}/recording")).content == audio
    assert spooled(stores) == [f"{earlier.id}.json", f"{earlier.id}.wav"]
    assert list(rows(stores)) == [later.id] and len(seaweedfs.objects(stores.recordings)) == 1
    assert caplog.text.count("trunkline records import") == 2


@pytest.mark.slow
async def test_the_analysis_of_an_imported_one_reaches_the_database(stores, receiver):
    async with running(stores.dir, receiver) as without:
        await without.store.finish(waiting := call(0, analysis_state="pending"))
    async with running(stores, receiver) as gateway:
        await gateway.store.shared.database.put([waiting])
        done = msgspec.structs.replace(waiting, analysis_state="done")
        assert await gateway.store.replace(waiting, done)
    assert rows(stores)[waiting.id]["analysis_state"] == "done"
