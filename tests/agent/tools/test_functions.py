import asyncio
import threading
from typing import Literal

import pytest

from trunkline import Agent, Call
from trunkline.agent.tools import functions
from trunkline.agent.transcript import ToolUse
from trunkline.testing import FakeCall

CALL = FakeCall(caller="100", callee="200")


def as_tool(function):
    agent = Agent()
    assert agent.tool(function) is function
    return agent.tools[function.__name__]


async def use(function, arguments="{}"):
    await as_tool(function).run(result := ToolUse(function.__name__, arguments), CALL)
    return result


async def book(call: Call, day: Literal["mon", "tue"], people: int = 2, note: str = "") -> dict:
    """Book a table."""
    return {"caller": call.caller, "day": day, "people": people, "note": note}


def test_the_schema_comes_from_the_types_and_leaves_the_call_out():
    tool = as_tool(book)
    assert (tool.description, tool.schema["required"]) == ("Book a table.", ["day"])
    assert list(tool.schema["properties"]) == ["day", "people", "note"]
    assert tool.schema["properties"]["day"]["enum"] == ["mon", "tue"]


async def test_arguments_are_converted_and_the_result_is_json():
    result = await use(book, '{"day": "tue", "people": "4", "note": 12}')
    assert (result.ok, result.result) == (
        True,
        '{"caller":"100","day":"tue","people":4,"note":"12"}',
    )


@pytest.mark.parametrize(
    "arguments", ['{"day": "sun"}', '{"day": "mon", "call": 1}', "{broken", ""]
)
async def test_wrong_arguments_are_explained_and_nothing_runs(arguments):
    result = await use(book, arguments)
    assert not result.ok and result.result.startswith("Wrong arguments.")


async def test_a_plain_function_runs_off_the_event_loop():
    def where():
        return threading.current_thread().name

    assert (await use(where)).result != threading.current_thread().name


async def test_a_tool_that_raises_or_hangs_gives_a_result_without_its_secrets(monkeypatch):
    def broken():
        raise OSError("password=hunter2")

    async def stuck():
        await asyncio.Future()

    assert (await use(broken)).result == "The tool failed with OSError."
    monkeypatch.setattr(functions, "TIME_LIMIT_S", 0)
    assert (await use(stuck)).result == "The tool failed with TimeoutError."


def test_a_parameter_without_a_type_is_refused():
    with pytest.raises(TypeError, match="'order' of the tool"):
        as_tool(lambda order: order)


async def test_stuck_tools_leave_the_loops_own_threads_free():
    agent, release = Agent(), threading.Event()

    @agent.tool
    def stuck() -> bool:
        return release.wait(60)

    uses = asyncio.gather(*(agent.tools["stuck"].run(ToolUse("", ""), None) for _ in range(40)))
    await asyncio.sleep(0.01)
    assert await asyncio.wait_for(asyncio.to_thread(int, "7"), 10) == 7
    release.set()
    await uses
