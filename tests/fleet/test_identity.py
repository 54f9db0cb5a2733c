"""Who a call is from, as a lookup, a hook, a transfer and the record come to know it."""

import asyncio
import json

import httpx
import pytest
import pytest_asyncio

from tests.fleet.parts import ENGINES
from tests.support import servers, sipp
from tests.support.crm import crm_server

pytestmark = pytest.mark.asyncio(loop_scope="module")

NUMBER = "+15555550123"
AGENT = """
import json, pathlib
from trunkline import Agent, Call

agent = Agent()

@agent.on_end
def note(call: Call) -> None:
    known = [call.caller, call.asserted_caller, call.private]
    pathlib.Path(call.id).write_text(json.dumps(known))
"""
CONFIG = """
[trunks.carrier]
allow = ["127.0.0.1"]
country = "US"

[agents.desk]
python = "desk.py:agent"
greeting = "Hello."
variables = { name = "there" }
lookup = { url = "URL" }
transfers.human = { to = "sip:human@127.0.0.1:PORT", warm = true, show_caller = true }
"""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def served(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("identity")).joinpath("desk.py").write_text(AGENT)
    async with crm_server(lambda _: {}) as crm:
        with sipp.callee(folder, "callee_refuses", "-m", 2) as human:
            config = CONFIG.replace("URL", crm.url).replace("PORT", str(human.sip[1]))
            (folder / "desk.toml").write_text(ENGINES + config)
            with servers.gateway(folder, "--config", "desk.toml") as gateway:
                yield gateway, crm, folder


def call_and_transfer(gateway, folder, privacy):
    more = f"P-Asserted-Identity: <tel:5555550123>\n    Privacy: {privacy}\n    Call-ID:"
    text = (sipp.SCENARIOS / "caller_stays.xml").read_text().replace("Call-ID:", more, 1)
    (scenario := folder / "asserted.xml").write_text(text)
    with sipp.caller(folder, gateway, scenario, "-s", "desk"):
        (call,) = servers.eventually(lambda: [c for c in gateway.calls() if c["state"] == "active"])
        url = f"{gateway.http}/v1/calls/{call['id']}/transfer"
        assert "busy" in httpx.post(url, json={"to": "human"}, timeout=60, trust_env=False).text
        return gateway.hang_up(call)


@pytest.mark.parametrize(("privacy", "private"), [("none", False), ("id", True)])
async def test_a_withheld_number_reaches_only_python(served, tmp_path, privacy, private):
    gateway, crm, folder = served
    record = await asyncio.to_thread(call_and_transfer, gateway, tmp_path, privacy)
    noted = folder / record["id"]
    caller, *rest = json.loads(servers.eventually(lambda: noted.exists() and noted.read_text()))
    assert (caller == "anonymous", rest) == (private, [NUMBER, private])
    sent = [step["message"] for step in record.pop("sip") if step["direction"] == "out"]
    (invite,) = (message for message in sent if message.startswith("INVITE"))
    if private:
        assert "5555550123" not in json.dumps([crm.questions[-1], record, invite])
    else:
        assert crm.questions[-1]["asserted_caller"] == record["asserted_from"] == NUMBER
        assert f"\nFrom: <sip:{NUMBER}@" in invite
