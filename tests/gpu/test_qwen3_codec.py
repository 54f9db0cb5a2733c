"""Qwen3-TTS's codec at the real shape: kernels and graphs in fp16, against torch ops in fp32."""

import functools

import pytest
import torch

from tests.support.qwen3_codec import decode_all, random_frames
from tests.support.signals import snr_db
from trunkline.inference.voices.qwen3.codec import kernels, torch_ops, weights
from trunkline.inference.voices.qwen3.codec.codec import Qwen3Codec
from trunkline.inference.voices.qwen3.codec.decoder import Qwen3Decoder
from trunkline.inference.voices.qwen3.codec.layers import CodecRows
from trunkline.media.audio.resample import Resampler, design

CUDA = torch.device("cuda")
LEAST_DB = 40


@functools.cache
def decoders():
    made_up = weights.random()
    return (
        Qwen3Decoder(made_up, kernels, CUDA, torch.float16),
        Qwen3Decoder(made_up, torch_ops, CUDA, torch.float32),
    )


@pytest.fixture(scope="module", autouse=True)
def frees_the_decoders():
    yield
    decoders.cache_clear()


def decode(decoder, codes, slots):
    """Takes [frames, streams, 16] codes, and returns [streams, samples], without graphs."""
    size = (int(slots.max()) + 1, decoder.layers.state_size)
    state = torch.full(size, torch.nan, dtype=decoder.dtype, device=CUDA)
    frames = [
        decoder.step(frame, CodecRows(slots, torch.full_like(slots, step), state))
        for step, frame in enumerate(torch.from_numpy(codes).to(CUDA))
    ]
    return torch.cat(frames, 1).float().cpu().numpy()


def test_primed_streams_in_a_changing_batch_and_past_the_window():
    fast, plain = decoders()
    codes = random_frames(80 * 8).reshape(80, 8, 16)
    codes[:66] = codes[:66, :1]  # the reference, which all share
    wanted = decode(plain, codes, torch.arange(8, dtype=torch.int32, device=CUDA))
    codec = Qwen3Codec(fast, 5)
    sentences = [codes[66 : 80 - stream, stream] for stream in range(8)]
    got = decode_all(codec, sentences, range(1, 6), codec.prime(codes[:66, 0]))
    scores = [snr_db(a, b[66 * 1920 :][: len(a)]) for a, b in zip(got, wanted, strict=True)]
    (fresh,) = decode_all(codec, [codes[:4, 0]], [5])
    scores.append(snr_db(fresh, wanted[0, : 4 * 1920]))
    print(f"audio, worst of 9 streams: {min(scores):.1f} dB")
    assert all(score > LEAST_DB for score in scores)


@pytest.mark.parametrize("streams", [1, 400])
def test_narrowband_matches_the_hosts_resampler(streams):
    fast, slots = decoders()[0], torch.arange(streams, dtype=torch.int32, device=CUDA)
    state = torch.full((streams, fast.layers.state_size), torch.nan, device=CUDA).half()
    audio = (torch.rand(3, streams, 1920, device=CUDA) - 0.5).half()
    rows = [CodecRows(slots, torch.full_like(slots, step), state) for step in range(3)]
    got = torch.cat(list(map(fast.narrow, audio, rows)), 1)[-1].float().cpu().numpy()
    wanted = Resampler(24000, 8000).process(audio[:, -1].flatten().float().cpu().numpy())
    assert snr_db(got[design(24000, 8000).delay :], wanted) > 60


def test_a_pass_of_1024_whose_state_lies_past_32_bit_offsets():
    fast, plain = decoders()
    if torch.cuda.mem_get_info()[0] < 9e9:
        pytest.skip("needs 9 GB free on the GPU")
    codes, picked = random_frames(3 * 1024).reshape(3, 1024, 16), [0, 1, 517, 1023]
    slots = torch.arange(1600, 1600 - 1024, -1, dtype=torch.int32, device=CUDA)
    assert 1599 * fast.layers.state_size > 2**31
    got = decode(fast, codes, slots)[picked]
    wanted = decode(plain, codes[:, picked], torch.arange(4, dtype=torch.int32, device=CUDA))
    scores = list(map(snr_db, got, wanted))
    print(f"audio, worst of 4 streams in 1,024: {min(scores):.1f} dB")
    assert all(score > LEAST_DB for score in scores)
