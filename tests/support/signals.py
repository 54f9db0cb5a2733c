"""Test tones, and ways to measure audio."""

import tempfile

import numpy as np


def tone(hertz, seconds, rate_hz=8000, level=0.5):
    time = np.arange(round(seconds * rate_hz)) / rate_hz
    return (level * np.sin(2 * np.pi * hertz * time)).astype(np.float32)


def snr_db(got, wanted):
    got, wanted = np.asarray(got, np.float64), np.asarray(wanted, np.float64)
    assert got.shape == wanted.shape
    return 10 * np.log10(wanted.var() / max(np.mean((got - wanted) ** 2), 1e-30))


def level_db(samples):
    return 10 * np.log10(max(np.mean(np.square(samples, dtype=np.float64)), 1e-30))


def encoded(samples, container, codec, layout="mono", **options):
    """Audio at 8 kHz as a file's bytes, at 48 kHz. `options` are for FFmpeg's muxer."""
    import av

    with tempfile.NamedTemporaryFile() as file:
        with av.open(file.name, "w", container, container_options=options) as output:
            stream = output.add_stream(codec, 48_000, layout=layout)
            frame = av.AudioFrame.from_ndarray(np.float32(samples)[None], "flt", "mono")
            frame.sample_rate, frame.pts = 8000, 0
            output.mux(stream.encode(frame) + stream.encode(None))
        return file.read()
