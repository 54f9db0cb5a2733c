import json
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import pytest

from tests.support import servers
from tests.support.disk import small_disk, use_up_inodes
from trunkline.agent.transcript import Turn
from trunkline.common.errors import TrunklineError
from trunkline.common.tasks import background
from trunkline.gateway.records import call_record, call_store
from trunkline.gateway.records.archive import Archive
from trunkline.gateway.records.call_record import Record
from trunkline.gateway.records.call_store import CallStore


def record(hours):
    at = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=hours)
    return Record(
        id=call_record.new_id(at), sip_call_id="x", caller="a", callee="b", agent="c", started_at=at
    )


def filled(folder, count):
    archive, saved = Archive(folder), [record(10 * n) for n in range(count)]
    for one in saved:
        archive.save(one.id, msgspec.json.encode(one))
    return archive, saved[::-1]


def test_a_record_of_format_1_opens_whole():
    stored = Path(__file__).with_name("record-format-1.json").read_bytes()
    again = json.loads(msgspec.json.encode(call_record.decode(stored)))
    assert holds(again, json.loads(stored))


def holds(whole, part):
    """Fields may have been added since."""
    if isinstance(part, dict):
        return all(holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return all(holds(*pair) for pair in zip(whole, part, strict=True))
    return whole == part


def test_records_are_paged_newest_first_and_the_index_is_rebuilt(tmp_path):
    archive, saved = filled(tmp_path, 9)
    assert archive.newest("~", 4) + archive.newest(saved[3].id, 99) == saved
    shutil.rmtree(tmp_path / "index")
    assert Archive(tmp_path).newest("~", 99) == saved


def test_a_damaged_or_later_record_is_left_alone_and_hides_no_other(tmp_path, caplog):
    archive, saved = filled(tmp_path, 4)
    archive.save(saved[0].id, b'{"id": 5}')
    archive.save(saved[1].id, msgspec.json.encode(msgspec.structs.replace(saved[1], format=2)))
    assert archive.newest("~", 2) == saved[2:]
    assert "has format 2" in caplog.text and len(list(tmp_path.rglob("*.json"))) == 4
    assert archive.get(f"../{saved[3].id[:8]}/{saved[3].id}") is None


def test_a_folder_that_cannot_be_used_is_an_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(TrunklineError, match="Choose another folder with --data"):
        Archive(tmp_path / "file")


def test_an_index_folder_that_cannot_be_used_is_an_error(tmp_path):
    (tmp_path / "index").touch()
    with pytest.raises(TrunklineError, match="Check that it is a folder"):
        Archive(tmp_path)


@pytest.mark.slow
def test_the_archive_opens_on_a_disk_with_no_inodes_left(tmp_path):
    code = f"import pathlib, {Archive.__module__} as m; m.Archive(pathlib.Path('{tmp_path}/disk'))"
    with small_disk(tmp_path / "disk", inodes=20) as disk:
        command = [*disk.enter, sys.executable, "-c", code]  # SQLite resolves `disk.path` wrongly
        subprocess.run(command, check=True)
        use_up_inodes(disk.path)
        assert subprocess.run(command).returncode == 0


async def test_a_record_that_the_disk_refused_is_kept_and_saved_later(tmp_path, monkeypatch):
    monkeypatch.setattr(call_store, "_RETRY_S", 0.05)
    archive, call = Archive(tmp_path), record(0)
    (obstacle := tmp_path / "calls" / call.id[:8]).touch()
    ours = CallStore(archive)
    async with background(ours.keep_saving()):
        await ours.finish(call)
        assert await ours.newest("~", 5) == [call] and ours.unsaved == {call.id}
        obstacle.unlink()
        await servers.eventually_async(lambda: not ours.live)
    assert archive.newest("~", 1) == [call]


def test_records_are_listed_while_the_index_cannot_be_read(tmp_path):
    archive, saved = filled(tmp_path, 9)
    for part in tmp_path.glob("index/*"):
        part.write_bytes(b"not a database" * 100)
    assert archive.newest("~", 4) + archive.newest(saved[3].id, 99) == saved


def test_a_purge_takes_older_calls_with_their_recordings_and_nothing_else(tmp_path):
    archive, saved = filled(tmp_path, 9)
    for each in saved:
        archive.recording(each.id).touch()
    archive.recording(saved[-1].id).with_suffix(".partial.wav").touch()
    (notes := archive.recording(saved[-1].id).with_name("notes.txt")).touch()
    assert archive.purge(saved[2].started_at) == 6
    assert archive.newest("~", 99) == saved[:3]
    assert {path.stem for path in tmp_path.rglob("*.wav")} == {each.id for each in saved[:3]}
    assert notes.exists() and len(list((tmp_path / "calls").iterdir())) == 3


def test_text_that_is_not_unicode_costs_one_character():
    odd = msgspec.structs.replace(record(0), caller="a\ud83db")
    assert call_record.decode(call_record.encode(odd)) == msgspec.structs.replace(
        odd, caller="a\ufffdb"
    )


async def test_of_two_copies_of_a_lost_call_the_fuller_is_kept(tmp_path):
    store, id_ = CallStore(Archive(tmp_path)), record(0).id
    for count in (1, 3, 2):
        copy = record(0)
        copy.id, copy.turns = id_, [Turn("caller", "Hello.")] * count
        await store.adopt(copy)
    assert len((await store.get(id_)).turns) == 3


async def test_a_calls_own_last_record_replaces_one_that_was_finished_from_a_copy(tmp_path):
    store, copy = CallStore(Archive(tmp_path)), record(0)
    last = msgspec.structs.replace(copy, state="ended", end_reason="caller_hangup")
    await store.adopt(copy)
    await store.adopt(last)
    assert await store.get(copy.id) == last


def test_an_index_that_is_deleted_or_refuses_a_call_catches_up(tmp_path):
    archive, saved = filled(tmp_path, 9)
    shutil.rmtree(index := tmp_path / "index")
    archive.save((late := record(200)).id, call_record.encode(late))
    index.rename(aside := tmp_path / "aside")
    index.touch()
    archive.save((early := record(-200)).id, call_record.encode(early))
    index.unlink()
    aside.rename(index)
    assert archive.newest("~", 99) == [late, *saved, early]
