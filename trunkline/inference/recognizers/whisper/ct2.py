"""Whisper for the CPU, on CTranslate2, converted from its Hugging Face checkpoint without torch."""

import hashlib
import logging
import math
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np

from trunkline.common import downloads
from trunkline.inference.checkpoints import Tensors
from trunkline.inference.recognizers.interfaces import Decoded, Query
from trunkline.inference.recognizers.spoken_language import (
    TRANSLATED_LOGPROB,
    in_doubt,
    in_language_spoken,
)
from trunkline.inference.recognizers.whisper import model_format
from trunkline.inference.recognizers.whisper.mel import HOP, log_mel
from trunkline.inference.recognizers.whisper.model_format import SETTING, DecodeStep, WhisperFormat
from trunkline.media.audio.pcm import Samples

log = logging.getLogger(__name__)

_FITTED_SHAPES = {(384, 4), (512, 6), (768, 12)}  # tiny, base and small: width and layers
# With less of its own silence, the decoder repeats a lone word, or the last digit of a value.
_MARGIN_FRAMES, _VALUE_MARGIN_FRAMES, _LEAST_FRAMES = 80, 240, 280
_DETECTION_STRIDE = 16  # through the silence. It tells languages apart as well, in half the time.
_RIVAL_MARGIN = 5.0  # "billing" is 5.6 likelier than "building" where it was said
_LEAST_CHANCE = 1e-30
_SILENCE = "silence.npy"


class Ct2Whisper:
    """The `RecognizerModel` for a CPU, which encodes only as much of the window as has speech.

    Whisper was trained on 30 s windows, and the silence after a short utterance is most of its
    cost. Without that silence the decoder finds no end, and repeats itself. So the utterance is
    followed by silence that was encoded once, beforehand. Only the sizes that were measured to
    hear as well this way take the short cut.
    """

    available = True

    def __init__(
        self, model: str, setting: str = SETTING, languages: Mapping[str, str] = {}
    ) -> None:
        self._format = model_format.read_format(model, setting, languages)
        threads, config = min(downloads.cpu_count(), 4), self._format.config
        folder = _converted(model, setting, self._format)
        self._model = ctranslate2.models.Whisper(str(folder), intra_threads=threads)
        self.max_batch = 1
        self.about = {
            "recognizer device": "cpu",
            "recognizer": f"whisper {model}, {self._model.compute_type}",
            "ctranslate2": ctranslate2.__version__,
        }
        self.fitted = (config["d_model"], config["encoder_layers"]) in _FITTED_SHAPES
        self._silence = np.load(folder / _SILENCE)
        self.decode([Query(np.zeros(HOP, np.float32), output_tokens=1)])  # the first is slow

    def decode(self, queries: Sequence[Query]) -> list[Decoded]:
        return [self._decode(query) for query in queries]

    def _decode(self, query: Query) -> Decoded:
        frames = model_format.FULL_FRAMES
        if self.fitted and not query.full_window:
            margin = _VALUE_MARGIN_FRAMES if query.alternatives else _MARGIN_FRAMES
            frames = min(max(len(query.samples) // (2 * HOP) * 2 + margin, _LEAST_FRAMES), frames)
        heard = _encode(self._model, query.samples, frames)
        if query.detect == "never" or not self._format.languages:
            return self._write(heard, query)
        result = self._write(heard, query) if query.detect == "in_doubt" else None
        if result and not in_doubt(result, query, TRANSLATED_LOGPROB):
            return result
        (found,) = self._model.detect_language(self._with_silence(heard, _DETECTION_STRIDE))
        chances = {token[2:-2]: chance for token, chance in found}
        spoken = in_language_spoken(query, chances)
        if spoken.language != query.language:
            return replace(self._write(heard, spoken), language=spoken.language, chances=chances)
        if query.detect == "only":
            return Decoded([""], chances=chances)
        return replace(result or self._write(heard, query), chances=chances)

    def _with_silence(self, heard: Samples, stride: int) -> ctranslate2.StorageView:
        silence = self._silence[:, : heard.shape[1] - 1 : -stride]
        return ctranslate2.StorageView.from_array(np.concatenate([heard, silence], axis=1))

    def _write(self, heard: Samples, query: Query) -> Decoded:
        prompt, most = self._format.prompt(query), model_format.token_limit(query)
        # Half of the silence will do for a sentence, and saves a third of the decoder's time.
        sound = self._with_silence(heard, 1 if query.prompt else 2)
        (result,) = self._model.generate(
            sound,
            [prompt],
            beam_size=1,
            max_length=most + max(most, len(prompt) - 1),  # it keeps at least half for the prompt
            suppress_tokens=[-1, self._format.end] if query.output_tokens else [-1],
            return_scores=True,
            return_logits_vocab=query.alternatives,
        )
        picked = result.sequences_ids[0]
        steps = [self._step(each) for each in result.logits[0]] if query.alternatives else []
        texts = [self._format.text(picked), *self._format.near_misses(steps)]
        if query.rivals:
            least = self._logprob(sound, prompt, texts[0]) - _RIVAL_MARGIN
            texts += [each for each in query.rivals if self._logprob(sound, prompt, each) > least]
        cut_off = not query.output_tokens and len(picked) >= most
        return Decoded(texts, result.scores[0], cut_off, self._format.margin(steps))

    def _logprob(self, sound: ctranslate2.StorageView, prompt: list[int], text: str) -> float:
        """It is given an ending, or else a text would gain by stopping short."""
        ended = f" {text}{'.' * text[-1:].isalnum()}"
        tokens = self._format.tokenizer.encode(ended, add_special_tokens=False).ids
        if len(tokens) > model_format.MAX_TOKENS or max(tokens) >= self._format.end:
            return math.nan  # which is neither more nor less than any other
        (aligned,) = self._model.align(sound, prompt[:-1], [tokens], 2 * sound.shape[1])
        return sum(math.log(max(chance, _LEAST_CHANCE)) for chance in aligned.text_token_probs)

    def _step(self, logits: ctranslate2.StorageView) -> DecodeStep:
        """The two likeliest tokens. Only their difference is used, so it is not normalised."""
        scores = np.array(logits).ravel()[: self._format.end + 1]
        token = int(scores.argmax())
        best, scores[token] = float(scores[token]), -np.inf
        return DecodeStep(token, best, int(scores.argmax()), float(scores.max()))


def _encode(model: Any, samples: Samples, frames: int) -> Samples:
    features = log_mel(samples, model.n_mels, frames)[None]
    return np.array(model.encode(ctranslate2.StorageView.from_array(features)))


def _converted(model: str, setting: str, format_: WhisperFormat) -> Path:
    """A folder with the model in int8, and with what its encoder makes of silence."""
    tensors = Tensors(model, setting, "np")
    files = sorted(downloads.fetch(model, ["config.json"], setting).glob("*.safetensors"))
    origin = repr([(str(file), file.stat().st_mtime_ns) for file in files])
    path = downloads.cache_dir() / f"whisper3-{hashlib.sha256(origin.encode()).hexdigest()[:16]}"
    if not path.is_dir():
        log.info("Converting %s to int8, once", model)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as work:
            (fresh := Path(work, "model")).mkdir()
            _spec(tensors, format_).save(str(fresh))
            converted = ctranslate2.models.Whisper(str(fresh))
            silence = _encode(converted, np.zeros(HOP, np.float32), model_format.FULL_FRAMES)
            np.save(fresh / _SILENCE, silence)
            if not path.is_dir():  # another worker may have been quicker
                fresh.rename(path)
    return path


def _spec(tensors: Tensors, format_: WhisperFormat) -> Any:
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

    config, generation = format_.config, format_.generation
    encoder = config["encoder_layers"], config["encoder_attention_heads"]
    decoder = config["decoder_layers"], config["decoder_attention_heads"]
    spec = ctranslate2.specs.WhisperSpec(*encoder, *decoder)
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

    # One token's name is empty. CTranslate2 knows a multilingual model by it.
    names = enumerate(map(format_.tokenizer.id_to_token, range(config["vocab_size"])))
    spec.register_vocabulary([f"<|{n}|>" if name is None else name for n, name in names])
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.lang_ids = sorted(generation.get("lang_to_id", {}).values())
    spec.config.alignment_heads = generation.get("alignment_heads", [])
    spec.validate()
    spec.optimize(quantization="int8")
    return spec
