"""Turns on a trunk. tests/fleet/test_dialling.py has two gateways and a real Redis."""

import asyncio
from types import SimpleNamespace

import pytest

from trunkline.common.network import Address
from trunkline.gateway.fleet.pacing import Pacer
from trunkline.gateway.fleet.trunk_limits import TrunkLimits
from trunkline.gateway.legs.sip_leg import SipLegFactory, TrunkFullError
from trunkline.gateway.trunks.dial_plan import DialPlan

CUT_OFF = SimpleNamespace(connected=False, peers={"other": "http://127.0.0.2"})


async def test_without_redis_a_gateway_keeps_to_its_share_in_order_and_a_transfer_is_first(trunks):
    trunk = trunks(carrier={"host": "a.example", "calls_per_s": 50})["carrier"]
    pacer, loop, turns = Pacer(None, CUT_OFF), asyncio.get_running_loop(), []

    async def call(name):
        await pacer.turn(trunk, urgent=name == "transfer")
        turns.append(name)

    start_s = loop.time()
    await asyncio.gather(*map(call, ["a", "b", "c", "d", "transfer"]))
    assert turns == ["a", "transfer", "b", "c", "d"]
    assert loop.time() - start_s >= 4 * 2 / 50


async def test_a_long_queue_refuses_all_but_transfers_until_a_call_leaves_it(peer, trunks):
    made = trunks(carrier={"host": "a.example", "dial": ["*"], "calls_per_s": 0.1})
    plan = DialPlan(made, Address("0.0.0.0", 5060))
    transport = SimpleNamespace(agent=peer.agent, locator=None)
    sip = SipLegFactory(plan, transport, TrunkLimits(None, None, []), Pacer(None, CUT_OFF))
    peer.calls += [sip.outbound(plan.invitation("1"), 60) for _ in range(3)]
    with pytest.raises(TrunkFullError, match="3 calls are waiting"):
        sip.outbound(plan.invitation("1"), 60)
    peer.calls.append(sip.outbound(plan.invitation("1"), 60, urgent=True))
    peer.calls[0].hang_up()
    peer.calls.append(sip.outbound(plan.invitation("1"), 60))
