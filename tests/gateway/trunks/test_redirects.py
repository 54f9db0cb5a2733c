"""Calls that are redirected, from the response to the next INVITE on the wire."""

import asyncio
from types import SimpleNamespace

import pytest

from trunkline.common.network import Address
from trunkline.gateway.fleet.pacing import Pacer
from trunkline.gateway.fleet.trunk_limits import TrunkLimits
from trunkline.gateway.legs.sip_leg import SipLegFactory
from trunkline.gateway.trunks.dial_plan import DialPlan

CHALLENGE = 'Digest realm="r", nonce="n"'
ACCOUNT = {"username": "acme", "password_env": "PASSWORD", "headers": {"X-Token": "t"}}


@pytest.fixture
async def dial(peer, trunks):
    """Has a leg call 100 through the trunk `pbx`. Then `reply` gives the next INVITE, if any."""

    async def start(**keys):
        pbx = {"host": "127.0.0.2:5070", "allow": ["127.0.0.2/31"], "dial": ["1??"], **ACCOUNT}
        other = {"host": "127.0.0.5", "dial": ["2??"], "caller_id": "77"}
        made = trunks(pbx=pbx | keys, other=other, full={"host": "127.0.0.6", "dial": ["*"]})
        made["full"].settings = made["full"].settings.model_copy(update={"max_calls": 0})
        plan, transport = (
            DialPlan(made, Address("0.0.0.0", 5060)),
            SimpleNamespace(agent=peer.agent),
        )
        transport.locator, limits = None, TrunkLimits(None, None, [])
        leg = SipLegFactory(plan, transport, limits, Pacer(None, None)).outbound(
            plan.invitation("100"), 60
        )
        leg.line = SimpleNamespace(port=20000, send=lambda command: None)
        peer.calls.append(leg)
        tasks.append(asyncio.create_task(leg.connect()))
        return leg, made, await next_invite(peer)

    tasks = []
    yield start
    for leg in peer.calls:
        leg.hang_up()
    await asyncio.gather(*tasks)


async def next_invite(peer, sent=()):
    for _ in range(10):
        await asyncio.sleep(0)
    return next((each for each in (*sent, *peer.take()) if each.method == "INVITE"), None)


async def reply(peer, invite, code, contact="", **headers):
    return await next_invite(peer, peer.reply(invite, code, Contact=contact, **headers))


@pytest.mark.parametrize(
    ("contact", "uri", "has_account"),
    [
        ("<sip:101@127.0.0.2:5070;cause=302?Route=x>", "sip:101@127.0.0.2:5070", True),
        ("<tel:1-01>", "sip:101@127.0.0.2:5070", True),
        ("<sip:100@127.0.0.3>", "sip:100@127.0.0.3", False),
        ("<sip:100@127.0.0.2:5080>", "sip:100@127.0.0.2:5080", False),
        ("<sip:200@127.0.0.5>", "sip:200@127.0.0.5", False),
    ],
)
async def test_only_the_trunks_server_gets_its_account(peer, dial, contact, uri, has_account):
    _, _, first = await dial()
    signed = await reply(peer, first, 407, Proxy_Authenticate=CHALLENGE)
    second = await reply(peer, signed, 302, contact)
    assert (second.uri, second.call_id, second.cseq.sequence) == (uri, first.call_id, 3)
    assert not (second.headers.get("Proxy-Authorization") or second.headers.get("Route"))
    assert bool(second.headers.get("X-Token")) == has_account
    assert bool(await reply(peer, second, 407, Proxy_Authenticate=CHALLENGE)) == has_account


@pytest.mark.parametrize(
    ("contact", "words"),
    [
        ("<sip:+19005550100@127.0.0.2:5070>", "matches no pattern in trunks.pbx.dial"),
        ("<sip:900@127.0.0.3>", "matches no pattern in trunks.pbx.dial"),
        ("<tel:200>", "matches no pattern in trunks.pbx.dial"),
        ("<sip:101@127.0.0.5>", "matches no pattern in trunks.other.dial"),
        ("<sip:100@127.0.0.9>", "no trunk has the host 127.0.0.9"),
        ("<sip:100@127.0.0.2:5070>", "has been tried already"),
        ("<sip:1%0d%0a@127.0.0.2:5070>", "neither a number nor"),
        ("<mailto:a@b.example>", "neither a number nor"),
        ("<sips:101@127.0.0.2:5070>", "needs TLS"),
        ("<sip:1@127.0.0.6>", "full is at its max_calls"),
        ("", "302 Phrase"),
    ],
)
async def test_what_may_not_be_dialled_ends_the_call(peer, dial, contact, words):
    leg, made, first = await dial()
    assert not await reply(peer, first, 302, contact)
    assert words in leg.outcome.detail
    assert not any(trunk.calls for trunk in made.values())


@pytest.mark.parametrize("keys", [{"transport": "tls"}, {"srtp": True}])
async def test_encryption_is_not_given_up(peer, dial, keys):
    leg, _, first = await dial(**keys)
    assert not await reply(peer, first, 302, "<sip:200@127.0.0.5>")
    assert "would lose its encryption" in leg.outcome.detail


async def test_a_chain_ends_after_five_hops(peer, dial):
    leg, _, invite = await dial()
    for number in range(101, 107):
        assert invite.uri.startswith(f"sip:{number - 1}@")
        invite = await reply(peer, invite, 302, f"<tel:{number}>")
    assert (invite, leg.outcome.name) == (None, "rejected")


async def test_addresses_are_tried_by_preference_and_the_call_counts_where_it_lands(peer, dial):
    leg, made, first = await dial()
    second = await reply(peer, first, 300, "<sip:200@127.0.0.5>;q=0.1, <tel:900>, <tel:101>;q=0.5")
    third = await reply(peer, second, 486)
    assert (second.uri[:7], third.headers["From"][:8]) == ("sip:101", "<sip:77@")
    peer.reply(third, 200, peer.sdp())
    assert (leg.outcome.name, leg.trunk_name) == ("answered", "other")
    assert (made["pbx"].calls, made["other"].calls) == (0, 1)


async def test_a_decline_ends_the_search(peer, dial):
    leg, _, first = await dial()
    assert not await reply(peer, await reply(peer, first, 302, "<tel:101>, <tel:102>"), 603)
    assert leg.outcome == ("rejected", "603 Phrase")


async def test_a_call_that_is_hung_up_between_two_addresses_rings_nobody(peer, dial):
    leg, _, first = await dial()
    peer.reply(first, 302, Contact="<tel:101>")
    leg.hang_up()
    assert not await next_invite(peer)
