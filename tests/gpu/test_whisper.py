"""Whisper in fp16, from graphs and with its kernels, against `transformers` in fp32."""

from dataclasses import replace

import numpy as np
import torch

from trunkline.inference.gpu.transformer import random_source
from trunkline.inference.recognizers.interfaces import Query
from trunkline.inference.recognizers.whisper.batched import BatchedWhisper
from trunkline.inference.recognizers.whisper.model import WhisperModel
from trunkline.inference.recognizers.whisper.model_format import WhisperFormat, turbo_format

DEVICE = torch.device("cuda")
TOKENS = 12


def test_the_logprobs_of_its_tokens_are_those_that_transformers_gives_them(monkeypatch):
    from transformers import WhisperConfig, WhisperFeatureExtractor, WhisperForConditionalGeneration

    format_, random = turbo_format(), random_source(DEVICE)
    with DEVICE:
        config = WhisperConfig(**format_.config, decoder_attention_heads=20)
        reference = WhisperForConditionalGeneration(config).eval().requires_grad_(False)
    weights = reference.state_dict()
    for name, weight in weights.items():  # its own biases start at 0, which would hide a lost one
        weight.copy_(random(name, *weight.shape).half())
    model = WhisperModel(format_.config, lambda name, *_: weights[name], DEVICE, torch.float16)
    whisper = BatchedWhisper(model, format_, "")

    rng, start = np.random.default_rng(0), format_.prompt(Query(np.zeros(0)))
    sounds = [(0.01, 480_000), (0.1, 160_000), (0.3, 48_000)]
    audio = [rng.normal(0, level, length).astype(np.float32) for level, length in sounds]
    prompts = {str(n): [*rng.integers(0, 50_000, n).tolist(), *start] for n in (0, 200, 17)}
    monkeypatch.setattr(WhisperFormat, "prompt", lambda _, query: prompts[query.prompt])
    queries = [Query(sound, prompt=name) for sound, name in zip(audio, prompts, strict=True)]
    whisper.decode([replace(q, output_tokens=20) for q in queries[::-1]])  # must leave no trace
    whisper.decode([replace(q, output_tokens=TOKENS) for q in queries])

    got, wanted = [], []
    for row, prompt in enumerate(prompts.values()):
        picks = torch.tensor(whisper._tokens.host[row, len(prompt) :][:TOKENS], device=DEVICE)
        got.append(whisper._logprobs.host[row, len(prompt) :][:TOKENS])
        features = WhisperFeatureExtractor(128)(
            audio[row], sampling_rate=16000, return_tensors="pt"
        )
        tokens = torch.tensor([[*prompt, *picks[:-1, 0].tolist()]], device=DEVICE)
        logits = reference(features.input_features.to(DEVICE), decoder_input_ids=tokens).logits
        text = logits[0, len(prompt) - 1 :, : format_.end + 1].log_softmax(1)
        wanted.append(text.gather(1, picks).cpu().numpy())
        np.testing.assert_allclose(wanted[-1], text.topk(2).values.cpu(), atol=0.02)
    error, spread = np.abs(np.array(got) - wanted).max(), np.ptp(wanted, axis=0).max()
    print(f"logprobs: {error:.4f} off at most, where other input moves them by {spread:.3f}")
    assert error < min(0.02, spread / 5)
