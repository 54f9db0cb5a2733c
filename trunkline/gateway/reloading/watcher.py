"""Notices that a file which a reload would read has been saved.

It polls by name, and so sees a save by rename, a swapped symlink and a network mount alike.
"""

import asyncio
import contextlib
import os
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from pathlib import Path

from trunkline.common.errors import TrunklineError
from trunkline.gateway.reloading.user_modules import UserModules
from trunkline.settings.loading import ConfigSource
from trunkline.settings.sections import Settings

_Stamps = dict[Path, tuple[int, int, int]]  # the time of the last change, the inode and the size

_POLL_S = 0.3
_MOST_FOLDERS = 500  # an agent may lie in a home folder
_NOT_CODE = ("__pycache__", "node_modules")


class Watcher:
    """Watches the config, and what that names. `since_ns` is when the gateway read them."""

    def __init__(
        self, source: ConfigSource, settings: Settings, modules: UserModules, since_ns: int
    ) -> None:
        self._source, self._settings, self._modules = source, settings, modules
        self._since_ns = since_ns

    async def each(self, reload: Callable[[], Awaitable[None]]) -> None:
        """Reloads when the files have changed and then rested: a save may be several writes."""
        loaded: _Stamps = {}
        while True:
            imported = self._modules.files()
            now = await asyncio.to_thread(self._stamps, imported)
            loaded = self._as_loaded(now, loaded)
            before = None
            while now == loaded or now != before:
                await asyncio.sleep(_POLL_S)
                before, now = now, await asyncio.to_thread(self._stamps, imported)
            loaded, self._since_ns = now, time.time_ns()
            with contextlib.suppress(TrunklineError):  # even if its Python fails, that is watched
                self._settings = await asyncio.to_thread(self._source.load)
            await reload()

    def _as_loaded(self, now: _Stamps, known: _Stamps) -> _Stamps:
        """The stamps at the last load, which has changed what is watched and has taken time."""
        newly_watched = {path: stamp for path, stamp in now.items() if stamp[0] < self._since_ns}
        deleted = {path for path in known.keys() - now.keys() if not os.path.lexists(path)}
        return newly_watched | {path: known[path] for path in known.keys() & now.keys() | deleted}

    def _stamps(self, imported: Iterable[Path]) -> _Stamps:
        stamps = {}
        for path in filter(None, (self._source.path, *imported, *_named_in(self._settings))):
            with contextlib.suppress(OSError):
                found = path.stat()
                stamps[path] = found.st_ctime_ns, found.st_ino, found.st_size
        return stamps


def _named_in(settings: Settings) -> Iterator[Path | None]:
    for table in (settings.http, settings.worker, settings.sip):
        yield from (table.tls_certificate, table.tls_key, table.tls_ca)
    agents = settings.agents.values()
    for folder in {Path(each.python.rpartition(":")[0]).parent for each in agents if each.python}:
        yield from (path for path in _files(folder, _is_package) if path.suffix == ".py")
    for folder in {each.knowledge for each in agents if each.knowledge}:
        yield from _files(folder, lambda _: True)
    for agent in agents:
        yield agent.hold_music
        for server in agent.mcp.values():  # its script, and not a database that it writes to
            scripts = (
                word for word in server.command if word.endswith((".py", ".js", ".mjs", ".ts"))
            )
            yield from (server.folder / script for script in scripts)


def _files(folder: Path, enters: Callable[[Path], bool]) -> Iterator[Path]:
    """Leaves out hidden files and editors' backups."""
    walk = os.walk(folder, followlinks=True)
    for (parent, folders, names), _ in zip(walk, range(_MOST_FOLDERS), strict=False):
        folders[:] = sorted(n for n in folders if not n.startswith(".") and enters(Path(parent, n)))
        kept = (n for n in names if not (n.startswith((".", "~$", "#")) or n.endswith("~")))
        yield from (Path(parent, name) for name in kept)


def _is_package(folder: Path) -> bool:
    is_venv = os.path.exists(folder / "pyvenv.cfg")  # noqa: PTH110, since it never raises
    return folder.name.isidentifier() and folder.name not in _NOT_CODE and not is_venv
