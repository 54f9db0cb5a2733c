"""Reads a Hugging Face checkpoint's config and safetensors files, whole or sharded."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from trunkline.common import downloads
from trunkline.common.errors import TrunklineError

_INDEX, _WHOLE = "model.safetensors.index.json", "model.safetensors"


def read_json(model: str, name: str, setting: str) -> dict[str, Any]:
    path = downloads.fetch(model, [name], setting) / name
    try:
        data = json.loads(path.read_bytes())
    except ValueError as error:
        raise TrunklineError(f"{setting}: {path} is not valid JSON: {error}") from None
    if not isinstance(data, dict):
        raise TrunklineError(f"{setting}: {path} does not hold a JSON object.")
    return data


class Tensors:
    """Loads tensors by name, one at a time, as `framework` ("pt" or "np") wants them."""

    def __init__(self, model: str, setting: str, framework: str) -> None:
        self._where = f"{setting}: {model}"
        self._loaders: dict[str, Callable[[str], Any]] = {}
        for path in _weight_files(model, setting):
            try:
                file: Any = safe_open(path, framework)
            except SafetensorError as error:
                raise TrunklineError(f"{setting}: {path} is damaged ({error}).") from None
            self._loaders |= dict.fromkeys(file.keys(), file.get_tensor)

    def __contains__(self, name: str) -> bool:
        return name in self._loaders

    def __call__(self, name: str, *shape: int) -> Any:
        if name not in self._loaders:
            raise TrunklineError(f"{self._where} has no tensor {name}.")
        tensor = self._loaders[name](name)
        if shape and tuple(tensor.shape) != shape:
            raise TrunklineError(
                f"{self._where}: {name} is {tuple(tensor.shape)}, but config.json implies {shape}."
            )
        return tensor


def _weight_files(model: str, setting: str) -> list[Path]:
    if not downloads.has(model, _WHOLE):
        try:
            shards = sorted(set(read_json(model, _INDEX, setting).get("weight_map", {}).values()))
        except TrunklineError:
            shards = []
        if shards:
            folder = downloads.fetch(model, shards, setting)
            return [folder / shard for shard in shards]
    return [downloads.fetch(model, [_WHOLE], setting) / _WHOLE]
