"""Whisper for the CPU, on CTranslate2, converted from its Hugging Face checkpoint without torch."""

import hashlib
import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np

from trunkline.contracts import models
from trunkline.inference.checkpoints import Tensors
from trunkline.inference.recognizers.mel import HOP, log_mel
from trunkline.inference.recognizers.whisper_format import (
    SETTING,
    WhisperFormat,
    heard_nothing,
    most_tokens,
    read_format,
    window,
)
from trunkline.media.pcm import Samples
from trunkline.settings import RecognizerSettings

log = logging.getLogger(__name__)


class Whisper:
    available = True

    def __init__(self, settings: RecognizerSettings) -> None:
        self._format = read_format(settings.model, settings.language)
        threads = min(models.cpu_count(), 4)
        self._model = ctranslate2.models.Whisper(
            str(_converted(settings.model, self._format)), intra_threads=threads
        )
        self.max_batch = 1
        self.about = {
            "recognizer device": "cpu",
            "recognizer": f"whisper {settings.model}, {self._model.compute_type}",
            "ctranslate2": ctranslate2.__version__,
        }
        self.transcribe([np.zeros(HOP, np.float32)])

    def transcribe(
        self, utterances: Sequence[Samples], tokens: int | None = None, language: str | None = None
    ) -> list[str]:
        longest = max(map(len, utterances))
        frames, timestamps = window(longest)
        bands = self._format.config["num_mel_bins"]
        features = np.stack([log_mel(samples, bands, frames) for samples in utterances])
        results = self._model.generate(
            ctranslate2.StorageView.from_array(features),
            [self._format.prompt(timestamps, language)] * len(utterances),
            beam_size=1,
            max_length=2 * (tokens or most_tokens(longest)),  # it keeps half for the prompt
            suppress_tokens=[-1, self._format.end] if tokens else [-1],
            return_scores=True,
            return_no_speech_prob=True,
        )
        return [
            ""
            if heard_nothing(r.no_speech_prob, r.scores[0])
            else self._format.text(r.sequences_ids[0])
            for r in results
        ]


def _converted(model: str, layout: WhisperFormat) -> Path:
    tensors = Tensors(model, SETTING, "np")
    origin = [
        (str(p), p.stat().st_mtime_ns)
        for p in sorted(models.fetch(model, ["config.json"], SETTING).glob("*.safetensors"))
    ]
    path = models.cache_dir() / f"whisper-{hashlib.sha256(repr(origin).encode()).hexdigest()[:16]}"
    if not path.is_dir():
        log.info("Converting %s to int8, once", model)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as work:
            (fresh := Path(work, "model")).mkdir()
            _spec(tensors, layout).save(str(fresh))
            if not path.is_dir():  # another worker may have been quicker
                fresh.rename(path)
    return path


def _spec(tensors: Tensors, layout: WhisperFormat) -> Any:
    def take(name: str) -> Samples:
        return np.asarray(tensors(f"model.{name}"), np.float32)

    def linear(target: Any, *names: str) -> None:
        target.weight = np.concatenate([take(f"{name}.weight") for name in names])
        zeros = np.zeros(len(target.weight) // len(names), np.float32)  # keys have no bias
        target.bias = np.concatenate([zeros if "k_proj" in n else take(f"{n}.bias") for n in names])

    def norm(target: Any, name: str) -> None:
        target.gamma, target.beta = take(f"{name}.weight"), take(f"{name}.bias")

    def attention(target: Any, name: str, *groups: str) -> None:
        norm(target.layer_norm, f"{name}_layer_norm")
        for fused, group in zip(target.linear, groups, strict=True):
            linear(fused, *(f"{name}.{part}_proj" for part in group.split()))

    config, generation = layout.config, layout.generation
    sizes = (
        "encoder_layers",
        "encoder_attention_heads",
        "decoder_layers",
        "decoder_attention_heads",
    )
    spec = ctranslate2.specs.WhisperSpec(*(config[size] for size in sizes))
    linear(spec.encoder.conv1, "encoder.conv1")
    linear(spec.encoder.conv2, "encoder.conv2")
    spec.decoder.embeddings.weight = take("decoder.embed_tokens.weight")
    spec.decoder.projection.weight = spec.decoder.embeddings.weight
    for side, stack in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        stack.position_encodings.encodings = take(f"{side}.embed_positions.weight")
        norm(stack.layer_norm, f"{side}.layer_norm")
        for index, layer in enumerate(stack.layer):
            at = f"{side}.layers.{index}"
            attention(layer.self_attention, f"{at}.self_attn", "q k v", "out")
            if side == "decoder":
                attention(layer.attention, f"{at}.encoder_attn", "q", "k v", "out")
            norm(layer.ffn.layer_norm, f"{at}.final_layer_norm")
            linear(layer.ffn.linear_0, f"{at}.fc1")
            linear(layer.ffn.linear_1, f"{at}.fc2")

    name_of = layout.tokenizer.id_to_token
    spec.register_vocabulary([name_of(n) or f"<|{n}|>" for n in range(config["vocab_size"])])
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.lang_ids = sorted(generation.get("lang_to_id", {}).values())
    spec.config.alignment_heads = generation.get("alignment_heads", [])
    spec.validate()
    spec.optimize(quantization="int8")
    return spec
