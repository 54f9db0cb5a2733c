"""A SIP leg on a real channel, whose peer presses a key before the call is confirmed."""

from types import SimpleNamespace

import pytest

from trunkline.common.network import Address
from trunkline.gateway.fleet.pacing import Pacer
from trunkline.gateway.fleet.trunk_limits import TrunkLimits
from trunkline.gateway.legs.sip_leg import SipLegFactory
from trunkline.gateway.trunks.dial_plan import DialPlan
from trunkline.media.channel import Channel
from trunkline.media.control import Route
from trunkline.media.events import DtmfReceived, Flowing
from trunkline.media.rtp.rtp_packet import Packet

FIVE = bytes(Packet(101, 1, 160, 1, b"\x05\x8a\x03\x20"))  # its end, after 100 ms


@pytest.fixture
def sip(peer):
    plan = DialPlan({}, Address("127.0.0.1", 5060))
    transport = SimpleNamespace(agent=peer.agent, locator=None)
    return SipLegFactory(plan, transport, TrunkLimits(None, None, []), Pacer(None, None))


def channel_of(leg):
    channel = Channel(8000, 300)
    leg.line = SimpleNamespace(
        port=20000, send=lambda order: isinstance(order, Route) and channel.connect(order)
    )
    return channel


async def test_a_key_that_overtakes_the_ack_counts_once_the_call_is_up(peer, sip):
    peer.send("INVITE", body=peer.sdp())
    channel = channel_of(leg := sip.inbound(peer.calls[0]))
    await leg.connect()
    peer.tag = peer.take()[0].headers["To"].partition(";tag=")[2]
    channel.receive(FIVE, Address("127.0.0.2", 4000), 0)
    peer.send("ACK")
    channel.receive(FIVE, Address("127.0.0.2", 4000), 0)  # its end is sent three times
    assert channel.reports == [Flowing(0, True), DtmfReceived(0, "5")]


async def test_a_key_in_the_early_media_of_our_call_does_not(peer, sip):
    peer.calls.append(leg := sip.outbound(sip.plan.invitation("sip:1@127.0.0.2:5070"), 60))
    channel = channel_of(leg)
    leg.session.start(20000)
    (invite,) = peer.take()
    peer.reply(invite, 183, peer.sdp())
    channel.receive(FIVE, Address("127.0.0.2", 4000), 0)
    peer.reply(invite, 200, peer.sdp())
    assert (channel.counts["rtp_received"], channel.reports) == (1, [Flowing(0, True)])
