"""A recording has a part from each gateway that had its call. This names them, and joins them."""

import asyncio
import contextlib
import os
import re
import struct
import weakref
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from trunkline.gateway.records.call_record import ID
from trunkline.gateway.records.recordings import find_recording

RECORDING = re.compile(rf"(?P<id>{ID.pattern})(\.(?P<number>[1-9][0-9]*))?(?P<cut>\.partial)?\.wav")
HEADER_BYTES = 44
_FORMAT, _CHUNK_BYTES = slice(8, 40), 2**18  # all of a header but its two lengths


class PartName(NamedTuple):
    """The name of a part's file. `number` counts the moves before it."""

    call_id: str
    number: int = 0
    whole: bool = True

    @classmethod
    def of(cls, file: str) -> "PartName":
        found = RECORDING.fullmatch(file)
        assert found
        return cls(found["id"], int(found["number"] or 0), not found["cut"])

    def __str__(self) -> str:
        number, cut = f".{self.number}" if self.number else "", "" if self.whole else ".partial"
        return f"{self.call_id}{number}{cut}.wav"


class RecordingPart(NamedTuple):
    """A WAV file, wherever it is. `read` gives its bytes from a start up to an end."""

    size: int
    whole: bool
    read: Callable[[int, int], AsyncIterator[bytes]]


def part_on_disk(path: Path) -> RecordingPart | None:
    """It blocks."""
    with contextlib.suppress(FileNotFoundError):
        if found := find_recording(path):
            file = _OpenFile(found.path)
            return RecordingPart(file.size, found.whole, file.read)
    return None


class _OpenFile:
    """It stays open while anything may read it, since the spool may delete it meanwhile."""

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        self.size = os.fstat(self._descriptor).st_size

    async def read(self, start: int, end: int) -> AsyncIterator[bytes]:
        for at in range(start, end, _CHUNK_BYTES):
            yield await asyncio.to_thread(self._read, at, min(_CHUNK_BYTES, end - at))

    def _read(self, at: int, count: int) -> bytes:
        return os.pread(self._descriptor, count, at)


async def joined(parts: Mapping[int, RecordingPart], resumed_s: Sequence[float]) -> RecordingPart:
    """One file of the parts that were found. Silence keeps each at its time in the call."""
    if not resumed_s:
        return parts[0]
    headers = {n: b"".join([c async for c in parts[n].read(0, HEADER_BYTES)]) for n in parts}
    first = headers[min(headers)]
    bytes_per_s, frame_bytes = struct.unpack_from("<IH", first, 28)
    placed: list[_Placed] = []
    for number, start_s in enumerate([0, *resumed_s]):
        if number in parts and headers[number][_FORMAT] == first[_FORMAT]:
            start = HEADER_BYTES + int(max(start_s, 0) * bytes_per_s) // frame_bytes * frame_bytes
            if placed and start > placed[-1].start:  # a frozen gateway goes on recording nothing
                placed[-1] = placed[-1]._replace(end=min(placed[-1].end, start))
            start = max(start, placed[-1].end if placed else 0)
            end = start + (parts[number].size - HEADER_BYTES) // frame_bytes * frame_bytes
            placed.append(_Placed(parts[number], start, end))
    whole = len(placed) > len(resumed_s) and all(each.part.whole for each in placed)
    lengths = struct.pack("<I", end - 8), struct.pack("<I", end - HEADER_BYTES)
    header = b"RIFF" + first[_FORMAT].join(lengths)
    return RecordingPart(end, whole, lambda start, end: _read_joined(header, placed, start, end))


class _Placed(NamedTuple):
    part: RecordingPart
    start: int
    end: int


async def _read_joined(
    header: bytes, placed: list[_Placed], start: int, end: int
) -> AsyncIterator[bytes]:
    yield header[start:end]
    at = max(start, HEADER_BYTES)
    for each in placed:
        while (silent := min(each.start, end) - at) > 0:
            yield bytes(count := min(silent, _CHUNK_BYTES))
            at += count
        if at < (stop := min(each.end, end)):
            shift = HEADER_BYTES - each.start
            async for chunk in each.part.read(at + shift, stop + shift):
                yield chunk
            at = stop
