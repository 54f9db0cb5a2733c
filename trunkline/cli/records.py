"""The `records` commands, which act on stored calls."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trunkline.cli.options import LocalConfig
from trunkline.common import event_loop
from trunkline.common.errors import TrunklineError
from trunkline.common.text import printable
from trunkline.settings.loading import load_settings

if TYPE_CHECKING:
    from trunkline.gateway.records.stores.importer import Importer

app = typer.Typer(help="Act on stored calls.", no_args_is_help=True)


@app.command("import")
def import_folder(
    folder: Annotated[Path, typer.Argument(help="A gateway's data folder, which has `calls`.")],
    config: LocalConfig = None,
) -> None:
    """Copy a data folder's calls to data.url and data.recordings. It is safe to run again."""
    settings = load_settings(config).data
    if not (settings.url or settings.recordings):
        raise TrunklineError(
            "There is no store to import to. Set data.url or data.recordings, in --config FILE or "
            "as TRUNKLINE_DATA_URL and TRUNKLINE_DATA_RECORDINGS."
        )
    from trunkline.gateway.records.stores.importer import Importer
    from trunkline.gateway.records.stores.interfaces import StoreError
    from trunkline.gateway.records.stores.shared import SharedStores

    async def run() -> None:
        async with contextlib.aclosing(shared):
            await importer.run()

    shared = SharedStores(settings)
    importer = Importer(folder, shared, settings.keep_days)
    try:
        if not (folder / "calls").is_dir():
            raise TrunklineError(f"{folder} is not a data folder: it has no folder `calls`.")
        event_loop.run(run())
    except OSError as error:
        _name_faults(importer)
        mend = (
            "trunkline doctor --stores says more" if isinstance(error, StoreError) else "Mend that"
        )
        raise TrunklineError(
            f"The import has stopped: {error}. {mend}. Then run it again, for the rest."
        ) from None
    _report(importer, folder)


def _name_faults(importer: "Importer") -> None:
    for path, error in importer.faults.items():
        typer.echo(printable(f"Cannot import {path}: {error}"), err=True)


def _report(importer: "Importer", folder: Path) -> None:
    for kind in ("records", "recordings"):
        counts = {"imported": 0} | {k[1]: n for k, n in importer.counts.items() if k[0] == kind}
        typer.echo(f"{kind.capitalize()}: {', '.join(f'{n} {k}' for k, n in counts.items())}.")
    if importer.waiting_events:
        typer.echo("Webhooks' events wait in the folder. To deliver them, start a gateway on it.")
    _name_faults(importer)
    if importer.faults:
        raise TrunklineError(f"Files that were not imported: {len(importer.faults)}.")
    words = "is unchanged. Later erasures reach it only if a gateway runs on it."
    typer.echo(printable(f"{folder} {words}"))
