"""The tools that a brain gets from the config: each can go only where that names."""

import functools
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from trunkline.agent.api import Call
from trunkline.agent.tools.functions import FunctionTool, Tool
from trunkline.settings.agents import AgentSettings
from trunkline.settings.telephony import TransferSettings

TRANSFER, HAND_OVER = "transfer", "hand_over"
PRESS_KEYS = "press_keys"


def offered(settings: AgentSettings) -> dict[str, Tool]:
    """The built-in tools that an agent of these settings has, by name."""
    tools = [transfer(settings.transfers)] if settings.transfers else []
    tools += [_hand_over(settings.hand_overs)] if settings.hand_overs else []
    tools += [FunctionTool(hang_up, "", Call)] * settings.may_hang_up
    for tool in tools:
        tool.repeatable = True
    return {tool.name: tool for tool in tools}


def on_call(tools: dict[str, Tool], outbound: bool) -> dict[str, Tool]:
    """An agent's tools, and on a call that it has placed the one for menus."""
    return {PRESS_KEYS: _key_presser(), **tools} if outbound else tools


@functools.cache
def _key_presser() -> Tool:
    async def press_keys(
        call: Call, keys: Annotated[str, Field(pattern="^[0-9*#]{1,32}$", description="As in 1#")]
    ) -> None:
        """Press keys on the phone, to choose in an automated menu or to dial an extension."""
        await call.send_dtmf(keys)

    tool = FunctionTool(press_keys, "", Call)
    tool.repeatable = True
    return tool


def transfer(places: Mapping[str, TransferSettings]) -> Tool:
    """The tool that transfers the caller to one of `places`."""

    async def transfer(
        call: Call,
        to: str,
        summary: Annotated[str, Field(description="What the caller wants, for the person.")] = "",
    ) -> str:
        await call.transfer(to, summary=summary)
        return "The caller has been transferred."

    transfer.__annotations__["to"] = _one_of(list(places))
    described = "".join(f" {n}: {p.description}" for n, p in places.items() if p.description)
    transfer.__doc__ = f"Hand the caller over to a person. First tell the caller so.{described}"
    return FunctionTool(transfer, "", Call)


def _hand_over(agents: Sequence[str]) -> Tool:
    async def hand_over(call: Call, to: str) -> str:
        """Let another agent, who knows that subject better, take the call from here."""
        await call.hand_over(to)
        return f"The agent {to} now has the call."

    hand_over.__annotations__["to"] = _one_of(agents)
    return FunctionTool(hand_over, "", Call)


async def hang_up(call: Call) -> str:
    """End the call, when the caller needs nothing more. First say goodbye."""
    await call.hang_up()
    return "The call will end after your goodbye."


def _one_of(names: Sequence[str]) -> Any:
    literal: Any = Literal
    return literal[tuple(names)]
