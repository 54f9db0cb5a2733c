"""What outlasts a gateway, on a disk that is full, deleted, or left by an earlier release."""

import json
import os
import secrets
import shutil

import msgspec
import pytest

from tests.gateway.records.parts import RELEASE, ended_call, ids_of, running, until
from tests.gateway.records.test_records import holds, record
from tests.support.disk import fill, open_to_others, small_disk, use_up_inodes
from trunkline.common.errors import TrunklineError
from trunkline.gateway.records import rescue
from trunkline.gateway.records.archive import Archive
from trunkline.gateway.records.recordings import find_recording


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "disk", "512k", inodes=100) as disk:
        yield disk.path


@pytest.fixture(params=[0, 0o277])
def umask(request, tmp_path):
    before = os.umask(request.param)
    yield
    os.umask(before)


def long_calls():
    """More than a small disk's reserve holds."""
    return [ended_call(number, secrets.token_urlsafe(30_000)) for number in range(6)]


async def stopped_when_full(disk, receiver, calls, **options):
    with pytest.raises(TrunklineError) as error:
        async with running(disk, receiver, delivers=False, **options) as gateway:
            fill(disk)
            for call in calls:
                await gateway.store.finish(call)
    assert not any(call.turns[1].text in str(error.value) for call in calls)
    return dict(line.split(": ", 1) for line in str(error.value).splitlines()[1:-1])


@pytest.mark.slow
async def test_what_the_reserve_cannot_hold_goes_to_another_folder(disk, receiver, spare, tmp_path):
    places = await stopped_when_full(disk, receiver, calls := long_calls())
    (file,) = spare.iterdir()
    assert f"the record of {calls[-1].id}" in places[f"Kept in {file}"] and len(places) == 2
    assert open_to_others(file) == []
    with pytest.raises(TrunklineError):  # a start on the disk as it is loses nothing either
        async with running(disk, receiver, delivers=False) as gateway:
            assert await gateway.store.newest("~", 9) == calls[::-1]

    shutil.copytree(disk, larger := tmp_path / "larger")
    async with running(larger, receiver) as gateway:
        await until(lambda: not gateway.outbox.calls)
    assert Archive(larger).newest("~", 9) == calls[::-1]
    for call in calls:
        assert [id_ for id_ in receiver.events if call.id in id_] == ids_of(call)
    assert [path.name for path in (*spare.iterdir(), *larger.glob("live/*/*"))] == ["reserve"]


@pytest.mark.slow
@pytest.mark.parametrize(("in_redis", "place"), [(False, "Lost"), (True, "Kept only in Redis")])
async def test_records_that_fit_no_folder_are_named(disk, receiver, spare, in_redis, place):
    spare.rmdir()
    places = await stopped_when_full(disk, receiver, calls := long_calls(), in_redis=in_redis)
    (reserve,) = disk.glob("live/*/reserve")
    kept = {item.call_id for item in rescue.read_items(reserve)[0]}
    assert {call.id for call in calls if call.id not in places[place]} == kept
    assert 0 < len(kept) < len(calls) and len(places) == 2


@pytest.mark.slow
async def test_a_kill_on_a_full_disk_loses_neither_a_record_nor_an_event(disk, receiver, tmp_path):
    saved, refused = ended_call(0), ended_call(1)
    async with running(disk, receiver, delivers=False) as gateway:
        await gateway.store.finish(saved)
        await gateway.journal._write()  # or it could free that call's copy after the disk is filled
        filler = fill(disk)
        await gateway.store.finish(refused)
        await until(lambda: len(rescue.read_items(next(disk.glob("live/*/reserve")))[0]) == 2)
        for name in ("calls", "live"):
            ignore = shutil.ignore_patterns("*.draft")
            shutil.copytree(disk / name, tmp_path / "killed" / name, ignore=ignore)
        filler.unlink()
    async with running(tmp_path / "killed", receiver) as gateway:
        await until(lambda: not gateway.outbox.calls)
        assert await gateway.store.newest("~", 9) == [refused, saved]
    assert sorted(receiver.events) == sorted(ids_of(saved) + ids_of(refused))


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["the reserve overflows", "no inodes at the start"])
async def test_what_has_no_reserve_is_in_a_spare_folder_before_any_stop(
    disk, receiver, spare, tmp_path, monkeypatch, fault
):
    def rescued():
        files = *spare.iterdir(), *disk.glob("live/*/reserve")
        return [item for path in files for item in rescue.read_items(path)[0]]

    async with running(disk, receiver):
        pass
    if fault == "no inodes at the start":
        use_up_inodes(disk)
    calls = long_calls()
    with pytest.raises(TrunklineError, match="refused writes"):
        async with running(disk, receiver, delivers=False) as gateway:
            if fault == "the reserve overflows":
                fill(disk)
            for call in calls:
                await gateway.store.finish(call)
            await until(lambda: len(rescued()) == 2 * len(calls))
            shutil.copytree(disk, tmp_path / "killed", ignore=shutil.ignore_patterns("*.draft"))
            shutil.copytree(spare, tmp_path / "spare")
    monkeypatch.setattr(rescue, "_spare_folders", lambda: [tmp_path / "spare"])
    async with running(tmp_path / "killed", receiver) as gateway:
        await until(lambda: not gateway.outbox.calls)
        assert await gateway.store.newest("~", 9) == calls[::-1]
    assert sorted(receiver.events) == sorted(id_ for call in calls for id_ in ids_of(call))


@pytest.mark.slow
async def test_a_spare_file_is_its_gateways_until_the_disk_works_again(disk, receiver, spare):
    async with running(disk, receiver, delivers=False) as gateway:
        assert gateway.journal.disk_works
        filler = fill(disk)
        await gateway.store.finish(ended_call(0, secrets.token_urlsafe(70_000)))
        assert not gateway.journal.disk_works
        await until(lambda: any(path.stat().st_size for path in spare.iterdir()))
        async with running(disk, receiver, delivers=False) as neighbour:
            assert not neighbour.outbox.calls
        filler.unlink()
        await gateway.store.save_refused()
        await until(lambda: gateway.journal.disk_works and not list(spare.iterdir()))


@pytest.mark.slow
async def test_the_reserve_outlasts_a_stop(disk, receiver, spare):
    spare.rmdir()
    async with running(disk, receiver):
        pass
    fill(disk)
    (place,) = await stopped_when_full(disk, receiver, [ended_call(0)])
    assert place.endswith("/reserve")


async def test_a_stop_fails_if_a_record_is_only_in_the_journal(tmp_path, receiver):
    with pytest.raises(TrunklineError, match=(call := ended_call(0)).id):
        async with running(tmp_path, receiver) as gateway:
            (obstacle := tmp_path / "calls" / call.id[:8]).touch()
            await gateway.store.finish(call)
    obstacle.unlink()
    async with running(tmp_path, receiver):
        assert Archive(tmp_path).get(call.id) == call


async def test_events_stay_while_their_webhook_is_out_of_the_config(tmp_path, receiver, caplog):
    async with running(tmp_path, receiver, delivers=False, name="a/b.c") as gateway:
        await gateway.store.finish(call := ended_call(0))
    async with running(tmp_path, receiver, name="c"):
        assert "the config does not have its webhook" in caplog.text
    assert not receiver.events
    async with running(tmp_path, receiver, name="a/b.c"):
        await until(lambda: list(receiver.events) == ids_of(call))


async def test_a_deleted_folder_comes_back_private_and_locked(tmp_path, receiver, umask):
    (data := tmp_path / "data").mkdir()
    for folder in (tmp_path, data):
        folder.chmod(0o755)
    async with running(data, receiver, delivers=False) as gateway:
        gateway.store.update(live := record(1))
        await until(lambda: list(data.glob("live/*/*.events")))
        assert open_to_others(data) == []
        data.rename(tmp_path / "deleted")
        await gateway.store.finish(ended := ended_call(0))
        await until(lambda: len(list(data.glob(f"live/*/{live.id}*s*"))) == 2)
        async with running(data, receiver, delivers=False) as neighbour:
            assert await neighbour.store.newest("~", 9) == [ended]
    assert {path.stat().st_mode & 0o777 for path in (data, *data.rglob("*"))} == {0o600, 0o700}
    assert open_to_others(tmp_path)[0] == tmp_path


async def test_a_data_folder_with_other_uses_keeps_its_mode(tmp_path, receiver):
    (notes := tmp_path / "notes.txt").touch()
    for path in (tmp_path, notes, tmp_path / "calls", tmp_path / "live"):
        path.exists() or path.mkdir()
        path.chmod(0o755)
    async with running(tmp_path, receiver, delivers=False) as gateway:
        await gateway.store.finish(ended_call(0))
    assert open_to_others(tmp_path) == [tmp_path, notes]


async def test_all_that_an_earlier_release_left_opens_whole(tmp_path, receiver):
    shutil.copytree(old := RELEASE / "data", data := tmp_path / "data")
    ended, live = (json.loads(path.read_text()) for path in sorted(old.rglob("2*.json")))
    (waiting,) = json.loads(next(old.rglob("events.json")).read_text()).values()
    async with running(data, receiver) as gateway:
        await until(lambda: not gateway.outbox.calls)
        lost, saved = msgspec.to_builtins(await gateway.store.newest("~", 9))
    assert holds(json.loads(json.dumps(saved)), ended)
    assert {turn["language"] for turn in saved["turns"]} == {None}
    assert lost["end_reason"] == "gateway_lost" and holds(lost["sip"], live["sip"])
    assert [receiver.events[id_] for id_, _ in waiting] == [json.loads(b) for _, b in waiting]
    assert f"{live['id']}-lost" in receiver.events
    for path in old.rglob("*.wav"):
        found = find_recording(gateway.store.archive.recording(path.stem))
        assert found.whole and found.path.read_bytes() == path.read_bytes()
    assert open_to_others(data) == [] and list(data.glob("live/example-*")) == []
