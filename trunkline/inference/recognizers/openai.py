"""Any server with OpenAI's `/v1/audio/transcriptions`.

Where a call has several languages, the server is told none, and so detects it. Only `verbose_json`
says which it found, and only Whisper's servers have that format. It has no probabilities, so the
server's word counts as certain.
"""

import io
from collections.abc import Iterator, Sequence
from dataclasses import replace

import babel
import msgspec
import numpy as np
import soundfile
from pydantic import JsonValue

from trunkline.common.errors import TrunklineError
from trunkline.common.prose.languages import base_language
from trunkline.common.tasks import in_time
from trunkline.contracts.wire import RECOGNIZER_RATE_HZ
from trunkline.inference.recognizers import spoken_language
from trunkline.inference.recognizers.interfaces import Decoded, Query
from trunkline.inference.remote.endpoint import OPENAI_COMPATIBLE, Endpoint
from trunkline.inference.remote.request_loop import RequestLoop
from trunkline.media.audio.pcm import to_pcm
from trunkline.settings.engines import RecognizerSettings
from trunkline.settings.loading import token

_ANSWER_S = 8
_CODES = {name.lower(): code for code, name in babel.Locale("en").languages.items()}


class _Transcript(msgspec.Struct):
    text: str
    language: str | None = None  # "spanish" or "es"


class OpenAiRecognizer:
    """A `RecognizerModel` in a server. Many threads may call it at once, in place of batches."""

    def __init__(self, settings: RecognizerSettings) -> None:
        assert settings.url
        key = token("recognizer.api_key_env", settings.api_key_env)
        self._endpoint = Endpoint(OPENAI_COMPATIBLE, settings.url, key, "recognizer.url")
        self.max_batch, self._settings = 1, settings
        self.about = {
            "recognizer": f"{settings.model} on {self._endpoint.name}",
            "recognizer round trip": self._endpoint.round_trip(),
        }
        self._fields: dict[str, list[str]] = {}
        for name, value in _form_fields("", settings.extra_body | {"model": settings.model}):
            self._fields.setdefault(name, []).append(value)
        self._doubted = False
        self._network = RequestLoop(self._endpoint.name)
        self._network.watch(self._healthy)

    @property
    def available(self) -> bool:
        return self._network.available

    def decode(self, queries: Sequence[Query]) -> list[Decoded]:
        return [self._network.submit(self._decode(each)).result() for each in queries]

    async def _decode(self, query: Query) -> Decoded:
        if not (query.other_languages and query.detect == "first"):
            return Decoded([(await self._ask(query)).text.strip()])
        heard = await self._ask(replace(query, language=""))
        named = (heard.language or "").lower()
        if not (language := base_language(_CODES.get(named, named))):
            return Decoded([heard.text.strip()])
        chances = {language: 1.0}
        if spoken_language.in_language_spoken(query, chances).language != language:
            return await self._decode(replace(query, detect="never"))
        other = language if language != query.language else ""
        return Decoded([heard.text.strip()], language=other, chances=chances)

    async def _healthy(self) -> bool:
        if self._doubted:  # an open port says little about a model
            silence = np.zeros(RECOGNIZER_RATE_HZ // 2, np.float32)
            await self._ask(Query(silence, self._settings.language))
        return await self._endpoint.reachable()

    async def _ask(self, query: Query) -> _Transcript:
        file = io.BytesIO()
        soundfile.write(file, to_pcm(query.samples), RECOGNIZER_RATE_HZ, format="WAV")
        endpoint, files = self._endpoint, {"file": ("turn.wav", file.getvalue(), "audio/wav")}
        fields = dict(self._fields)
        if query.language:
            fields["language"] = [query.language]
        elif "whisper" in str(self._settings.model).lower():
            fields.setdefault("response_format", ["verbose_json"])
        fields |= {"prompt": [query.prompt]} if query.prompt else {}
        asking = endpoint.ask("audio/transcriptions", _Transcript, data=fields, files=files)
        try:
            transcript = await in_time(asking, _ANSWER_S)
        except TrunklineError:
            self._doubted = True
            raise
        except TimeoutError:
            self._doubted = True
            raise TrunklineError(
                f"{endpoint.name} sent no transcript within {_ANSWER_S} s. See its log."
            ) from None
        self._doubted = False
        return transcript


def _form_fields(name: str, value: JsonValue) -> Iterator[tuple[str, str]]:
    """Flattens JSON as OpenAI's SDK does for a form: `list[]`, `table[key]` and `true`."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _form_fields(f"{name}[{key}]" if name else key, each)
    elif isinstance(value, list):
        for each in value:
            yield from _form_fields(f"{name}[]", each)
    elif value is not None:
        yield name, str(value).lower() if isinstance(value, bool) else str(value)
