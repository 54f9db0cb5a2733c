"""What the talkers' servers have in common: a list of models, and a stream of events."""

from collections.abc import AsyncGenerator, Mapping
from typing import TypeVar

import msgspec

from trunkline.contracts.errors import TrunklineError
from trunkline.inference.remote.endpoint import Endpoint, lines


class _Meta(msgspec.Struct):
    n_vocab: int | None = None


class Model(msgspec.Struct):
    id: str
    owned_by: str | None = None
    root: str | None = None  # vLLM's: the checkpoint, where `id` is a name given to it
    max_model_len: int | None = None  # vLLM's
    meta: _Meta | None = None  # llama.cpp's


class _Models(msgspec.Struct):
    data: list[Model]


class _Problem(msgspec.Struct):
    message: str


class Event(msgspec.Struct):
    error: _Problem | str | None = None


_E = TypeVar("_E", bound=Event)


def find_model(endpoint: Endpoint, wanted: str, path: str = "models") -> Model:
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


async def events(
    endpoint: Endpoint, path: str, request: Mapping[str, object], kind: type[_E]
) -> AsyncGenerator[_E, None]:
    """The caller closes this at the event that ends the answer. Any other end is a failure."""
    async with endpoint.post(path, json=request) as response:
        async for line in lines(response):
            if line.startswith(b"data:") and line[5:].strip() != b"[DONE]":
                event = endpoint.parse(line[5:], kind)
                if event.error is not None:
                    said = event.error if isinstance(event.error, str) else event.error.message
                    raise TrunklineError(f"{endpoint.name} failed ({said[:300]}). See its log.")
                yield event
    raise TrunklineError(f"{endpoint.name} broke off in the middle of a sentence. See its log.")
