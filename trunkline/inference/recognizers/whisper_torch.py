"""Whisper for the GPU: utterances from many calls in one batch, replayed from graphs.

It encodes the whole 30 s window that the model was trained on, and decodes greedily, so its words
are the reference's.
"""

import logging
import math
from collections.abc import Sequence

import torch

from trunkline.inference.checkpoints import Tensors
from trunkline.inference.graphs import RECOGNIZER, Lane, Staged
from trunkline.inference.recognizers import whisper_format as layout
from trunkline.inference.recognizers.mel_torch import SAMPLES, LogMel
from trunkline.inference.recognizers.whisper_format import MAX_TOKENS, WhisperFormat
from trunkline.inference.recognizers.whisper_model import AUDIO_POSITIONS, Whisper
from trunkline.inference.talker.model import random_source
from trunkline.media.pcm import Samples
from trunkline.settings import RecognizerSettings

log = logging.getLogger(__name__)

_MAX_BATCH = 6  # the voice shares the card with one batch in a pass, so this bounds its delay
_SMALL_BATCH = 2
_STEPS_PER_LOOK = 4
_LENGTH = MAX_TOKENS + 16  # and the prompt, and the steps past the end


class BatchedWhisper:
    available = True

    def __init__(
        self, model: Whisper, format_: WhisperFormat, name: str, max_batch: int = _MAX_BATCH
    ) -> None:
        self.max_batch = max_batch
        precision = str(model.dtype).removeprefix("torch.")
        self.about = {"recognizer": f"whisper {name}, {precision}, up to {max_batch} at once"}
        self.about["recognizer device"] = str(model.device)
        self._model, self._format = model, format_
        self._lane = lane = Lane(model.device, RECOGNIZER)
        device, prompt = model.device, format_.prompt(timestamps=False)

        def cache(length: int) -> torch.Tensor:
            shape = (model.decoder_layers, 2, max_batch, model.heads, length, model.head_dim)
            return torch.zeros(shape, dtype=model.dtype, device=device)

        self._audio, self._text = cache(AUDIO_POSITIONS), cache(_LENGTH)
        self._log_mel = LogMel(format_.config["num_mel_bins"], device)
        self._samples = Staged(lane, (max_batch, SAMPLES), torch.float32)
        self._tokens = Staged(lane, (max_batch, _LENGTH), torch.int64)
        # The log chance of each token that was picked. In the first column, that of "no speech".
        self._chances = Staged(lane, (max_batch, _LENGTH), torch.float32)
        self._prompt_positions = torch.arange(len(prompt), device=device)
        self._position = torch.zeros(1, dtype=torch.int64, device=device)  # of the newest token

        allowed = torch.full((2, format_.config["vocab_size"]), -torch.inf)
        allowed[:, : format_.end + 1] = 0
        allowed[:, format_.generation["suppress_tokens"]] = -torch.inf
        allowed[0, format_.generation["begin_suppress_tokens"]] = -torch.inf
        self._allowed_first, self._allowed = allowed.to(device)
        sizes = range(1, max_batch + 1)
        lane.capture(self._begin, sizes)
        lane.capture(self._go_on, sizes)

    def transcribe(
        self, utterances: Sequence[Samples], tokens: int | None = None, language: str | None = None
    ) -> list[str]:
        size, prompt = len(utterances), self._format.prompt(False, language)
        for row, samples in zip(self._samples.host, utterances, strict=False):
            row[: len(samples)], row[len(samples) :] = samples[:SAMPLES], 0
        self._tokens.host[:, : len(prompt)] = prompt
        bounds = [tokens or layout.most_tokens(len(samples)) for samples in utterances]
        picked, done = self._tokens.host[:size, len(prompt) :], 0
        with self._lane.active():
            self._samples.upload(size)
            self._tokens.upload(size)
            while done < max(bounds):
                self._lane.run(self._go_on if done else self._begin, size)
                done += _STEPS_PER_LOOK
                self._tokens.download(size)
                self._chances.download(size)
                self._lane.wait()
                if not tokens and all(
                    bound <= done or self._format.end in row[:done]
                    for row, bound in zip(picked, bounds, strict=True)
                ):
                    break
        return [self._text_of(row, picked[row, : bounds[row]].tolist()) for row in range(size)]

    def _text_of(self, row: int, tokens: list[int]) -> str:
        if self._format.end in tokens:
            tokens = tokens[: tokens.index(self._format.end) + 1]
        chances = self._chances.host[row]
        sureness = float(chances[len(self._prompt_positions) :][: len(tokens)].mean())
        if math.isnan(sureness):
            log.warning("Whisper overflowed on an utterance, which is taken as silence")
            return ""
        if layout.heard_nothing(math.exp(chances[0]), sureness):
            return ""
        return self._format.text(tokens)

    def _begin(self, size: int) -> None:
        """Encodes the audio, reads the whole prompt in one step, and picks the first tokens."""
        self._model.encode(self._log_mel(self._samples.device[:size]), self._audio[:, :, :size])
        self._text[:, :, :size].zero_()  # a mask would not hide a NaN that the last batch left
        logits = self._step(size, self._prompt_positions)
        start = logits[:, 0].float().log_softmax(1)
        self._chances.device[:size, 0] = start[:, self._format.no_speech]
        self._position.copy_(self._prompt_positions[-1])
        self._pick(logits[:, -1] + self._allowed_first)
        self._go_on(size, _STEPS_PER_LOOK - 1)

    def _go_on(self, size: int, steps: int = _STEPS_PER_LOOK) -> None:
        for _ in range(steps):
            self._pick(self._step(size, self._position)[:, 0] + self._allowed)

    def _step(self, size: int, positions: torch.Tensor) -> torch.Tensor:
        tokens = self._tokens.device[:size].index_select(1, positions)
        return self._model.step(
            tokens, positions, self._text[:, :, :size], self._audio[:, :, :size]
        )

    def _pick(self, logits: torch.Tensor) -> None:
        chance, pick = logits.log_softmax(1).max(1, keepdim=True)
        self._position += 1
        self._tokens.device[: len(pick)].index_copy_(1, self._position, pick)
        self._chances.device[: len(pick)].index_copy_(1, self._position, chance)


def load_whisper(
    settings: RecognizerSettings, random_weights: bool = False, cramped: bool = False
) -> BatchedWhisper:
    """A `cramped` card holds few calls, and has better use for a big batch's memory."""
    device = torch.device(settings.device)
    if random_weights:
        format_, source = layout.turbo_format(), random_source(device)
        name = "with random weights at the large-v3-turbo shape"
    else:
        name, format_ = settings.model, layout.read_format(settings.model, settings.language)
        source = Tensors(name, layout.SETTING, "pt")
    dtype = torch.float16 if device.type == "cuda" else torch.float32
    model = Whisper(format_.config, source, device, dtype)
    return BatchedWhisper(model, format_, name, _SMALL_BATCH if cramped else _MAX_BATCH)
