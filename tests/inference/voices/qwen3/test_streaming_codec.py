"""The codec's bookkeeping, and its kernels: on the GPU if there is one, else interpreted.

tests/engines/qwen3 compares the plain path with the makers' code.
"""

from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
import torch

from tests.support.qwen3_codec import decode_all, random_frames
from tests.support.signals import snr_db
from trunkline.inference.voices.qwen3.codec import kernels, torch_ops, weights
from trunkline.inference.voices.qwen3.codec.codec import Qwen3Codec
from trunkline.inference.voices.qwen3.codec.decoder import Qwen3Decoder
from trunkline.inference.voices.qwen3.codec.layers import (
    Carried,
    CausalConv,
    CodecRows,
    ConvNextBlock,
)
from trunkline.media.audio.resample import Resampler, design

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
SMALL = weights.DecoderShape(
    codebook_dim=16,
    latent_dim=24,
    hidden_size=16,
    intermediate_size=16,
    num_hidden_layers=1,
    num_attention_heads=2,
    head_dim=16,
    sliding_window=3,
    decoder_dim=32,
)


def random(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed + sum(shape))).to(DEVICE)


def passes(count, state_size, dtype=torch.float32):
    """Slots 3 and 1 swap rows, and slot 1 begins a pass late. What a slot held before is NaN."""
    state = torch.full((4, state_size), torch.nan, dtype=dtype, device=DEVICE)
    for step in range(count):
        rows = [(3, step), (1, step - 1)][: step + 1][:: -1 if step % 2 else 1]
        slots, steps = (
            torch.tensor(c, dtype=torch.int32, device=DEVICE) for c in zip(*rows, strict=True)
        )
        yield CodecRows(slots, steps, state)


def assert_twins(run):
    for got, wanted in zip(run(kernels), run(torch_ops), strict=True):
        torch.testing.assert_close(got, wanted, atol=5e-5, rtol=1e-4)


@pytest.mark.parametrize(
    ("time", "inputs", "outputs", "taps", "dilation"),
    [(1, 24, 16, 3, 1), (4, 40, 70, 2, 1), (32, 80, 8, 7, 9), (70, 8, 1, 7, 3), (40, 24, 24, 1, 1)],
)
def test_convolve(time, inputs, outputs, taps, dilation):
    past = Carried(64, (taps - 1) * dilation)
    weight, snake = random(outputs, taps, inputs) / 10, random(2, outputs) if outputs > 1 else None
    conv = CausalConv(weight, random(outputs), snake, past, dilation)

    def run(ops):
        for step, rows in enumerate(passes(4, 64 + 2 * past.kept * inputs)):
            x, skip = (random(len(rows.slots), time, n, seed=step) for n in (inputs, outputs))
            extras = [(None, None), (None, skip), (skip, skip), (skip, None)][step]
            yield torch.stack([ops.convolve(x, conv, rows, *extras), skip])

    assert_twins(run)


@pytest.mark.parametrize(
    ("samples", "inputs", "outputs", "taps"),
    [
        (10**5, 64, 256, 2),
        (10**5, 96, 96, 7),
        (10**5, 96, 96, 1),
        (1, 128, 48, 3),
        (1, 96, 1, 7),
        (10**5, 48, 16, 5),
    ],
)
def test_the_tiles_for_fp16(samples, inputs, outputs, taps):
    weight = (random(outputs, taps, inputs) / 20).half()
    conv = CausalConv(weight, random(outputs), random(2, outputs), Carried(0, 9 * taps - 9), 9)
    tile, size = kernels.choose_tile(samples, weight), 2 * 54 * inputs
    for fast, plain in zip(passes(2, size, torch.float16), passes(2, size), strict=True):
        x = random(len(fast.slots), 70, inputs).half()
        wanted = torch_ops.convolve(x.float(), conv._replace(weight=weight.float()), plain)
        assert snr_db(kernels.convolve(x, conv, fast, tile=tile).cpu(), wanted.cpu()) > 65


def test_depthwise_norm():
    block = ConvNextBlock(None, random(7, 24), random(24), Carried(64, 6), None, None)
    assert_twins(
        lambda ops: (
            ops.depthwise_norm(random(len(rows.slots), 2, 24, seed=step), block, rows)
            for step, rows in enumerate(passes(5, 64 + 2 * 6 * 24))
        )
    )


def test_attention_goes_round_its_ring():
    def run(ops):
        for step, rows in enumerate(passes(8, 64 + 2 * 3 * 32)):
            qkv, angles = (random(len(rows.slots), size, seed=step) for size in (3 * 32, 16))
            yield ops.attend(qkv, angles.cos(), angles.sin(), Carried(64, 3), rows)

    assert_twins(run)


@pytest.mark.slow
def test_the_whole_decoder_on_the_kernels():
    """Its frames are cut to 24 samples, for the interpreter's sake."""
    shape = SimpleNamespace(**msgspec.structs.asdict(SMALL) | {"upsample_rates": (3, 2)})

    def run(ops):
        decoder = Qwen3Decoder(weights.random()._replace(shape=shape), ops, DEVICE, torch.float32)
        for step, rows in enumerate(passes(3, decoder.layers.state_size)):
            codes = torch.from_numpy(random_frames(len(rows.slots), step).T.copy()).to(DEVICE)
            yield decoder.step(codes.T, rows).cpu()

    assert all(score > 80 for score in map(snr_db, run(kernels), run(torch_ops)))


@pytest.fixture
def codec():
    small = weights.random()._replace(shape=SMALL)
    return Qwen3Codec(Qwen3Decoder(small, torch_ops, torch.device("cpu"), torch.float32), 3)


def test_narrowband_is_what_the_hosts_resampler_gives_but_for_its_lag(codec):
    codec.start(1, 0)
    codec.start(2, 0, narrowband=True)
    heard = {1: [], 2: []}
    for frame in random_frames(3):
        codec.launch([2, 1], np.stack([frame, frame]))
        for slot, samples, _ in codec.collect():
            heard[slot].append(samples.copy())
    wanted, lag = (
        Resampler(24000, 8000).process(np.concatenate(heard[1])),
        design(24000, 8000).delay,
    )
    assert lag < 32 and snr_db(np.concatenate(heard[2])[lag:], wanted) > 90


def pieces(codec):
    return [(slot, len(samples), last) for slot, samples, last in codec.collect()]


def test_an_end_is_reported_once_with_the_last_frame_or_without_one(codec):
    for slot in (1, 2, 3):
        codec.start(slot, seed=0)
    assert codec.launch([3, 1], random_frames(2))
    codec.end(1)
    codec.end(2)
    assert pieces(codec) == [(3, 1920, False), (1, 1920, True), (2, 0, True)]
    assert pieces(codec) == []
    codec.end(3)
    assert codec.launch([], random_frames(1)[:0])
    assert pieces(codec) == [(3, 0, True)]
    assert not codec.launch([], random_frames(1)[:0])


def test_a_stopped_stream_leaves_nothing_to_the_next_in_its_slot(codec):
    (wanted,) = decode_all(codec, [random_frames(5)], [2])
    for slot in (1, 2):
        codec.start(slot, seed=0)
    codec.launch([1, 2], random_frames(2))
    codec.end(1)
    codec.stop(1)
    codec.start(1, seed=0)
    assert pieces(codec) == [(2, 1920, False)]
    codec._state[1] = torch.nan  # as after an overflow
    np.testing.assert_array_equal(decode_all(codec, [random_frames(5)], [1])[0], wanted)
