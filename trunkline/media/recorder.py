"""Streams a call to a stereo WAV file: the far end on the left, and what we sent on the right."""

import contextlib
import functools
import logging
import queue
import struct
import threading
import wave
from collections.abc import Callable
from pathlib import Path

import numpy as np

from trunkline.common.private_files import create_private
from trunkline.media.audio.pcm import Pcm
from trunkline.media.audio.resample import FrameResampler

log = logging.getLogger(__name__)

CUT_SHORT = ".partial.wav"
"""The suffix of a recording that lacks its end."""
_TICKS_AT_ONCE = 25
_MAX_WAITING = 20_000  # pieces of half a second
_LAST_WRITES_S = 4
_HEADER_BYTES = 44


class RecordingWriter:
    """The thread that writes all of a process's recordings, since a tick cannot wait for a disk."""

    def __init__(self) -> None:
        self._pieces: queue.Queue[Callable[[], None] | None] = queue.Queue()
        self._thread = threading.Thread(target=self._write, name="recordings", daemon=True)
        self._thread.start()

    def put(self, recorder: "Recorder", data: bytes | None) -> None:
        if data and self._pieces.qsize() >= _MAX_WAITING:
            recorder.fail("the disk is too slow")
        else:
            self.run(functools.partial(recorder.write, data))

    def run(self, job: Callable[[], None]) -> None:
        self._pieces.put(job)

    def close(self) -> None:
        self._pieces.put(None)
        self._thread.join(_LAST_WRITES_S)

    def _write(self) -> None:
        while job := self._pieces.get():
            job()


class Recorder:
    """Records one call. The header is kept up to date, so the file plays even after a crash."""

    def __init__(self, writer: RecordingWriter, path: Path, rate_hz: int) -> None:
        self.muted = self.stopped = False
        self.finished = threading.Event()
        self._writer, self._path, self._rate_hz = writer, path, rate_hz
        self._left, self._right = FrameResampler(), FrameResampler()
        self._frames: list[Pcm] = []
        self._samples, self._silent_until = 0, [0, 0]  # on each side
        self._files = contextlib.ExitStack()
        self._wave: wave.Wave_write | None = None
        self._failed = False

    def add(self, heard: Pcm, sent: Pcm) -> None:
        if self.stopped:
            return
        left = self._left.process(np.zeros_like(heard) if self.muted else heard, self._rate_hz)
        self._frames.append(frame := np.stack([left, self._right.process(sent, self._rate_hz)], 1))
        for side, until in enumerate(self._silent_until):
            if self._samples < until:
                frame[:, side] = 0
        self._samples += len(frame)
        if len(self._frames) >= _TICKS_AT_ONCE:
            self._flush()

    def silence(self, from_s: float, until_s: float, both_sides: bool) -> None:
        """Erases a stretch, which may have been written already, or may end in the future."""
        start, end = (max(round(time_s * self._rate_hz), 0) for time_s in (from_s, until_s))
        sides = 1 + both_sides
        self._silent_until[:sides] = [max(until, end) for until in self._silent_until[:sides]]
        self._flush()
        self._writer.run(functools.partial(self._erase, start, end, sides))

    def close(self) -> None:
        self._flush()
        self._writer.put(self, None)

    def fail(self, cause: object) -> None:
        if not self._failed:
            words = "The recording %s is cut short: %s. The call goes on."
            log.warning(words, self._path, cause, extra={"call_id": self._path.stem})
        self._failed = True

    def write(self, data: bytes | None) -> None:
        """Writes audio, or for None closes the file. It runs in the writer's thread."""
        try:
            if data is None:
                self._files.close()
            elif not self._failed:
                (self._wave or self._open()).writeframes(data)
                self._file.flush()
        except (OSError, struct.error) as error:
            self.fail(error)
        if data is None:
            if self._failed:
                with contextlib.suppress(OSError):
                    self._path.rename(self._path.with_suffix(CUT_SHORT))
            self.finished.set()

    def _erase(self, start: int, end: int, sides: int) -> None:
        try:
            with self._path.open("r+b") as file:
                file.seek(at := _HEADER_BYTES + 4 * start)
                data = bytearray(file.read(4 * (end - start)))
                np.frombuffer(data, np.int16, len(data) // 4 * 2).reshape(-1, 2)[:, :sides] = 0
                file.seek(at)
                file.write(data)
        except OSError as error:  # a recording that keeps a card's number must not be kept
            self.fail(error)
            with contextlib.suppress(OSError):
                self._path.unlink()

    def _open(self) -> wave.Wave_write:
        self._file = file = self._files.enter_context(create_private(self._path))
        self._wave = self._files.enter_context(wave.open(file, "wb"))  # noqa: SIM115
        self._wave.setparams((2, 2, self._rate_hz, 0, "NONE", ""))
        return self._wave

    def _flush(self) -> None:
        if self._frames:
            self._writer.put(self, np.concatenate(self._frames).tobytes())
            self._frames.clear()
