"""`trunkline doctor --llm`, against scripted servers and a real one."""

import asyncio
import sys
from pathlib import Path

import httpx
import httpx2
import pytest

from tests.agent.brains.llm.shop import FALLBACK, Chat
from tests.support import servers
from tests.support.chat import chat_server, finish, in_process, refusal, tool_call, words
from tests.support.rig import instantly
from trunkline.agent.brains.llm.brain import ON_THE_PHONE, LlmBrain
from trunkline.agent.brains.llm.failover import LlmServers
from trunkline.agent.brains.llm.history.messages import ANSWERED
from trunkline.agent.brains.llm.llm_doctor import examine
from trunkline.settings.llm import LlmSettings


def good(request):
    if "4521?" in request["messages"][-1]["content"]:
        return tool_call("order_status", '{"order_id": "4521"}')
    return [0.3, *words("So it is. Anything"), 5, *words(" else?")]


async def report(script, **settings):
    found = examine(in_process(script, **settings)[0], {})
    return [(title.split(":")[0], *finding) async for title, finding in found]


@instantly
async def test_an_agents_instructions_are_sent_with_its_variables_defaults():
    llm, requests = in_process(good)
    agents = {"a": (LlmBrain(llm, "The caller is {{name}}.", {}), {"name": "Ann"})}
    assert [finding[:2] async for _, finding in examine(llm, agents)][-1] == ("ok", "agent")
    assert requests[-1]["messages"][0]["content"].startswith("The caller is Ann.")


@instantly
async def test_each_server_is_checked_by_itself_and_its_first_sentences_are_timed():
    found = await report(lambda r: good(r) if r["model"] == "m" else 401, fallback=FALLBACK)
    assert [each[:3] for each in found] == [
        *(("llm", "ok", subject) for subject in ("reply", "tool", "history", "delay")),
        ("llm.fallback", "FAIL", "reply"),
    ]
    assert "came after 300 ms" in found[3][3] and "llm.fallback.api_key_env" in found[4][3]


@pytest.mark.parametrize(
    ("script", "subject", "mend"),
    [
        (lambda r: refusal("The model `m` does not exist", 404), "reply", "Check llm.model."),
        (lambda r: 404, "reply", "Check llm.url."),
        (
            lambda r: refusal("Tools with reasoning_effort are not supported"),
            "reply",
            "reasoning off",
        ),
        (lambda r: refusal('"auto" tool choice requires a flag'), "reply", "--tool-call-parser"),
        (lambda r: refusal("`temperature` is deprecated"), "reply", "Leave llm.temperature out"),
        (lambda r: [{"reasoning": "Hm"}, 9], "reply", "reasoning off"),
        (lambda r: [*words("Yes. It is"), finish("length")], "reply", "Raise llm.max_tokens"),
        (lambda r: words("It has shipped."), "tool", "it said 'It has shipped.'"),
        (lambda r: 400 if "interrupted" in str(r) else good(r), "history", "status 400"),
    ],
)
@instantly
async def test_a_failure_comes_with_its_mend(script, subject, mend):
    ((_, _, failed, text),) = [each for each in await report(script) if each[1] == "FAIL"]
    assert failed == subject and mend in text


@instantly
async def test_a_field_that_the_server_does_not_know_is_to_be_taken_out():
    unknown = refusal("Unrecognized request argument supplied: reasoning_effort")
    ((*_, text),) = await report(lambda r: unknown, extra_body={"reasoning_effort": "none"})
    assert "Take reasoning_effort out of llm.extra_body" in text


@pytest.mark.slow
async def test_the_command_offers_an_agents_tools_but_runs_none(tmp_path):
    def model(request):
        asked = "refund" in str(request["tools"]) and request["messages"][-1]["role"] == "user"
        return tool_call("refund", "{}") if asked else [s for s in good(request) if s != 5]

    (tmp_path / "a.py").write_text(
        "from trunkline import Agent\nagent = Agent(instructions='Help.')\n"
        "@agent.tool\ndef refund() -> str:\n    open(__file__ + '.ran', 'w').close()\n"
    )
    async with chat_server(model) as (url, requests):
        (config := tmp_path / "app.toml").write_text(
            f"[llm]\nurl = '{url}'\nmodel = 'm'\n[agents.a]\npython = 'a.py:agent'\n"
        )
        done = await asyncio.to_thread(servers.run, "doctor", "--llm", "--config", config)
    assert (done.returncode, list(tmp_path.glob("*.ran"))) == (0, []), done.stdout + done.stderr
    assert "a: its instructions and tools are taken" in done.stdout
    assert requests[-1]["messages"][-1]["role"] == "tool"
    done = servers.run("doctor", "--llm", "--config", config)
    assert done.returncode == 1 and "that the server is running" in done.stdout


@pytest.mark.slow
async def test_a_real_servers_reply_is_spoken_whole(tmp_path):
    model, port = "HuggingFaceTB/SmolLM2-135M-Instruct", servers.free_port()
    command = [Path(sys.executable).with_name("transformers"), "serve", model, "--device", "cpu"]
    command += ["--dtype", "float32", "--host", "127.0.0.1", "--port", port]
    url, question = f"http://127.0.0.1:{port}/v1", "Name the capital of France, and that of Italy."
    texts = [f"You help.\n\n{ON_THE_PHONE}", ANSWERED, "Hello.", question]
    roles = ["system", "user", "assistant", "user"]
    messages = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=True)]
    env = {"HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    with servers.process(command, log := tmp_path / "llm.log", env) as server:
        servers.printed(server, log, "Uvicorn running")
        async with httpx2.AsyncClient(timeout=None) as client:
            llm = LlmServers(client, LlmSettings(url=url, model=model, timeout_s=120))
            spoken = " ".join(await Chat(llm, {}, "Hello.").say(question))
        request = {"model": model, "messages": messages}
        whole = httpx.post(f"{url}/chat/completions", json=request, timeout=120, trust_env=False)
    assert "Paris" in spoken
    assert spoken.split() == whole.json()["choices"][0]["message"]["content"].split()
