"""Against a server made with the official SDK."""

import json
import os
import signal
import sys

import pytest

from tests.support import servers
from trunkline.agent.directory import AgentDirectory
from trunkline.agent.tools import mcp_servers
from trunkline.agent.transcript import ToolUse
from trunkline.common.errors import TrunklineError
from trunkline.settings.loading import load_settings
from trunkline.testing import FakeCall

pytestmark = pytest.mark.realtime

SERVER = '''
import os, sys
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.types import CallToolResult

server = MCPServer("shop")

@server.tool()
def stock(item: str) -> str:
    """Count what is left."""
    return f"3 {item}s, {os.environ.get('SHOP_KEY')}, {os.environ.get('OTHER_KEY')}"

@server.tool()
def crash() -> str:
    os._exit(1)

@server.tool(name="files.read", structured_output=False)
def read():
    parts = [
        {"type": "resource", "resource": {"uri": "file:///a", "text": "Returns: 30 days."}},
        {"type": "resource", "resource": {"uri": "a:b", "mimeType": "text/csv", "blob": "w6k="}},
        {"type": "resource", "resource": {"uri": "file:///c.pdf", "blob": "w6k="}},
        {"type": "resource_link", "uri": "https://shop.example/terms", "name": "Terms"},
        {"type": "image", "mimeType": "image/png", "data": "w6k="},
    ]
    return CallToolResult.model_validate({"content": parts})

@server.tool()
def who(context: Context) -> str:
    meta = context.request_context.meta
    return f"{meta['trunkline.call_id']} {meta['trunkline.caller']}"

@server.tool()
def pid() -> str:
    return str(os.getpid())

server.run(*(["streamable-http"] if sys.argv[1:] else []), **{"port": int(p) for p in sys.argv[1:]})
'''
COMMAND = f"command = {json.dumps([sys.executable, 'shop.py'])}\n"


def directory(folder, keys):
    (folder / "shop.py").write_text(SERVER)
    (folder / "app.toml").write_text(f"[agents.a.mcp.shop]\n{keys}")
    return AgentDirectory(load_settings(folder / "app.toml", environ={}))


async def use(found, name, arguments="{}", call=None):
    await found.find("a").tools[name].run(used := ToolUse(name, arguments), call)
    assert used.duration_s is not None
    return used


async def test_a_servers_tools_are_offered_and_it_is_started_again_when_it_dies(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("SHOP_KEY", "given")
    monkeypatch.setenv("OTHER_KEY", "withheld")
    async with (found := directory(tmp_path, COMMAND + "env = ['SHOP_KEY']")).running():
        stock = found.find("a").tools["stock"]
        assert (stock.description, stock.parameters) == ("Count what is left.", ["item"])
        assert not (await use(found, "stock", '{"itme": 1}')).ok
        assert (await use(found, "files.read")).result.splitlines() == [
            "Returns: 30 days.",
            "é",
            "[file:///c.pdf, which cannot be shown]",
            "[Terms: https://shop.example/terms]",
            "[image, which cannot be shown]",
        ]
        call = FakeCall(caller="+15555550123")
        assert (await use(found, "who", call=call)).result == f"{call.id} +15555550123"
        assert not (await use(found, "crash")).ok
        for _ in range(10):  # it may be slow to come back
            if (used := await use(found, "stock", '{"item": "lamp"}')).ok:
                break
        assert used.result == "3 lamps, given, None"


async def test_a_server_over_http_gives_only_the_tools_that_are_listed(tmp_path):
    port = servers.free_port()
    found = directory(tmp_path, f"url = 'http://127.0.0.1:{port}/mcp'\ntools = ['stock']")
    with servers.process(
        [sys.executable, tmp_path / "shop.py", port], log := tmp_path / "log"
    ) as child:
        servers.printed(child, log, "Uvicorn running")
        async with found.running():
            assert list(found.find("a").tools) == ["stock"]
            assert (await use(found, "stock", '{"item": "mug"}')).result.startswith("3 mugs")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("command = ['/no/such']", "cannot be used"),
        (COMMAND + "tools = ['stok']", "stok is not among stock, crash"),
    ],
    ids=["command", "tool"],
)
async def test_a_server_that_cannot_serve_is_an_error_at_the_start(tmp_path, keys, message):
    with pytest.raises(TrunklineError, match=f"agents.a.mcp.shop.*{message}"):
        async with directory(tmp_path, keys).running():
            pass


async def test_a_server_that_dies_while_idle_is_started_again_before_it_is_needed(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(mcp_servers, "_CHECK_S", 0.1)
    async with (found := directory(tmp_path, COMMAND)).running():
        os.kill(int((await use(found, "pid")).result), signal.SIGKILL)
        await servers.eventually_async(lambda: "is away" in caplog.text)
        monkeypatch.setattr(mcp_servers, "_WAIT_S", 60)
        assert (await use(found, "pid")).ok
