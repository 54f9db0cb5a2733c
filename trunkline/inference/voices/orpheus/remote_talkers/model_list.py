"""Finds the talker among the models that a server lists."""

import msgspec

from trunkline.common.errors import TrunklineError
from trunkline.inference.remote.endpoint import Endpoint


class _Meta(msgspec.Struct):
    n_vocab: int | None = None


class ServedModel(msgspec.Struct):
    """An entry in a server's list of models."""

    id: str
    owned_by: str | None = None
    root: str | None = None  # vLLM's: the checkpoint, where `id` is a name given to it
    max_model_len: int | None = None  # vLLM's
    meta: _Meta | None = None  # llama.cpp's


class _Models(msgspec.Struct):
    data: list[ServedModel]


def find_model(endpoint: Endpoint, wanted: str, path: str = "models") -> ServedModel:
    """The model that goes by `wanted`, or else the only one."""
    models = endpoint.parse(endpoint.get(path).content, _Models).data
    named = [m for m in models if m.id == wanted] or [m for m in models if m.root == wanted]
    if not named and len(models) != 1:
        served = ", ".join(model.id for model in models) or "nothing"
        raise TrunklineError(
            f"voice.model: {endpoint.name} serves {served}, but not {wanted}. Name one of its "
            "models, or have it serve one under this name."
        )
    return (named or models)[0]
