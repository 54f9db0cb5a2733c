"""An async tool that does not await what is slow."""

import asyncio
import time

import pytest

from trunkline.agent.tools import blocking
from trunkline.agent.tools.functions import FunctionTool
from trunkline.agent.transcript import ToolUse


@pytest.fixture
def clock(monkeypatch):
    now_s = [1e12]  # so that the watchdog's thread finds nothing overdue
    monkeypatch.setattr(time, "perf_counter", lambda: now_s[0])
    return now_s


async def test_only_a_tool_that_blocks_is_named(clock, caplog):
    async def look_up() -> str:
        await asyncio.sleep(0)
        clock[0] += 0.5
        return "found"

    async def patient() -> str:
        asyncio.get_running_loop().call_soon(clock.__setitem__, 0, clock[0] + 5)
        await asyncio.sleep(0.001)
        return "found"

    async def both() -> str:
        return (await asyncio.gather(look_up(), look_up()))[0]

    for function in (look_up, patient, both):
        await FunctionTool(function, "", int).run(use := ToolUse("", ""), None)
        assert use.result == "found"
    assert [blocking.blocks[name] for name in ("look_up", "patient", "both")] == [1, 0, 2]
    assert "The tool look_up held up every call for 0.5 s" in caplog.text


@pytest.mark.slow
async def test_a_tool_that_is_stuck_is_named_meanwhile(caplog):
    async def stuck() -> None:
        for _ in range(300):
            if "The tool stuck is holding up" not in caplog.text:
                time.sleep(0.1)

    await FunctionTool(stuck, "", int).run(ToolUse("", ""), None)
    assert "The tool stuck is holding up" in caplog.text
