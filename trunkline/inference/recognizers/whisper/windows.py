"""Runs Whisper's encoder from graphs, on the shortest window that fits each utterance.

Whisper was trained on 30 s windows, and goes wrong without the padding that fills them. A short
window computes only the first positions, where the speech is, and the last few, where the encoder
gathers what it knows of the whole utterance. For the padding between them, every layer attends to
keys and values that were computed once, at load.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from trunkline.inference.gpu.graphs import GraphRunner
from trunkline.inference.recognizers.interfaces import Query
from trunkline.inference.recognizers.whisper.mel import HOP
from trunkline.inference.recognizers.whisper.mel_torch import LogMel
from trunkline.inference.recognizers.whisper.model import AUDIO_POSITIONS, WhisperModel
from trunkline.media.audio.pcm import Samples

# Those measured to hear as well in a short window: large-v3-turbo's width and its layers.
_MEASURED_SHAPES = {(1280, 32, 4)}
_POSITION_SAMPLES = 2 * HOP  # 20 ms
_FIRST_POSITIONS, _LAST_POSITIONS = (256, 512), 64
_MARGIN_POSITIONS = 25  # of padding after the speech, among the first
_PADDING_LEVEL = -0.7  # the log-mel floor under speech that peaks at half of full scale
_PASS_POSITIONS = 2 * AUDIO_POSITIONS  # of all the rows in one pass, which bounds its memory


class WindowedEncoder:
    """Fills the decoder's KV cache of the audio: [layers, 2, rows, heads, time, dim].

    Each window has a pass of its own, so no utterance's window depends on the others in its batch.
    """

    def __init__(self, model: WhisperModel, runner: GraphRunner, audio: Tensor) -> None:
        log_mel = LogMel(model.bands, model.device)
        self._full = _Window(model, runner, log_mel, audio)
        self._short: dict[int, _Window] = {}  # by the most samples that fit, shortest first
        shape = model.heads * model.head_dim, model.encoder_layers, model.decoder_layers
        if shape not in _MEASURED_SHAPES:
            return
        start, stop = _FIRST_POSITIONS[0], AUDIO_POSITIONS - _LAST_POSITIONS
        encoder, decoder = model.encode_padding(_PADDING_LEVEL, slice(start, stop))
        for first in _FIRST_POSITIONS:
            padding = encoder[..., first - start :, :], decoder[..., first - start :, :]
            window = _Window(model, runner, log_mel, audio, slice(first, stop), padding)
            self._short[(first - _MARGIN_POSITIONS) * _POSITION_SAMPLES] = window

    def encode(self, queries: Sequence[Query]) -> None:
        """Queues the work for these rows. The runner must be active, and done with the last."""
        batches: dict[_Window, list[tuple[int, Samples]]] = {}
        for row, query in enumerate(queries):
            batches.setdefault(self._window(query), []).append((row, query.samples))
        for window, batch in batches.items():
            window.encode(batch)

    def _window(self, query: Query) -> "_Window":
        fitting = (window for most, window in self._short.items() if len(query.samples) <= most)
        return self._full if query.full_window else next(fitting, self._full)


class _Window:
    """The buffers and graphs for one window. `padding` stands in for the `skipped` positions."""

    def __init__(
        self,
        model: WhisperModel,
        runner: GraphRunner,
        log_mel: LogMel,
        audio: Tensor,
        skipped: slice = slice(0, 0),
        padding: tuple[Tensor, Tensor] | tuple[None, None] = (None, None),
    ) -> None:
        self._model, self._runner, self._log_mel, self._audio = model, runner, log_mel, audio
        self._skipped, self._padding = skipped, padding
        positions = [*range(skipped.start), *range(skipped.stop, AUDIO_POSITIONS)]
        self._positions = torch.tensor(positions, device=model.device)
        self._max_rows = min(audio.shape[2], _PASS_POSITIONS // len(positions))
        self._length = len(positions) * _POSITION_SAMPLES
        self._samples = runner.buffer(self._max_rows, self._length, dtype=torch.float32)
        self._rows = runner.buffer(self._max_rows, dtype=torch.int64)
        runner.capture(self._encode, range(1, self._max_rows + 1))

    def encode(self, batch: Sequence[tuple[int, Samples]]) -> None:
        """Queues passes that put each utterance into the cache, at the row that it comes with."""
        for start in range(0, len(batch), self._max_rows):
            if start:
                self._runner.wait()  # the last pass may not have read the host's buffers yet
            part = batch[start : start + self._max_rows]
            for at, (row, samples) in enumerate(part):
                self._rows.host[at] = row
                self._samples.host[at, : len(samples)] = samples[: self._length]
                self._samples.host[at, len(samples) :] = 0
            self._runner.run(self._encode, len(part))

    def _encode(self, size: int) -> None:
        self._rows.upload(size)
        self._samples.upload(size)
        rows, features = self._rows.device[:size], self._log_mel(self._samples.device[:size])
        encoder_padding, decoder_padding = self._padding
        output = self._model.encode(features, self._positions, encoder_padding)
        for target, keys in zip(self._audio, self._model.audio_keys(output), strict=True):
            target.transpose(2, 3)[:, rows[:, None], self._positions] = keys.transpose(2, 3)
        if decoder_padding is not None:
            self._audio[:, :, rows, :, self._skipped] = decoder_padding
