"""Whisper's input: a log-mel spectrogram, a frame every 10 ms."""

import functools

import numpy as np

from trunkline.contracts.wire import RECOGNIZER_RATE_HZ
from trunkline.media.audio.pcm import Samples

HOP, WINDOW = 160, 400
HANN = np.hanning(WINDOW + 1)[:-1].astype(np.float32)


@functools.cache
def filter_bank(bands: int) -> Samples:
    """Mel filters, [bands, bins]: triangles of equal area on Slaney's scale (linear to 1 kHz)."""
    octave_step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RECOGNIZER_RATE_HZ / 2000) / octave_step, bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * octave_step))[:, None]
    hertz = np.fft.rfftfreq(WINDOW, 1 / RECOGNIZER_RATE_HZ)
    low, centre, high = edges[:-2], edges[1:-1], edges[2:]
    triangles = np.minimum((hertz - low) / (centre - low), (high - hertz) / (high - centre))
    bank: Samples = (triangles.clip(min=0) * 2 / (high - low)).astype(np.float32)
    return bank


def log_mel(samples: Samples, bands: int, frames: int) -> Samples:
    """The spectrogram, [bands, frames], of the samples and then silence, which costs nothing."""
    size = min(len(samples) + 2 * WINDOW, frames * HOP)
    extended = np.pad(samples[:size], (0, max(size - len(samples), 0)))
    padded = np.pad(extended, WINDOW // 2, "reflect")
    windows = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[::HOP][:frames]
    spectrum = np.fft.rfft(windows * HANN)
    heard = np.log10((filter_bank(bands) @ (spectrum.real**2 + spectrum.imag**2).T).clip(min=1e-10))
    floor = max(float(heard.max()) - 8, -10)
    out = np.full((bands, frames), floor, np.float32)
    out[:, : heard.shape[1]] = heard.clip(min=floor)
    return (out + 4) / np.float32(4)
