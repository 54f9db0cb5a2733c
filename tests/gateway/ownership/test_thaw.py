"""What a gateway does between a freeze and its first word from Redis."""

import asyncio
from types import SimpleNamespace

from tests.gateway.records.test_records import record
from trunkline.agent.transcript import Turn
from trunkline.common.tasks import background
from trunkline.gateway.calls.moving.checkpoint import Checkpoint
from trunkline.gateway.fleet.ownership.heartbeat import FleetHeartbeat
from trunkline.gateway.fleet.ownership.owners import FleetView
from trunkline.gateway.fleet.ownership.rules import Owner
from trunkline.gateway.records.archive import Archive
from trunkline.gateway.records.call_record import StepIn, TransferAttempt
from trunkline.gateway.records.call_store import CallStore


async def test_a_bye_waits_until_the_calls_that_have_moved_are_let_go(tmp_path):
    store, moved, kept, happened = CallStore(Archive(tmp_path)), record(0), record(1), []
    for call in (moved, kept):
        call.state = "active"
        store.take_on(call, Checkpoint(), 0)

    async def beat(*_):
        return FleetView(True, {}, {moved.id: Owner("other", 1), kept.id: Owner("thawed")})

    owners, presence = SimpleNamespace(name="thawed", beat=beat), SimpleNamespace(peers={}, dead=[])
    heartbeat = FleetHeartbeat(owners, presence, None, store, shared=True)
    heartbeat.on_lost = lambda call_id: (happened.append(call_id), store.release(call_id))
    heartbeat.when_checked(lambda: happened.append("BYE"))
    await asyncio.sleep(0)
    assert not happened
    async with background(heartbeat.run()):
        await heartbeat.checked()
    assert happened == [moved.id, "BYE"] and list(store.live) == [kept.id]


def test_a_call_that_is_taken_on_emits_only_what_is_new(tmp_path):
    store, call, events = CallStore(Archive(tmp_path)), record(0), []
    store.followers.append(lambda event: events.append(event.id.removeprefix(call.id)))
    call.state, call.turns = "active", [Turn("agent", "Hello."), Turn("caller", "Hi.")]
    store.take_on(call, Checkpoint(), 1)
    call.turns.append(Turn("agent", "Sorry."))
    store.update(call)
    assert events == ["-turn-1"]


def test_a_move_closes_what_was_open_and_leaves_the_stored_record_alone():
    call = record(0)
    call.transfers = [TransferAttempt("desk", "201", True, call.started_at)]
    call.steps_in = [StepIn("listen", call.started_at)]
    after = call.after_a_move()
    assert (after.transfers[0].outcome, after.steps_in[0].outcome) == ("unconfirmed", "lost")
    assert (after.gateway_moves, len(after.resumed_s)) == (1, 1)
    assert (call.gateway_moves, call.resumed_s, call.transfers[0].outcome) == (0, [], None)
