import asyncio
import contextlib
import sys
from pathlib import Path

import httpx
import pytest

from tests.support import servers
from tests.support.chat import chat_server, tool_call, words
from trunkline import Agent
from trunkline.agent.brains.llm import ON_THE_PHONE, LlmBrain, _as_messages
from trunkline.agent.brains.llm_servers import LlmServers
from trunkline.agent.builtin_tools import transfer
from trunkline.agent.interfaces import BrainContext, BrainError
from trunkline.agent.transcript import ToolUse, Turn
from trunkline.common.sentences import split_sentences
from trunkline.settings.llm import LlmSettings
from trunkline.settings.telephony import TransferSettings
from trunkline.testing import FakeCall

agent = Agent()


@agent.tool
def order_status(order_id: str) -> str:
    """Look up an order."""
    return f"{order_id} has shipped"


async def use_tool(name, arguments):
    await agent.tools[name].run(use := ToolUse(name, arguments), None)
    return use


async def reply(url, history=None, tools=agent.tools, **settings):
    history = history or [Turn("caller", "Hi")]
    async with contextlib.aclosing(
        LlmServers(LlmSettings(url=url, **{"model": "m"} | settings))
    ) as endpoint:
        async for sentence in LlmBrain(endpoint, "You help.", tools).reply(
            history, BrainContext(), use_tool
        ):
            yield sentence


@pytest.mark.slow
async def test_a_real_server_is_streamed_sentence_by_sentence(tmp_path):
    model, port = "HuggingFaceTB/SmolLM2-135M-Instruct", servers.free_port()
    command = [Path(sys.executable).with_name("transformers"), "serve", model, "--device", "cpu"]
    command += ["--dtype", "float32", "--host", "127.0.0.1", "--port", port]
    env = {"HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    with servers.process(command, log := tmp_path / "llm.log", env) as server:
        servers.printed(server, log, "Uvicorn running")
        url, question = (
            f"http://127.0.0.1:{port}/v1",
            "Name the capital of France, and then the one of Italy.",
        )
        history = [Turn("agent", "Hello."), Turn("caller", question)]
        sentences = [
            sentence async for sentence in reply(url, history, {}, model=model, timeout_s=120)
        ]
        messages = [
            {"role": "system", "content": f"You help.\n\n{ON_THE_PHONE}"},
            {"role": "assistant", "content": "Hello."},
            {"role": "user", "content": question},
        ]
        whole = httpx.post(
            f"{url}/chat/completions",
            json={"model": model, "messages": messages},
            timeout=120,
            trust_env=False,
        )
    assert "Paris" in "".join(sentences)
    assert sentences == split_sentences(whole.json()["choices"][0]["message"]["content"])


async def test_the_first_sentence_comes_before_the_reply_has_ended():
    go_on = asyncio.Event()
    async with chat_server([*words("It is 4.50 today. Anything"), go_on, *words(" else?")]) as (
        url,
        _,
    ):
        sentences = reply(url)
        assert await anext(sentences) == "It is 4.50 today. "
        go_on.set()
        assert [sentence async for sentence in sentences] == ["Anything else?"]


async def test_tool_calls_are_put_together_run_and_answered(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for another service")
    calls = tool_call("order_status", '{"order_id": "12"}') + tool_call("order_status", "{oops", 1)
    async with chat_server(words("One moment.") + calls, words("It has shipped.")) as (
        url,
        requests,
    ):
        assert [sentence async for sentence in reply(url)] == ["One moment.", "It has shipped."]
    assert requests[0]["tools"][0]["function"]["parameters"]["required"] == ["order_id"]
    assert "another" not in requests[0]["key"]
    asked, found, wrong = requests[1]["messages"][2:]
    assert [call["id"] for call in asked["tool_calls"]] == [
        found["tool_call_id"],
        wrong["tool_call_id"],
    ]
    assert (found["content"], wrong["content"][:15]) == ("12 has shipped", "Wrong arguments")
    assert asked["tool_calls"][1]["function"]["arguments"] == "{}"


async def test_the_history_holds_earlier_tool_results_and_alternates(monkeypatch):
    monkeypatch.setenv("MY_KEY", "secret")
    history = [
        Turn("caller", "Order 12?"),
        Turn("agent", "It has", tools=[ToolUse("order_status", "{}", "shipped")]),
        Turn("caller", "Wait."),
        Turn("caller", "When?"),
    ]
    async with chat_server(words("Friday.")) as (url, requests):
        assert [sentence async for sentence in reply(url, history, api_key_env="MY_KEY")]
    assert requests[0]["key"] == "Bearer secret"
    assert [(m["role"], m["content"]) for m in requests[0]["messages"][1:]] == [
        ("user", "Order 12?"),
        ("assistant", ""),
        ("tool", "shipped"),
        ("assistant", "It has"),
        ("user", "Wait. When?"),
    ]


@pytest.mark.parametrize(
    ("replies", "message"),
    [
        ([500], "failed: Error code: 500"),
        ([[]], "reply was empty"),
        ([[asyncio.Event()]], "said nothing for 1 s"),
        ([tool_call("order_status", "{}")] * 6, "still wanted tools"),
    ],
)
async def test_a_failing_llm_is_a_brain_error(replies, message):
    async with chat_server(*replies) as (url, _):
        with pytest.raises(BrainError, match=message):
            await anext(reply(url, retries=0, timeout_s=1 if "nothing" in message else 30))


async def test_other_servers_shapes_of_a_reply_are_understood():
    calls = [
        {
            "tool_calls": [
                {
                    "index": 0,
                    "id": n,
                    "function": {"name": "order_status", "arguments": {"order_id": n}},
                }
            ]
        }
        for n in "12"
    ]
    parts = [{"content": [{"type": "thinking"}, {"type": "text", "text": "Both shipped."}]}]
    async with chat_server([*words("Ok \ud83d"), *calls], parts) as (url, requests):
        assert [sentence async for sentence in reply(url)][1:] == ["Both shipped."]
    assert [m["content"] for m in requests[1]["messages"][3:]] == ["1 has shipped", "2 has shipped"]


async def test_the_llm_is_given_the_named_headers_and_the_places_to_transfer_to():
    headers = FakeCall(headers={"x-customer": '42 "gold"', "X-Secret": "hunter2"}).headers
    context = BrainContext(headers=headers, hook_results=[ToolUse("", "", "She is Ada.", True)])
    places = {name: TransferSettings(to="200", description=f"For {name}.") for name in ("a", "b")}
    async with (
        chat_server(words("Hello.")) as (url, requests),
        contextlib.aclosing(LlmServers(LlmSettings(url=url, model="m"))) as endpoint,
    ):
        brain = LlmBrain(endpoint, "", {"transfer": transfer(places)}, ["X-Customer", "X-None"])
        assert [text async for text in brain.reply([Turn("caller", "Hi")], context, use_tool)]
    assert requests[0]["messages"][0]["content"].endswith(r'{"X-Customer": "42 \"gold\""}')
    assert "She is Ada." in requests[0]["messages"][0]["content"]
    tool = requests[0]["tools"][0]["function"]
    assert (
        tool["parameters"]["properties"]["to"]["enum"] == ["a", "b"]
        and "b: For b." in tool["description"]
    )


async def test_a_failure_is_tried_again_and_then_at_the_fallback_which_is_preferred_for_a_while():
    async with (
        chat_server(503, words("One."), [], 500) as (url, first),
        chat_server(words("Two."), words("Three.")) as (other, second),
    ):
        settings = LlmSettings(url=url, model="m", fallback={"url": other, "model": "small"})
        async with contextlib.aclosing(LlmServers(settings)) as endpoints:
            brain, turn = (
                LlmBrain(endpoints, "", {}),
                ([Turn("caller", "Hi")], BrainContext(), None),
            )
            said = [text for _ in range(3) async for text in brain.reply(*turn)]
    assert said == ["One.", "Two.", "Three."] and (len(first), second[0]["model"]) == (4, "small")


@pytest.mark.parametrize("failure", [401, [*words("It has shipped. It"), asyncio.Event()]])
@pytest.mark.realtime
async def test_a_refusal_or_a_reply_that_has_begun_is_not_asked_for_again(failure):
    async with chat_server(failure, words("Again.")) as (url, requests):
        with pytest.raises(BrainError):
            _ = [sentence async for sentence in reply(url, timeout_s=3)]
    assert len(requests) == 1


def test_a_request_never_ends_with_a_filler():
    history = [Turn("agent", "Hi."), Turn("caller", "Hello?"), Turn("agent", "One moment.")]
    assert [message["role"] for message in _as_messages(history)] == ["assistant", "user"]
