"""Tells a whole recording from one that is empty or cut short."""

import wave
from pathlib import Path
from typing import NamedTuple

from trunkline.media.recorder import CUT_SHORT

_HEADER_BYTES = 44


class RecordingFile(NamedTuple):
    """A recording that has some audio."""

    path: Path
    whole: bool


def find_recording(path: Path) -> RecordingFile | None:
    """Looks for the recording that was to be written to `path`. It blocks."""
    for each in (path, path.with_suffix(CUT_SHORT)):
        try:
            audio_bytes = each.stat().st_size - _HEADER_BYTES
            with wave.open(str(each)) as file:
                frame_bytes = file.getnchannels() * file.getsampwidth()
                whole = each == path and audio_bytes >= file.getnframes() * frame_bytes
        except (OSError, EOFError, wave.Error):
            continue
        if audio_bytes >= frame_bytes:
            return RecordingFile(each, whole)
    return None
