"""Whisper for the GPU: utterances from many calls in one batch, replayed from graphs.

It encodes the whole 30 s window that the model was trained on, and decodes greedily, so its words
are the reference's.
"""

from collections.abc import Sequence

import torch

from trunkline.inference.checkpoints import Tensors
from trunkline.inference.graphs import RECOGNIZER, Lane, Staged
from trunkline.inference.recognizers import whisper_format as layout
from trunkline.inference.recognizers.mel import log_mel
from trunkline.inference.recognizers.whisper_format import FULL_FRAMES, MAX_TOKENS, WhisperFormat
from trunkline.inference.recognizers.whisper_model import AUDIO_POSITIONS, Whisper
from trunkline.inference.talker.model import random_source
from trunkline.media.pcm import Samples
from trunkline.settings import RecognizerSettings

_MAX_BATCH = 6  # the voice shares the card with one batch in a pass, so this bounds its delay
_STEPS_PER_LOOK = 4
_LENGTH = MAX_TOKENS + 16  # and the prompt, and the steps past the end


class BatchedWhisper:
    available = True

    def __init__(self, model: Whisper, format_: WhisperFormat, name: str) -> None:
        self.max_batch = _MAX_BATCH
        precision = str(model.dtype).removeprefix("torch.")
        self.about = {"recognizer": f"whisper {name}, {precision}, up to {_MAX_BATCH} at once"}
        self.about["recognizer device"] = str(model.device)
        self._model, self._format = model, format_
        self._lane = lane = Lane(model.device, RECOGNIZER)
        device, prompt = model.device, format_.prompt(timestamps=False)
        self._prompt_length, self._prompt = len(prompt), prompt

        def cache(length: int) -> torch.Tensor:
            shape = (model.decoder_layers, 2, _MAX_BATCH, model.heads, length, model.head_dim)
            return torch.zeros(shape, dtype=model.dtype, device=device)

        self._audio, self._text = cache(AUDIO_POSITIONS), cache(_LENGTH)
        bands = format_.config["num_mel_bins"]
        self._features = Staged(lane, (_MAX_BATCH, bands, FULL_FRAMES), torch.float32)
        self._tokens = Staged(lane, (_MAX_BATCH, _LENGTH), torch.int64)
        self._tokens.device[:, 0] = prompt[0]
        # At each position: the log chance of the token that was picked, and of "no speech".
        self._chances = Staged(lane, (_MAX_BATCH, 2, _LENGTH), torch.float32)
        self._position = torch.zeros(1, dtype=torch.int64, device=device)

        # What each step may pick: the prompt's next token, then the first of the text, then any.
        allowed = torch.full((len(prompt) + 1, format_.config["vocab_size"]), -torch.inf)
        allowed[range(len(prompt) - 1), prompt[1:]] = 0
        allowed[-2:, : format_.end + 1] = 0
        allowed[-2:, format_.generation["suppress_tokens"]] = -torch.inf
        allowed[-2, format_.generation["begin_suppress_tokens"]] = -torch.inf
        self._allowed = allowed.to(device)
        sizes = range(1, _MAX_BATCH + 1)
        lane.capture(self._encode, sizes)
        lane.capture(self._step, sizes)

    def transcribe(
        self, utterances: Sequence[Samples], tokens: int | None = None, language: str | None = None
    ) -> list[str]:
        size, first, end = len(utterances), self._prompt_length, self._format.end
        for row, samples in enumerate(utterances):
            self._features.host[row] = log_mel(samples, *self._features.host.shape[1:])
        bounds = [tokens or layout.most_tokens(len(samples)) for samples in utterances]
        most = max(bounds)
        picked, length = self._tokens.host[:size], 1
        with self._lane.active():
            if (prompt := self._format.prompt(False, language)) != self._prompt:
                self._allowed[0, self._prompt[1]], self._allowed[0, prompt[1]] = -torch.inf, 0
                self._prompt = prompt
            self._features.upload(size)
            self._lane.run(self._encode, size)
            while length < first + most:
                steps = min(max(first - length, 0) + _STEPS_PER_LOOK, first + most - length)
                for _ in range(steps):
                    self._lane.run(self._step, size)
                length += steps
                self._tokens.download(size)
                self._chances.download(size)
                self._lane.wait()
                if not tokens and (picked[:, first:length] == end).any(1).all():
                    break
        return [
            self._text_of(row, picked[row, first:length][: bounds[row]].tolist())
            for row in range(size)
        ]

    def _text_of(self, row: int, tokens: list[int]) -> str:
        if self._format.end in tokens:
            tokens = tokens[: tokens.index(self._format.end) + 1]
        picked, no_speech = torch.from_numpy(self._chances.host[row])
        sureness = float(picked[self._prompt_length - 1 :][: len(tokens)].mean())
        return (
            ""
            if layout.heard_nothing(float(no_speech[0].exp()), sureness)
            else self._format.text(tokens)
        )

    def _encode(self, size: int) -> None:
        self._model.encode(self._features.device[:size], self._audio[:, :, :size])
        self._position.zero_()

    def _step(self, size: int) -> None:
        position, tokens = self._position, self._tokens.device[:size]
        caches = self._text[:, :, :size], self._audio[:, :, :size]
        logits = self._model.step(tokens.index_select(1, position)[:, 0], position, *caches)
        allowed = self._allowed[position.clamp(max=len(self._allowed) - 1)]
        chance, pick = (logits + allowed).log_softmax(1).max(1)
        no_speech = logits[:, self._format.no_speech] - logits.logsumexp(1)
        self._chances.device[:size].index_copy_(
            2, position, torch.stack([chance, no_speech], 1)[..., None]
        )
        position += 1
        tokens.index_copy_(1, position, pick[:, None])


def load_whisper(settings: RecognizerSettings, random_weights: bool = False) -> BatchedWhisper:
    device = torch.device(settings.device)
    if random_weights:
        format_, source = layout.turbo_format(), random_source(device)
        name = "with random weights at the large-v3-turbo shape"
    else:
        name, format_ = settings.model, layout.read_format(settings.model, settings.language)
        source = Tensors(name, layout.SETTING, "pt")
    dtype = torch.float16 if device.type == "cuda" else torch.float32
    return BatchedWhisper(Whisper(format_.config, source, device, dtype), format_, name)
