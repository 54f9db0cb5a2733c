"""What a gateway takes over in a data folder, and what it leaves alone."""

import errno
import secrets
from pathlib import Path

import pytest

from tests.gateway.records.parts import ended_call, ids_of, running, until
from tests.gateway.records.test_records import record
from tests.support.disk import open_to_others
from trunkline.gateway.records import call_record, recovery, rescue
from trunkline.gateway.records.archive import Archive

ID = "20260101-000000000-0123abcd"


def put(path, data=b"<html>Not Trunkline's.</html>"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def state(paths):
    return {path: (path.lstat().st_mode, path.is_file() and path.read_bytes()) for path in paths}


async def test_what_is_not_trunklines_keeps_its_bytes_and_its_mode(tmp_path, receiver, spare):
    data, elsewhere = tmp_path / "project", tmp_path / "elsewhere"
    for name in ("site/index.html", "site/reserve", "site-202401/a.draft", "site-202401/empty"):
        put(data / "live" / name, b"")
    for name in ("2024-sales/a.mp3", "20240101/a.mp3", f"20240101/{ID}.notes.txt", "20240102"):
        put(data / "calls" / name)
    for name in ("reserve", f"{ID}.wav", f"{ID}.draft"):
        put(elsewhere / name, b"")
    for link in ("live/current", "live/host-abcdef", "calls/20240103"):
        (data / link).symlink_to(elsewhere)
    (data / "live/site-202401/reserve").symlink_to(elsewhere / "reserve")
    (data / f"calls/20240101/{ID}.wav").symlink_to(elsewhere / f"{ID}.wav")
    prefix = f"trunkline-rescue-{rescue._path_key(data)}-"
    put(spare / f"{prefix}notes.txt", b"")
    (spare / f"{prefix}{'0' * 16}-abcdefgh").symlink_to(elsewhere / "reserve")
    before = state([*tmp_path.rglob("*"), *spare.iterdir()])
    async with running(data, receiver, delivers=False) as gateway:
        await gateway.store.finish(call := ended_call(0))
    assert state(before) == before
    assert open_to_others(data / "calls" / call.id[:8]) == []


@pytest.mark.parametrize("name", ["reserve", "events.json", f"{ID}.json", f"{ID}.crm.events"])
async def test_a_file_that_cannot_be_read_stays_and_is_reported_once(
    tmp_path, receiver, caplog, name
):
    path = put(tmp_path / "live/host-abcdef" / name)
    async with running(tmp_path, receiver):
        later = put(tmp_path / "live/host-fedcba/reserve", b"")
        await until(lambda: not later.exists())
    assert path.exists() and caplog.text.count(f"Cannot use {path}") == 1


@pytest.mark.parametrize("link", ["data", "data/calls", "data/live"])
async def test_a_folder_may_be_a_link_to_another_disk(tmp_path, receiver, link):
    (larger := tmp_path / "larger").mkdir(0o755)
    (tmp_path / link).parent.mkdir(exist_ok=True)
    (tmp_path / link).symlink_to(larger)
    async with running(data := tmp_path / "data", receiver, delivers=False) as gateway:
        await gateway.store.finish(call := ended_call(0))
    async with running(data, receiver):
        await until(lambda: list(receiver.events) == ids_of(call))
    assert Archive(data).newest("~", 9) == [call] and open_to_others(larger) == []


async def test_a_running_gateway_delivers_what_one_that_stops_later_leaves(tmp_path, receiver):
    async with running(tmp_path, receiver):
        async with running(tmp_path, receiver, delivers=False) as other:
            await other.store.finish(call := ended_call(0))
        await until(lambda: list(receiver.events) == ids_of(call))
        await until(lambda: len(list(tmp_path.glob("live/*"))) == 1)


async def test_a_folder_that_cannot_be_locked_is_reported(tmp_path, receiver, caplog, monkeypatch):
    def refuse(path: Path):
        raise OSError(errno.ENOLCK, "No locks available")

    path = put(tmp_path / "live/host-abcdef/reserve", b"")
    monkeypatch.setattr(recovery, "locked", refuse)
    async with running(tmp_path, receiver):
        assert f"Cannot use {path.parent}" in caplog.text and path.exists()


async def test_a_killed_call_with_no_audio_is_not_recorded(tmp_path, receiver, caplog):
    call = record(0)
    call.recorded, call.answered_at = True, call.started_at
    put(tmp_path / f"live/host-{secrets.token_hex(3)}/{call.id}.json", call_record.encode(call))
    async with running(tmp_path, receiver) as gateway:
        assert not (await gateway.store.get(call.id)).recorded
    assert f"Call {call.id} has no recording" in caplog.text
