"""Calls to search, and one gateway's call routes without its server."""

import contextlib
from datetime import timedelta

import httpx
import msgspec
from fakeredis import FakeAsyncRedis
from fastapi import FastAPI

from tests.gateway.records.parts import ended_call
from trunkline.agent.transcript import Turn
from trunkline.gateway.api.call_lookup import CallLookup
from trunkline.gateway.api.routes import calls as call_routes
from trunkline.gateway.fleet.call_finder import CallFinder
from trunkline.gateway.fleet.mirror import Mirror
from trunkline.gateway.fleet.peers import Peers
from trunkline.gateway.fleet.presence import Presence
from trunkline.gateway.records import call_record
from trunkline.gateway.records.archive import Archive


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
