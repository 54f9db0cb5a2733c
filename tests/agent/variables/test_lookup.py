"""Against a real server on loopback."""

import asyncio
import itertools
import logging

import pytest
from fastapi import Response
from fastapi.responses import RedirectResponse, StreamingResponse

from tests.agent.test_directory import directory
from tests.support import servers
from tests.support.crm import crm_server
from trunkline.agent.api import CallDetails
from trunkline.agent.variables import Variables

TOKEN = "token-of-the-crm"


@pytest.fixture
def look_up(tmp_path, monkeypatch, caplog):
    async def look_up(url, timeout_s=10):
        config = f"""
            [agents.a]
            variables = {{ name = "there", owes = "", vip = false }}
            [agents.a.lookup]
            url = "{url}?key=in-the-url"
            token_env = "CRM_TOKEN"
            headers = {{ X-Team = "support" }}
            timeout_s = {timeout_s}
            [agents.b]
            variables = {{ plan = "free" }}
        """
        agents = directory(tmp_path, config)
        call = CallDetails("7", "+1555", "200", {"X-Id": "é\ud800"}, Variables({"name": "there"}))
        async with agents.running():
            return await agents.find("a").lookup.find(call, "inbound")

    monkeypatch.setenv("CRM_TOKEN", TOKEN)
    caplog.set_level(logging.INFO, "trunkline")
    return look_up


async def test_the_server_is_told_of_the_call_and_only_declared_fields_are_taken(look_up, caplog):
    body = '\ufeff{"name": " Zoë ", "owes": 12.50, "vip": true, "plan": "gold", "born": "1990"}'
    async with crm_server(lambda _: Response(body)) as crm:
        found = await look_up(crm.url)
    assert found == {"name": "Zoë", "owes": "12.50", "vip": "true", "plan": "gold"}
    numbers = {"call_id": "7", "caller": "+1555", "callee": "200", "direction": "inbound"}
    rest = {"agent": "a", "headers": {"X-Id": "é\ud800"}, "variables": {"name": "there"}}
    assert crm.questions == [numbers | rest | {"asserted_caller": ""}]
    sent = [crm.headers[0][name] for name in ("authorization", "x-team", "content-type")]
    assert sent == [f"Bearer {TOKEN}", "support", "application/json"]
    assert caplog.messages == []


@pytest.mark.parametrize(
    ("name", "warned"),
    [("null", 0), ('" "', 0), ("NaN", 0), ('{"a": "Ann"}', 1), (f'"{"Ann" * 2000}"', 1)],
    ids=lambda each: str(each)[:12],
)
async def test_a_field_that_is_of_no_use_does_not_cost_the_others(look_up, caplog, name, warned):
    async with crm_server(lambda _: Response(f'{{"name": {name}, "plan": "gold"}}')) as crm:
        assert await look_up(crm.url) == {"plan": "gold"}
    assert len(caplog.messages) == warned and "Ann" not in caplog.text


async def dripping():
    while True:
        yield b" "
        await asyncio.sleep(0.02)


@pytest.mark.parametrize(
    ("answer", "timeout_s", "logged"),
    [
        (lambda: asyncio.sleep(0.6, {"name": "Ann"}), 0.2, "did not answer in 0.2 s"),
        (lambda: StreamingResponse(dripping()), 0.2, "did not answer in 0.2 s"),
        (lambda: StreamingResponse(itertools.repeat(b" " * 9999)), 10, "more than 100000 bytes"),
        (lambda: RedirectResponse("/other"), 10, "answered 307, a redirect"),
        (lambda: Response(f'{{"name": "{TOKEN}"}}', 500), 10, "answered 500"),
        (lambda: Response('{"name": "Ann"}', 404), 10, "is unknown to agents.a.lookup (404)"),
        (lambda: Response(status_code=204), 10, "is unknown to agents.a.lookup (204)"),
        (lambda: Response("<p>Ann"), 10, "a JSON object"),
        (lambda: Response(b'{"name": "Ann\xff"}'), 10, "a JSON object"),
        (lambda: Response("[" * 90_000), 10, "a JSON object"),
        (lambda: [{"name": "Ann"}], 10, "a JSON object"),
        (lambda: {"data": {"name": "Ann"}}, 10, "no field of agents.a.lookup is a declared"),
    ],
)
async def test_a_bad_answer_gives_nothing_and_is_logged_without_secrets(
    look_up, caplog, answer, timeout_s, logged
):
    async with crm_server(lambda _: answer()) as crm:
        assert await look_up(crm.url, timeout_s) == {}
    assert len(crm.headers) <= 1 and logged in caplog.text
    assert [each for each in (TOKEN, "in-the-url", "Ann") if each in caplog.text] == []


async def test_a_server_that_is_down_gives_nothing(look_up, caplog):
    assert await look_up(f"http://127.0.0.1:{servers.free_port()}/") == {}
    assert "could not be reached or read (ConnectError)" in caplog.text
