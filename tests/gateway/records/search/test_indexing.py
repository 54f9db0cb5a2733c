import contextlib
import shutil
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from tests.gateway.records.parts import RELEASE
from tests.gateway.records.search.parts import api, call, caught_up, files_with, ids, stored
from tests.support.disk import small_disk
from trunkline.gateway.records import call_record
from trunkline.gateway.records.archive import Archive
from trunkline.gateway.records.call_store import CallStore
from trunkline.gateway.records.search import searcher
from trunkline.gateway.records.search.query import CallQuery

KILLED_HALFWAY = """
import itertools, os, pathlib, signal, sys
from trunkline.gateway.records.archive import Archive
archive, reads = Archive(pathlib.Path(sys.argv[1])), itertools.count()
read = archive.read
archive.read = lambda id_: read(id_) if next(reads) < 250 else os.kill(os.getpid(), signal.SIGKILL)
while archive.catch_up():
    pass
"""


def write(folder, record):
    (day := folder / "calls" / record.id[:8]).mkdir(exist_ok=True)
    (day / f"{record.id}.json").write_bytes(call_record.encode(record))


def indexed(folder):
    count = 0
    for path in folder.glob("index/*.sqlite"):
        with contextlib.closing(sqlite3.connect(path)) as part:
            count += part.execute("SELECT count(*) FROM entries").fetchone()[0]
    return count


@pytest.fixture
def released(tmp_path):
    """The release's folder, with 500 more calls as it would have stored them. Gives all ids."""
    shutil.copytree(RELEASE / "data", tmp_path, dirs_exist_ok=True)
    with contextlib.closing(sqlite3.connect(tmp_path / "index.sqlite")) as index, index:
        for record in map(call, range(500)):
            write(tmp_path, record)
            index.execute("INSERT INTO calls VALUES (?)", (record.id,))
        return [id_ for (id_,) in index.execute("SELECT id FROM calls ORDER BY id DESC")]


def test_an_earlier_releases_calls_are_found_by_every_filter(tmp_path):
    shutil.copytree(RELEASE / "data", tmp_path, dirs_exist_ok=True)
    query = CallQuery(q="hello there", caller="caller", agent="desk", end_reason="caller_hangup")
    assert ids(Archive(tmp_path).newest("~", 9, query)) == ["20261231-084036129-c9879862"]


def test_the_upgrade_reads_no_record_at_the_start_and_survives_a_kill(tmp_path, released):
    killed = subprocess.run([sys.executable, "-c", KILLED_HALFWAY, tmp_path])
    assert killed.returncode == -signal.SIGKILL
    assert 0 < (done := indexed(tmp_path)) <= 250
    archive = Archive(tmp_path)
    assert indexed(tmp_path) == done and not (tmp_path / "index.sqlite").exists()
    found = caught_up(archive).newest("~", 999, CallQuery(q="hello"))
    assert ids(found) == released and not found.indexing and indexed(tmp_path) == len(released)


async def test_during_the_upgrade_lists_are_whole_and_searches_say_they_are_not(
    tmp_path, released, monkeypatch
):
    monkeypatch.setattr(searcher, "_FILES_READ", 5)
    async with api(store := CallStore(Archive(tmp_path))) as client:
        listed = (await client.get("/calls?limit=500")).json()
        assert ids(listed["calls"]) == released[:500] and "indexing" not in listed
        await store.finish(new := call(9999))
        found = (await client.get("/calls?q=hello")).json()
        assert found["indexing"] and ids(found["calls"][:2]) == [new.id, released[0]]
        assert "indexing" not in (await client.get("/calls?q=hello&since=2026-06-01")).json()
        assert (await client.get("/overview?agent=c")).json()["indexing"]
        assert (await client.get("/calls?q=hello&format=csv")).status_code == 503
        assert new.id in (await client.get("/calls?q=hello&format=csv&partial=true")).text


def test_a_start_finds_what_changed_behind_the_indexs_back(tmp_path):
    stored(tmp_path, changed := call(0, "before"), deleted := call(50, "zeppelin"))
    write(tmp_path, msgspec.structs.replace(changed, analysis={"ok": True}))
    write(tmp_path, copied := call(-99))
    shutil.rmtree(tmp_path / "calls" / deleted.id[:8])
    archive = caught_up(Archive(tmp_path))
    assert ids(archive.summaries("~", 9, CallQuery())) == [changed.id, copied.id]
    assert ids(archive.newest("~", 9, CallQuery(analysis=("ok:true",)))) == [changed.id]


def test_a_call_is_saved_and_found_while_another_holds_the_index(tmp_path):
    archive = stored(tmp_path, first := call(0))
    with contextlib.closing(sqlite3.connect(tmp_path / "index" / "2026010.sqlite")) as other:
        other.execute("BEGIN IMMEDIATE")
        archive.save((second := call(1)).id, call_record.encode(second))
        archive.replace(first, analysed := msgspec.structs.replace(first, analysis={"ok": True}))
        assert archive.newest("~", 9, CallQuery(q="hello")) == [second, analysed]
        assert archive.newest("~", 9, CallQuery(analysis=("ok",))) == [analysed]


def test_a_purge_leaves_no_word_in_the_index(tmp_path):
    archive = stored(tmp_path, call(0, "zeppelin"), call(300, "zeppelin"), kept := call(350))
    assert {"index/2026010.sqlite", "index/2026011.sqlite"} < {*files_with(tmp_path, "zeppelin")}
    archive.purge(kept.started_at)
    assert files_with(tmp_path, "zeppelin") == [] and indexed(tmp_path) == 1


def test_whichever_page_of_a_part_is_damaged_no_call_is_missed(tmp_path):
    calls = [call(n, delays_s=[1]) for n in (400, 3, 2, 1)]
    stored(tmp_path, *calls)
    whole = (part := tmp_path / "index" / "2026010.sqlite").read_bytes()
    query = CallQuery(q="hello", min_delay_s=1)
    for start in range(0, len(whole), 4096):
        part.write_bytes(whole[:start] + b"\xff" * 4096 + whole[start + 4096 :])
        archive = Archive(tmp_path)
        assert ids(archive.summaries("~", 9, query)) == ids(calls), start
        assert caught_up(archive).newest("~", 9, query) == calls


ON_A_FULL_DISK = """
import pathlib, sys
from tests.gateway.records.search.parts import call, caught_up, files_with, stored
from tests.support.disk import fill
from trunkline.gateway.records.search.query import CallQuery
folder, query = pathlib.Path(sys.argv[1]), CallQuery(q="hello")
archive = stored(folder, gone := call(0, "zeppelin"), kept := call(1))
filler = fill(folder)
assert archive.newest("~", 9, query) == [kept, gone]
archive.purge(kept.started_at)
assert files_with(folder, "zeppelin") == [] and archive.newest("~", 9, query) == [kept]
filler.unlink()
assert caught_up(archive).newest("~", 9, query) == [kept]
assert files_with(folder / "index", "hello")
"""


@pytest.mark.slow
def test_a_full_disk_is_searched_and_purged(tmp_path):
    with small_disk(folder := tmp_path / "disk") as disk:
        code = (
            f"import sys; sys.path.insert(0, {str(Path(__file__).parents[4])!r})\n{ON_A_FULL_DISK}"
        )
        subprocess.run([*disk.enter, sys.executable, "-c", code, folder], check=True)
