"""The flags that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Config = Annotated[Path | None, typer.Option(metavar="FILE", help="A TOML config file.")]
Sip = Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Where to take SIP calls.")]
Http = Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Where to serve HTTP.")]
Redis = Annotated[str | None, typer.Option(metavar="URL", help="The Redis to use.")]
Data = Annotated[Path | None, typer.Option(metavar="DIR", help="Where to keep call records.")]
RandomWeights = Annotated[
    bool, typer.Option("--random-weights", help="Time the GPU models without their weights.")
]
JsonFile = Annotated[Path | None, typer.Option("--json", metavar="FILE", help="Save the results.")]
Target = Annotated[str | None, typer.Option(metavar="URI", help="The agent to call.")]
Worker = Annotated[str | None, typer.Option(metavar="URL", help="A running worker to measure.")]
