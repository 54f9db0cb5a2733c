"""A transfer is refused while another runs, through a real conversation and the real transfers."""

import asyncio
from types import SimpleNamespace

import pytest

from tests.support import rig as rigs
from tests.support.rig import instantly, persona, script
from trunkline import TransferError
from trunkline.gateway.calls.transfer import Transfers
from trunkline.gateway.sip.sessions.refer import Outcome

PLACES = {"transfers": {"desk": {"to": "sip:desk@pbx.example"}}}


@pytest.fixture(autouse=True)
def network(monkeypatch):
    """Each REFER waits until the test gives its outcome to `referrals`."""

    def refer(to, headers, ring_s, finish):
        net.referrals.append(finish)
        return True

    def changed(attempts):
        net.shown = [(each.by, each.stage, each.outcome) for each in attempts]

    net = SimpleNamespace(referrals=[], shown=[], refer=refer)
    net.transfers = Transfers(net, None, None, None, changed)
    monkeypatch.setattr(rigs.Rig, "transfer", staticmethod(net.transfers.transfer))
    return net


async def by_operator(rig, network):
    agent = rig.conversation.persona
    place = network.transfers.place_for(agent, "desk")
    network.transfers.check_open(agent, "desk", None)
    await rig.conversation.force_transfer("desk", place, "", None)


async def by_agent(rig, network):
    await rig.call.transfer("desk")


@pytest.mark.parametrize("after_s", [0, 0.1, 2])
@pytest.mark.parametrize("second", [by_operator, by_agent])
@pytest.mark.parametrize(("first", "by"), [(by_operator, "operator"), (by_agent, "agent")])
@instantly
async def test_the_second_is_refused_and_not_queued(network, first, by, second, after_s):
    async with rigs.calling(**PLACES) as rig:
        running = asyncio.create_task(first(rig, network))
        await asyncio.sleep(0.001 + after_s)
        with pytest.raises(TransferError, match="under way") as refusal:
            await second(rig, network)
        assert refusal.value.outcome == "in_progress"
        await asyncio.sleep(3)
        assert (network.shown, rig.texts) == ([(by, "referring", None)], ["Hi."])

        network.referrals[0](Outcome("busy"))
        with pytest.raises(TransferError, match="busy"):
            await running
        await asyncio.sleep(4)
        assert network.shown == [(by, "referring", "busy")]

        running = asyncio.create_task(second(rig, network))
        await asyncio.sleep(1)
        network.referrals[1](Outcome("answered"))
        await running
        with pytest.raises(TransferError, match="transferred already"):
            await by_operator(rig, network)


@instantly
async def test_a_refusal_does_not_cut_the_first_ones_announcement(network):
    words = "I will put you through to somebody at the desk."
    async with rigs.calling(persona(greeting=words, agent=script(transfer, []), **PLACES)) as rig:
        with pytest.raises(TransferError, match="under way"):
            await by_operator(rig, network)
        await asyncio.sleep(5)
        assert (rig.texts, len(network.referrals)) == ([words], 1)


async def transfer(call):
    await call.transfer("desk")


@instantly
async def test_a_refer_that_its_tool_has_given_up_still_bars_another(network):
    async with rigs.calling(**PLACES) as rig:
        running = asyncio.create_task(by_agent(rig, network))
        await asyncio.sleep(1)
        running.cancel()
        await asyncio.sleep(1)
        with pytest.raises(TransferError, match="under way"):
            await by_agent(rig, network)
        network.referrals[0](Outcome("no_answer"))
        await asyncio.sleep(3)
        assert (network.shown, rig.texts) == ([("agent", "referring", "no_answer")], ["Hi."])
