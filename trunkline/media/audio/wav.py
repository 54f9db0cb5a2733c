"""Reads and writes audio files."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
import soxr

from trunkline.common.errors import TrunklineError
from trunkline.media.audio.pcm import Pcm, to_pcm

_LEAST_HZ, _MOST_HZ = 4000, 192_000


def read(path: Path, rate_hz: int, most_s: int = 3600) -> Pcm:
    """Returns the file's audio as mono at `rate_hz`."""
    try:
        with path.open("rb") as file:
            return decode(file, str(path), rate_hz, most_s)
    except OSError as error:
        raise TrunklineError(f"Cannot read {path}: {error.strerror}.") from None


def decode(file: BinaryIO, path: str, rate_hz: int, most_s: int = 3600) -> Pcm:
    import soundfile

    try:
        with soundfile.SoundFile(file) as sound:
            file_rate_hz = sound.samplerate
            if not _LEAST_HZ <= file_rate_hz <= _MOST_HZ or sound.channels > 8:
                raise TrunklineError(
                    f"{path} has {sound.channels} channels at {file_rate_hz} Hz. "
                    "Save it as mono or stereo at a common rate."
                )
            if sound.frames > most_s * file_rate_hz:
                raise TrunklineError(f"{path} is longer than {most_s} s.")
            # soundfile seeks after every read, and an MP3 drops out for a moment at each seek.
            sound.seekable = lambda: False
            resampler, parts = soxr.ResampleStream(file_rate_hz, rate_hz, 1), []
            # A second at a time, to bound memory.
            while len(block := sound.read(file_rate_hz, "float32", always_2d=True)):
                parts.append(to_pcm(resampler.resample_chunk(np.nan_to_num(block.mean(axis=1)))))
    except soundfile.LibsndfileError as error:
        cause = error.error_string
        raise TrunklineError(f"{path} is not a WAV or other audio file: {cause}") from None
    if not parts:
        raise TrunklineError(f"{path} holds no audio.")
    tail = resampler.resample_chunk(np.zeros(0, np.float32), last=True)
    return np.concatenate([*parts, to_pcm(tail)])


def write(path: Path, pcm: Pcm, rate_hz: int) -> None:
    import soundfile

    try:
        with path.open("wb") as file:
            soundfile.write(file, pcm, rate_hz, "PCM_16", format="WAV")
    except OSError as error:
        raise TrunklineError(f"Cannot write {path}: {error.strerror}.") from None
