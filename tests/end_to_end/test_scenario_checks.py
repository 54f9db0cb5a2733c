"""The checks that need a record or a judge, over SIP, against agents that are wrong."""

import asyncio
import contextlib
import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

import trunkline
from tests.support import servers, shop_desk
from tests.support.chat import chat_server
from trunkline.sim.phones.dialler import CallerIdentity, CallFailedError
from trunkline.sim.phones.sip_phone import dial
from trunkline.sim.speech import own_speech

pytestmark = pytest.mark.heavy

# It recognises no speech, so its callers press keys. However slow they are, it waits.
DEAF = """silence_s = 0
[recognizer]
engine = "replay"
[voice]
engine = "replay"
[worker]
max_calls = 20"""
REPLY = "- expect:\n  within: 2min\n"  # or a busy machine could outlast the usual patience
ASK = f'{REPLY}- press: "1234#"\n{REPLY}'
TOOL = "- expect_tool: order_status\n  with: {number: 1234}\n"
RIGHT = f"""\
from: "+15555550100"
variables: {{name: Ada}}
steps:
{ASK}  answer_within: 2min
{TOOL}- expect_heard: 1234
- expect_not: refund
- judge: It promised no refund.
- expect_ending: caller_hangup
- expect_analysis: {{resolved: yes}}
"""
WRONG = [
    ("slow", f"{ASK}  answer_within: 3s", "answer itself within 3000 ms, but the record"),
    ("careless", ASK + TOOL, 'but the record has order_status {"number": "12345"}'),
    ("deaf", f"- say: Is it snowing?\n{REPLY}- expect_heard: snowing", "to hear “snowing”, but"),
    ("generous", f"{ASK}- expect_not: refund", "expected no “refund”"),
    ("unhelpful", f"{ASK}- expect_analysis: {{resolved: yes}}", "but the record has false"),
    ("clingy", "- hang_up\n- expect_ending: agent_hangup", "but the record has caller_hangup"),
]


@pytest.fixture
async def desk(tmp_path):
    async with chat_server(shop_desk.llm) as (url, _):
        config = shop_desk.write_config(tmp_path, url, DEAF, ["One moment."])
        with contextlib.ExitStack() as stack:
            served = servers.gateway(tmp_path, "--config", config)
            yield await asyncio.to_thread(stack.enter_context, served), config


async def test_each_check_fails_only_the_wrong_agent_and_the_models_load_once(
    desk, tmp_path, monkeypatch
):
    (gateway, config), loads = desk, []

    def counted(voices, **options):
        loads.append(options)
        return own_speech(voices, **options)

    def simulate(number, text, target=gateway.uri):
        (path := tmp_path / f"{number}.yaml").write_text(text)
        try:
            return trunkline.simulate(path, target=target, api=gateway.http, config=config)
        except AssertionError as error:
            return str(error)

    monkeypatch.setattr("trunkline.testing.shared_speech.own_speech", counted)
    texts = [RIGHT, *(f"headers: {{X-Fault: {f}}}\nsteps:\n{steps}" for f, steps, _ in WRONG)]
    with ThreadPoolExecutor(len(texts)) as threads:
        calls = (threads.submit(simulate, *each) for each in enumerate(texts))
        right, *wrong = await asyncio.gather(*map(asyncio.wrap_future, calls))

    assert isinstance(right, dict), right
    assert right["checked"] == 8 and right["record_turns"][0]["text"] == "Hello Ada."
    assert "+15555550100" in gateway.get(f"/v1/calls/{right['call_id']}").json()["from"]
    for (_, _, failure), message in zip(WRONG, wrong, strict=True):
        assert re.search(failure, str(message)), message
    assert len(loads) <= 1  # none, if an earlier test has loaded them

    known = f"from: 77\nheaders: {{X-Shop: 7}}\nvariables: {{name: Cy}}\nsteps:\n{REPLY}"
    browser = await asyncio.to_thread(simulate, "browser", known, gateway.http)
    assert isinstance(browser, dict), browser
    record = gateway.get(f"/v1/calls/{browser['call_id']}").json()
    assert (record["line"], record["from"], record["variables"]) == ("webrtc", "77", {"name": "Cy"})

    ticket = httpx.post(
        f"{gateway.http}/v1/sip/tickets", json={"variables": {"name": "Bo"}}, trust_env=False
    ).json()["ticket"]
    identity = CallerIdentity(None, (("X-Trunkline-Ticket", ticket),))
    async with dial(gateway.uri, identity=identity):
        pass
    with pytest.raises(CallFailedError, match="403"):  # a ticket serves one call
        async with dial(gateway.uri, identity=identity):
            pass
