"""Keeps the audio of fixed phrases. When full, it forgets the one that was said longest ago."""

from collections import OrderedDict
from typing import NamedTuple

from trunkline.contracts import wire


class CachedPhrase(NamedTuple):
    pcm: bytes
    marks: tuple[tuple[int, int], ...]  # position and characters


class PhraseCache:
    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._bytes = 0
        self._kept: OrderedDict[tuple[object, ...], CachedPhrase] = OrderedDict()

    def wants(self, request: wire.Speak) -> bool:
        return request.fixed and not request.trial and self._most_bytes > 0

    def get(self, request: wire.Speak) -> CachedPhrase | None:
        if not self.wants(request) or (key := _key(request)) not in self._kept:
            return None
        self._kept.move_to_end(key)
        return self._kept[key]

    def put(self, request: wire.Speak, phrase: CachedPhrase) -> None:
        if _key(request) in self._kept or not 0 < len(phrase.pcm) <= self._most_bytes:
            return
        self._kept[_key(request)] = phrase
        self._bytes += len(phrase.pcm)
        while self._bytes > self._most_bytes:
            self._bytes -= len(self._kept.popitem(last=False)[1].pcm)


def _key(request: wire.Speak) -> tuple[object, ...]:
    return request.text, request.rate_hz, request.speaker, request.seed
