"""The `chat` command."""

from typing import Annotated

import typer

from trunkline.cli.options import LocalConfig
from trunkline.common import event_loop


def chat(
    config: LocalConfig = None,
    agent: Annotated[str, typer.Option(metavar="NAME", help="The agent, or its number.")] = "",
    caller: Annotated[
        str | None, typer.Option("--from", metavar="NUMBER", help="Who is calling.")
    ] = None,
    header: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A SIP header. Repeat it.")
    ] = None,
    variable: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A variable. Repeat it.")
    ] = None,
    language: Annotated[
        str | None, typer.Option(metavar="CODE", help="Which of its languages you write in.")
    ] = None,
) -> None:
    """Talk to an agent in text, and see its tools. It needs no gateway and no speech model."""
    from trunkline.settings.loading import load_settings
    from trunkline.sim.text import chat
    from trunkline.sim.text.agents import TextAgents

    details = caller, _pairs("--header", header), _pairs("--variable", variable), language
    agents = TextAgents(load_settings(config))

    async def talk() -> bool:
        async with agents.running(), agents.call(agent, *details) as call:
            return await chat.chat(call, typer.echo)

    raise typer.Exit(0 if event_loop.run(talk()) else 2)


def _pairs(flag: str, given: list[str] | None) -> dict[str, str]:
    for pair in given or []:
        if "=" not in pair:
            raise typer.BadParameter(f"{flag} takes NAME=VALUE, and not {pair!r}.")
    return {name.strip(): value for name, _, value in (p.partition("=") for p in given or [])}
