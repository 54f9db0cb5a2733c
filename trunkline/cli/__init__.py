"""The `trunkline` command. Each subcommand imports what it needs when it runs."""

import sys

import typer

from trunkline.cli import bench, chat, doctor, init, records, servers, simulate
from trunkline.common import logs
from trunkline.common.errors import TrunklineError

app = typer.Typer(
    help="A self-hosted voice-agent gateway.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(init.init)
for command in (servers.serve, servers.gateway, servers.worker):
    app.command()(command)
for caller_command in (chat.chat, simulate.call, simulate.simulate, simulate.scenario):
    app.command()(caller_command)
app.command()(doctor.doctor)
app.add_typer(records.app, name="records")
app.add_typer(bench.app, name="bench")


def main() -> None:
    logs.set_up()
    try:
        app(prog_name="trunkline")
    except TrunklineError as error:
        sys.exit(f"error: {error}")
