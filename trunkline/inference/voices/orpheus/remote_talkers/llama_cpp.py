"""The Orpheus voice whose talker is `llama-server`, which also tokenises for it.

It uses the server's own API. That sends ids, where the OpenAI-style one sends only text, and none
at all for a GGUF that counts the audio tokens as special.
"""

import contextlib
from collections.abc import AsyncGenerator, Sequence

import msgspec

from trunkline.common.errors import TrunklineError
from trunkline.inference.remote.endpoint import Endpoint
from trunkline.inference.remote.event_stream import ServerSentEvent, events
from trunkline.inference.voices.orpheus import token_layout as layout
from trunkline.inference.voices.orpheus.remote_talkers import loader
from trunkline.inference.voices.orpheus.remote_talkers.model_list import find_model
from trunkline.inference.voices.orpheus.remote_talkers.voice import RemoteTalkerVoice, ServerInfo
from trunkline.settings.engines import VoiceSettings
from trunkline.settings.loading import token
from trunkline.settings.sections import WorkerSettings

_SLOT_CONTEXT = 2048  # what to advise: half as much again as a long sentence takes
_RANDOM_SEED = 2**32 - 1  # asks it to pick one
_SHARING_SLOTS = 4  # what it has without --parallel, each reporting all of one cache as its own


class _Slot(msgspec.Struct):
    n_ctx: int


class _Properties(msgspec.Struct):
    total_slots: int
    default_generation_settings: _Slot


class _Token(msgspec.Struct):
    id: int
    piece: str | list[int]  # bytes, where they are not whole characters


class _Tokens(msgspec.Struct):
    tokens: list[_Token]


class _Event(ServerSentEvent):
    tokens: list[int] | None = None
    stop: bool = False


def load_llama_cpp(settings: VoiceSettings, worker: WorkerSettings) -> RemoteTalkerVoice:
    assert settings.url
    key = token("voice.api_key_env", settings.api_key_env)
    url = settings.url.rstrip("/").removesuffix("/v1")
    client = LlamaCpp(Endpoint("llama.cpp", url, key, ending=""), settings)
    # A request that finds no slot there would wait for the whole of another sentence.
    slots = min(worker.max_calls or client.slots, client.slots)
    return loader.serve(client, loader.codec_for(settings, worker, slots), slots, settings, worker)


class LlamaCpp:
    """The `TalkerClient` for `llama-server`."""

    def __init__(self, endpoint: Endpoint, settings: VoiceSettings) -> None:
        self.endpoint = endpoint
        told = endpoint.parse(endpoint.get("props").content, _Properties)
        self.slots, self._context = told.total_slots, told.default_generation_settings.n_ctx
        if self.slots < 1:
            raise endpoint.bad_response("it has no slots")
        self._model = find_model(endpoint, settings.model or layout.DEFAULT_MODEL, "v1/models")
        size = self._model.meta.n_vocab if self._model.meta else None
        if size and size < layout.BANDS.starts[-1] + layout.BANDS.codes:
            raise TrunklineError(
                f"{endpoint.name} serves {self._model.id}, which has {size} tokens, and so no "
                "audio tokens. Start it with an Orpheus-format GGUF."
            )
        self._options = {
            "stream": True,
            "return_tokens": True,
            "cache_prompt": False,  # so that what a slot said before cannot change the rounding
            # It samples on one CPU thread, where sorting the whole vocabulary can take longer than
            # a token lasts. So first keep as many ids as can be right: a slot's codes and the stop.
            # The rest is in the built-in talker's order; its own has temperature last.
            "samplers": ["top_k", "penalties", "temperature", "top_p"],
            "top_k": layout.BANDS.codes + 1,
            "repeat_penalty": settings.repetition_penalty,
            "temperature": settings.temperature,
            "top_p": settings.top_p,
            # Off, whatever the server's flags or the GGUF's own defaults say.
            "presence_penalty": 0,
            "frequency_penalty": 0,
            "dynatemp_range": 0,
            "mirostat": 0,
        }

    async def healthy(self) -> bool:
        return await self.endpoint.status("health") == 200

    def info(self) -> ServerInfo:
        cache = f"{loader.cache_size(self.slots * self._context)} in {self.slots} slots"
        if self.slots == _SHARING_SLOTS:
            cache += f", or, if it has no --parallel, {loader.cache_size(self._context)} in all"
        return ServerInfo(
            self._model.id,
            "unknown: see that llama-server --list-devices names a GPU, and nvidia-smi the server",
            cache,
            self._context,
            f"It divides its context among its slots: start it with --parallel {self.slots} "
            f"--ctx-size {self.slots * _SLOT_CONTEXT}.",
        )

    async def tokenize(self, text: str) -> list[int]:
        """Tokenises text as text. Even without `parse_special`, it finds `<custom_token_2>`."""
        tokens = await self._tokenize([text])
        if any(found.id in layout.CONTROL for found in tokens):
            spelt: list[str | int] = []
            for found in tokens:
                spelt += found.piece if found.id in layout.CONTROL else [found.id]
            tokens = await self._tokenize(spelt)
        return [found.id for found in tokens if found.id not in layout.CONTROL]

    async def generate(
        self, prompt: list[int], most_ids: int, seed: int, stop: int | None
    ) -> AsyncGenerator[list[int], None]:
        stops = [] if stop is None else [f"<custom_token_{stop - layout.FIRST_CUSTOM}>"]
        request = self._options | {
            "prompt": prompt,  # ids are taken as they are, where text would get a second BOS
            "n_predict": most_ids,
            "repeat_last_n": len(prompt) + most_ids,  # all of it: left out, the last 64
            "seed": seed % _RANDOM_SEED,
            "stop": stops,
            "preserved_tokens": stops,  # or a special token has no text to match
            "ignore_eos": stop is None,  # this bans the eos, which in some GGUFs is the stop id
        }
        answer = events(self.endpoint, "completion", request, _Event)
        async with contextlib.aclosing(answer):
            async for event in answer:
                if event.tokens is None:
                    raise self.endpoint.bad_response("an event without token ids")
                yield event.tokens
                if event.stop:
                    return

    async def _tokenize(self, parts: Sequence[str | int]) -> list[_Token]:
        """Tokenises each string by itself, and passes ids through."""
        request = {"content": parts, "add_special": False, "with_pieces": True}
        return (await self.endpoint.ask("tokenize", _Tokens, json=request)).tokens
