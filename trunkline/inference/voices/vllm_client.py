"""Talks to a vLLM server's completions API, with token ids both ways."""

from collections.abc import AsyncGenerator

import msgspec

from trunkline.contracts.errors import TrunklineError
from trunkline.inference.codec.runner import CODES_PER_FRAME
from trunkline.inference.remote.endpoint import Endpoint, lines
from trunkline.settings import VoiceSettings


class Model(msgspec.Struct):
    id: str
    root: str | None = None  # the checkpoint, where `id` is a name given to it
    max_model_len: int | None = None


class _Models(msgspec.Struct):
    data: list[Model]


class _Choice(msgspec.Struct):
    token_ids: list[int] | None = None
    finish_reason: str | None = None


class _Problem(msgspec.Struct):
    message: str


class _Event(msgspec.Struct):
    choices: list[_Choice] = []
    error: _Problem | str | None = None


def find_model(endpoint: Endpoint, wanted: str) -> Model:
    """The model that goes by `wanted`, or else the only one."""
    models = endpoint.parse(endpoint.get("models").content, _Models).data
    named = [m for m in models if m.id == wanted] or [m for m in models if m.root == wanted]
    if not named and len(models) != 1:
        served = ", ".join(model.id for model in models) or "nothing"
        raise TrunklineError(
            f"voice.model: {endpoint.name} serves {served}, but not {wanted}. Name one of its "
            "models, or add this name to its --served-model-name."
        )
    return (named or models)[0]


class Completions:
    def __init__(self, endpoint: Endpoint, model: Model, settings: VoiceSettings) -> None:
        self.name, self._endpoint, self._context = endpoint.name, endpoint, model.max_model_len
        self._options = {
            "model": model.id,
            "stream": True,
            "stream_interval": CODES_PER_FRAME,  # one event a frame, not one a token
            "return_token_ids": True,
            "ignore_eos": True,  # the config's eos ends text, not speech
            "temperature": settings.temperature,
            "top_p": settings.top_p,
            "repetition_penalty": settings.repetition_penalty,
            "top_k": 0,  # off. Left out, these two come from the checkpoint's generation config
            "min_p": 0,
        }

    async def answers(self) -> bool:
        return await self._endpoint.status("models") == 200

    async def generate(
        self, prompt: list[int], most_ids: int, seed: int, stop: int | None
    ) -> AsyncGenerator[list[int], None]:
        if self._context:  # vLLM refuses a request that could outgrow its context
            most_ids = max(min(most_ids, self._context - len(prompt)), 1)
        request = self._options | {
            "prompt": prompt,
            "max_tokens": most_ids,
            "seed": seed,
            "stop_token_ids": [] if stop is None else [stop],
        }
        async with self._endpoint.post("completions", json=request) as response:
            async for line in lines(response):
                if line.startswith(b"data:") and line[5:].strip() != b"[DONE]":
                    choice = self._read(line[5:])
                    yield choice.token_ids or []
                    if choice.finish_reason in ("stop", "length"):
                        return
        raise TrunklineError(f"{self.name} broke off in the middle of a sentence. See its log.")

    def _read(self, data: bytes) -> _Choice:
        event = self._endpoint.parse(data, _Event)
        if event.error is not None:
            said = event.error if isinstance(event.error, str) else event.error.message
            raise TrunklineError(f"{self.name} failed ({said[:300]}). See its log.")
        choice = event.choices[0] if event.choices else _Choice([])
        if choice.token_ids is None and not choice.finish_reason:
            raise TrunklineError(
                f"{self.name} sends text without token ids. Use a vLLM that has return_token_ids."
            )
        return choice
