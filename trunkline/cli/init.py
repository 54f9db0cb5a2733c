"""The `init` command, which copies the starter line into a user's folder."""

import contextlib
import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from trunkline.cli.options import DEFAULT_CONFIG
from trunkline.cli.output import own_name
from trunkline.common.errors import TrunklineError

_STARTER = Path(__file__).with_name("starter")
_PARTS = {
    DEFAULT_CONFIG.name: "the config, whose comments lead on to an LLM and a phone number",
    "faq": "what the agent knows",
    "tools.py": "its tool",
    "scenarios": "two test calls",
}


def init(
    folder: Annotated[Path, typer.Argument(help="Where to write it. It is made if need be.")],
) -> None:
    """Write a small working line: a config, an FAQ, a tool and two scenarios."""
    if taken := [name for name in _PARTS if os.path.lexists(folder / name)]:
        raise TrunklineError(
            f"{folder} already has {', '.join(taken)}, so nothing was written. Name another folder."
        )
    try:
        with contextlib.ExitStack() as undo:
            for name in _PARTS:
                _copy(_STARTER / name, folder / name, undo)
            undo.pop_all()
    except OSError as error:
        raise TrunklineError(
            f"Cannot write {error.filename or folder}: {error.strerror}. Nothing was written."
        ) from None
    typer.echo(os.fsencode(_next_steps(folder)))  # a folder's name need not be UTF-8


def _copy(source: Path, target: Path, undo: contextlib.ExitStack) -> None:
    """Replaces nothing, and notes in `undo` how to remove each thing that it makes."""
    if source.is_dir():
        for each in source.iterdir():
            _copy(each, target / each.name, undo)
        return
    for parent in reversed(target.parents):
        if not os.path.lexists(parent):
            parent.mkdir()
            undo.callback(parent.rmdir)
    with target.open("xb") as file:
        undo.callback(target.unlink)
        file.write(source.read_bytes())


def _next_steps(folder: Path) -> str:
    parts = "".join(f"    {name:<16}{what}\n" for name, what in _PARTS.items())
    place = "./" * str(folder).startswith("-") + str(folder)  # or cd would take it for an option
    there = f"cd {shlex.quote(place)} && " * (folder != Path()) + own_name()
    return (
        f"Wrote a working line:\n\n{parts}\n"
        f"Start it, which downloads the speech models the first time:\n\n    {there} serve\n\n"
        f"Then call it from the page that it names, or test it from a second terminal:\n\n"
        f"    {there} simulate scenarios"
    )
