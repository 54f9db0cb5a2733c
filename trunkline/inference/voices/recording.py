"""Reads the recording that a voice is cloned from."""

from pathlib import Path

from trunkline.common.errors import TrunklineError
from trunkline.media.audio import wav
from trunkline.media.audio.pcm import Samples
from trunkline.media.audio.resample import resample


def read_recording(path: Path | None, to_hz: int) -> Samples:
    where = f"voice.reference: {path}"
    if not (path and path.is_file()):
        raise TrunklineError(f"{where} is not a file. Name a recording of 3 to 10 s of speech.")
    try:
        samples, rate_hz = wav.read_as_recorded(path)
    except TrunklineError as error:
        raise TrunklineError(f"voice.reference cannot be read. {error}") from None
    return resample(samples, rate_hz, to_hz)
