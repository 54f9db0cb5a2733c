"""Cuts a TCP or TLS stream into messages (RFC 3261 18.3) and keep-alives (RFC 5626 3.5.1)."""

import re
from collections.abc import Iterator

from trunkline.gateway.sip.syntax.messages import MAX_BYTES

PING, PONG = b"\r\n\r\n", b"\r\n"
_GAP = re.compile(rb"[\r\n\0 ]*")
_HEAD_END = re.compile(rb"\n\r?\n")
_LENGTH = re.compile(rb"\n(?:content-length|l)[ \t]*:(?:[ \t]|\r?\n[ \t])*+([^\r\n]*)", re.I)


class FramingError(ValueError):
    """A stream cannot be cut into messages. `head` is the start of the one at fault."""

    def __init__(self, code: int, head: bytes) -> None:
        self.code, self.head = code, head


class Framer:
    """The buffer of one stream."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._gap = b""
        self._searched = self._size = 0

    @property
    def partial(self) -> bool:
        return bool(self._buffer)

    def feed(self, data: bytes) -> Iterator[bytes]:
        """Yields each whole message, and `PING` for a keep-alive."""
        buffer = self._buffer
        buffer += data
        while buffer:
            if (gap := _GAP.match(buffer)) and (end := gap.end()):
                self._gap += buffer[:end]
                del buffer[:end]
                pinged = PING in self._gap
                self._gap = b"" if pinged else self._gap[-3:]
                if pinged:
                    yield PING
                continue
            self._gap, self._size = b"", self._size or self._measure()
            if not 0 < self._size <= len(buffer):
                return
            message = bytes(buffer[: self._size])
            del buffer[: self._size]
            self._searched = self._size = 0
            yield message

    def _measure(self) -> int:
        """The size of the first message, or 0 while its headers are still coming."""
        buffer = self._buffer
        if not (end := _HEAD_END.search(buffer, self._searched)):
            self._searched = max(len(buffer) - 2, 0)
            if len(buffer) > MAX_BYTES:
                raise FramingError(513, bytes(buffer[:MAX_BYTES]))
            return 0
        head = bytes(buffer[: end.end()])
        lengths = {text.strip() for text in _LENGTH.findall(head)} or {b"0"}
        if len(lengths) > 1 or not re.fullmatch(rb"[0-9]{1,12}", length := lengths.pop()):
            raise FramingError(400, head)
        if len(head) + int(length) > MAX_BYTES:
            raise FramingError(513, head)
        return len(head) + int(length)
