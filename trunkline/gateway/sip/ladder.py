"""A call's SIP messages as its record keeps them: in order, and without their secrets."""

import re

import msgspec

from trunkline.gateway.sip.interfaces import Clock, Hop

_MAX_STEPS, _MAX_CHARS = 100, 4000
_HIDDEN = "[hidden]"
_SECRET_HEADER = re.compile(
    r"^((?=[^:\n]{0,80}?(?:auth(?!enticate)|token|secret|passw|credential|key))[^:\n]++:).*",
    re.I | re.M,
)
_URI_PASSWORD = re.compile(r"(sips?:[^\s:@<>;\[]++:)[^\s@<>;]++(@?)", re.I)
_SECRET_SDP = re.compile(r"(inline:|^k=|^a=key-mgmt:|^a=ice-pwd:)[^|\n]+", re.I | re.M)
_SHOWN_BODY = re.compile(r"^(?:content-type|c) *: *(?:application/sdp|multipart/)", re.I | re.M)
_SDP_LINE = re.compile(r"^[vosbctmak]=.*", re.M)


class LadderEntry(msgspec.Struct):
    """One SIP message in a call's record."""

    at_s: float
    direction: str  # "in" or "out"
    peer: str
    message: str
    repeats: int = 0


class Ladder:
    """One session's SIP messages. A long call keeps its first and its last."""

    def __init__(self, clock: Clock) -> None:
        self.steps: list[LadderEntry] = []
        self._clock, self._start_s = clock, clock.time()

    def note(self, direction: str, data: bytes, hop: Hop) -> None:
        at_s = round(self._clock.time() - self._start_s, 3)
        step = LadderEntry(at_s, direction, str(hop), _shown(data))
        for old in self.steps[-8:]:
            if (old.message, old.direction, old.peer) == (step.message, direction, step.peer):
                old.repeats += 1
                return
        if len(self.steps) >= _MAX_STEPS:
            del self.steps[_MAX_STEPS // 2]
        self.steps.append(step)

    def go_on_from(self, steps: list[LadderEntry], age_s: float) -> None:
        """Puts another gateway's `steps` first, of a call that began `age_s` ago."""
        start_s = self._clock.time() - age_s
        self.steps, self._start_s = self.joined(steps, start_s), start_s

    def joined(self, steps: list[LadderEntry], start_s: float) -> list[LadderEntry]:
        """Merges these into the `steps` of the call's other leg, which began at `start_s`."""
        late_s = self._start_s - start_s
        moved = [msgspec.structs.replace(s, at_s=round(s.at_s + late_s, 3)) for s in self.steps]
        return sorted(steps + moved, key=lambda step: step.at_s)


def _hide_password(uri: re.Match[str]) -> str:
    """Hides a URI's password. The pattern matches without "@" too, so nothing is scanned twice."""
    return f"{uri[1]}{_HIDDEN}@" if uri[2] else uri[0]


def _shown(data: bytes) -> str:
    """The message without secrets. Of bodies it keeps SDP and status lines: INFO may hold a PIN."""
    text = data.decode(errors="replace").replace("\r\n", "\n").lstrip("\n")
    head, _, body = text.partition("\n\n")
    first, _, headers = re.sub(r"\n[ \t]+", " ", head).partition("\n")
    headers = _SECRET_HEADER.sub(rf"\1 {_HIDDEN}", headers)
    head = _URI_PASSWORD.sub(_hide_password, f"{first}\n{headers}"[: _MAX_CHARS * 2])
    if body.startswith("v=0") or _SHOWN_BODY.search(headers):
        body = _SECRET_SDP.sub(rf"\1{_HIDDEN}", "\n".join(_SDP_LINE.findall(body)))
    else:
        body = body.partition("\n")[0] if body.startswith("SIP/2.0 ") else ""
    return f"{head}\n\n{body}".strip()[:_MAX_CHARS]
