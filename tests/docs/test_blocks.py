"""Every config, Python, scenario and JSON block in the docs is one that a reader could use."""

import ast
import json
import runpy

import pytest

from tests.docs import pages
from trunkline import Agent
from trunkline.settings.loading import load_settings
from trunkline.sim.scenarios.files import scenario_files


def load(text, folder):
    (file := folder / "block.toml").write_text(text, encoding="utf-8")
    return load_settings(file, environ={})


def faults(config):
    """What would stop this config's gateway from starting, or keep all callers from it."""
    if not config.sip.listen.loopback and not config.trunks:
        yield "SIP is off loopback, where only trunks may call, and there is no trunk"
    if config.sip.listen.loopback and config.trunks:
        yield "SIP is on loopback, where no trunk can reach it"
    other_lines = config.twilio or config.audiosocket or config.webrtc.advertise
    if not config.http.listen.loopback and not (config.trunks or other_lines):
        yield "the gateway is on a network, and has no trunk or other line"
    for name, table in (("http", config.http), ("worker", config.worker)):
        if not table.listen.loopback and not table.token_env:
            yield f"{name} is off loopback, and has no token"
    for name, agent in config.agents.items():
        yield from (f"agents.{name} {fault}" for fault in agent_faults(agent, config))


def agent_faults(agent, config):
    code = Agent()
    if agent.python:
        file, _, variable = agent.python.rpartition(":")
        code = runpy.run_path(file)[variable]
    if agent.duplex and not config.duplex:
        yield "has no duplex model"
    uses_llm = (agent.instructions or code.instructions) and not (agent.intents or agent.duplex)
    if uses_llm and not config.llm:
        yield "has instructions, and no LLM"
    if agent.mcp and not (uses_llm or agent.intents or agent.duplex):
        yield "has no brain to use its MCP servers"
    for intent in agent.intents.values():
        if intent.tool and intent.tool not in code.tools | agent.tools and not agent.mcp:
            yield f"has no tool {intent.tool}"
    for place in agent.transfers.values():
        if place.warm and "@" not in place.to and not any(t.host for t in config.trunks.values()):
            yield f"has no trunk to dial {place.to} through"


@pytest.mark.parametrize("block", pages.blocks("toml"), ids=str)
def test_a_config_block_loads_and_is_whole(block, tmp_path):
    """An agent's Python file must be on the same page, in a block that starts with its name."""
    for code in pages.blocks("python", [block.page]):
        if code.file_name:
            (tmp_path / code.file_name).write_text(code.text, encoding="utf-8")
    assert list(faults(load(block.text, tmp_path))) == []


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ('sip.listen = "0.0.0.0:5060"', "there is no trunk"),
        ('http = { listen = "10.0.0.7:8080", token_env = "T" }', "no trunk or other line"),
        ('trunks.pbx.host = "10.0.0.5"', "no trunk can reach it"),
        ('worker.listen = "10.0.0.6:8081"', "no token"),
        ('agents.a.instructions = "Help."', "no LLM"),
        ("agents.a.duplex = true", "no duplex model"),
        ('agents.a.mcp.b.command = ["b"]', "no brain"),
        ('agents.a.intents.b = { examples = ["1"], tool = "c" }', "no tool c"),
        ('agents.a.transfers.b = { to = "201", warm = true }', "no trunk to dial 201"),
    ],
)
def test_a_config_that_loads_but_could_not_serve_a_call_is_caught(text, fault, tmp_path):
    (found,) = faults(load(text, tmp_path))
    assert fault in found


@pytest.mark.parametrize("block", pages.blocks("python"), ids=str)
def test_a_python_block_compiles(block):
    assert compile(block.text, str(block), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)


@pytest.mark.parametrize(
    "block", [b for b in pages.blocks("python") if "FakeCall(" in b.text], ids=str
)
def test_a_test_that_the_docs_show_passes(block, tmp_path, monkeypatch):
    for code in pages.blocks("python", [block.page]):
        if code.file_name:
            (tmp_path / code.file_name).write_text(code.text, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    names = runpy.run_path(str(tmp_path / block.file_name))
    tests = [function for name, function in names.items() if name.startswith("test_")]
    assert tests
    for test in tests:
        test()


@pytest.mark.parametrize("block", pages.blocks("yaml"), ids=str)
def test_a_scenario_block_loads(block, tmp_path):
    (file := tmp_path / "block.yaml").write_text(block.text, encoding="utf-8")
    assert scenario_files.load(file).steps


@pytest.mark.parametrize("block", pages.blocks("json"), ids=str)
def test_a_json_block_parses(block):
    assert json.loads(block.text)


def test_blocks_of_each_kind_are_found():
    """pytest would only skip a test that had no blocks."""
    assert {block.language for block in pages.blocks()} >= {"toml", "python", "yaml", "json"}
