"""What a SIP leg tells its peer and its line as it leaves one gateway and comes to another."""

import asyncio
import contextlib
import re
from types import SimpleNamespace

import msgspec
import pytest

from tests.gateway.sip.sessions.test_resumed import secure
from tests.support.sip import Peer
from trunkline.common.network import Address
from trunkline.gateway.fleet.pacing import Pacer
from trunkline.gateway.fleet.trunk_limits import TrunkLimits
from trunkline.gateway.legs.saved_leg import SavedLeg
from trunkline.gateway.legs.sip_leg import SipLegFactory
from trunkline.gateway.trunks.dial_plan import DialPlan
from trunkline.gateway.trunks.trunk import Trunk
from trunkline.media.control import Route
from trunkline.settings.telephony import TrunkSettings


class Gateway(Peer):
    """A peer's view of one gateway's legs. `routes` are those that its lines were given."""

    def __init__(self, clock):
        super().__init__(clock)
        self.trunk = Trunk("pbx", TrunkSettings(host="127.0.0.2:5070", max_calls=1))
        self.agent.admit, self.routes = lambda *_: self.trunk.profile, []
        plan = DialPlan({"pbx": self.trunk}, Address("127.0.0.1", 5060))
        transport = SimpleNamespace(agent=self.agent, locator=None)
        self.sip = SipLegFactory(plan, transport, TrunkLimits(None, None, []), Pacer(None, None))

    @contextlib.asynccontextmanager
    async def open_line(self, spec, beside):
        def send(command):
            self.routes += [command] * isinstance(command, Route)

        yield SimpleNamespace(port=20000, send=send, deserted=False)


@pytest.fixture
def old(clock):
    return Gateway(clock)


@pytest.fixture
def new(clock):
    return Gateway(clock)


@pytest.fixture
async def leg(old):
    old.send("INVITE", body=secure(old.sdp()), Privacy="id", X_Order="17")
    leg = old.sip.inbound(old.calls[0])
    async with leg.open_line(old):
        assert leg.saved() is None
        await leg.connect()
        (leg.ok,) = old.take()
        old.tag = leg.ok.headers["To"].partition(";tag=")[2]
        old.send("ACK")
        yield leg


def stored(leg):
    return msgspec.json.decode(msgspec.json.encode(leg.saved()), type=SavedLeg)


async def moved(leg, new, code, planned=False):
    """Returns the new leg once its re-INVITE has got `code`, and the methods that followed."""
    resumed = new.sip.resumed(stored(leg), 1, planned)
    async with resumed.open_line(new):
        connecting = asyncio.create_task(resumed.connect())
        await asyncio.sleep(0)
        sent = new.reply(new.take()[0], code, secure(new.sdp()))
        await connecting
    return resumed, [each.method for each in sent]


async def test_a_resumed_leg_has_the_same_parties_and_counts_on_a_full_trunk(leg, new):
    new.trunk.calls = 1
    resumed, _ = await moved(leg, new, 200)
    assert await resumed.reserve() and new.trunk.calls == 2
    assert resumed.parties == leg.parties and resumed.parties.headers["X-Order"] == "17"
    before, after = SimpleNamespace(), SimpleNamespace()
    leg.describe(before)
    resumed.describe(after)
    assert vars(after) | {"sip": []} == vars(before) | {"sip": []} and "anonymous" in after.caller
    assert resumed.steady and resumed.far_end == "" and resumed.saved()


@pytest.mark.parametrize(("planned", "sent"), [(False, ["ACK", "BYE"]), (True, ["ACK"])])
async def test_a_refusal_gets_a_bye_unless_the_old_gateway_is_there(leg, new, planned, sent):
    resumed, methods = await moved(leg, new, 488, planned)
    assert methods == sent and new.trunk.calls == 0
    assert resumed.ending == ("move_failed", "the re-INVITE got 488 Phrase")


@pytest.mark.parametrize(
    ("software", "srtp", "follows"),
    [
        ("baresip v1.0.0 (x86_64/linux)", True, False),
        ("baresip v3.2.0 (x86_64/linux)", True, False),
        ("baresip v3.11.0 (x86_64/Linux)", True, False),
        ("baresip v1.0.0 (x86_64/linux)", False, True),
        ("baresip v3.12.0 (x86_64/Linux)", True, True),
        ("baresip v10.0.0 (x86_64/Linux)", True, True),
        ("PJSUA v2.14", True, True),
    ],
)
async def test_a_peer_that_would_ignore_a_new_key_had_better_stay(old, software, srtp, follows):
    old.send("INVITE", body=secure(old.sdp()) if srtp else old.sdp(), User_Agent=software)
    leg = old.sip.inbound(old.calls[0])
    async with leg.open_line(old):
        await leg.connect()
        old.tag = old.take()[0].headers["To"].partition(";tag=")[2]
        old.send("ACK")
        assert leg.steady and leg.can_follow == follows


@pytest.mark.parametrize(
    ("meanwhile", "codes"), [("saved", [200]), ("hang_up", [503]), ("let_go", [503])]
)
async def test_a_leg_can_be_saved_before_its_200_and_is_refused_if_it_goes(old, meanwhile, codes):
    async def store():
        assert leg.saved() and not old.take()
        getattr(leg, meanwhile)()

    old.send("INVITE", body=secure(old.sdp()))
    leg = old.sip.inbound(old.calls[0])
    leg.before_answer = store
    async with leg.open_line(old):
        await leg.connect()
        assert [each.code for each in old.take()] == codes
        assert bool(leg.saved()) == bool(old.routes) == (codes == [200])


async def test_a_new_target_is_announced_even_without_an_offer(leg, old):
    targets = []
    leg.on_change = lambda: targets.append(leg.saved().session.dialog.target)
    old.send("UPDATE", 2, Contact="<sip:100@127.0.0.2:5999>")
    assert targets == ["sip:100@127.0.0.2:5999"]


async def test_a_leg_that_is_let_go_sends_no_sip_rtp_or_rtcp(leg, old):
    leg.let_go()
    leg.hang_up()
    assert (leg.ending.reason, old.trunk.calls, old.take(after_s=100)) == ("moved", 0, [])
    assert (old.routes[-1].sending, old.routes[-1].rtcp_port) == (False, 0)
    assert old.agent.idle and leg.saved() is None


@pytest.mark.parametrize("deserted", [False, True])
@pytest.mark.parametrize("code", [200, 488])
async def test_a_leg_that_is_taken_back_goes_on_above_the_failed_move(leg, old, deserted, code):
    leg.suspend()
    assert old.routes[-1].leaving
    leg.line.deserted = deserted
    leg.take_back(2)
    (invite,) = old.take()
    keys = {re.search(rb"inline:(\S+)", each.body)[1] for each in (invite, leg.ok)}
    assert len(keys) == 1 + deserted and not leg.steady
    old.reply(invite, code, secure(old.sdp()))
    assert leg.steady and not old.routes[-1].leaving and old.trunk.calls == 1
    leg.hang_up()
    assert [(m.method, m.cseq.sequence) for m in old.take()] == [("BYE", 20_002)]
