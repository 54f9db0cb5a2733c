"""Answers with a recording, or with the ranges of it that are asked for (RFC 9110 section 14).

Starlette does that only for a file on the disk.
"""

import re
import secrets
from collections.abc import AsyncIterator

from fastapi import HTTPException, Response
from fastapi.responses import StreamingResponse

from trunkline.gateway.records.stores.recording_parts import RecordingPart

BAD_RANGE = "The Range header is not valid. Send one such as bytes=0-1023."
PAST_THE_END = "The range is past the end of the recording."
_RANGE = re.compile(r"([0-9]{1,30})-([0-9]{0,30})|-([0-9]{1,30})")
_WAV, _MOST_RANGES = "audio/wav", 100


def wav_response(file: RecordingPart, wanted: str | None, if_range: str | None) -> Response:
    headers = {"Accept-Ranges": "bytes", "ETag": f'"{file.size}"'}  # it changes only by growing
    ranges = _ranges(wanted, file.size) if wanted and if_range in (None, headers["ETag"]) else []
    if len(ranges) > 1:
        return _multipart(file, ranges, headers)
    start, end = ranges[0] if ranges else (0, file.size)
    headers["Content-Length"] = str(end - start)
    if ranges:
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{file.size}"
    return StreamingResponse(file.read(start, end), 206 if ranges else 200, headers, _WAV)


def _ranges(header: str, size: int) -> list[tuple[int, int]]:
    """Each start and end. There are none if the whole file would cost less."""
    unit, _, text = header.partition("=")
    found = [_RANGE.fullmatch(each.strip()) for each in text.split(",") if each.strip()]
    if unit.strip().lower() != "bytes" or not (found and all(found)):
        raise HTTPException(400, BAD_RANGE)
    ranges = []
    for first, last, suffix in (each.groups() for each in found if each):
        start = max(size - int(suffix), 0) if suffix else int(first)
        if start >= size:
            raise HTTPException(416, PAST_THE_END, {"Content-Range": f"bytes */{size}"})
        if last and int(last) < start:
            raise HTTPException(400, BAD_RANGE)
        ranges.append((start, min(int(last) + 1, size) if last else size))
    too_much = len(ranges) > _MOST_RANGES or sum(end - start for start, end in ranges) > size
    return [] if too_much else ranges


def _multipart(
    file: RecordingPart, ranges: list[tuple[int, int]], headers: dict[str, str]
) -> Response:
    async def body() -> AsyncIterator[bytes]:
        for start, end in ranges:
            place = f"Content-Range: bytes {start}-{end - 1}/{file.size}"
            yield f"--{boundary}\r\nContent-Type: {_WAV}\r\n{place}\r\n\r\n".encode()
            async for chunk in file.read(start, end):
                yield chunk
            yield b"\r\n"
        yield f"--{boundary}--".encode()

    boundary = secrets.token_hex(13)
    return StreamingResponse(body(), 206, headers, f"multipart/byteranges; boundary={boundary}")
