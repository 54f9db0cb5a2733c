"""The flags that several commands share."""

import os
from pathlib import Path
from typing import Annotated

import typer

DEFAULT_CONFIG = Path("trunkline.toml")


def _or_the_default(given: Path | None) -> Path | None:
    return given or (DEFAULT_CONFIG if os.path.lexists(DEFAULT_CONFIG) else None)


Config = Annotated[Path | None, typer.Option(metavar="FILE", help="A TOML config file.")]
# Not for `gateway` and `worker`, which other commands start with no config, for the defaults.
LocalConfig = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help=f"A TOML config file. By default it is this folder's {DEFAULT_CONFIG}, if any.",
        callback=_or_the_default,
    ),
]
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
