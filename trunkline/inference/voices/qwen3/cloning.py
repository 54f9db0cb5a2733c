"""Turns `voice.reference` into a Base checkpoint's voice, once, at start-up."""

import math
from typing import NamedTuple

import numpy as np
import torch

from trunkline.common.errors import TrunklineError
from trunkline.common.prose.sentences import TYPICAL_WEIGHT_PER_S, speakable, weight
from trunkline.common.text import printable
from trunkline.inference.voices.interfaces import SILENT_RMS
from trunkline.inference.voices.qwen3.codec.weights import RATE_HZ
from trunkline.inference.voices.qwen3.config import FRAME_S, Qwen3Config
from trunkline.inference.voices.qwen3.prompt import Example
from trunkline.inference.voices.qwen3.reference.encoder import encode
from trunkline.inference.voices.qwen3.tokenizer import Tokenize
from trunkline.inference.voices.recording import read_recording
from trunkline.media.audio.pcm import Samples
from trunkline.settings.engines import VoiceSettings

_LEAST_S, _MOST_S = 1.0, 30.0
_LEAST_PAUSE_S, _ADDED_PAUSE_S = 0.25, 0.5
_PAUSE_LEVEL = 0.1  # of the whole recording's


class ClonedVoice(NamedTuple):
    """What is kept of a recording. Without its words, there is only the embedding."""

    embedding: torch.Tensor  # [hidden]
    example: Example | None


def clone(model: str, settings: VoiceSettings, tokenize: Tokenize) -> ClonedVoice:
    samples = read_recording(settings.reference, RATE_HZ)
    where, seconds = f"voice.reference: {settings.reference}", len(samples) / RATE_HZ
    if not _LEAST_S <= seconds <= _MOST_S:
        raise TrunklineError(
            f"{where} lasts {seconds:.1f} s, and Qwen3-TTS takes {_LEAST_S:g} to {_MOST_S:g} s. "
            "Use a recording of 3 to 10 s."
        )
    if samples.std() < SILENT_RMS / 4:
        raise TrunklineError(f"{where} is silent. Use a recording of 3 to 10 s of speech.")
    words = _tidy(settings.reference_text or "")
    plausible = speakable(words) and len(tokenize(words)) <= seconds / FRAME_S
    if settings.reference_text and not plausible:
        raise TrunklineError(
            f"voice.reference_text cannot be what is said in the {seconds:.1f} s of "
            f"{settings.reference}. Write out exactly its words."
        )
    samples = _with_a_pause(samples) if words else samples
    codes, embedding = encode(model, samples, torch.device(settings.device))
    return ClonedVoice(embedding, Example(words, codes) if words else None)


def dummy_clone(config: Qwen3Config, settings: VoiceSettings) -> ClonedVoice:
    """A voice for timing: random codes that last as long as it would take to say the text."""
    words = _tidy(settings.reference_text or "")
    frames = math.ceil(min(weight(words) / TYPICAL_WEIGHT_PER_S, _MOST_S) / FRAME_S)
    codes = np.random.default_rng(0).integers(0, config.codebook, (frames, config.codes), np.int32)
    example = Example(words[: int(_MOST_S * TYPICAL_WEIGHT_PER_S)], codes) if words else None
    return ClonedVoice(torch.zeros(config.talker.hidden), example)


def _with_a_pause(samples: Samples) -> Samples:
    """Every sentence goes on from the recording's end, and would first finish any sound there."""
    if samples[-int(_LEAST_PAUSE_S * RATE_HZ) :].std() < _PAUSE_LEVEL * samples.std():
        return samples
    return np.pad(samples, (0, int(_ADDED_PAUSE_S * RATE_HZ)))


def _tidy(text: str) -> str:
    return " ".join(printable(text).split())
