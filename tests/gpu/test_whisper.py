"""Whisper in fp16, from graphs and with its kernels, against `transformers` in fp32."""

import numpy as np
import torch

from trunkline.inference.recognizers.whisper_format import turbo_format
from trunkline.inference.recognizers.whisper_model import Whisper
from trunkline.inference.recognizers.whisper_torch import BatchedWhisper
from trunkline.inference.talker.model import random_source

DEVICE = torch.device("cuda")
TOKENS = 12


def test_the_chances_of_its_tokens_are_those_that_transformers_gives_them():
    from transformers import WhisperConfig, WhisperFeatureExtractor, WhisperForConditionalGeneration

    format_, random = turbo_format(), random_source(DEVICE)
    with DEVICE:
        config = WhisperConfig(**format_.config, decoder_attention_heads=20)
        reference = WhisperForConditionalGeneration(config).eval().requires_grad_(False)
    weights = reference.state_dict()
    for name, weight in weights.items():  # its own biases start at 0, which would hide a lost one
        weight.copy_(random(name, *weight.shape).half())
    model = Whisper(format_.config, lambda name, *_: weights[name], DEVICE, torch.float16)
    whisper = BatchedWhisper(model, format_, "")

    rng, prompt = np.random.default_rng(0), format_.prompt(timestamps=False)
    sounds = [(0.01, 480_000), (0.1, 160_000), (0.3, 48_000)]
    audio = [rng.normal(0, level, length).astype(np.float32) for level, length in sounds]
    whisper.transcribe(audio[::-1], tokens=20)  # which must leave nothing behind
    whisper.transcribe(audio, tokens=TOKENS)
    tokens = torch.tensor(whisper._tokens.host[:3, : len(prompt) + TOKENS], device=DEVICE)
    chances = whisper._chances.host[:3, len(prompt) : len(prompt) + TOKENS]

    features = WhisperFeatureExtractor(128)(audio, sampling_rate=16000, return_tensors="pt")
    logits = reference(features.input_features.to(DEVICE), decoder_input_ids=tokens[:, :-1]).logits
    text = logits[:, len(prompt) - 1 :, : format_.end + 1].log_softmax(2)
    wanted = text.gather(2, tokens[:, len(prompt) :, None])[..., 0].cpu().numpy()
    error, spread = np.abs(chances - wanted).max(), np.ptp(wanted, axis=0).max()
    print(f"log chances: {error:.4f} off at most, where other audio moves them by {spread:.3f}")
    assert error < min(0.02, spread / 5)
    np.testing.assert_allclose(wanted, text.amax(2).cpu(), atol=0.02)
    no_speech = logits[:, 0].log_softmax(1)[:, format_.no_speech].cpu()
    np.testing.assert_allclose(whisper._chances.host[:3, 0], no_speech, atol=0.02)
