"""What is the same in the data folder and in the shared stores. Each test runs against both.

So do those of ../search/test_routes.py, for listing, search, the overview and exports.
"""

import asyncio
import email
import json
from datetime import UTC, datetime

import msgspec
import pytest

from tests.gateway.records.parts import running
from tests.gateway.records.search.parts import api, call, files_with, ids
from tests.gateway.records.search.test_matching import LONDON, PARTIES, WORDS
from tests.gateway.records.stores.parts import noise, record_audio, recorded_call, rows, wav
from tests.gateway.records.test_analysis import ANSWER, FOUND, analysed
from tests.support.chat import chat_server
from trunkline.agent.brains.analysis.analyst import Analysts
from trunkline.agent.brains.llm.failover import LlmPool
from trunkline.common.tasks import background
from trunkline.gateway.calls.analysis_runner import AnalysisRunner
from trunkline.gateway.records import call_record
from trunkline.gateway.records.call_record import LOST
from trunkline.gateway.records.stores.postgres import queries
from trunkline.settings.sections import Settings

replace = msgspec.structs.replace


async def found(client, **query):
    page = (await client.get("/calls", params={"limit": 500, **query})).raise_for_status().json()
    assert "unreachable" not in page
    return ids(page["calls"])


@pytest.mark.parametrize("newest", [1000, 0], ids=["among the newest", "by the indexes"])
async def test_numbers_and_words_are_found_however_they_are_written(keep, monkeypatch, newest):
    monkeypatch.setattr(queries, "_NEWEST_FOR_EACH", newest)
    cases = [(call(0, said), {"q": asked}, wanted) for said, asked, wanted in WORDS]
    cases += [(call(1, callee=to), {"to": asked}, wanted) for to, asked, wanted in PARTIES]
    london = [call(2, caller=written) for written in LONDON]
    async with api(await keep(*london, *(case[0] for case in cases))) as client:
        for record, query, wanted in cases:
            assert (record.id in await found(client, **query)) == wanted, query
        for asked in LONDON:
            assert await found(client, **{"from": asked}) == sorted(ids(london), reverse=True)


async def test_any_text_comes_back_as_it_was_and_finds_its_call(keep):
    texts = ["a\0b", "'); DROP TABLE trunkline_calls; --", "%s %(v2)s {1} \\", "🎈", "x" * 390]
    calls = [call(n, t * 999, agent=t, analysis={"f": t}) for n, t in enumerate(texts)]
    store = await keep()
    for each in (*calls, broken := call(9, "\ud800 half")):
        await store.finish(each)
    async with api(store) as client:
        for text, each in zip(texts, calls, strict=True):
            assert call_record.decode((await client.get(f"/calls/{each.id}")).content) == each
            assert await found(client, agent=text, analysis=f"f:{text}") == [each.id]
            assert (await client.get("/calls", params={"cursor": text[:30]})).status_code < 500
        assert await found(client, q="half") == [broken.id]
        assert (await client.get("/calls/a%00b")).status_code == 404


async def test_a_recording_is_served_whole_and_in_ranges(data, keep):
    record, audio = recorded_call(data)
    async with api(await keep(record, silent := call(1))) as client:

        async def get(**headers):
            return await client.get(f"/calls/{record.id}/recording", headers=headers)

        whole, size = await get(), len(audio)
        assert (whole.content, whole.headers["content-type"]) == (audio, "audio/wav")
        for wanted, start, end in [
            *(("0-3", 0, 4), ("100-", 100, size), ("-10", size - 10, size)),
            *(("44-99999999", 44, size), ("-99999999", 0, size)),
        ]:
            part = await get(range=f"bytes={wanted}")
            assert (part.status_code, part.content) == (206, audio[start:end])
            assert part.headers["content-range"] == f"bytes {start}-{end - 1}/{size}"
        two = await get(range="bytes=0-3, 50-59")
        head = f"Content-Type: {two.headers['content-type']}\r\n\r\n".encode()
        pieces = email.message_from_bytes(head + two.content).get_payload()
        assert [each["content-range"] for each in pieces] == [
            f"bytes {each}/{size}" for each in ("0-3", "50-59")
        ]
        assert audio[50:60] in two.content
        for wanted, status in [("x", 400), ("9-3", 400), (f"{size}-", 416), ("0-,0-", 200)]:
            assert (await get(range=f"bytes={wanted}")).status_code == status
        for tag, status in ((whole.headers["etag"], 206), ('"other"', 200)):
            assert (await get(range="bytes=0-3", **{"if-range": tag})).status_code == status
        assert (await client.get(f"/calls/{silent.id}/recording")).status_code == 404


async def test_a_recording_that_was_cut_short_is_given_only_as_partial(data, keep):
    named, torn, empty = calls = [call(n, recorded=True) for n in range(3)]
    record_audio(data, named, audio := wav(noise(0.1)), whole=False)
    record_audio(data, torn, audio[:-400])
    record_audio(data, empty, wav(b""))
    async with api(await keep(*calls)) as client:
        for record, content in ((named, audio), (torn, audio[:-400])):
            path = f"/calls/{record.id}/recording"
            assert (await client.get(path)).status_code == 410
            assert (await client.get(f"{path}?partial=true")).content == content
        assert (await client.get(f"/calls/{empty.id}/recording")).status_code == 404


async def test_the_parts_of_a_call_that_moved_are_joined_at_their_times(data, keep):
    moved, holed = (call(n, recorded=True, gateway_moves=2, resumed_s=[1, 1.5]) for n in range(2))
    first, second, third = noise(0.75), noise(0.7), noise(0.25)  # the second outlasts its turn
    for number, frames in enumerate((first, second, third)):
        record_audio(data, moved, wav(frames), number)
    record_audio(data, holed, wav(second), 1)
    record_audio(data, holed, wav(third, 16000), 2)
    async with api(await keep(moved, holed)) as client:
        audio = wav(first + bytes(8000) + second[:16000] + third)
        path = f"/calls/{moved.id}/recording"
        assert (await client.get(path)).content == audio
        for start, end in ((40, 50), (24000, 24100), (30000, 33000), (47000, 49000)):
            part = await client.get(path, headers={"Range": f"bytes={start}-{end - 1}"})
            assert part.content == audio[start:end]
        path = f"/calls/{holed.id}/recording"
        assert (await client.get(path)).status_code == 410
        assert (await client.get(f"{path}?partial=true")).content == wav(bytes(32000) + second)


async def test_a_stale_copy_never_replaces_a_record_and_a_fuller_one_does(keep):
    moved, own = call(0, "final", gateway_moves=1), call(1, "final")
    store = await keep(moved, replace(own, end_reason=LOST, turns=[]))
    await store.adopt(replace(moved, gateway_moves=0, state="active", end_reason=None, turns=[]))
    await store.adopt(replace(own))
    await store.adopt(replace(own, state="active", end_reason=None, turns=[]))
    assert [await store.get(each.id) for each in (moved, own)] == [moved, own]
    async with api(store) as client:
        assert await found(client, q="final") == ids([own, moved])
        assert await found(client, end_reason=LOST) == []


async def test_an_analysis_comes_later_and_can_be_searched(data, receiver):
    agents = {"c": {"analysis": {"topic": {"choices": ["order", "other"]}}}}
    async with chat_server(ANSWER) as (url, _), running(data, receiver, analysed=agents) as parts:
        settings = Settings(llm={"url": url, "model": "m"}, agents=agents)
        analysts = Analysts(settings, pool := LlmPool(settings.llm))
        async with AnalysisRunner(parts.store, analysts, settings.analysis).running():
            await parts.store.finish(record := call(0))
            assert (await analysed(receiver))["analysis"] == FOUND
        await pool.aclose()
        assert not await parts.store.replace(record, replace(record, analysis={"topic": "stale"}))
        await parts.spool.drain()
        async with api(parts.store) as client:
            assert await found(client, analysis="topic:order") == [record.id]


def all_that_is_stored(request, data):
    text = str(files_with(data.dir, "zeppelin")) + str(list(data.dir.glob("calls/*/*")))
    if data.url:
        text += json.dumps(rows(data))
        text += str(list(request.getfixturevalue("seaweedfs").objects(data.recordings)))
    return text


async def test_an_erased_call_is_gone_with_all_its_parts_and_stays_gone(data, keep, request):
    (gone, _), (other, audio) = recorded_call(data, 0, "zeppelin"), recorded_call(data, 0)
    record_audio(data, gone, audio, 1, whole=False)
    async with api(store := await keep(gone, other)) as client:
        assert all_that_is_stored(request, data).count(gone.id) >= 3
        answer = await client.post(f"/calls/{gone.id}/erase")
        assert (answer.status_code, answer.json()["unreachable"]) == (200, [])
        await store.finish(gone)
        await store.sweep()
        assert not await store.replace(gone, replace(gone, analysis={}))
        assert gone.id not in (left := all_that_is_stored(request, data))
        assert "zeppelin" not in left and files_with(data.dir, "zeppelin") == []
        for path in ("", "/recording"):
            assert (await client.get(f"/calls/{gone.id}{path}")).status_code == 404
        assert (await client.post(f"/calls/{gone.id}/erase")).status_code == 404
        assert await found(client) == [other.id]
        assert (await client.get(f"/calls/{other.id}/recording")).content == audio


async def test_keep_days_deletes_older_records_and_recordings(data, keep, request):
    now_h = (call_record.now() - datetime(2026, 1, 1, tzinfo=UTC)).total_seconds() / 3600
    *old, young = (recorded_call(data, now_h - age_h)[0] for age_h in (500, 48.1, 47.5))
    record_audio(data, old[1], wav(noise(0.1)), 1)
    store = await keep(*old, young)
    purge, purged = store.shared.purge, asyncio.Event()

    async def last_step(oldest):
        await purge(oldest)
        purged.set()

    store.shared.purge = last_step
    assert all(each.id in all_that_is_stored(request, data) for each in old)
    async with background(store.keep_purging(2)), api(store) as client:
        await purged.wait()
        assert not any(each.id in all_that_is_stored(request, data) for each in old)
        assert await found(client) == [young.id]
        assert (await client.get(f"/calls/{young.id}/recording")).status_code == 200
