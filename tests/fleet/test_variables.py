"""Variables on real calls to two gateways, with a real server for the lookup."""

import asyncio

import httpx
import pytest
import pytest_asyncio

import trunkline
from tests.fleet.parts import Parts
from tests.support import lines
from tests.support.callers import WebRtc
from tests.support.crm import crm_server
from tests.support.servers import eventually_async
from trunkline.client import DialError
from trunkline.media.transports.webrtc import CONNECT_S
from trunkline.sim.phones.sip_phone import dial, dialler

pytestmark = pytest.mark.asyncio(loop_scope="module")

TOKEN = "the-api-token"
ENV = {"TRUNKLINE_HTTP_TOKEN_ENV": "API_TOKEN", "API_TOKEN": TOKEN, "CRM_TOKEN": "the-crm-token"}
AGENT = """
from trunkline import Agent, Call

agent = Agent(variables={"plan": "free", "card": ""})

@agent.tool
def upgrade(call: Call) -> None:
    call.variables["plan"] += " plus"
"""
CONFIG = """
[agents.desk]
python = "desk.py:agent"
greeting = "Hello {{name}}."
variables = { name = "there" }
lookup = { url = "URL", token_env = "CRM_TOKEN", timeout_s = 1 }
silence_s = 0
record = true
phrases.recording_notice = "Taped, {{name}}."
intents.up = { examples = ["1#"], tool = "upgrade", reply = "Now {{plan}}." }

[agents.patient]
greeting = "Hello {{name}}."
variables = { name = "there" }
lookup = { url = "URL", timeout_s = 10 }

[agents.customer]
fallback = ""
silence_s = 0
"""
ADA = {"name": "Ada", "plan": "gold", "card": "4242424242424242", "born": "1990"}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def fleet(tmp_path_factory):
    def start(name):
        server, headers = parts.gateway(name), {"Authorization": f"Bearer {TOKEN}"}
        client = httpx.Client(base_url=server.http, headers=headers, timeout=60, trust_env=False)
        return lines.Gateway(server, parts.enter_context(client))

    (folder := tmp_path_factory.mktemp("fleet")).joinpath("desk.py").write_text(AGENT)
    async with crm_server(None) as crm:
        with Parts(folder, CONFIG.replace("URL", crm.url), **ENV) as parts:
            parts.worker()
            both = start("one"), start("two")
            await eventually_async(lambda: all(g.client.get("/readyz").is_success for g in both))
            yield crm, *both


async def once(gateway, crm, check):
    """The record of the call that was last looked up, once `check` is true of it."""

    def look():
        asked = crm.questions[-1:]
        found = [gateway.client.get(f"/v1/calls/{each['call_id']}").json() for each in asked]
        return [call for call in found if check(call)]

    return (await eventually_async(look))[0]


def saying(text):
    return lambda call: text in lines.said(call)


def has_ended(call):
    return call["state"] == "ended"


def responses(call):
    sent = [each for each in call["sip"] if each["message"].startswith("SIP/2.0")]
    return [(each["message"][8:11], each["at_s"]) for each in sent if "INVITE" in each["message"]]


async def test_a_sip_caller_is_looked_up_while_it_rings_and_a_tool_changes_a_value(fleet):
    crm, one, _ = fleet
    crm.answer = lambda _: asyncio.sleep(0.4, ADA)
    async with dial(one.server.uri) as phone:
        await once(one, crm, saying("Hello Ada."))
        await phone.press("1#")
        await once(one, crm, saying("Now gold plus."))
    record, asked = await once(one, crm, has_ended), crm.questions[-1]
    assert record["variables"] == {"name": "Ada", "plan": "gold plus", "card": "*" * 12 + "4242"}
    assert record["recording_notice_heard"]
    assert (asked["caller"], asked["callee"], asked["direction"]) == ("caller", "desk", "inbound")
    assert record["sip_call_id"] in asked["headers"].values()
    assert crm.headers[-1]["authorization"] == "Bearer the-crm-token"
    (ringing_s,) = (at_s for status, at_s in responses(record) if status == "180")
    assert dict(responses(record))["200"] - ringing_s >= 0.4


async def test_a_lookup_that_hangs_leaves_the_defaults(fleet):
    crm, one, _ = fleet
    crm.answer = lambda _: asyncio.sleep(2, ADA)
    async with dial(one.server.uri):
        record = await once(one, crm, saying("Hello there."))
    assert f"{record['id']} goes on without agents.desk.lookup" in one.log()


async def test_a_caller_who_gives_up_during_the_lookup_leaves_a_record_and_no_lease(fleet):
    crm, one, _ = fleet
    released, asked = asyncio.Event(), len(crm.questions)
    crm.answer = lambda _: released.wait()
    async with dialler(one.server.uri.replace("desk", "patient")) as sip:
        with sip.rtp_socket() as sock:
            (session := sip.call()).start(sock.getsockname()[1])
            await eventually_async(lambda: crm.questions[asked:] and session.ringing)
            session.hang_up()
            record = await once(one, crm, has_ended)
    released.set()
    assert (record["end_reason"], record["answered_at"]) == ("cancelled", None)
    assert f"{record['id']} goes on" not in one.log()
    await eventually_async(lambda: one.load() == 0)


async def test_an_outbound_calls_variables_win_over_the_lookups(fleet):
    crm, one, two = fleet
    crm.answer = lambda _: ADA
    to = two.server.uri.replace("desk", "customer")
    options = {"agent": "desk", "gateway": one.server.http, "token": TOKEN}
    placed = await trunkline.dial(to, variables={"name": "Grace", "plan": None}, **options)
    assert (placed["variables"]["name"], placed["variables"]["plan"]) == ("Grace", "gold")
    await once(one, crm, saying("Hello Grace."))
    await one.ask("DELETE", f"/v1/calls/{placed['id']}")
    assert crm.questions[-1]["direction"] == "outbound"
    for variables, error in (({"nmae": "A"}, "Did you mean 'name'"), ({"name": []}, "be text")):
        with pytest.raises(DialError, match=error):
            await trunkline.dial(to, variables=variables, **options)


async def test_a_tokens_variables_reach_another_gateway_and_the_visitor_can_add_none(fleet):
    crm, one, two = fleet
    crm.answer = lambda asked: {"name": {"vip-7": "Ada"}[asked["variables"]["plan"]]}
    issued = await one.ask("POST", "/v1/webrtc/tokens", json={"variables": {"plan": "vip-7"}})
    token = issued.json()["token"]
    own = {"type": "offer", "sdp": "", "variables": {"plan": "gold"}}
    refused = await two.ask("POST", "/v1/webrtc/offer", token, json=own)
    assert refused.status_code == 422 and "variables" in refused.text
    async with WebRtc(two, token=token):
        record = await once(two, crm, saying("Hello Ada."))
        assert (await two.ask("GET", f"/v1/calls/{record['id']}", token)).status_code == 401
    assert record["variables"] == {"name": "Ada", "plan": "vip-7", "card": ""}


async def test_a_browser_outlasts_a_lookup_that_is_slower_than_its_time_to_connect(fleet):
    crm, one, _ = fleet
    crm.answer = lambda _: asyncio.sleep(CONNECT_S + 0.5, {"name": "Alan"})
    async with WebRtc(one, agent="patient"):
        await once(one, crm, saying("Hello Alan."))


@pytest.mark.parametrize(
    ("variables", "error"),
    [
        ({"nmae": "Ada"}, "Did you mean 'name'?"),
        ({"name": {"first": "Ada"}}, "must be text"),
        ({"name": "é" * 1100}, "a token holds 2048 bytes"),
        (["name"], "dictionary"),
    ],
)
async def test_bad_variables_get_no_token(fleet, variables, error):
    refused = await fleet[1].ask("POST", "/v1/webrtc/tokens", json={"variables": variables})
    assert refused.status_code == 422 and error in refused.json()["detail"]
