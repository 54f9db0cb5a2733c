"""How often a stopping gateway tries a call that the other gateway gives back."""

import asyncio
from types import SimpleNamespace
from unittest import mock

import pytest

from trunkline.common.tasks import background
from trunkline.gateway.fleet.ownership.owners import Claim
from trunkline.gateway.fleet.ownership.rules import Owner
from trunkline.gateway.moves import handover


@pytest.mark.parametrize(("answer_s", "tries"), [(0.1, 3), (8, 1)])
async def test_a_peer_that_keeps_the_agent_waiting_is_tried_once(
    monkeypatch, caplog, answer_s, tries
):
    async def given_back(call_id):
        nonlocal now_s
        now_s += answer_s
        return Owner("old", 1, "returned")

    now_s = 0
    monkeypatch.setattr(handover, "time", SimpleNamespace(monotonic=lambda: now_s))
    monkeypatch.setattr(handover, "_RETRY_S", 0)
    call, owners = mock.Mock(), mock.AsyncMock(get=given_back)
    call.record.id, call.leg.ending, call.mobility.left = "call", None, False
    call.mobility.pause = mock.AsyncMock(return_value=True)
    owners.name = "old"
    owners.claim.return_value = Claim(Owner("old", 3), Owner("old", 1), None, b"")
    store = SimpleNamespace(checkpoints={"call": None}, epochs={"call": 0})
    board = SimpleNamespace(calls={"call": call}, services=SimpleNamespace(store=store))
    heartbeat = SimpleNamespace(takers={"new": 0}, offered=set())

    leaving = handover.Handover(board, owners, heartbeat, mock.AsyncMock(), mock.Mock())
    async with background(leaving.run()):
        while "could not be handed over" not in caplog.text:
            await asyncio.sleep(0.01)
    assert call.mobility.suspend.call_count == call.mobility.take_back.call_count == tries
