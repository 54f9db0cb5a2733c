"""Tells the user's modules from libraries, and has Python import them anew."""

import contextlib
import importlib
import os
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from trunkline.agent.directory import MODULE_PREFIX

_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
_INSTALLED = ("/site-packages/", "/dist-packages/")


class UserModules:
    """What is imported after it is made, unless that is installed or has compiled code.

    `sys.modules` forgets them, and nothing is reloaded in place: a call under way keeps the old
    functions, with their own globals.
    """

    def __init__(self) -> None:
        self.search_path = list(sys.path)
        self._not_theirs = {name.partition(".")[0] for name in list(sys.modules)}

    def files(self) -> list[Path]:
        found = (vars(module).get("__file__") for module in self._loaded().values())
        return [Path(file) for file in found if file]

    def drop_bytecode(self) -> None:
        """Python takes a .pyc for fresh if its source has the same size and second as before."""
        for module in self._loaded().values():
            if (cached := vars(module).get("__cached__")) and "__pycache__" in cached:
                with contextlib.suppress(OSError):
                    Path(cached).unlink()

    @contextlib.contextmanager
    def anew(self) -> Iterator[None]:
        """Forgets them for the block to import, and puts the old ones back if it fails."""
        old, old_path = self._forget(), list(sys.path)
        sys.path[:] = self.search_path  # an agent's former folder must not shadow its new one
        importlib.invalidate_caches()
        try:
            yield
        except BaseException:
            self._forget()
            sys.modules.update(old)
            sys.path[:] = old_path
            raise
        sys.path += [folder for folder in old_path if folder not in sys.path]

    def _forget(self) -> dict[str, ModuleType]:
        self.drop_bytecode()
        return {name: sys.modules.pop(name) for name in self._loaded()}

    def _loaded(self) -> dict[str, ModuleType]:
        packages = defaultdict[str, dict[str, ModuleType]](dict)
        for name, module in sys.modules.copy().items():
            top = name.partition(".")[0]
            if top not in self._not_theirs and isinstance(module, ModuleType):
                packages[top][name] = module
        theirs: dict[str, ModuleType] = {}
        for top, modules in packages.items():
            places = [place for module in modules.values() for place in _places(module)]
            if top.startswith(MODULE_PREFIX) or (places and not any(map(_is_library, places))):
                theirs |= modules
        return theirs


def _places(module: ModuleType) -> list[str]:
    """Its file, or the folders of a package that has no __init__.py."""
    known = vars(module)  # since getattr makes a lazy module import things
    if isinstance(file := known.get("__file__"), str):
        return [file]
    return [f"{folder}{os.sep}" for folder in known.get("__path__") or ()]


def _is_library(place: str) -> bool:
    installed = place.startswith(_STANDARD_LIBRARY) or any(part in place for part in _INSTALLED)
    return installed or place.endswith(".so")
