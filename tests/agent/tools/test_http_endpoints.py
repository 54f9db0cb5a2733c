"""Against a real server on loopback."""

import asyncio
import contextlib
import functools
import json
import socket

import pytest
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse

from tests.support import servers
from trunkline.agent.directory import AgentDirectory
from trunkline.agent.interfaces import BrainContext, BrainError, Fixed
from trunkline.agent.privacy.redaction import Redactor
from trunkline.agent.transcript import ToolUse, Turn
from trunkline.common.errors import TrunklineError
from trunkline.common.http import serve_http
from trunkline.common.network import Address, listen
from trunkline.settings.loading import load_settings
from trunkline.testing import FakeCall

TOKEN, CARD = "token/of-the-shop", "4242424242424242"
ORDER = 'url = "BASE/orders/{id}"\ntoken_env = "SHOP_TOKEN"\nparameters = { id = "Its number." }\n'
INTENT = '[agents.a.intents.i]\nexamples = ["1"]\nask_number = "Which?"\ntool = "t"\n'


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)


def directory(folder, keys):
    (folder / "app.toml").write_text(f"[agents.a.tools.t]\n{keys}")
    return AgentDirectory(load_settings(folder / "app.toml", environ={}))


class Shop:
    def __init__(self):
        self.requests, self.answer = [], lambda: JSONResponse("It has shipped.")

    async def use(self, call=None, redactor=None, **arguments):
        used = ToolUse("t", json.dumps(arguments))
        await self.agent.tools["t"].run(used, call or FakeCall(), redactor)
        return used

    async def ask(self, said, *before):
        history = [Turn("caller", "1"), Turn("agent", "Which?"), *before, Turn("caller", said)]
        reply = self.agent.brain.reply(
            history, BrainContext(), lambda _, text: self.use(**json.loads(text))
        )
        return [part async for part in reply]

    @property
    def targets(self):
        scopes = (request.scope for request in self.requests)
        return [
            b"?".join(filter(None, (s["raw_path"], s["query_string"]))).decode() for s in scopes
        ]


@contextlib.asynccontextmanager
async def serving(folder, keys):
    app, shop = FastAPI(), Shop()

    @app.api_route("/{path:path}", methods=["GET", "POST"])
    async def answer(request: Request):
        await request.body()
        shop.requests.append(request)
        return shop.answer()

    sock = listen(Address("127.0.0.1", 0), socket.SOCK_STREAM, "", "")
    found = directory(folder, keys.replace("BASE", f"http://127.0.0.1:{sock.getsockname()[1]}"))
    shop.agent = found.find("a")
    async with serve_http(app, sock), found.running():
        yield shop


@pytest.fixture
def open_shop(tmp_path):
    return functools.partial(serving, tmp_path)


async def test_the_server_gets_the_token_and_who_is_calling_and_no_cookie(open_shop):
    async with open_shop(ORDER + 'headers = { x-trunkline-caller = "{id}" }') as shop:
        shop.answer = lambda: JSONResponse("It has shipped.", headers={"Set-Cookie": "user=1"})
        used = await shop.use(call := FakeCall(caller="+15555550123"), id=4521)
        await shop.use(FakeCall(caller="Zoë\r\nX: 1"), id="7")
    first, second = (request.headers for request in shop.requests)
    assert (used.ok, used.result, shop.targets[0]) == (True, "It has shipped.", "/orders/4521")
    assert first["authorization"] == f"Bearer {TOKEN}"
    assert first.getlist("x-trunkline-caller") == ["+15555550123"]
    assert first["x-trunkline-call-id"] == call.id
    assert second["x-trunkline-caller"] == "Zo%C3%AB%20%0AX%3A%201" and "cookie" not in second


async def test_an_argument_stays_in_its_place(open_shop):
    keys = 'url = "BASE/o/{a}?shop=1&b={b}"\nheaders.X-B = "{b}"\n'
    keys += 'parameters = { a = "", b = "", c = { type = "array" } }'
    async with open_shop(keys) as shop:
        for a in ("", ".", "..", "../admin", "1/cancel", "1\\2", "%2e%2e", "1\n"):
            assert (await shop.use(a=a, b="", c=[])).result.startswith("Wrong arguments. a ")
        await shop.use(a="1?x=#@{b}", b="2&shop=9\r\n", c=["é &", True])
    assert shop.targets == [
        "/o/1%3Fx%3D%23%40%7Bb%7D?shop=1&b=2%26shop%3D9%0D%0A&c=%C3%A9%20%26&c=true"
    ]
    assert shop.requests[0].headers["x-b"] == "2%26shop%3D9%0D%0A"


async def test_arguments_are_checked_against_a_schema_and_posted_as_json(open_shop):
    keys = """url = "BASE/repairs"
        method = "post"
        headers_env.X-Key = "SHOP_TOKEN"
        [agents.a.tools.t.parameters]
        type = "object"
        required = ["count"]
        properties.count = { type = "integer", maximum = 9 }
        properties.day = { type = "string", format = "date" }
        properties.urgent = { type = "boolean", default = false }"""
    async with open_shop(keys) as shop:
        for wrong in ({}, {"count": 10}, {"count": 1, "day": "Monday"}, {"count": 1, "admin": 1}):
            assert (await shop.use(**wrong)).result.startswith("Wrong arguments.")
        assert (await shop.use(count="3", day=None)).ok
    (request,) = shop.requests
    assert (request.method, request.headers["x-key"]) == ("POST", TOKEN)
    assert await request.json() == {"count": 3, "urgent": False}


async def test_a_pattern_that_backtracks_without_end_refuses_the_argument(open_shop):
    async with open_shop('url = "BASE"\nparameters.name.pattern = "^([a-z]+ ?|a+)*$"') as shop:
        assert "does not match" in (await shop.use(name="a" * 80 + "!")).result
        assert (await shop.use(name="ann lee")).ok


async def test_a_failure_is_told_without_secrets_and_a_redirect_is_not_followed(open_shop, caplog):
    answers = {
        "The server answered 404. No order for [secret]": Response(f"No order for {TOKEN}", 404),
        'The server answered 400. ["[secret]"]': Response(
            json.dumps([TOKEN]).replace("/", "\\/"), 400, media_type="application/json"
        ),
        "The server answered 500.": Response("Traceback", 500),
        "The server answered 307, a redirect.": Response("", 307, {"Location": "/elsewhere"}),
    }
    async with open_shop(ORDER) as shop:
        for told, response in answers.items():
            shop.answer = lambda response=response: response
            used = await shop.use(id="1")
            assert (used.ok, used.result) == (False, told)
    assert shop.targets == ["/orders/1"] * 4
    assert "agents.a.tools.t: the server answered 500" in caplog.text


@pytest.mark.parametrize(
    ("piece", "timeout_s", "told"),
    [(b"x" * 50_000, 25, "x" * 20_000), (b"", 0.1, "The server did not answer in 0.1 s.")],
    ids=["size", "time"],
)
async def test_a_body_without_end_is_cut_off(open_shop, piece, timeout_s, told):
    async def endless():
        while True:
            yield piece
            await asyncio.sleep(0.01)

    async with open_shop(f"{ORDER}timeout_s = {timeout_s}") as shop:
        shop.answer = lambda: StreamingResponse(endless())
        used = await shop.use(id="1")
        assert used.result == told and used.duration_s is not None


async def test_a_server_that_is_down_fails_the_tool(tmp_path):
    found = directory(tmp_path, f'url = "http://127.0.0.1:{servers.free_port()}/"')
    async with found.running():
        await found.find("a").tools["t"].run(used := ToolUse("t", ""), FakeCall())
    assert not used.ok and "could not be reached" in used.result


async def test_a_masked_card_reaches_the_server_whole_and_a_secure_entry_stays_hidden(open_shop):
    (redactor := Redactor()).remember("73914682")
    async with open_shop(ORDER) as shop:
        shop.answer = lambda: Response("Paid with 73914682")
        mask = redactor.cards.text(CARD)
        assert mask != CARD
        used = await shop.use(redactor=redactor, id=mask)
    assert (shop.targets, used.result) == ([f"/orders/{CARD}"], "Paid with [secure entry]")


async def test_an_intent_says_what_the_server_answers(open_shop):
    async with open_shop(ORDER + INTENT) as shop:
        assert await shop.ask("4521#") == ["It has shipped.", ""]
    assert shop.targets == ["/orders/4521"]


async def test_a_card_that_the_server_echoes_is_masked_in_an_intents_error(open_shop):
    async with open_shop(ORDER + INTENT) as shop:
        shop.answer = lambda: Response(f"No order {CARD}", 404)
        with pytest.raises(BrainError, match=r"No order \*{12}4242"):
            await shop.ask(f"{CARD}#")


async def test_an_intent_says_only_the_fields_of_json_that_its_reply_names(open_shop):
    async with open_shop(ORDER + INTENT + 'reply = "It is {state}, at {items.0.price}."') as shop:
        shop.answer = lambda: Response('{"state": "{to}", "to": "Ann", "items": [{"price": 9.50}]}')
        (said,) = await shop.ask("4521#")
        assert said == "It is {to}, at 9.50." and not isinstance(said, Fixed)
        cut_in = Turn("agent", interrupted=True, tools=[await shop.use(id="1")])
        assert (await shop.ask("Um", cut_in))[0] == said
        shop.answer = lambda: JSONResponse({"state": None})
        with pytest.raises(BrainError, match=r"no text or number at \{state\}"):
            await shop.ask("4521#")
    async with open_shop(ORDER + INTENT) as shop:
        shop.answer = lambda: JSONResponse([{"state": "sent"}])
        with pytest.raises(BrainError, match="needs a reply"):
            await shop.ask("4521#")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('url = "shop.example/a"', "url: this must be a URL"),
        ('url = "https://{a}.example/"\nparameters.a = ""', "not in its host"),
        ('url = "https://shop.example{a}"\nparameters.a = ""', "not in its host"),
        ('url = "https://me:pw@shop.example"', "token_env"),
        ('url = "https://shop.example/{id}"\nparameters.ID = ""', "{id} needs to be in parameters"),
        ('url = "https://shop.example/{{id}}"\nparameters.id = ""', "one pair of braces"),
        ('url = "https://shop.example"\nparameters.a = 1', "a must be a description"),
        ('url = "https://shop.example"\nparameters.a.type = "text"', "a.type: not valid JSON"),
        ('url = "https://shop.example"\nparameters.a."$ref" = "a.json"', "must start with #"),
        ('url = "https://shop.example"\ntoken_env = "UNSET"', "UNSET is not set"),
        ('url = "https://shop.example"\ntimeout = 3', "Did you mean 'timeout_s'"),
        ('url = "https://shop.example"\nheaders.Host = "{a}"\nparameters.a = ""', "Host cannot"),
    ],
)
def test_a_mistake_in_the_config_is_named(tmp_path, keys, message):
    with pytest.raises(TrunklineError, match=r"agents\.a\.tools\.t") as caught:
        directory(tmp_path, keys)
    assert message in str(caught.value)
