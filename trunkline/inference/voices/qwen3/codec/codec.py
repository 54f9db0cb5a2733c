"""Runs the decoder for a batch of streams: a frame of codes in, its samples out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from trunkline.inference.gpu.graphs import CODEC, GraphRunner, bucket, buckets
from trunkline.inference.voices.batched.interfaces import DecodedAudio
from trunkline.inference.voices.interfaces import NARROWBAND_HZ
from trunkline.inference.voices.qwen3.codec.decoder import Qwen3Decoder
from trunkline.inference.voices.qwen3.codec.layers import CodecRows
from trunkline.inference.voices.qwen3.codec.weights import CODES_PER_FRAME, FRAME, RATE_HZ

_NO_SAMPLES = np.zeros(0, np.float32)


class PrimedState(NamedTuple):
    """What a stream carries after some frames, for other streams to go on from."""

    values: Tensor
    frames: int


class Qwen3Codec:
    """The batched decoder, for streams in slots 1 to `streams`. Padding rows use slot 0."""

    def __init__(self, decoder: Qwen3Decoder, streams: int) -> None:
        self._decoder = decoder
        self.dtype = str(decoder.dtype).removeprefix("torch.")
        self._runner = runner = GraphRunner(decoder.device, CODEC)
        width = -(-bucket(streams) // 4) * 4  # keeps each line aligned, as the kernels are compiled
        self._inputs = runner.buffer(2 + CODES_PER_FRAME, width, dtype=torch.int32)
        self._audio = runner.buffer(width, FRAME, dtype=torch.float32)
        self._narrow = runner.buffer(width, FRAME * NARROWBAND_HZ // RATE_HZ, dtype=torch.float32)
        self._sources = [self._audio.host] * (streams + 1)  # one of those two, by slot
        self._state = decoder.layers.norm.new_zeros(streams + 1, decoder.layers.state_size)
        self._steps = np.zeros(streams + 1, np.int32)
        self._ending: set[int] = set()
        self._running: dict[int, int] = {}  # slot: row, of the pass in flight
        runner.capture(self._step, buckets(streams))

    def prime(self, codes: NDArray[np.int32]) -> PrimedState:
        """Decodes [frames, 16] codes, which nobody hears. No pass may be waiting for `collect`."""
        self.start(0, 0)
        for frame in codes:
            self.launch([0], frame[None])
            self._runner.wait()
        self.stop(0)
        with self._runner.active():
            return PrimedState(self._state[0].clone(), len(codes))

    def start(
        self, slot: int, seed: int, state: PrimedState | None = None, narrowband: bool = False
    ) -> None:
        """Begins a stream, from silence or from `state`. This decoder has no use for the seed."""
        self._steps[slot] = state.frames if state else 0
        self._sources[slot] = (self._narrow if narrowband else self._audio).host
        if state:
            with self._runner.active():
                self._state[slot].copy_(state.values)

    def end(self, slot: int) -> None:
        """Has the next `collect` report the stream's end, with its last samples or with none."""
        self._ending.add(slot)

    def stop(self, slot: int) -> None:
        self._ending.discard(slot)
        self._running.pop(slot, None)

    def launch(self, slots: Sequence[int], codes: NDArray[np.int32]) -> bool:
        """Queues one frame for each of `slots`. Returns whether there is anything to collect."""
        if count := len(slots):
            batch, inputs = np.asarray(slots), self._inputs.host
            inputs[:, count:] = 0
            inputs[:2, :count], inputs[2:, :count] = (batch, self._steps[batch]), codes.T
            with self._runner.active():
                self._inputs.upload()
                self._runner.run(self._step, bucket(count))
                self._audio.download(count)
                self._narrow.download(count)
            self._steps[batch] += 1
            self._running = {slot: row for row, slot in enumerate(batch.tolist())}
        return bool(self._running or self._ending)

    def collect(self) -> list[DecodedAudio]:
        """Waits for the pass in flight, if any, and returns its samples."""
        self._runner.wait()
        running, ending, sources = self._running, self._ending, self._sources
        self._running, self._ending = {}, set()
        decoded = [DecodedAudio(s, sources[s][row], s in ending) for s, row in running.items()]
        return decoded + [DecodedAudio(slot, _NO_SAMPLES, True) for slot in ending - running.keys()]

    def _step(self, size: int) -> None:
        inputs = self._inputs.device[:, :size]
        rows = CodecRows(inputs[0], inputs[1], self._state)
        self._audio.device[:size] = audio = self._decoder.step(inputs[2:].T, rows)
        self._narrow.device[:size] = self._decoder.narrow(audio, rows)
