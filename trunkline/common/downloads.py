"""Finds model files, in a folder or on the Hugging Face Hub, and opens ONNX ones."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trunkline.common.errors import TrunklineError


def cache_dir() -> Path:
    """Where converted and unpacked models are kept."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "trunkline"


def cpu_count() -> int:
    return len(os.sched_getaffinity(0))


def has(model: str, name: str) -> bool:
    """Whether a model's file is on this machine already."""
    return _local_file(model, name) is not None


def fetch(model: str, files: Sequence[str], setting: str) -> Path:
    """Returns a folder with `files`, downloading what the cache lacks.

    `model` is a folder or a hub id, and `setting` is the config key that named it.
    """
    for name in files:
        path = _local_file(model, name) or _download(model, name, setting)
    return path.parents[name.count("/")]


def _local_file(model: str, name: str) -> Path | None:
    if Path(model).is_absolute():
        return Path(model, name) if Path(model, name).is_file() else None
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read once, at import
    from huggingface_hub import try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(model, name)
    except ValueError:  # not a hub id: the download will say so
        return None
    return Path(cached) if isinstance(cached, str) else None


def _download(model: str, name: str, setting: str) -> Path:
    if Path(model).is_absolute():
        lack = f"has no {name}" if Path(model).is_dir() else "is not a folder"
        raise TrunklineError(f"{setting}: {model} {lack}.")
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(model, name))
    except Exception as error:  # the hub passes on the errors of whichever HTTP client it uses
        cause = " ".join(str(error.__cause__ or error).split())[:160]
        raise TrunklineError(
            f"{setting}: cannot get {name} of the model {model!r} ({cause}). Check the name and "
            "the network, set HF_TOKEN if the model is gated, or name a folder that holds it."
        ) from None


def open_onnx(path: Path, threads: int, part: bytes | None = None) -> Any:
    """Opens an ONNX Runtime session whose threads sleep when idle, and which reports to nobody.

    `part` is a model that was cut out of the file's, or built from it.
    """
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read once, at import
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return onnxruntime.InferenceSession(part or str(path), options, ["CPUExecutionProvider"])
    except Exception as error:  # its error classes share no narrower base
        raise TrunklineError(f"{path} is not a usable ONNX model: {error}") from None
