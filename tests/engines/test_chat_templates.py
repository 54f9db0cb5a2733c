"""Random calls' requests, through a real llama-server with the makers' own chat templates."""

import contextlib

import httpx
import httpx2
import pytest
from hypothesis import Phase, given, settings

from tests.agent.brains.llm.random_calls import plans, requests_of
from tests.agent.brains.llm.shop import Chat
from tests.engines.gguf_file import write_gguf
from tests.engines.test_llama_cpp import KEY, PROGRAM, llama_server
from trunkline.agent.brains.llm.failover import LlmServers
from trunkline.agent.interfaces import BrainContext
from trunkline.agent.transcript import Turn
from trunkline.settings.llm import LlmSettings

TEMPLATES = PROGRAM.parents[1] / "templates"
HEADERS = {"Authorization": f"Bearer {KEY}"}
USER, ASSISTANT = {"role": "user", "content": "A"}, {"role": "assistant", "content": "B"}
CALL = {"id": "123456789", "type": "function", "function": {"name": "f", "arguments": "{}"}}
RESULT = {"role": "tool", "tool_call_id": "123456789", "content": "C"}
UNTOLD = [USER, ASSISTANT | {"tool_calls": [CALL]}, RESULT, USER]


@pytest.fixture(scope="module")
def model(fluent_folder, tmp_path_factory):
    return write_gguf(fluent_folder, tmp_path_factory.mktemp("gguf") / "chat.gguf")


@contextlib.contextmanager
def with_template(model, name):
    options = "--jinja", "--chat-template-file", TEMPLATES / f"{name}.jinja", "--ctx-size", 2048
    with llama_server(model, *options, "--parallel", 1) as server:
        yield server.url


@pytest.mark.parametrize(
    ("template", "abilities", "refused"),
    [
        ("google-gemma-2-2b-it", {"as_text": True}, [ASSISTANT, USER]),
        ("google-gemma-4-31B-it", {}, None),
        ("mistralai-Mistral-Nemo-Instruct-2407", {}, UNTOLD),
        ("mistralai-Ministral-3-14B-Reasoning-2512", {}, [ASSISTANT, USER]),
        (
            "meta-llama-Llama-3.1-8B-Instruct",
            {"parallel": False},
            [USER, ASSISTANT | {"tool_calls": [CALL, CALL]}, RESULT, RESULT],
        ),
        ("Qwen3.5-4B", {}, None),
    ],
)
def test_a_strict_template_takes_any_calls_history(model, template, abilities, refused):
    with with_template(model, template) as url, httpx.Client(headers=HEADERS) as client:

        def prompt_for(request):
            return client.post(f"{url}/apply-template", json=request)

        @given(plans(**abilities))
        @settings(max_examples=15, deadline=None, derandomize=True, phases=[Phase.generate])
        def check(plan):
            for request in requests_of(plan)[0][-4:]:
                answer = prompt_for(request)
                assert answer.is_success, answer.text
                told = [m["content"] for m in request["messages"] if m["role"] in ("user", "tool")]
                assert all(text in answer.json()["prompt"] for text in told)

        check()
        assert not refused or prompt_for({"messages": refused}).is_error


async def test_a_call_goes_on_past_a_real_servers_context(model):
    with with_template(model, "google-gemma-2-2b-it") as url:
        ends_at_once = {"grammar": 'root ::= "Fine."'}
        described = LlmSettings(
            url=url, model="m", extra_body=ends_at_once, extra_headers=HEADERS, timeout_s=60
        )
        async with httpx2.AsyncClient(timeout=None) as client:
            chat = Chat(LlmServers(client, described), tools={})
            chat.turns = [Turn(role, f"This is the {role}.") for role in ("caller", "agent")] * 100
            assert [await chat.say() for _ in range(3)] == [["Fine."]] * 3
    assert "exceeds the available context" in model.with_suffix(".log").read_text()


async def test_a_real_server_counts_the_tokens_of_a_whole_reply_and_of_a_cut_one(model):
    with with_template(model, "google-gemma-2-2b-it") as url:
        async with httpx2.AsyncClient(timeout=None) as client:
            noted = []
            for limit in (50, 2):
                keys = {"extra_body": {"grammar": 'root ::= "Fine."'}, "extra_headers": HEADERS}
                described = LlmSettings(url=url, model="m", max_tokens=limit, timeout_s=60, **keys)
                chat = Chat(LlmServers(client, described), tools={})
                chat.context = BrainContext(note_request=noted.append)
                await chat.say()
    whole, cut = noted
    assert (whole.outcome, cut.outcome, cut.output_tokens) == ("done", "failed", 2)
    assert whole.input_tokens == cut.input_tokens > 10 and whole.output_tokens > 2
    assert whole.first_token_s <= whole.duration_s
