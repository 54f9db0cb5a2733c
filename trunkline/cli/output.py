"""Shows and saves a command's results."""

import json
import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import typer

from trunkline.common.errors import TrunklineError
from trunkline.common.text import printable


def own_name() -> str:
    """How to run this program from the user's shell, which may not have its venv on PATH."""
    program = Path(sys.executable).with_name("trunkline")
    if shutil.which("trunkline") or not program.exists():
        return "trunkline"
    return shlex.quote(str(program))


def require_folder(*paths: Path | None) -> None:
    """Makes the folders for output files now, so that a long run is not lost at its end."""
    for path in filter(None, paths):
        if path.is_dir():
            raise TrunklineError(f"Cannot write {path}: it is a folder.")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise TrunklineError(f"Cannot write {path}: {error.strerror}.") from None


def save(path: Path, text: str) -> None:
    try:
        path.write_text(printable(text), "utf-8")
    except OSError as error:
        raise TrunklineError(f"Cannot write {path}: {error.strerror}.") from None


class Sheet:
    """A benchmark's table. Each row is printed, and saved, as it comes."""

    def __init__(self, json_file: Path | None) -> None:
        require_folder(json_file)
        self._file = json_file
        self._results: dict[str, Any] = {"about": {}, "levels": []}

    def describe(self, about: Mapping[str, str]) -> None:
        self._results["about"] = about
        typer.echo("".join(f"{name:<11} {value}\n" for name, value in about.items()))

    def add(
        self,
        row: Mapping[str, float],
        digits: int = 1,
        below: Mapping[str, Mapping[str, float]] = {},
    ) -> None:
        """Adds a row. Each of `below` is a line of further figures about it."""
        if below or not self._results["levels"]:
            typer.echo("  ".join(row))
        cells = (f"{round(value, digits):>{len(name)}g}" for name, value in row.items())
        typer.echo("  ".join(cells))
        for name, figures in below.items():
            typer.echo(f"  {name:<9}" + ", ".join(f"{key} {n:g}" for key, n in figures.items()))
        self.note(levels=[*self._results["levels"], {**row, **below}])

    def note(self, **fields: object) -> None:
        self._results |= fields
        if self._file:
            save(self._file, json.dumps(self._results, indent=2) + "\n")
