"""REFER and Replaces from the far end. tests/end_to_end/test_pbx_users.py has real phones."""

import asyncio
import contextlib
from types import SimpleNamespace
from urllib.parse import quote

import pytest

from trunkline.common.network import Address
from trunkline.gateway.fleet.pacing import Pacer
from trunkline.gateway.fleet.trunk_limits import TrunkLimits
from trunkline.gateway.legs.sip_leg import SipLegFactory
from trunkline.gateway.sip.interfaces import Hop
from trunkline.gateway.trunks.admission import TrunkAdmission
from trunkline.gateway.trunks.dial_plan import DialPlan
from trunkline.gateway.trunks.trunk import Trunk
from trunkline.settings.telephony import TrunkSettings

PUBLIC = Address("0.0.0.0", 5060)
DESK = "<sip:201@127.0.0.2:5070>"
PBX = {"host": "127.0.0.2:5070", "allow": ["127.0.0.2"], "dial": ["2??"]}
OTHER = {"host": "127.0.0.5", "allow": ["127.0.0.5"], "dial": ["*"]}


@pytest.fixture
def calling(peer):
    """Gives a leg on the trunk `pbx`: answered, or with `outbound` ringing."""

    @contextlib.asynccontextmanager
    async def open_line(spec, beside):
        yield SimpleNamespace(port=20000, send=lambda command: None)

    @contextlib.asynccontextmanager
    async def call(outbound=False, headers=None, offer=None, ack=True, **keys):
        tables = {"pbx": PBX | keys, "other": OTHER}
        trunks = {name: Trunk(name, TrunkSettings(**each)) for name, each in tables.items()}
        admission = TrunkAdmission(list(trunks.values()), PUBLIC, peer.clock, lambda reason: None)
        peer.agent.admit, peer.agent.may_replace = admission.admit, admission.may_replace
        plan, transport = DialPlan(trunks, PUBLIC), SimpleNamespace(agent=peer.agent, locator=None)
        sip = SipLegFactory(plan, transport, TrunkLimits(None, None, []), Pacer(None, None))
        if outbound:
            leg = sip.outbound(plan.invitation("200"), 60)
        else:
            peer.send("INVITE", body=offer or peer.sdp(), **headers or {})
            leg = sip.inbound(peer.calls[0])
        async with leg.open_line(SimpleNamespace(open_line=open_line)):
            connecting = asyncio.create_task(leg.connect())
            (leg.first,) = await sent(peer)
            if not outbound:
                peer.tag = leg.first.headers["To"].partition(";tag=")[2]
            if ack and not outbound:
                peer.send("ACK")
            yield leg
            leg.hang_up()
            await connecting
        assert not any(trunk.calls for trunk in trunks.values())

    return call


async def sent(peer):
    for _ in range(10):
        await asyncio.sleep(0)
    return peer.take()


async def refer(peer, to=DESK, cseq=2, **headers):
    """Sends a REFER that is accepted, and returns the INVITE that follows."""
    accepted, trying = peer.send("REFER", cseq, Refer_To=to, **headers)
    assert (accepted.code, trying.body) == (200, b"SIP/2.0 100 Trying\r\n")
    assert trying.headers["Event"] == f"refer;id={cseq}"
    peer.reply(trying, 200)
    (invite,) = await sent(peer)
    return invite


def replacing(peer, replaces=None, host="127.0.0.2", **headers):
    new = {"Call_ID": "call-2", "To": "<sip:shop@127.0.0.1>", "From": "<sip:300@a.example>;tag=new"}
    new["Replaces"] = replaces or f"call-1;to-tag={peer.tag};from-tag=theirs"
    text = peer.text("INVITE", body=peer.sdp(port=6000), branch="new", **new | headers)
    peer.agent.receive(text.encode(), Hop("udp", Address(host, 5070)))
    return peer.take()[-1]


def acknowledge(peer, ok):
    names = {"Call_ID": ok.call_id, "To": ok.headers["To"], "From": ok.headers["From"]}
    return peer.codes("ACK", branch="new-ack", **names)


async def test_a_busy_target_leaves_the_call_as_it_was_and_an_answer_takes_it_over(peer, calling):
    async with calling() as leg:
        invite = await refer(peer)
        assert peer.codes("REFER", 3, Refer_To=DESK) == [491]
        _, busy = peer.reply(invite, 486)
        assert (busy.body, leg.route.port) == (b"SIP/2.0 486 Phrase\r\n", 4000)
        peer.reply(busy, 200)
        _, done = peer.reply(await refer(peer, cseq=4), 200, peer.sdp(port=6000))
        assert done.body == b"SIP/2.0 200 OK\r\n"
        assert done.headers["Subscription-State"].startswith("terminated")
        peer.reply(done, 200)
        assert [(each.method, each.call_id) for each in peer.take(2)] == [("BYE", "call-1")]
        assert (leg.route.port, leg.parties.caller, leg.ending) == (6000, "201", None)


@pytest.mark.parametrize("code", [200, 486])
async def test_a_transferor_need_not_wait_for_the_answer(peer, calling, code):
    async with calling() as leg:
        invite = await refer(peer)
        assert peer.codes("BYE", 3) == [200]
        assert not (leg.ending or leg.route.sending)
        peer.reply(invite, code, peer.sdp(port=6000))
        assert (leg.route.sending, bool(leg.ending)) == (code == 200, code != 200)


@pytest.mark.parametrize("left", [False, True])
async def test_hanging_up_cancels_the_call_that_was_asked_for(peer, calling, left):
    async with calling() as leg:
        peer.reply(await refer(peer), 180)
        if left:
            peer.send("BYE", 3)
        leg.hang_up("api_hangup")
        assert "CANCEL" in [each.method for each in peer.take()]
        assert leg.ending.reason == "api_hangup"


@pytest.mark.parametrize("privacy", ["", "id"])
async def test_only_replaces_and_a_public_referrer_are_passed_on(peer, calling, privacy):
    async with calling(headers={"Privacy": privacy}):
        dialog = "a@b;to-tag=1;from-tag=2"
        to = f"{DESK[:-1]}?Route=x&replaces={quote(dialog)}&X-A=1>"
        headers = (await refer(peer, to, Referred_By="<sip:100@a.example>;cid=x")).headers
        assert (headers["Replaces"], headers["Require"]) == (dialog, "replaces")
        assert not (headers.get("Route") or headers.get("X-A"))
        assert headers.get("Referred-By") == (None if privacy else "<sip:100@a.example>")


@pytest.mark.parametrize(
    ("to", "keys", "code"),
    [
        ("<sip:+19005550100@127.0.0.2:5070>", {}, 403),
        ("<tel:+19005550100>", {}, 403),
        ("<sip:201@127.0.0.9>", {}, 403),
        ("<sip:201@127.0.0.5>", {}, 403),
        ("<sip:201@127.0.0.2:5070;method=BYE>", {}, 403),
        ("<http://a.example/>", {}, 403),
        (DESK, {"dial": None}, 403),
        (DESK, {"host": None}, 403),
        ("", {}, 400),
        (f"{DESK}, {DESK}", {}, 400),
        (f"{DESK[:-1]}?Replaces=a%0D%0AVia:x%3Bto-tag%3D1%3Bfrom-tag%3D2>", {}, 400),
    ],
)
async def test_a_refer_cannot_dial_what_its_trunk_may_not(peer, calling, to, keys, code):
    async with calling(**keys) as leg:
        assert peer.codes("REFER", 2, Refer_To=to) == [code]
        assert not (await sent(peer) or leg.ending)


async def test_nor_can_it_by_a_redirect_or_on_a_full_trunk(peer, calling):
    async with calling() as leg:
        _, report = peer.reply(await refer(peer), 302, Contact="<sip:900@127.0.0.5>")
        peer.reply(report, 200)
        assert report.body.startswith(b"SIP/2.0 503") and not await sent(peer)
        leg._slot.trunk.settings = TrunkSettings(**PBX, max_calls=1)
        assert (await refer(peer, cseq=3)).body.startswith(b"SIP/2.0 503")


@pytest.mark.parametrize(("code", "reports"), [(481, 0), (489, 0), (405, 0), (500, 1)])
async def test_a_refused_notify_can_end_the_reports_but_not_the_transfer(
    peer, calling, code, reports
):
    async with calling() as leg:
        peer.reply(peer.send("REFER", 2, Refer_To=DESK)[1], code)
        (invite,) = await sent(peer)
        methods = [each.method for each in peer.reply(invite, 200, peer.sdp(port=6000))]
        assert (methods.count("NOTIFY"), leg.route.port) == (reports, 6000)


@pytest.mark.parametrize("protocol", ["RTP/SAVP", "RTP/AVP"])
async def test_a_call_that_demanded_srtp_is_not_transferred_out_of_it(peer, calling, protocol):
    offer = peer.sdp("0", f"a=crypto:1 AES_CM_128_HMAC_SHA1_80 inline:{'A' * 40}")
    async with calling(offer=offer.replace("RTP/AVP", protocol)) as leg:
        invite = await refer(peer)
        assert f" {protocol} ".encode() in invite.body
        peer.reply(invite, 200, peer.sdp(port=6000))
        assert bool(leg.route.keys) == (protocol == "RTP/SAVP")


@pytest.mark.parametrize(
    ("contact", "keys", "code"),
    [
        ("mod_sofia@127.0.0.2:5070", {}, 200),
        ("127.0.0.2:5070", {}, 200),
        ("+19005550100@127.0.0.2:5070", {}, 403),
        ("mod_sofia@127.0.0.9", {}, 403),
        ("mod_sofia@127.0.0.2:5070", {"dial": None}, 403),
    ],
)
async def test_an_attended_transfer_may_name_a_contact(peer, calling, contact, keys, code):
    async with calling(**keys):
        assert peer.codes("REFER", 2, Refer_To=f"<sip:{contact}>") == [403]
        to = f"<sip:{contact}?Replaces={quote('a;to-tag=1;from-tag=2')}>"
        assert peer.codes("REFER", 3, Refer_To=to)[0] == code
        assert [each.uri for each in await sent(peer)] == [f"sip:{contact}"] * (code == 200)


async def test_a_call_may_ask_ten_times(peer, calling):
    async with calling():
        codes = [peer.codes("REFER", 2 + n, Refer_To="<tel:9>") for n in range(11)]
        assert codes == [[403]] * 10 + [[603]]


async def test_an_invite_with_replaces_takes_the_call_over_at_its_ack(peer, calling):
    async with calling() as leg:
        ok = replacing(peer, P_Asserted_Identity="<tel:+15555550123>", Require="replaces")
        assert (ok.code, leg.route.port) == (200, 4000)
        assert acknowledge(peer, ok) == ["BYE"]
        assert (leg.route.port, leg.ending, len(peer.calls)) == (6000, None, 1)
        assert (leg.parties.caller, leg.parties.asserted_caller) == ("300", "+15555550123")
        assert replacing(peer, Call_ID="call-3").code == 603


async def test_one_that_is_never_acknowledged_leaves_the_call_as_it_was(peer, calling):
    async with calling() as leg:
        replacing(peer)
        assert {each.call_id for each in peer.take(33)} == {"call-2"}
        assert (leg.route.port, leg.ending) == (4000, None)


async def test_a_call_whose_own_ack_is_late_can_be_replaced(peer, calling):
    async with calling(ack=False) as leg:
        acknowledge(peer, replacing(peer))
        assert (peer.codes("ACK"), leg.route.port) == (["BYE"], 6000)


async def test_a_tag_of_zero_stands_for_none(peer, calling):
    async with calling(headers={"From": "<sip:100@127.0.0.2>"}, ack=False):
        assert replacing(peer, f"call-1;to-tag={peer.tag};from-tag=0").code == 200


async def test_a_call_of_ours_that_rings_can_be_picked_up(peer, calling):
    async with calling(outbound=True) as leg:
        peer.reply(invite := leg.first, 180)
        ours = invite.headers["From"].partition(";tag=")[2]
        ok = replacing(peer, f"{invite.call_id};to-tag={ours};from-tag=theirs;early-only")
        assert acknowledge(peer, ok) == ["CANCEL"]
        assert (leg.outcome.name, leg.parties.callee) == ("answered", "300")


@pytest.mark.parametrize(
    ("replaces", "host", "keys", "code"),
    [
        ("call-1;to-tag={};from-tag=theirs", "127.0.0.5", {}, 403),
        ("call-1;to-tag={};from-tag=theirs", "127.0.0.9", {}, 403),
        ("call-1;to-tag={};from-tag=theirs", "127.0.0.9", {"allow": ["0.0.0.0/0"]}, 403),
        ("call-1;to-tag=guess;from-tag=theirs", "127.0.0.2", {}, 481),
        ("call-1;to-tag={};from-tag=guess", "127.0.0.2", {}, 481),
        ("call-1;to-tag={};from-tag=theirs;early-only", "127.0.0.2", {}, 486),
        ("call-1;to-tag={}", "127.0.0.2", {}, 400),
    ],
)
async def test_replaces_needs_the_dialog_and_its_trunk(peer, calling, replaces, host, keys, code):
    async with calling(**keys) as leg:
        assert replacing(peer, replaces.format(peer.tag), host).code == code
        assert (leg.route.port, leg.ending) == (4000, None)


FIRST, SECOND = "+15555550123", "+15555550177"


@pytest.mark.parametrize(
    ("first", "then", "keys", "expected"),
    [
        (FIRST, {"P_Asserted_Identity": f"<tel:{SECOND}>"}, {}, (SECOND, SECOND, SECOND)),
        (FIRST, {"Remote_Party_ID": "<sip:201@a.example>"}, {}, ("201", "201", "201")),
        (
            FIRST,
            {"P_Asserted_Identity": "<tel:201>", "Privacy": "id"},
            {},
            ("anonymous", "201", ""),
        ),
        (FIRST, {}, {}, None),
        (FIRST, {"P_Asserted_Identity": "<sip:5555550123@a.example>"}, {}, None),
        (FIRST, {"P_Asserted_Identity": "<sip:shop@a.example>"}, {}, None),
        (FIRST, {"P_Asserted_Identity": "<tel:201>"}, {"trust_identity": False}, None),
        (None, {"P_Asserted_Identity": "<tel:201>"}, {}, None),
    ],
)
async def test_a_pbx_that_asserts_another_party_has_transferred_the_call(
    peer, calling, first, then, keys, expected
):
    async with calling(headers={"P_Asserted_Identity": first and f"<tel:{first}>"}, **keys) as leg:
        before, met = leg.parties, []
        leg.on_new_party = lambda: met.append(
            (leg.parties.caller, leg.parties.asserted_caller, leg.far_end)
        )
        assert peer.codes("UPDATE", 2, **then) + peer.codes("UPDATE", 3, **then) == [200, 200]
        assert met == ([expected] if expected else [])
        assert (leg.parties == before) == (not expected)
        leg.describe(record := SimpleNamespace(connected_to=None, asserted_from=None))
        assert record.asserted_from == before.asserted_caller
        assert expected[0] in record.connected_to if expected else not record.connected_to


async def test_on_our_call_the_first_party_is_the_one_in_the_answer(peer, calling):
    async with calling(outbound=True) as leg:
        peer.reply(leg.first, 200, peer.sdp(), P_Asserted_Identity="<sip:205@a.example>")
        for cseq, (named, callee) in enumerate([("205", "200"), ("206", "206")]):
            peer.send(
                "UPDATE", cseq, P_Asserted_Identity=f"<tel:{named}>", **peer.within(leg.first)
            )
            assert leg.parties.callee == callee
