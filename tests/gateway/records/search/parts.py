"""Calls to search, and one gateway's call routes without its server."""

import contextlib
from datetime import timedelta

import httpx
import msgspec
from fakeredis import FakeAsyncRedis
from fastapi import FastAPI

from tests.gateway.records.parts import ended_call
from trunkline.agent.transcript import Turn
from trunkline.common.private_files import write_private
from trunkline.gateway.api.call_lookup import CallLookup
from trunkline.gateway.api.routes import calls as call_routes
from trunkline.gateway.fleet.call_finder import CallFinder
from trunkline.gateway.fleet.mirror import Mirror
from trunkline.gateway.fleet.peers import Peers
from trunkline.gateway.fleet.presence import Presence
from trunkline.gateway.records import call_record
from trunkline.gateway.records.archive import Archive
from trunkline.gateway.records.call_store import CallStore
from trunkline.gateway.records.stores.shared import SharedStores
from trunkline.gateway.records.stores.spool import Spool


def call(hours, words="Hello.", delays_s=(), **fields):
    """It began so many hours into 2026, and lasted a minute."""
    made = ended_call(hours, words)
    made.turns += [Turn("agent", "Yes.", delay_s=0.1, answer_delay_s=each) for each in delays_s]
    made.answered_at = made.started_at
    made.alive_at = made.ended_at = made.started_at + timedelta(minutes=1)
    return msgspec.structs.replace(made, **fields)


def stored(folder, *calls):
    archive = Archive(folder)
    for each in calls:
        archive.save(each.id, call_record.encode(each))
    return caught_up(archive)


@contextlib.asynccontextmanager
async def kept(data, *calls):
    """With shared stores, the folder has none of the calls by then, nor any recording."""
    for each in calls:
        write_private(
            data.dir / "calls" / each.id[:8] / f"{each.id}.json", call_record.encode(each)
        )
    store = CallStore(Archive(data.dir) if data.url else stored(data.dir))
    async with (spool := Spool(data)).running(store, lambda: True):
        await spool.drain()
    assert not (data.url and list(data.dir.glob("calls/*/*")))
    async with contextlib.aclosing(SharedStores(data)) as store.shared:
        for each in store.shared.all:
            await each.open()
        yield store


def caught_up(archive):
    while archive.catch_up():
        pass
    return archive


def ids(calls):
    return [each["id"] if isinstance(each, dict) else each.id for each in calls]


@contextlib.asynccontextmanager
async def api(store):
    redis = FakeAsyncRedis()
    presence, app = Presence(redis, "only", "http://127.0.0.1"), FastAPI()
    async with contextlib.aclosing(Peers(presence, None, False)) as peers:
        finder = CallFinder(store, presence, Mirror(redis, store, "only"), peers)
        app.include_router(call_routes.routes(CallLookup(finder, peers)))
        transport = httpx.ASGITransport(app)
        async with httpx.AsyncClient(transport=transport, base_url="http://gateway") as client:
            yield client


def files_with(folder, *texts):
    wanted = [text.encode().lower() for text in texts]
    files = (path for path in folder.rglob("*") if path.is_file())
    return [
        str(path.relative_to(folder))
        for path in files
        if any(text in (path.name.encode() + path.read_bytes()).lower() for text in wanted)
    ]
