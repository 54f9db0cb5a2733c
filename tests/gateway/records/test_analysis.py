"""A finished call's analysis, from its end to its event, over failures and restarts."""

import asyncio
import contextlib
import json
import threading
from datetime import timedelta
from pathlib import Path

import msgspec
import pytest

from tests.gateway.records.parts import ended_call, ids_of, running, until
from tests.support.chat import chat_server, words
from trunkline.agent.brains.analysis.analyst import Analysts
from trunkline.agent.brains.llm.failover import LlmPool
from trunkline.agent.transcript import Turn
from trunkline.gateway.calls import analysis_runner
from trunkline.gateway.calls.analysis_runner import AnalysisRunner
from trunkline.gateway.records import call_record
from trunkline.gateway.records.analysis_queue import AnalysisQueue
from trunkline.gateway.records.archive import Archive
from trunkline.settings.sections import Settings

FOUND = {"summary": "An order.", "topic": "order"}
ANSWER = words(json.dumps(FOUND), 20)


@pytest.fixture
def gateway(tmp_path, receiver, monkeypatch):
    monkeypatch.setattr(analysis_runner, "_FIRST_PAUSE_S", 0.01)

    @contextlib.asynccontextmanager
    async def start(url, **options):
        agents = {"c": {"analysis": {"topic": {"choices": ["order", "other"]}}}}
        llm = {"url": url, "model": "m", "max_tokens": 40}
        settings = Settings(llm=llm, agents=agents, analysis=options)
        async with (
            contextlib.aclosing(LlmPool(settings.llm)) as pool,
            running(tmp_path, receiver, analysed=agents) as parts,
            AnalysisRunner(parts.store, Analysts(settings, pool), settings.analysis).running(),
        ):
            parts.store.live_llm = pool.shared.all[0]
            yield parts.store

    return start


async def analysed(receiver):
    return (await until(lambda: receiver.of("call.analysed")))[0]["data"]["call"]


async def test_the_end_does_not_wait_for_the_analysis_which_follows_it(gateway, receiver, tmp_path):
    go, call = asyncio.Event(), ended_call(0)
    async with chat_server([go, *ANSWER]) as (url, requests), gateway(url) as store:
        await store.finish(call)
        (ended,) = await until(lambda: receiver.of("call.ended"))
        assert ended["data"]["call"]["analysis_state"] == "pending"
        go.set()
        assert (await analysed(receiver))["analysis"] == FOUND
        assert (await store.get(call.id)).analysis == FOUND
        await until(lambda: not list(tmp_path.rglob("*.analysis")))
    assert receiver.attempts == [*ids_of(call), f"{call.id}-analysed"]
    assert "max_tokens" not in requests[0]


async def test_only_calls_that_an_analysed_agent_was_on_are_analysed(gateway, receiver):
    other, silent, handed = (ended_call(n) for n in range(3))
    other.agent = handed.agent = "reception"
    silent.turns, handed.turns[0].agent = [], "c"
    async with chat_server(ANSWER) as (url, _), gateway(url) as store:
        for call in (other, silent, handed):
            await store.finish(call)
        assert (await analysed(receiver))["id"] == handed.id
        assert [(await store.get(c.id)).analysis_state for c in (other, silent)] == [None, None]


async def test_only_so_many_run_at_once(gateway, receiver):
    go = asyncio.Event()
    async with chat_server(lambda _: [go, *ANSWER]) as (url, requests), gateway(url) as store:
        for number in range(5):
            await store.finish(ended_call(number))
        await until(lambda: len(receiver.of("call.ended")) == 5 and len(requests) >= 2)
        assert len(requests) == 2
        go.set()
        await until(lambda: len(receiver.of("call.analysed")) == 5)


async def test_a_live_calls_request_takes_the_place_of_an_analysis(gateway, receiver, monkeypatch):
    monkeypatch.setattr("trunkline.agent.brains.llm.traffic._FIRST_QUIET_S", 0.01)
    async with (
        chat_server([asyncio.Event()], words("Hello."), ANSWER) as (url, requests),
        gateway(url) as store,
    ):
        await store.finish(ended_call(0))
        await until(lambda: requests)
        assert [step async for step in store.live_llm.stream({})]
        assert (await analysed(receiver))["analysis"] == FOUND


async def test_a_failing_server_is_tried_again_until_retry_s_has_passed(gateway, receiver):
    recent, old = ended_call(0), ended_call(1)
    recent.ended_at = call_record.now()
    old.ended_at = old.started_at.replace(year=2000)
    async with chat_server(*[503] * 3, ANSWER, 503, 503) as (url, _), gateway(url) as store:
        await store.finish(recent)
        assert (await analysed(receiver))["analysis"] == FOUND
        receiver.events.clear()
        await store.finish(old)
        told = await analysed(receiver)
    assert (told["analysis"], told["analysis_state"]) == (None, "failed")
    assert "status 503" in told["analysis_error"]


async def test_an_answer_that_the_disk_refused_is_not_asked_for_again(gateway, receiver, tmp_path):
    go, call = asyncio.Event(), ended_call(0)
    async with chat_server([go, *ANSWER]) as (url, requests), gateway(url) as store:
        await store.finish(call)
        refusals, replace = [OSError("full")] * 2, store.archive.replace

        def refuse_at_first(*arguments):
            if refusals:
                raise refusals.pop()
            return replace(*arguments)

        store.archive.replace = refuse_at_first
        go.set()
        assert (await analysed(receiver))["analysis"] == FOUND
    assert len(requests) == 1 and not refusals


async def test_a_stored_analysis_whose_event_was_not_is_only_announced(gateway, receiver, tmp_path):
    async with running(tmp_path, receiver, analysed={"c"}) as stopped:
        await stopped.store.finish(call := ended_call(0))
    call.analysis, call.analysis_state = FOUND, "done"
    Archive(tmp_path).save(call.id, call_record.encode(call))
    async with chat_server() as (url, requests), gateway(url):
        assert (await analysed(receiver))["analysis"] == FOUND
    assert not requests


async def test_two_gateways_take_over_each_waiting_call_once(gateway, receiver, tmp_path):
    async with chat_server(lambda _: ANSWER) as (url, requests), gateway(url), gateway(url):
        async with running(tmp_path, receiver, delivers=False, analysed={"c"}) as stopped:
            for call in (calls := [ended_call(number) for number in range(4)]):
                await stopped.store.finish(call)
        await until(lambda: len(receiver.of("call.analysed")) == 4)
    assert len(requests) == 4
    for call in calls:
        told = [each for each in receiver.attempts if each.startswith(call.id)]
        assert told == [*ids_of(call), f"{call.id}-analysed"]


async def test_a_gateway_without_the_table_leaves_it_for_one_with(gateway, receiver, tmp_path):
    async with running(tmp_path, receiver, analysed={"c"}) as stopped:
        await stopped.store.finish(ended_call(0))
    async with running(tmp_path, receiver), chat_server(ANSWER) as (url, _), gateway(url):
        assert (await analysed(receiver))["analysis"] == FOUND


async def test_a_lost_calls_analysis_does_not_overwrite_its_own_later_record(gateway, receiver):
    go, whole = asyncio.Event(), ended_call(0)
    copy = msgspec.structs.replace(whole, state="active", end_reason=None)
    whole.turns = [*whole.turns, Turn("agent", "Goodbye.")]
    async with chat_server([go, *ANSWER], ANSWER) as (url, requests), gateway(url) as store:
        await store.adopt(copy)
        await until(lambda: requests)
        await store.adopt(whole)
        go.set()
        assert len((await analysed(receiver))["turns"]) == 3
        assert (await store.get(whole.id)).end_reason == "caller_hangup"
    assert "Goodbye." in requests[1]["messages"][1]["content"]


@pytest.mark.parametrize("good_reads", [0, 1])
async def test_a_record_that_could_not_be_read_once_is_still_analysed(
    gateway, receiver, monkeypatch, good_reads
):
    call, read_bytes = ended_call(0), Path.read_bytes
    fails = [True, *[False] * good_reads]

    def read(path):
        if path.name == f"{call.id}.json" and fails and fails.pop():
            raise OSError("Too many open files")
        return read_bytes(path)

    monkeypatch.setattr(Path, "read_bytes", read)
    async with chat_server(ANSWER) as (url, _), gateway(url) as store:
        await store.finish(call)
        assert (await analysed(receiver))["analysis"] == FOUND
    assert not fails


@pytest.mark.parametrize("purged", [True, False], ids=["purge", "fuller record"])
def test_storing_an_analysis_does_not_undo_another_gateways_change(tmp_path, purged):
    ours, theirs, call = Archive(tmp_path), Archive(tmp_path), ended_call(0)
    fuller = msgspec.structs.replace(call, dtmf="1")
    ours.save(call.id, call_record.encode(call))

    def change():
        if purged:
            theirs.purge(call.started_at + timedelta(seconds=1))
        else:
            theirs.save(call.id, call_record.encode(fuller))

    def read_just_before_it(call_id):
        del ours.read
        record = theirs.read(call_id)
        other.start()
        other.join(0.2)
        return record

    other, ours.read = threading.Thread(target=change), read_just_before_it
    ours.replace(call, msgspec.structs.replace(call, analysis=FOUND))
    other.join()
    assert theirs.get(call.id) == (None if purged else fuller)


async def test_a_call_that_is_added_again_before_its_turn_has_only_one(tmp_path):
    queue, call = AnalysisQueue(tmp_path), ended_call(0)
    queue.add(call.id)
    queue.add(call.id)
    await queue.remove(await queue.next())
    assert queue.ready.empty() and not queue.calls
