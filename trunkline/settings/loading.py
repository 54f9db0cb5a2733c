"""Makes one `Settings` of the file, the environment and the flags, or says why it cannot.

pydantic-settings would not do: it rejects the variables that Kubernetes sets for a service such as
trunkline-redis, and its errors name neither the variable nor the file's line.
"""

import json
import logging
import os
import reprlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args, get_origin

import pydantic

from trunkline.common import logs
from trunkline.common.errors import TrunklineError
from trunkline.settings.formats.files import nearest, read_text
from trunkline.settings.formats.toml_file import TomlFile
from trunkline.settings.sections import Settings

log = logging.getLogger(__name__)

_BRIEF = reprlib.Repr()  # a wrong value may be a thousand intents
_BRIEF.maxlevel, _BRIEF.maxstring, _BRIEF.maxother = 1, 200, 200


class ConfigSource:
    """Where a server's settings come from, at its start and at each reload."""

    def __init__(self, path: Path | None, flags: Mapping[str, object]) -> None:
        self._path, self._folder = path, Path.cwd() if path and not path.is_absolute() else None
        self._flags, self._environ = flags, dict(os.environ)

    @property
    def path(self) -> Path | None:
        """As it was given, unless an agent's Python has since changed the working folder."""
        if self._path and self._folder and self._folder != Path.cwd():
            return self._folder / self._path
        return self._path

    def read(self) -> str:
        return read_text(self.path, "config file") if self.path else ""

    def load(self, text: str | None = None) -> Settings:
        return load_settings(self.path, self._flags, self._environ, text)


def load_settings(
    path: Path | None = None,
    flags: Mapping[str, object] | None = None,
    environ: Mapping[str, str] = os.environ,
    text: str | None = None,
) -> Settings:
    """Reads the file, then lays `TRUNKLINE_*` variables over it, then `flags` ("sip.listen").

    `text` is what the file held, if it has been read already.
    """
    file = TomlFile(path, "config file", text)
    tree = file.tree
    overrides = _from_environment(environ)
    for key, value in (flags or {}).items():
        if value is not None:
            overrides[key] = ("The command line", value)
    for key, (_, value) in overrides.items():
        section, _, name = key.partition(".")
        if isinstance(tree.setdefault(section, {}), dict):
            tree[section][name] = value
    folder = path.absolute().parent if path else Path.cwd()
    try:
        return Settings.model_validate(tree, context={"folder": folder})
    except pydantic.ValidationError as invalid:
        lines = []
        for fault in invalid.errors():
            key = ".".join(map(str, fault["loc"]))
            source = overrides[key][0] if key in overrides else path or "The environment"
            if key not in overrides and (line := file.line_of(fault["loc"])):
                source = f"{path}, line {line}"
            lines.append(": ".join(filter(None, (str(source), key, _explain(fault)))))
        raise TrunklineError("\n".join(lines)) from None


def secret(key: str, variable: str) -> str:
    """Reads the variable that the setting `key` names, and keeps its value out of the logs."""
    if not (value := os.environ.get(variable)):
        raise TrunklineError(f"{key}: the variable {variable} is not set.")
    logs.redact(value)
    return value


def token(key: str, variable: str | None) -> str | None:
    """Reads a secret that goes in a header, if the setting `key` names a variable."""
    if not variable:
        return None
    if not (value := secret(key, variable).strip()):
        raise TrunklineError(f"{key}: the variable {variable} is blank.")
    if not (value.isascii() and value.isprintable()):
        raise TrunklineError(f"{key}: the variable {variable} must be one line of ASCII.")
    return value


def variable_for(key: str) -> str:
    """The environment variable that overrides a key such as "sip.listen"."""
    return f"TRUNKLINE_{key.replace('.', '_').upper()}"


def _from_environment(environ: Mapping[str, str]) -> dict[str, tuple[str, object]]:
    """Returns the variable and the value for each key that the environment sets."""
    known = {
        variable_for(f"{section}.{name}"): f"{section}.{name}"
        for section in Settings.model_fields.keys() - {"agents", "trunks", "webhooks"}
        for name in _keys_at((section,))
    }
    found: dict[str, tuple[str, object]] = {}
    for variable, value in environ.items():
        if variable in known:
            found[known[variable]] = (variable, value)
        elif near := variable.startswith("TRUNKLINE_") and nearest(variable, list(known), 0.92):
            log.warning("%s is not a setting. Did you mean %s?", variable, near)
    return found


def _keys_at(location: tuple[int | str, ...]) -> list[str]:
    """The keys that the table at `location` may have."""
    kind: Any = Settings
    for part in location:
        kind = get_args(kind)[1] if get_origin(kind) is dict else kind.model_fields[part].annotation
        if type(None) in get_args(kind):
            kind = get_args(kind)[0]
    return [field.alias or name for name, field in kind.model_fields.items()]


def _explain(error: Mapping[str, Any]) -> str:
    if error["type"] == "extra_forbidden":
        known = _keys_at(error["loc"][:-1])
        if near := nearest(error["loc"][-1].lower(), known):
            return f"unknown key. Did you mean {near!r}?"
        return f"unknown key. The known ones are {', '.join(known)}."
    if error["type"] == "missing":
        return "this key is required."
    if error["type"] == "list_type":
        given = str(error["input"])
        items = given.split() if str(error["loc"][-1]).endswith("command") else [given]
        return f"this must be a list, such as {json.dumps(items)}."
    if error["type"] == "model_type":
        return f"this must be a table, written [{'.'.join(error['loc'])}]."
    if error["type"] == "value_error":
        return f"{error['ctx']['error']}."
    return f"{error['msg']}, not {_BRIEF.repr(error['input'])}."
