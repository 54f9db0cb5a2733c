"""Who ended a call, and how long one lasted whose gateway was killed."""

import asyncio
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from tests.gateway.records.parts import RELEASE
from tests.support.rig import instantly
from trunkline.agent.transcript import ToolUse, Turn
from trunkline.agent.variables import Variables
from trunkline.gateway.calls.record_writer import RecordWriter
from trunkline.gateway.legs.base import Ending, Leg, Parties
from trunkline.gateway.records import call_record
from trunkline.gateway.records.archive import Archive
from trunkline.gateway.records.call_record import StepIn, TransferAttempt
from trunkline.gateway.records.call_store import CallStore
from trunkline.media import control

START = datetime(2027, 1, 4, 9, tzinfo=UTC)
LAST_ALIVE = (START + timedelta(minutes=10)).isoformat().encode()
CLOSED = SimpleNamespace(counts={}, quality=control.Quality(), one_way=None)


class Call:
    """An answered call, and its store. `copies` are what a journal or Redis would be given."""

    def __init__(self, direction="inbound"):
        self.leg, self.copies = Leg(Parties("100", "200"), None), []
        self.leg.kind, self.leg.route = "sip", SimpleNamespace(codec="PCMU")
        self.writer = RecordWriter(self.leg, "desk", "one", self, Variables())
        self.writer.record.direction = direction
        self.leg.on_change()

    def update(self, record):
        self.copies.append(call_record.encode(record))

    async def check_recording(self, record):
        pass

    async def finish(self, record):
        self.update(record)

    async def end(self, reason, transfer=None, targets_reason="local_hangup"):
        ladder = SimpleNamespace(joined=lambda steps, start_s: steps)
        human = SimpleNamespace(
            ending=Ending(targets_reason), session=SimpleNamespace(ladder=ladder)
        )
        if transfer:
            self.writer.note_transfer([transfer])
        self.leg.hang_up(reason)
        self.writer.note_end(bool(transfer and transfer.outcome == "answered"))
        await self.writer.finish(CLOSED, [human])
        return call_record.decode(self.copies[-1])


def attempt(stage, outcome="answered", by="agent"):
    return TransferAttempt("desk", "201", False, START, outcome, by=by, stage=stage)


@pytest.mark.parametrize(
    ("direction", "reason", "party"),
    [
        ("inbound", "caller_hangup", "caller"),
        ("inbound", "cancelled", "caller"),
        ("outbound", "caller_hangup", "callee"),
        ("outbound", "busy", "callee"),
        ("outbound", "no_answer", None),
        ("outbound", "agent_hangup", "agent"),
        ("inbound", "caller_silent", "agent"),
        ("inbound", "api_hangup", "operator"),
        ("inbound", "max_length", "gateway"),
        ("inbound", "media_timeout", None),
    ],
)
async def test_the_record_names_who_ended_the_call(direction, reason, party):
    record = await Call(direction).end(reason)
    assert (record.end_reason, record.ended_by) == (reason, party)


@pytest.mark.parametrize(
    ("direction", "transfer", "reasons", "told"),
    [
        ("inbound", attempt("referring"), ["caller_hangup"], ("transferred", "agent")),
        (
            "inbound",
            attempt("referring", by="operator"),
            ["agent_hangup"],
            ("transferred", "operator"),
        ),
        ("inbound", attempt("referring", "busy"), ["caller_hangup"], ("caller_hangup", "caller")),
        ("inbound", attempt("bridged"), ["caller_hangup"], ("transferred", "caller")),
        ("outbound", attempt("bridged"), ["caller_hangup"], ("transferred", "callee")),
        (
            "inbound",
            attempt("bridged"),
            ["transferred", "caller_hangup"],
            ("transferred", "transfer_target"),
        ),
        ("inbound", attempt("bridged"), ["transferred", "media_timeout"], ("transferred", None)),
        ("inbound", attempt("bridged"), ["api_hangup"], ("api_hangup", "operator")),
    ],
)
async def test_the_record_names_who_ended_a_transferred_call(direction, transfer, reasons, told):
    record = await Call(direction).end(reasons[0], transfer, *reasons[1:])
    assert (record.end_reason, record.ended_by) == told


async def test_an_outcome_that_comes_after_the_end_does_not_revive_the_record():
    call, pending = Call(), attempt("referring", None)
    assert (await call.end("shutdown", pending)).transfers[0].outcome == "unconfirmed"
    count = len(call.copies)
    call.writer.note_transfer([pending])
    assert len(call.copies) == count


@instantly
async def test_a_call_in_which_nothing_happens_is_not_stored_again():
    call = Call()
    await asyncio.sleep(600)
    assert len(call.copies) == 1


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(call_record, "now", lambda: clock.now)
    return (clock := SimpleNamespace(now=START))


async def after_a_kill(call, folder, stamp):
    record = call_record.decode(call.copies[-1])
    await CallStore(Archive(folder)).adopt(record, stamp)
    return record


@pytest.mark.parametrize(
    ("stamp", "length_s"),
    [(LAST_ALIVE, 600), (START.isoformat().encode(), 5), (b"", 5), (b"\0\xff", 5)],
)
async def test_a_killed_gateways_call_lasts_until_its_last_sign(clock, tmp_path, stamp, length_s):
    call = Call()
    clock.now += timedelta(seconds=5)
    call.writer.note_transfer([attempt("dialling", None)])
    call.writer.note_steps_in([StepIn("listen", START)])
    record = await after_a_kill(call, tmp_path, stamp)
    assert (record.end_reason, record.ended_by) == ("gateway_lost", None)
    assert record.ended_at - record.answered_at == timedelta(seconds=length_s)
    assert [(t.outcome, t.ended_at) for t in (*record.transfers, *record.steps_in)] == [
        ("unconfirmed", record.ended_at),
        ("call_ended", record.ended_at),
    ]


async def test_a_kill_during_the_tear_down_adds_nothing_to_a_call(clock, tmp_path):
    call = Call()
    clock.now += timedelta(seconds=5)
    call.leg.hang_up("agent_hangup")
    record = await after_a_kill(call, tmp_path, LAST_ALIVE)
    assert (record.end_reason, record.ended_at) == ("agent_hangup", clock.now)


def test_an_older_record_has_answer_delays_only_where_no_tool_ran():
    old = call_record.decode(next(RELEASE.glob("data/calls/*/*.json")).read_bytes())
    old.turns = [Turn("agent", delay_s=0.5), Turn("agent", delay_s=0.6, tools=[ToolUse("t", "")])]
    assert (old.answer_delays_s, old.ended_by, old.llm_requests) == ([0.5], None, [])
    old.alive_at, old.turns[1].answer_delay_s = START, 8.0
    assert old.answer_delays_s == [8.0]
