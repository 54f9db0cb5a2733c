"""F5-TTS on its Triton server, over HTTP with the binary tensor extension.

Triton cannot cancel an HTTP request, and this model's queue knows no deadlines. So clauses wait
here, where they can be put in order or dropped, and the server gets just enough for full batches.
"""

import asyncio
import functools
import struct
import time
from collections.abc import AsyncGenerator
from urllib.parse import quote

import msgspec
import numpy as np

from trunkline.common.errors import TrunklineError
from trunkline.inference.remote.endpoint import Endpoint
from trunkline.inference.voices.f5.clauses import Crossfader, clauses
from trunkline.inference.voices.f5.reference import RATE_HZ, Reference, read_reference
from trunkline.inference.voices.f5.request_queue import RequestQueue
from trunkline.inference.voices.interfaces import Sentence
from trunkline.inference.voices.remote_voice import RemoteAudioVoice
from trunkline.media.audio.pcm import Samples
from trunkline.media.audio.resample import resample
from trunkline.settings.engines import VoiceSettings
from trunkline.settings.loading import token
from trunkline.settings.sections import WorkerSettings

_MODEL = "f5_tts"
_INPUTS = ("reference_wav", "reference_wav_len", "reference_text", "target_text")
_JSON_BYTES = "Inference-Header-Content-Length"
_MOST_BYTES = 8 * 2**20  # twice the model's 4096 frames
_LOST_S = 120  # after which an answer that nobody waits for will not come
_BATCHES = 2  # one that runs, and one that is ready to


class _Named(msgspec.Struct):
    name: str


class _Group(msgspec.Struct):
    kind: str = ""
    count: int = 1
    gpus: list[int] = []


class _Parameter(msgspec.Struct):
    string_value: str = ""


class _Config(msgspec.Struct):
    input: list[_Named]
    max_batch_size: int = 0
    instance_group: list[_Group] = []
    parameters: dict[str, _Parameter] = {}


class _Size(msgspec.Struct):
    binary_data_size: int


class _Output(_Named):
    datatype: str
    parameters: _Size


class _InferResponse(msgspec.Struct):
    outputs: list[_Output]


def load_served(settings: VoiceSettings, worker: WorkerSettings) -> RemoteAudioVoice:
    reference, model = read_reference(settings), settings.model or _MODEL
    key = token("voice.api_key_env", settings.api_key_env)
    endpoint = Endpoint("Triton", settings.url or "", key, ending="")
    path = f"v2/models/{quote(model, safe='')}"
    config = endpoint.parse(endpoint.get(f"{path}/config").content, _Config)
    if missing := set(_INPUTS) - {tensor.name for tensor in config.input}:
        raise TrunklineError(
            f"The model {model} of {endpoint.name} is not F5-TTS: it takes no {min(missing)}. "
            f"Name the right one, usually {_MODEL}, in voice.model."
        )
    server = _Triton(endpoint, path, reference, config)
    about = {
        "voice": f"f5-tts {model} on {endpoint.name}",
        "voice device": _device(config),
        "voice cache": f"{len(server.prompt) / 1e6:.2f} MB here, for the reference that goes with "
        "each clause; the server keeps nothing between requests",
        "voice round trip": endpoint.round_trip(),
        "reference": f"{reference.seconds:.1f} s",
        "steps": "the server's, which it does not tell: 32 unless its code was changed",
        "batch": f"up to {max(config.max_batch_size, 1)} clauses",
    }
    return RemoteAudioVoice(server, about, worker.max_calls)


def _device(config: _Config) -> str:
    kinds = {group.kind for group in config.instance_group}
    for device, kind in (("cuda", "KIND_GPU"), ("cpu", "KIND_CPU")):
        if kinds == {kind}:
            return f"{device}, says the instance_group of the server's model"
    return "unknown: run nvidia-smi on the server, and look for triton_python_backend_stub"


class _Triton:
    def __init__(
        self, endpoint: Endpoint, path: str, reference: Reference, config: _Config
    ) -> None:
        self.name, self._endpoint, self._path = endpoint.name, endpoint, path
        self._reference = reference
        instances = sum(group.count * max(len(group.gpus), 1) for group in config.instance_group)
        self._queue = RequestQueue(_BATCHES * max(config.max_batch_size, 1) * max(instances, 1))
        rate = config.parameters.get("reference_audio_sample_rate", _Parameter(str(RATE_HZ)))
        if not (rate.string_value.isdecimal() and 8000 <= int(rate.string_value) <= 192_000):
            raise endpoint.bad_response(f"a reference_audio_sample_rate of {rate.string_value!r}")
        wave = resample(reference.samples, RATE_HZ, int(rate.string_value))
        tensors = [
            wave.astype("<f4").tobytes(),
            struct.pack("<i", len(wave)),
            _text(reference.text),
        ]
        self.prompt, self._sizes = b"".join(tensors), [len(tensor) for tensor in tensors]
        self._kinds = [("FP32", len(wave)), ("INT32", 1), ("BYTES", 1), ("BYTES", 1)]

    async def healthy(self) -> bool:
        return await self._endpoint.status(f"{self._path}/ready") == 200

    async def speak(self, sentence: Sentence) -> AsyncGenerator[Samples, None]:
        texts, fader, dry_s = clauses(sentence, self._reference), Crossfader(), time.monotonic()
        for number, text in enumerate(texts, 1):
            clause = await self._queue.run(dry_s, functools.partial(self._infer, text))
            samples = fader.add(clause, number == len(texts))
            dry_s = max(dry_s, time.monotonic()) + len(samples) / RATE_HZ
            yield samples

    async def _infer(self, text: str) -> Samples:
        target = _text(text)
        tensors = zip(_INPUTS, self._kinds, [*self._sizes, len(target)], strict=True)
        inputs = [
            {"name": name, "datatype": kind, "shape": [1, count], "parameters": _Size(size)}
            for name, (kind, count), size in tensors
        ]
        outputs = [{"name": "waveform", "parameters": {"binary_data": True}}]
        head, body = msgspec.json.encode({"inputs": inputs, "outputs": outputs}), bytearray()
        async with (
            asyncio.timeout(_LOST_S),
            self._endpoint.post(
                f"{self._path}/infer",
                content=b"".join([head, self.prompt, target]),
                headers={_JSON_BYTES: str(len(head)), "Content-Type": "application/octet-stream"},
            ) as response,
        ):
            async for data in response.aiter_bytes():
                body += data
                if len(body) > _MOST_BYTES:
                    raise self._endpoint.bad_response("more audio than the model can make")
        return self._waveform(bytes(body), response.headers.get(_JSON_BYTES, ""))

    def _waveform(self, body: bytes, json_bytes: str) -> Samples:
        bad_response = self._endpoint.bad_response
        if not json_bytes.isdecimal():
            raise bad_response("a reply without binary tensors")
        head, data = body[: int(json_bytes)], body[int(json_bytes) :]
        outputs = self._endpoint.parse(head, _InferResponse).outputs
        if outputs != [_Output("waveform", "FP32", _Size(len(data)))] or len(data) % 4:
            raise bad_response("not one whole FP32 waveform")
        samples: Samples = np.frombuffer(data, "<f4")
        if not (len(samples) and np.isfinite(samples).all()):
            raise bad_response("a waveform that is empty or not numbers")
        return samples


def _text(text: str) -> bytes:
    data = text.encode()
    return struct.pack("<I", len(data)) + data
