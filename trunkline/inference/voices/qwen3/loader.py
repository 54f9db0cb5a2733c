"""Builds the Qwen3-TTS voice, and refuses settings that its checkpoint cannot meet."""

from functools import partial

import torch

from trunkline.common.errors import TrunklineError, listed
from trunkline.inference import checkpoints
from trunkline.inference.gpu.sampling import SamplingParams
from trunkline.inference.gpu.talker import TalkerLimits
from trunkline.inference.gpu.transformer import random_source
from trunkline.inference.voices.batched.loading import choose_ops, describe, fit
from trunkline.inference.voices.qwen3.cloning import clone, dummy_clone
from trunkline.inference.voices.qwen3.codec.loader import load_codec
from trunkline.inference.voices.qwen3.config import (
    DEFAULT_CLONING_MODEL,
    DEFAULT_MODEL,
    Qwen3Config,
    published,
)
from trunkline.inference.voices.qwen3.embeddings import CLONED_SPEAKER
from trunkline.inference.voices.qwen3.prompt import Prompter
from trunkline.inference.voices.qwen3.talker import Qwen3Model, Qwen3Talker
from trunkline.inference.voices.qwen3.tokenizer import dummy_tokenizer, load_tokenizer
from trunkline.inference.voices.qwen3.voice import USUAL_FRAMES, USUAL_WORDS, Qwen3Voice
from trunkline.inference.voices.speakers import named_languages, named_speakers
from trunkline.settings.sections import Settings

# A sentence is about 100 tokens, so pages are smaller than Orpheus's.
LARGEST = TalkerLimits(streams=2048, cache_bytes=0, context=2048, prefill=2048, page_size=32)
_CODEC_BYTES = 6 * 10**6  # for each stream: its state, and its part of the working memory
_DEFAULT_SPEAKER = "ryan"


def load_qwen3(settings: Settings) -> Qwen3Voice:
    chosen, random = settings.voice, settings.worker.random_weights
    name = chosen.model or (DEFAULT_CLONING_MODEL if chosen.reference else DEFAULT_MODEL)
    device, (ops, about) = torch.device(chosen.device), choose_ops(chosen)
    dtype = torch.float32 if chosen.dtype == "float32" else torch.bfloat16
    if random:
        small = "0.6b" in name.lower()
        config = published(small, clones=chosen.reference is not None)
        about["voice"] = f"qwen3-tts, random weights at the {'0.6B' if small else '1.7B'} shape"
    else:
        saved = checkpoints.read_json(name, "config.json", "voice.model")
        config = Qwen3Config.parse(saved, f"voice.model: {name}")
        about["voice"] = f"qwen3-tts {name}"
    _refuse_what_it_lacks(settings, config, name)

    tokenize, cloned = dummy_tokenizer if random else load_tokenizer(name), None
    if config.clones:
        cloned = dummy_clone(config, chosen) if random else clone(name, chosen, tokenize)
    source = random_source(device) if random else checkpoints.Tensors(name, "voice.model", "pt")
    model, example = Qwen3Model(config, source, device, dtype), cloned and cloned.example
    if cloned:
        model.table[CLONED_SPEAKER] = cloned.embedding
        frames = len(example.codes) if example else 0
        about["voice reference"] = f"its embedding, and {frames} frames in each prompt"
    usual = _DEFAULT_SPEAKER if _DEFAULT_SPEAKER in config.speakers else None
    speaker = chosen.name or usual or min(config.speakers, default="")
    prompter = Prompter(config, tokenize, speaker, example)

    limits, codec = fit(
        model.talker,
        partial(load_codec, None if random else name, device, dtype),
        chosen,
        settings.worker,
        LARGEST,
        sentence_tokens=prompter.fixed_rows + USUAL_WORDS + USUAL_FRAMES + LARGEST.page_size,
        stream_bytes=model.predictor.row_bytes,
        codec_bytes=_CODEC_BYTES,
    )
    # The makers decode a recording's codes before the new ones, and then cut its audio off.
    primed = codec.prime(example.codes) if example else None
    params = SamplingParams(
        chosen.temperature, chosen.top_p, chosen.repetition_penalty, chosen.top_k
    )
    talker = Qwen3Talker(model, ops, params, limits)
    about |= {"dtype": f"{chosen.dtype} talker, {codec.dtype} codec", "sampling": str(params)}
    about |= describe(model.talker, limits)
    voice = Qwen3Voice(config, talker, codec, primed, prompter, about, random)
    voice.speakers = frozenset((*config.speakers, *named_speakers(settings).values()))
    return voice


def _refuse_what_it_lacks(settings: Settings, config: Qwen3Config, name: str) -> None:
    if config.clones and not settings.voice.reference:
        raise TrunklineError(
            f"voice.model: {name} has no speakers of its own. Give it a recording in "
            f"voice.reference and its words in voice.reference_text, or name {DEFAULT_MODEL}."
        )
    if settings.voice.reference and not config.clones:
        raise TrunklineError(
            f"voice.reference: {name} cannot clone a voice. Name a Base checkpoint in "
            f"voice.model, such as {DEFAULT_CLONING_MODEL}."
        )
    if not (config.clones or config.speakers):
        raise TrunklineError(f"voice.model: {name} has no 'spk_id' in its config.json.")
    for setting, speaker in named_speakers(settings).items():
        if config.clones:
            raise TrunklineError(
                f"{setting}: {name} has one voice, that of voice.reference. Remove it."
            )
        if speaker.lower() not in config.speakers:
            raise TrunklineError(
                f"{setting}: {name} has no speaker {speaker!r}. It has "
                f"{listed(config.speakers, speaker)}."
            )
    for setting, language in named_languages(settings).items():
        if language not in config.languages:
            raise TrunklineError(
                f"{setting}: {name} does not speak {language!r}. It speaks "
                f"{listed(config.languages, language)}. For other languages, use Piper."
            )
