"""What is sent to a server, and what is done when it fails."""

import asyncio
import contextlib
import email.utils
import time

import httpx2
import pytest

from tests.agent.brains.llm.shop import FALLBACK, ORDER, Chat, agent, outline
from tests.support.chat import chat_server, in_process, refusal, tool_call, words
from tests.support.rig import instantly
from trunkline.agent.builtin_tools import transfer
from trunkline.agent.directory import AgentDirectory
from trunkline.agent.interfaces import BrainContext
from trunkline.agent.tools.functions import Tool
from trunkline.agent.transcript import ToolUse
from trunkline.common.errors import TrunklineError
from trunkline.settings.loading import load_settings
from trunkline.settings.telephony import TransferSettings
from trunkline.testing import FakeCall

OK = words("Fine.")


@contextlib.asynccontextmanager
async def configured(folder, text):
    """Gives a chat with each agent of a config."""
    (folder / "app.toml").write_text(text)
    directory = AgentDirectory(load_settings(folder / "app.toml", environ={}))
    async with directory.running():
        yield [Chat(each.brain.servers, each.tools) for each in directory.personas.values()]


async def test_fields_and_headers_are_sent_and_an_agent_may_have_its_own(tmp_path, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "KEY", "TEAM"):
        monkeypatch.setenv(name, f"secret {name}")
    async with (
        chat_server(OK, OK, 401, OK) as (url, sent),
        chat_server(OK, OK) as (other, elsewhere),
    ):
        config = f"""
            [llm]
            url = "{url}/"
            model = "m"
            api_key_env = "KEY"
            temperature = 0
            max_tokens = 200
            extra_body = {{ thinking = {{ type = "disabled" }}, parallel_tool_calls = false }}
            extra_headers = {{ X-Title = "Acme" }}
            extra_headers_env = {{ X-Team = "TEAM" }}
            fallback = {{ url = "{other}", model = "spare", max_tokens = 50 }}
            [agents.a]
            instructions = "Help."
            may_hang_up = true
            [agents.b]
            instructions = "Help."
            llm = {{ model = "big", temperature = false, extra_body = {{ seed = 1 }} }}
            [agents.c]
            instructions = "Help."
            llm.url = "{other}"
        """
        async with configured(tmp_path, config) as (a, b, c):
            assert [await chat.say() for chat in (a, b, a, c)] == [["Fine."]] * 4
    keys = "model", "temperature", "max_tokens", "thinking", "parallel_tool_calls", "seed"
    assert [[r.get(key) for key in keys] for r in (*sent[:2], *elsewhere)] == [
        ["m", 0, 200, {"type": "disabled"}, False, None],
        ["big", None, 200, None, None, 1],
        ["spare", None, 50, None, None, None],
        ["m", 0, 200, {"type": "disabled"}, None, None],  # it has no tools
    ]
    for request in sent:
        headers = request["key"], request["headers"]["x-title"], request["headers"]["x-team"]
        assert headers == ("Bearer secret KEY", "Acme", "secret TEAM")
        assert "OPENAI" not in str(request["headers"])
    assert "secret" not in str([request["headers"] for request in elsewhere])
    assert len({request["peer"] for request in sent}) == 1  # one connection


@pytest.mark.parametrize("end", ["", "/chat/completions"])
async def test_azure_gets_its_version_and_its_key(tmp_path, monkeypatch, end):
    monkeypatch.setenv("KEY", "the-secret")
    first = 'data: {"choices": [], "prompt_filter_results": []}\n\n'
    checked = 'data: {"choices": [{"finish_reason": null, "content_filter_offsets": {}}]}\n\n'
    async with chat_server([first, checked, *OK], refusal("No: the-secret", 404)) as (url, sent):
        base = url.replace("/v1", "/openai/deployments/d")
        config = f"""[agents.a]\ninstructions = "Help."\n[agents.a.llm]\nmodel = "d"
            url = "{base}{end}?api-version=2024-10-21"\napi_key_env = "KEY"\n"""
        async with configured(tmp_path, config) as (chat,):
            assert await chat.say() == ["Fine."]
            assert await chat.say() == [
                f'<the LLM at {base} failed: status 404: {{"error":{{"message":"No: [secret]"}}}}>'
            ]
    assert sent[0]["url"] == f"{base}/chat/completions?api-version=2024-10-21"
    assert sent[0]["headers"]["api-key"] == "the-secret"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("extra_body = { stream = false }", "line 4: llm.extra_body: stream cannot be set"),
        ("extra_body = { day = 2027-01-05 }", "day is a date or a time"),
        ('extra_headers = { "a b" = "c" }', "'a b' cannot be the name of a header"),
        ('extra_headers = { a = "c\\nd" }', "one line of ASCII"),
        ("[agents.a.llm]\ntemprature = 1", "line 5: agents.a.llm.temprature: .* 'temperature'"),
        ("[agents.a.llm.fallback]\nmodle = 1", "Did you mean 'model'"),
        ("[agents.a.llm]\nmodel = false", "agents.a.llm needs a url and a model"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, keys, message):
    (tmp_path / "app.toml").write_text(f"[llm]\nurl = 'http://x/v1'\nmodel = 'm'\n{keys}")
    with pytest.raises(TrunklineError, match=message):
        load_settings(tmp_path / "app.toml", environ={})


@instantly
async def test_tool_calls_are_put_together_run_and_answered():
    calls = tool_call("order_status", ORDER) + tool_call("order_status", "{oops", 1)
    servers, requests = in_process(words("One moment.") + calls, OK)
    assert await Chat(servers).say() == ["One moment.", "Fine."]
    assert requests[0]["tools"][0]["function"]["parameters"]["required"] == ["order_id"]
    asked, found, wrong = requests[1]["messages"][2:]
    assert [c["id"] for c in asked["tool_calls"]] == [found["tool_call_id"], wrong["tool_call_id"]]
    assert (found["content"], wrong["content"][:15]) == ("12 has shipped", "Wrong arguments")
    assert asked["tool_calls"][1]["function"]["arguments"] == "{}"


@pytest.mark.parametrize("marks", [lambda n: {"index": 0, "id": n}, lambda n: {"id": ""}])
@instantly
async def test_calls_without_an_index_of_their_own_are_kept_apart(marks):
    functions = {n: {"name": "order_status", "arguments": {"order_id": n}} for n in "12"}
    calls = [{"tool_calls": [marks(n) | {"function": each}]} for n, each in functions.items()]
    servers, requests = in_process([*words("Ok \ud83d"), *calls], OK)
    assert (await Chat(servers).say())[1:] == ["Fine."]
    assert outline(requests[1])[2:] == [("tool", "1 has shipped"), ("tool", "2 has shipped")]


def details(*items):
    return [{"reasoning_details": [{"format": "f", "index": 0, **item}]} for item in items]


def thinking(*texts):
    return [{"type": "thinking", "thinking": [{"type": "text", "text": text}]} for text in texts]


@pytest.mark.parametrize(
    ("deltas", "fields"),
    [
        ([{"reasoning_content": "so ", "role": "assistant"}] * 2, {"reasoning_content": "so so "}),
        (
            [{"channel": "a", "other": None, "more": {"n": 1}}] * 2,
            {"channel": "a", "more": {"n": 1}},
        ),
        (
            details(
                {"type": "reasoning.text", "text": "A"},
                {"type": "reasoning.text", "text": "b", "signature": "s"},
                {"type": "reasoning.encrypted", "data": "x"},
                {"type": "reasoning.encrypted", "data": "y"},
            ),
            {
                "reasoning_details": [
                    {
                        "format": "f",
                        "index": 0,
                        "type": "reasoning.text",
                        "text": "Ab",
                        "signature": "s",
                    },
                    {"format": "f", "index": 0, "type": "reasoning.encrypted", "data": "x"},
                    {"format": "f", "index": 0, "type": "reasoning.encrypted", "data": "y"},
                ]
            },
        ),
        (
            [{"content": [part]} for part in thinking("A", "b")],
            {"content": [*thinking("Ab"), {"type": "text", "text": "Fine."}]},
        ),
    ],
    ids=["DeepSeek", "unknown", "OpenRouter", "Mistral"],
)
@instantly
async def test_what_a_server_attached_goes_back_to_it_alone_in_every_later_turn(deltas, fields):
    signed = {"id": "its-own", "extra_content": {"google": {"thought_signature": "abc"}}}
    asking = deltas + OK + tool_call("order_status", ORDER, **signed)
    servers, requests = in_process(asking, deltas + OK, OK, 401, OK, fallback=FALLBACK)
    chat = Chat(servers)
    assert [await chat.say() for _ in range(3)] == [["Fine.", "Fine."], ["Fine."], ["Fine."]]
    answer = {"role": "assistant", "content": "Fine."} | fields
    call = signed | {"type": "function", "function": {"name": "order_status", "arguments": ORDER}}
    assert all(sent["messages"][2] == answer | {"tool_calls": [call]} for sent in requests[1:4])
    assert requests[2]["messages"][4] == requests[3]["messages"][4] == answer
    assert {key for message in requests[4]["messages"] for key in message} == {"role", "content"}
    assert "12 has shipped" in outline(requests[4])[2][1]


def groq(request):
    if any("channel" in message for message in request["messages"]):
        return refusal("'messages.2' : property 'channel' is unsupported")
    return [{"reasoning": "Hm", "channel": "analysis"}, *OK]


def deepseek(request):
    if any(m["role"] == "assistant" and "reasoning_content" not in m for m in request["messages"]):
        return refusal("The `reasoning_content` in the thinking mode must be passed back.")
    return [{"reasoning": "Hm", "reasoning_content": "Hm"}, *OK]


def openai(request):
    if request.get("max_completion_tokens") != 99 or "max_tokens" in request:
        return refusal("'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
    return [{"reasoning": "Hm"}, *OK]


@pytest.mark.parametrize("server", [groq, deepseek, openai])
@instantly
async def test_a_server_has_to_say_only_once_how_it_wants_its_requests(server):
    servers, requests = in_process(server, retries=0, max_tokens=99)
    for chat in (Chat(servers, greeting="Hello.") for _ in range(2)):
        assert [await chat.say() for _ in range(3)] == [["Fine."]] * 3
    assert len(requests) == 7 and requests[-1]["messages"][-2]["reasoning"] == "Hm"


@instantly
async def test_a_change_that_did_not_help_is_forgotten():
    no = refusal("unknown trouble with reasoning")
    servers, requests = in_process([{"reasoning": "Hm"}, *OK], no, no, OK)
    chat = Chat(servers)
    assert [(await chat.say())[0][:5] for _ in range(3)] == ["Fine.", "<the ", "Fine."]
    assert ["reasoning" in sent["messages"][2] for sent in requests[1:]] == [True, False, True]


class Echo(Tool):
    async def _result(self, arguments, call):
        return self.name


@instantly
async def test_any_tools_name_and_schema_are_made_acceptable():
    names = ["a.b", "a/b", "a_b", "x" * 70, "x" * 71, "größe", "1st"]
    schemas = [{}, {"type": "object", "required": [], "$schema": "x"}, {"properties": None}]
    tools = {name: Echo(name, "", schemas[n % 3], "") for n, name in enumerate(names)}

    def model(request):
        if len(request["messages"]) > 2:
            return OK
        offered = enumerate(tool["function"]["name"] for tool in request["tools"])
        return [delta for n, name in offered for delta in tool_call(name, "", n)]

    servers, requests = in_process(model)
    await (chat := Chat(servers, tools)).say()
    assert [(use.name, use.result) for use in chat.turns[-1].tools] == [(n, n) for n in names]
    for function in (tool["function"] for tool in requests[0]["tools"]):
        name = function["name"]
        assert name.isascii() and name.isidentifier() and len(name) <= 64
        assert function["parameters"] == {"type": "object", "properties": {}}
        assert function["description"]


@instantly
async def test_the_llm_is_given_the_named_headers_and_the_places_to_transfer_to():
    headers = FakeCall(headers={"x-customer": '42 "gold"', "X-Secret": "hunter2"}).headers
    places = {name: TransferSettings(to="200", description=f"For {name}.") for name in ("a", "b")}
    servers, requests = in_process(OK)
    chat = Chat(servers, {"transfer": transfer(places)})
    chat.context = BrainContext(
        headers=headers, hook_results=[ToolUse("", "", "She is Ada.", True)]
    )
    chat.brain.headers = ["X-Customer", "X-None"]
    await chat.say()
    system, tool = requests[0]["messages"][0]["content"], requests[0]["tools"][0]["function"]
    assert system.endswith(r'{"X-Customer": "42 \"gold\""}') and "She is Ada." in system
    assert tool["parameters"]["properties"]["to"]["enum"] == ["a", "b"]
    assert "b: For b." in tool["description"]


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (500, "failed: status 500"),
        (refusal("", 503, **{"retry-after": "Fri, 1 Jan 99999999999 0:0:0 GMT"}), "status 503"),
        (
            [{"tool_calls": [{"function": {"name": "order_status", "arguments": {}}}]}],
            "wanted tools",
        ),
        ([], "reply was empty"),
        ([asyncio.Event()], "said nothing for 8 s"),
        (tool_call("order_status", "{}"), "still wanted tools"),
        (httpx2.Response(200, html="<p>Log in</p>"), "got 'text/html'"),
        (["data: {oops\n\n"], "no chat completion"),
        ([{"content": 5}], "unknown shape"),
        ([{"tool_calls": ["x"]}], "unknown shape"),
    ],
)
@instantly
async def test_a_failing_llm_is_a_brain_error(reply, message):
    (error,) = await Chat(in_process(lambda request: reply, retries=0)[0], agent.tools).say()
    assert message in error


@instantly
async def test_a_failure_is_tried_again_and_then_at_the_fallback_which_is_preferred_for_a_while():
    servers, requests = in_process(503, OK, [], 500, OK, OK, OK, fallback=FALLBACK)
    for wait_s in (0, 0, 29, 2):
        await asyncio.sleep(wait_s)
        assert await Chat(servers).say() == ["Fine."]
    assert [sent["model"] for sent in requests] == [*"mmmm", "small", "small", "m"]


@instantly
async def test_a_stream_need_not_say_what_it_is():
    stream = 'data: {"choices": [{"delta": {"content": "Fine."}}]}\n\ndata: [DONE]\n\n'
    assert await Chat(in_process(httpx2.Response(200, text=stream))[0]).say() == ["Fine."]


@instantly
async def test_a_kept_connection_that_the_server_has_just_closed_costs_no_try():
    servers, _ = in_process(httpx2.RemoteProtocolError("Server disconnected"), OK, retries=0)
    assert await Chat(servers).say() == ["Fine."]


@pytest.mark.parametrize("failure", [401, [*words("It has shipped. It"), asyncio.Event()]])
@instantly
async def test_a_refused_request_or_a_reply_that_has_begun_is_not_asked_for_again(failure):
    servers, requests = in_process(failure, OK)
    assert (await Chat(servers).say())[-1].startswith("<the LLM") and len(requests) == 1


@pytest.mark.parametrize(
    "header",
    [
        lambda: {"retry-after": "60"},
        lambda: {"retry-after-ms": "60000"},
        lambda: {"retry-after": email.utils.formatdate(time.time() + 60, usegmt=True)},
    ],
)
@instantly
async def test_retry_after_sends_every_call_to_the_fallback_for_that_long(header):
    limited = refusal("Too many tokens a minute", 429, **header())
    servers, requests = in_process(limited, OK, OK, OK, fallback=FALLBACK)
    for wait_s in (0, 55, 6):
        await asyncio.sleep(wait_s)
        assert (await (chat := Chat(servers)).say(), chat.times_s) == (["Fine."], [0])
    assert [sent["model"] for sent in requests] == ["m", "small", "small", "m"]


@instantly
async def test_without_a_fallback_only_a_short_retry_after_is_waited_for():
    short, long = (refusal("Slow down", 429, **{"retry-after": wait}) for wait in ("2", "60"))
    servers, requests = in_process(short, OK, long)
    assert (await (chat := Chat(servers)).say(), chat.times_s) == (["Fine."], [2])
    assert "status 429" in (await chat.say())[0] and "asked for a pause" in (await chat.say())[0]
    assert len(requests) == 3
