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
    at_s: float
    direction: str  # "in" or "out"
    peer: str
    message: str
    repeats: int = 0


class Ladder:
    """A long call keeps its first messages and its last."""

    def __init__(self, clock: Clock) -> None:
        self.steps: list[LadderEntry] = []
        self._clock, self._start_s = clock, clock.time()

    def note(self, direction: str, data: bytes, hop: Hop) -> None:
        step = LadderEntry(
            round(self._clock.time() - self._start_s, 3), direction, str(hop), _shown(data)
        )
        for old in self.steps[-8:]:
            if (old.message, old.direction, old.peer) == (step.message, direction, step.peer):
                old.repeats += 1
                return
        if len(self.steps) >= _MAX_STEPS:
            del self.steps[_MAX_STEPS // 2]
        self.steps.append(step)

    def joined(self, steps: list[LadderEntry], start_s: float) -> list[LadderEntry]:
        """These among the `steps` of another leg of the same call, which began at `start_s`."""
        late_s = self._start_s - start_s
        moved = [msgspec.structs.replace(s, at_s=round(s.at_s + late_s, 3)) for s in self.steps]
        return sorted(steps + moved, key=lambda step: step.at_s)


def _hide_password(uri: re.Match[str]) -> str:
    """The pattern takes what has no "@" too, so that no stretch is searched twice."""
    return f"{uri[1]}{_HIDDEN}@" if uri[2] else uri[0]


def _shown(data: bytes) -> str:
    """Of bodies, only SDP and status lines are kept. An INFO's may hold a PIN."""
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
