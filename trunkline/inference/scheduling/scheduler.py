"""Keeps the streams of speech in order of deadline and within their credit. It does no I/O."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Generic, TypeVar

from cachetools import LRUCache

from trunkline.common.sentences import TYPICAL_WEIGHT_PER_S, weight
from trunkline.contracts import wire
from trunkline.inference.scheduling.stream import Stream
from trunkline.inference.voices.interfaces import Chunk, Due, Voice

Peer = TypeVar("Peer", bound=Hashable)

_PAUSED_S = 3600.0


class Scheduler(Generic[Peer]):
    """Decides which sentences the voice works on, and keeps fixed phrases' audio for replay.

    With `most_streams` sentences under way, a new reply waits: a late start beats a stall.
    """

    def __init__(
        self, voice: Voice, most_streams: int = 4096, phrase_bytes: int = 0, seed: int | None = None
    ) -> None:
        self._voice, self._most_streams = voice, most_streams
        self._seed = seed  # for requests that have none
        self._phrases: LRUCache[Hashable, bytes] = LRUCache(phrase_bytes, getsizeof=len)
        self._streams: dict[tuple[Peer, int], Stream] = {}
        self._by_key: dict[int, tuple[Peer, Stream]] = {}
        self._keys = itertools.count()
        self._outbox: dict[Peer, list[wire.ToGateway]] = defaultdict(list)

    def __len__(self) -> int:
        return len(self._streams)

    def speak(self, peer: Peer, request: wire.Speak, now_s: float) -> None:
        stream = Stream(request, self._voice.rate_hz, now_s, self._seed)
        if request.fixed and self._phrases.maxsize:
            if pcm := self._phrases.get(_phrase_key(request)):
                stream.replay(pcm)
            else:
                stream.record()
        self.add(peer, stream)

    def add(self, peer: Peer, stream: Stream) -> None:
        self.cancel(peer, stream.request.stream)
        self._streams[peer, stream.request.stream] = stream
        self._send(peer, stream)

    def playout(self, peer: Peer, report: wire.Playout, now_s: float) -> None:
        if stream := self._streams.get((peer, report.stream)):
            due_s = _PAUSED_S if report.paused else report.due_s
            stream.origin_s = now_s + due_s - report.position / stream.request.rate_hz
            stream.on_the_line = report.position > 0 or report.due_s > 0
            stream.credit = max(stream.credit, report.credit)
            self._send(peer, stream)

    def cancel(self, peer: Peer, number: int) -> None:
        stream = self._streams.pop((peer, number), None)
        if stream and stream.key is not None:
            del self._by_key[stream.key]
            self._voice.stop(stream.key)

    def release(self, peer: Peer, lease: int) -> None:
        for (owner, number), stream in list(self._streams.items()):
            if owner == peer and stream.request.lease == lease:
                self.cancel(peer, number)

    def plan(self, now_s: float) -> list[Due]:
        """Starts the sentences that are next, and lists all that may go on, most urgent first."""
        ready = [(p, s) for (p, _), s in self._streams.items() if s.sentences and s.made < s.credit]
        new = sorted((pair for pair in ready if pair[1].key is None), key=lambda p: p[1].deadline_s)
        for peer, stream in new:
            goes_on = stream.made or stream.request.due_s > 0  # it follows speech that is playing
            if len(self._by_key) >= self._most_streams and not goes_on:
                continue
            if not self._voice.start(key := next(self._keys), stream.sentence()):
                break
            stream.key, self._by_key[key] = key, (peer, stream)
        return sorted(Due(s.deadline_s - now_s, s.key) for _, s in ready if s.key is not None)

    def least_slack_s(self, waiting: Sequence[Due]) -> float:
        """How soon a stream that is already playing runs dry."""
        return next((due.slack_s for due in waiting if self._by_key[due.key][1].playing), _PAUSED_S)

    def speech_s(self, key: int) -> float:
        """About how long that stream's text is. It may be called from any thread."""
        found = self._by_key.get(key)
        return weight(found[1].request.text) / TYPICAL_WEIGHT_PER_S if found else 0.0

    def deliver(self, chunks: Sequence[Chunk]) -> None:
        for chunk in chunks:
            peer, stream = self._by_key[chunk.key]
            if chunk.last:
                del self._by_key[chunk.key]
                stream.key = None
            if chunk.error:
                self._outbox[peer].append(wire.Failed(stream.request.stream, chunk.error))
                self.cancel(peer, stream.request.stream)
                continue
            stream.add(chunk)
            if chunk.last and 0 < len(pcm := stream.phrase) <= self._phrases.maxsize:
                self._phrases.setdefault(_phrase_key(stream.request), pcm)
            self._send(peer, stream)

    def take_outbox(self) -> dict[Peer, list[wire.ToGateway]]:
        outbox, self._outbox = self._outbox, defaultdict(list)
        return outbox

    def _send(self, peer: Peer, stream: Stream) -> None:
        if messages := stream.take():
            self._outbox[peer] += messages
        if stream.finished:
            del self._streams[peer, stream.request.stream]


def _phrase_key(request: wire.Speak) -> Hashable:
    return request.text, request.rate_hz, request.speaker, request.seed
