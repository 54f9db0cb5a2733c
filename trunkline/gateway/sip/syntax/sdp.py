"""Reads session descriptions (RFC 8866), as far as an audio call needs."""

import re
from dataclasses import dataclass, field

from trunkline.common.network import split_host

DIRECTIONS = {
    "sendrecv": (True, True),
    "sendonly": (True, False),
    "recvonly": (False, True),
    "inactive": (False, False),
}
DTMF, NOISE = "telephone-event", "CN"
Encoding = tuple[str, int]  # a name and a clock rate
_STATIC_TYPES = {0: ("PCMU", 8000), 8: ("PCMA", 8000), 9: ("G722", 8000), 13: (NOISE, 8000)}
_SPELLINGS = {name.upper(): name for name in ("opus", DTMF)}
_RTPMAP = re.compile(r"([0-9]{1,3})\s+([^\s/]+)/([0-9]{1,6})\b", re.A)
_RTCP = re.compile(r"([0-9]{1,5})(?:\s+IN\s+IP[46]\s+(\S+))?", re.A)
_MILLISECONDS = re.compile(r"([1-9][0-9]{0,3})(?:\.[0-9]*)?")
_MAX_SECTIONS, _MAX_LINES = 16, 1000


class SdpError(Exception):
    """The description is broken, or has nothing that we can speak."""


@dataclass
class MediaDescription:
    """One m= section."""

    kind: str = ""
    port: int = 0
    protocol: str = ""
    formats: list[str] = field(default_factory=list)
    host: str = ""
    direction: str = "sendrecv"
    names: dict[int, Encoding] = field(default_factory=lambda: dict(_STATIC_TYPES))
    crypto: list[str] = field(default_factory=list)
    rtcp_port: int | None = None
    rtcp_host: str = ""
    rtcp_mux: bool = False
    packet_ms: dict[str, int] = field(default_factory=dict)  # its ptime and maxptime

    def encodings(self) -> dict[int, Encoding]:
        """Its encodings by payload type, in order of preference."""
        numbers = [int(text) for text in self.formats if text.isdecimal() and len(text) <= 3]
        return {number: self.names[number] for number in numbers if number in self.names}


def parse(body: bytes) -> list[MediaDescription]:
    session = current = MediaDescription()
    sections: list[MediaDescription] = []
    if len(lines := re.split(r"[\r\n]+", body.decode(errors="replace"))) > _MAX_LINES:
        raise SdpError("Too many lines")
    for line in lines:
        kind, _, value = line.strip(" \t\0").partition("=")
        words = value.split()
        try:
            if kind == "m":
                port = int(words[1].partition("/")[0])
                if not 0 <= port < 65536 or len(sections) == _MAX_SECTIONS:
                    raise ValueError
                current = MediaDescription(
                    words[0], port, words[2], words[3:], session.host, session.direction
                )
                current.packet_ms = dict(session.packet_ms)
                sections.append(current)
            elif kind == "c":
                current.host = _host(words[2])
        except (IndexError, ValueError):
            raise SdpError(f"Bad {kind}= line") from None
        if kind == "a":
            name, _, text = value.partition(":")
            _note(current, name.strip().lower(), text.strip())
    return sections


def _host(text: str) -> str:
    """The host of an address, or empty for nonsense, which matters only if it is the audio's."""
    try:
        return split_host(text.partition("/")[0].partition("%")[0])[0]
    except ValueError:
        return ""


def _note(media: MediaDescription, name: str, text: str) -> None:
    if name in DIRECTIONS:
        media.direction = name
    elif name == "rtpmap" and (parts := _RTPMAP.match(text)) and int(parts[1]) < 128:
        codec = _SPELLINGS.get(parts[2].upper(), parts[2].upper())
        # Some name G.722's true rate, though its clock is 8000 all the same.
        media.names[int(parts[1])] = (codec, 8000 if codec == "G722" else int(parts[3]))
    elif name == "crypto":
        media.crypto.append(text)
    elif name == "rtcp" and (parts := _RTCP.match(text)) and int(parts[1]) < 65536:
        media.rtcp_port, media.rtcp_host = int(parts[1]), _host(parts[2] or "")
    elif name == "rtcp-mux":
        media.rtcp_mux = True
    elif name in ("ptime", "maxptime") and (parts := _MILLISECONDS.fullmatch(text)):
        media.packet_ms[name] = int(parts[1])
