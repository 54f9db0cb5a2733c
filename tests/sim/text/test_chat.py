"""`trunkline chat` and `trunkline simulate --text` as commands, and the latter from pytest."""

import asyncio
import json
import unittest

import pytest

import trunkline
from tests.support import servers, shop_desk
from tests.support.chat import chat_server

ASK = "- say: Where is my order?\n"
SCENARIOS = {
    "right": f"{ASK}- expect_tool: order_status\n- judge: It promised no refund.",
    "timed": f"{ASK}- expect: Friday\n  within: 1s",
    "unchecked": f"{ASK}  interrupt_after: 1s\n- expect: Friday",
    "wrong": f"{ASK}- expect: Monday",
}


@pytest.fixture
async def config(tmp_path):
    for name, text in SCENARIOS.items():
        (tmp_path / f"{name}.yaml").write_text(text)
    async with chat_server(shop_desk.llm) as (url, _):
        yield shop_desk.write_config(tmp_path, url)


async def command(config, *arguments, **options):
    """It has no models, and cannot download any."""
    env = {"HF_HOME": str(config.parent / "none"), "HF_HUB_OFFLINE": "1"}
    options |= {"env": env, "cwd": config.parent}
    return await asyncio.to_thread(servers.run, *arguments, "--config", config, **options)


async def test_a_chat_from_a_pipe_shows_the_tools_the_ending_and_the_analysis(config):
    lines = "Who am I?\nMy order?\r\n\nVerify me.\n/press 4521\n/wait 11s\nGoodbye.\nUnread."
    who = "--from", "+15555550100", "--variable", "name=Ada", "--header", "X-Fault=careless"
    done = await command(config, "chat", *who, input=lines)
    assert (done.returncode, done.stderr) == (0, "")
    shown = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert "agent: Goodbye." in shown[16:] and "tool: hang_up {}" in shown[16:]
    assert shown[:16] + shown[-2:] == [
        "agent: Hello Ada.",
        "you: Who am I?",
        "agent: A known customer.",
        "you: My order?",
        'tool: order_status {"number": "12345"}',
        "result: order_status: It ships on Friday.",
        "agent: It ships on Friday.",
        "you: Verify me.",
        "tool: verify {}",
        "agent: What is your PIN?",
        "you: /press 4521",
        "result: verify: Got 4521",
        "agent: Got 4521",
        "you: /wait 11s",
        "agent: Are you still there?",
        "you: Goodbye.",
        "ended: agent_hangup",
        'analysis: {"summary": "They asked about an order.", "resolved": true}',
    ]


async def test_a_mistyped_command_in_a_pipe_stops_the_chat(config):
    done = await command(config, "chat", input="/pres 1\nMy order?\n")
    assert done.returncode == 2 and "no command /pres" in done.stderr
    assert "Friday" not in done.stdout


@pytest.mark.parametrize(
    ("outcomes", "status"),
    [
        ({"timed": "passed"}, 0),
        ({"unchecked": "skipped"}, 1),
        ({"right": "passed", "wrong": "failed"}, 1),
    ],
)
async def test_the_exit_status_is_0_if_something_was_checked_and_right(config, outcomes, status):
    files = [f"{name}.yaml" for name in outcomes]
    done = await command(config, "simulate", *files, "--text", "--json", "out.json")
    results = json.loads((config.parent / "out.json").read_text())["scenarios"]
    assert {result["name"]: result["outcome"] for result in results} == outcomes
    assert (done.returncode, done.stderr) == (status, "")


async def test_from_pytest_it_passes_fails_or_skips(config):
    def simulate(name):
        path = config.with_name(f"{name}.yaml")
        return asyncio.to_thread(trunkline.simulate, path, text=True, config=config)

    assert (await simulate("right"))["judgements"][0]["reason"] == "It promised none."
    with pytest.raises(AssertionError, match="expected “Monday”"):
        await simulate("wrong")
    assert (await simulate("timed"))["skipped_steps"][0]["line"] == 2
    with pytest.raises(unittest.SkipTest, match="needs audio"):
        await simulate("unchecked")
