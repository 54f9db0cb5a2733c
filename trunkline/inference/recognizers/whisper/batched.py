"""Whisper for the GPU: utterances from many calls in one batch, replayed from graphs.

It decodes greedily, so in the full window its words are the reference's. windows.py has the
shorter ones. The language is detected in the same graph as the first tokens, which are picked in
the call's language. Only a batch in which someone spoke another has its first tokens picked again.

The graphs hold the copies to and from the host too. Each call into torch gives up the interpreter,
and in a busy worker it takes up to a millisecond to get that back.
"""

import functools
import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch

from trunkline.inference.checkpoints import Tensors
from trunkline.inference.gpu.graphs import RECOGNIZER, GraphRunner
from trunkline.inference.gpu.transformer import random_source
from trunkline.inference.recognizers import spoken_language
from trunkline.inference.recognizers.interfaces import Decoded, Query
from trunkline.inference.recognizers.whisper import model_format
from trunkline.inference.recognizers.whisper.model import (
    AUDIO_POSITIONS,
    TEXT_POSITIONS,
    WhisperModel,
)
from trunkline.inference.recognizers.whisper.model_format import DecodeStep, WhisperFormat
from trunkline.inference.recognizers.whisper.windows import WindowedEncoder

log = logging.getLogger(__name__)

_MAX_BATCH = 8  # the voice shares the card with one batch in a pass, so this bounds its delay
_SMALL_BATCH = 2
_STEPS_PER_LOOK = 4
_PROMPT_LENGTHS = (32, model_format.MAX_PROMPT_TOKENS)  # the first holds any without a vocabulary


class BatchedWhisper:
    """The `RecognizerModel` for a GPU."""

    available = True

    def __init__(
        self, model: WhisperModel, format_: WhisperFormat, name: str, max_batch: int = _MAX_BATCH
    ) -> None:
        self.max_batch = max_batch
        precision = str(model.dtype).removeprefix("torch.")
        self.about = {"recognizer": f"whisper {name}, {precision}, up to {max_batch} at once"}
        self.about["recognizer device"] = str(model.device)
        self._model, self._format = model, format_
        self._runner = runner = GraphRunner(model.device, RECOGNIZER)
        device = model.device

        def cache(length: int) -> torch.Tensor:
            shape = (model.decoder_layers, 2, max_batch, model.heads, length, model.head_dim)
            return torch.zeros(shape, dtype=model.dtype, device=device)

        self._audio, self._text = cache(AUDIO_POSITIONS), cache(TEXT_POSITIONS)
        self._encoder = WindowedEncoder(model, runner, self._audio)
        self._prompts = runner.buffer(max_batch, model_format.MAX_PROMPT_TOKENS, dtype=torch.int64)
        self._prompt_ends = runner.buffer(max_batch, 1, dtype=torch.int64)  # each last position
        # At each position, the token that was picked and the second likeliest, and their logprobs.
        self._tokens = runner.buffer(max_batch, TEXT_POSITIONS, 2, dtype=torch.int64)
        self._logprobs = runner.buffer(max_batch, TEXT_POSITIONS, 2, dtype=torch.float32)
        self._newest = torch.zeros((max_batch, 1), dtype=torch.int64, device=device)
        self._positions = torch.zeros_like(self._newest)  # of each newest token
        self._prompt_positions = torch.arange(model_format.MAX_PROMPT_TOKENS, device=device)
        self._start = torch.full_like(self._newest, format_.config["decoder_start_token_id"])
        self._languages = torch.tensor([*format_.languages.values()], dtype=torch.int64).to(device)
        self._chances = runner.buffer(max_batch, len(self._languages), dtype=torch.float32)

        allowed = torch.full((2, format_.config["vocab_size"]), -torch.inf)
        allowed[:, : format_.end + 1] = 0
        allowed[:, format_.generation["suppress_tokens"]] = -torch.inf
        allowed[0, format_.generation["begin_suppress_tokens"]] = -torch.inf
        self._allowed_first, self._allowed = allowed.to(device)
        sizes = range(1, max_batch + 1)
        self._begins = {n: functools.partial(self._begin, n) for n in _PROMPT_LENGTHS}
        for begin in self._begins.values():
            runner.capture(begin, sizes)
        runner.capture(self._go_on, sizes)

    def decode(self, queries: Sequence[Query]) -> list[Decoded]:
        with self._runner.active():
            prompts = [self._format.prompt(query) for query in queries]
            self._encoder.encode(queries)
            self._read_prompts(prompts)
            chances = [self._detected(row, query) for row, query in enumerate(queries)]
            spoken = list(map(spoken_language.in_language_spoken, queries, chances))
            changed = [
                new.language * (new.language != old.language)
                for new, old in zip(spoken, queries, strict=True)
            ]
            if any(changed):
                self._read_prompts(prompts := [self._format.prompt(query) for query in spoken])
            steps = self._finish(queries, [len(prompt) for prompt in prompts])
        return [
            replace(self._result(steps[row], query), language=changed[row], chances=chances[row])
            for row, query in enumerate(queries)
        ]

    def _read_prompts(self, prompts: Sequence[list[int]]) -> None:
        """Gets each row's first tokens, and the chances of its languages."""
        size, longest = len(prompts), max(map(len, prompts))
        for row, prompt in enumerate(prompts):
            self._prompts.host[row, : len(prompt)] = prompt
            self._prompt_ends.host[row] = len(prompt) - 1
        self._runner.run(next(work for n, work in self._begins.items() if longest <= n), size)
        self._runner.wait()

    def _detected(self, row: int, query: Query) -> dict[str, float]:
        chances = self._chances.host[row]
        if query.detect == "never" or np.isnan(chances).any():
            return {}
        return dict(zip(self._format.languages, chances.tolist(), strict=True))

    def _finish(self, queries: Sequence[Query], starts: list[int]) -> list[list[DecodeStep]]:
        """Decodes on from the first tokens, until every row has ended or reached its bound."""
        bounds, done = [model_format.token_limit(query) for query in queries], _STEPS_PER_LOOK
        picked = [self._tokens.host[row, start:, 0] for row, start in enumerate(starts)]
        while not all(
            bound <= done or (not query.output_tokens and self._format.end in row[:done])
            for query, row, bound in zip(queries, picked, bounds, strict=True)
        ):
            self._runner.run(self._go_on, len(queries))
            self._runner.wait()
            done += _STEPS_PER_LOOK
        return [self._steps(row, start, bounds[row]) for row, start in enumerate(starts)]

    def _steps(self, row: int, start: int, most: int) -> list[DecodeStep]:
        """A row's tokens, up to and including the end of its text."""
        tokens, logprobs = self._tokens.host[row, start:], self._logprobs.host[row, start:]
        ends = np.flatnonzero(tokens[:most, 0] == self._format.end)
        count = ends[0] + 1 if len(ends) else most
        pairs = zip(tokens[:count].tolist(), logprobs[:count].tolist(), strict=True)
        return [DecodeStep(both[0], logs[0], both[1], logs[1]) for both, logs in pairs]

    def _result(self, steps: list[DecodeStep], query: Query) -> Decoded:
        logprob = sum(step.logprob for step in steps) / len(steps)
        if math.isnan(logprob):
            log.warning("Whisper overflowed on an utterance, which is taken as silence")
            return Decoded([""])
        texts = [self._format.text([step.token for step in steps])]
        texts += self._format.near_misses(steps) if query.alternatives else []
        cut_off = not query.output_tokens and steps[-1].token != self._format.end
        return Decoded(texts, logprob, cut_off)

    def _begin(self, length: int, size: int) -> None:
        """Reads prompts of up to `length` tokens in one step, and picks the first tokens.

        What follows a shorter prompt in its row is read too. It is masked until it is written over.
        """
        self._prompts.upload(size)
        self._prompt_ends.upload(size)
        self._text[:, :, :size].zero_()  # a mask would not hide a NaN that the last batch left
        if self._format.languages:
            self._detect(size)
        self._positions[:size] = self._prompt_ends.device[:size]
        positions = self._prompt_positions[:length].expand(size, -1)
        output = self._step(self._prompts.device[:size, :length], positions)
        last = self._positions[:size, :, None].expand(-1, -1, output.shape[-1])
        self._pick(output.gather(1, last), self._allowed_first)
        self._go_on(size, _STEPS_PER_LOOK - 1)

    def _detect(self, size: int) -> None:
        """Takes a step from the start token alone, since a prompt would vote for its language."""
        output = self._step(self._start[:size], self._prompt_positions[:1].expand(size, -1))
        logits = self._model.logits(output)[:, 0].index_select(1, self._languages)
        self._chances.device[:size] = logits.float().softmax(1)
        self._chances.download(size)

    def _go_on(self, size: int, steps: int = _STEPS_PER_LOOK) -> None:
        for _ in range(steps):
            output = self._step(self._newest[:size], self._positions[:size])
            self._pick(output, self._allowed)
        self._tokens.download(size)
        self._logprobs.download(size)

    def _step(self, tokens: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
        size = len(tokens)
        return self._model.step(
            tokens, positions, self._text[:, :, :size], self._audio[:, :, :size]
        )

    def _pick(self, output: torch.Tensor, allowed: torch.Tensor) -> None:
        size, logs = len(output), (self._model.logits(output) + allowed).log_softmax(2)
        logprob, pick = logs.max(2, keepdim=True)
        second_logprob, second = logs.scatter_(2, pick, -torch.inf).max(2, keepdim=True)
        places = self._positions[:size].add_(1)[:, :, None].expand(-1, -1, 2)
        self._newest[:size] = pick[:, 0]
        self._tokens.device[:size].scatter_(1, places, torch.cat([pick, second], 2))
        self._logprobs.device[:size].scatter_(1, places, torch.cat([logprob, second_logprob], 2))


def load_whisper(
    model: str,
    device_name: str,
    languages: Mapping[str, str] = {},
    random_weights: bool = False,
    low_memory: bool = False,
) -> BatchedWhisper:
    """Loads it. A card with `low_memory` holds few calls, so a big batch would be wasted."""
    device = torch.device(device_name)
    if random_weights:
        format_, source = model_format.turbo_format(), random_source(device)
        model = "with random weights at the large-v3-turbo shape"
    else:
        format_ = model_format.read_format(model, languages=languages)
        source = Tensors(model, model_format.SETTING, "pt")
    dtype = torch.float16 if device.type == "cuda" else torch.float32
    whisper = WhisperModel(format_.config, source, device, dtype)
    return BatchedWhisper(whisper, format_, model, _SMALL_BATCH if low_memory else _MAX_BATCH)
