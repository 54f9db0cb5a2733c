"""The tables' making, `trunkline records import` and `trunkline doctor`, on real stores."""

import asyncio
import json
import shutil

import pytest
from typer.testing import CliRunner

from tests.gateway.records.parts import RELEASE
from tests.gateway.records.search.parts import call, stored
from tests.gateway.records.stores.parts import recorded_call, rows
from tests.gateway.records.test_records import holds
from tests.support.stores import PASSWORD, sql
from trunkline.cli import app
from trunkline.gateway.records import call_record, data_folder
from trunkline.gateway.records.erasure.marks import mark_of
from trunkline.gateway.records.stores.interfaces import StoreError
from trunkline.gateway.records.stores.postgres import schema
from trunkline.gateway.records.stores.postgres.database import Database

pytestmark = pytest.mark.slow


@pytest.fixture
def command(stores, tmp_path, monkeypatch):
    """Runs one, and gives its status and all that it said."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, **keys):
        keys = {"url": stores.url, "recordings": stores.recordings} | keys
        env = {f"TRUNKLINE_DATA_{key.upper()}": value for key, value in keys.items()}
        result = CliRunner().invoke(app, list(map(str, arguments)), env=env)
        return result.exit_code, f"{result.output}{result.exception or ''}"

    return run


def contents(folder):
    return {p: (p.stat().st_mode, p.is_file() and p.read_bytes()) for p in folder.rglob("*")}


async def test_many_gateways_make_and_upgrade_the_tables_at_once(stores, monkeypatch):
    async def start():
        try:
            await (database := Database(stores.url)).open()
            return await database.put([call(0)])
        finally:
            await database.aclose()

    assert await asyncio.gather(*(start() for _ in range(8))) == [1] * 8
    with monkeypatch.context() as patch:
        patch.setattr(schema, "STEPS", [*schema.STEPS, "CREATE TABLE trunkline_later ()"])
        await asyncio.gather(*(start() for _ in range(8)))
    assert sql(stores.url, "SELECT version FROM trunkline_schema ORDER BY 1") == [(1,), (2,)]
    with pytest.raises(StoreError, match="version 2, and this release knows 1"):
        await start()
    assert len(rows(stores)) == 16


def test_a_folder_of_release_46e9b07_is_imported_whole_and_once(command, stores, seaweedfs):
    shutil.copytree(RELEASE / "data", folder := stores.dir.with_name("old"))
    before = contents(folder)
    status, said = command("records", "import", folder)
    assert status == 0 and "Records: 2 imported.\nRecordings: 2 imported." in said, said
    assert "Webhooks' events wait" in said
    (file,), (killed,) = folder.glob("calls/*/*.json"), folder.glob("live/*/2*.json")
    assert holds((first := rows(stores))[file.stem], json.loads(file.read_text()))
    assert first[killed.stem]["end_reason"] == "gateway_lost"
    assert len(first[killed.stem]["turns"]) == len(json.loads(killed.read_text())["turns"])
    audio = {f"{p.parent.name}/{p.name}": p.read_bytes() for p in folder.glob("calls/*/*.wav")}
    assert seaweedfs.objects(stores.recordings) == audio

    status, said = command("records", "import", folder)
    assert status == 0 and said.count("0 imported, 2 there already.") == 2
    assert rows(stores) == first and contents(folder) == before


def test_an_import_brings_its_erasures_and_undoes_none(command, stores, seaweedfs, tmp_path):
    gone, kept = (recorded_call(stores, n)[0] for n in range(2))
    stored(stores.dir, gone, kept)
    stored(other := tmp_path / "other").erased.keep([mark_of(gone.id)])
    assert [command("records", "import", each)[0] for each in (stores.dir, other)] == [0, 0]
    assert "Records: 0 imported, 1 erased, 1 there" in command("records", "import", stores.dir)[1]
    assert list(rows(stores)) == [kept.id]
    assert gone.id not in str(list(seaweedfs.objects(stores.recordings)))


def test_an_import_says_what_it_leaves_out(command, stores, postgres):
    good, live = (recorded_call(stores, n)[0] for n in range(2))
    stored(stores.dir, good).save((damaged := call(2)).id, b"{}")
    (journal := stores.dir / "live" / "running-abcdef").mkdir(parents=True)
    (journal / f"{live.id}.json").write_bytes(call_record.encode(live))
    with data_folder.locked(journal):
        status, said = command("records", "import", stores.dir, recordings="")
    assert status == 1 and damaged.id in said and list(rows(stores)) == [good.id]
    assert "1 left, as data.recordings is not set, 1 of live calls" in said
    assert "older than data.keep_days" in command("records", "import", stores.dir, keep_days="1")[1]
    assert "not a data folder" in command("records", "import", stores.dir / "calls")[1]
    assert "no store" in command("records", "import", stores.dir, url="", recordings="")[1]
    status, said = command("records", "import", stores.dir, url=postgres.url("missing"))
    assert status == 1 and "does not exist" in said


def test_a_record_that_is_refused_stops_no_other_but_a_database_that_refuses_all_does(
    command, stores
):
    stored(stores.dir, *(calls := [call(n) for n in range(30)]))
    assert command("doctor", "--stores")[0] == 0
    sql(stores.url, "ALTER TABLE trunkline_calls ADD CONSTRAINT no CHECK (false)")
    status, said = command("records", "import", stores.dir)
    assert status == 1 and "The import has stopped" in said and said.count("Cannot import") == 20
    refuse_one = f"DROP CONSTRAINT no, ADD CHECK (id <> '{calls[7].id}')"
    sql(stores.url, f"ALTER TABLE trunkline_calls {refuse_one}")
    status, said = command("records", "import", stores.dir)
    assert status == 1 and "Records: 29 imported" in said and f"{calls[7].id}.json" in said
    assert len(rows(stores)) == 29


def test_the_doctor_passes_sound_stores_and_leaves_nothing_there(command, stores, seaweedfs):
    status, said = command("doctor", "--stores")
    assert (status, said.count("  ok  ")) == (0, 4), said
    assert seaweedfs.objects(stores.recordings) == rows(stores) == {}


def test_the_doctor_names_each_fault_and_no_secret(command, stores, postgres, monkeypatch):
    sql(stores.url, "CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    assert command("doctor", "--stores", recordings="")[0] == 0
    sql(stores.url, "CREATE ROLE reader LOGIN PASSWORD 'of-a-reader' IN ROLE pg_read_all_data")
    at = stores.url.partition("@")[2]
    faults = [
        ({"url": f"postgresql://trunkline:not-the-one@{at}"}, "password authentication failed"),
        ({"url": postgres.url("latin")}, "UTF8"),
        ({"url": f"postgresql://reader:of-a-reader@{at}"}, "INSERT on trunkline_calls"),
        ({"url": f"{stores.url}%20-cdefault_transaction_read_only%3Don"}, "read-only"),
        ({"recordings": "s3://missing"}, "NoSuchBucket"),
    ]
    for keys, words in faults:
        status, said = command("doctor", "--stores", **{"url": "", "recordings": ""} | keys)
        assert (status, said.count("FAIL")) == (1, 1) and words in said, said
        assert not any(each in said for each in (PASSWORD, "p%40ss", "not-the-one", "of-a-reader"))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-one")
    status, said = command("doctor", "--stores")
    assert status == 1 and "SignatureDoesNotMatch" in said and "not-the-one" not in said
