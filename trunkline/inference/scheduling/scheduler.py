"""Keeps the streams of speech in order of deadline and within their credit. It does no I/O."""

import itertools
import logging
from collections import defaultdict
from collections.abc import Hashable, Sequence
from operator import attrgetter
from typing import Generic, TypeVar

from cachetools import LRUCache

from trunkline.common.prose.sentences import TYPICAL_WEIGHT_PER_S, weight
from trunkline.contracts import wire
from trunkline.inference.scheduling.live_capacity import LiveCapacity
from trunkline.inference.scheduling.stream import Stream
from trunkline.inference.voices.bad_audio import DESCRIPTIONS, Fault, measure
from trunkline.inference.voices.interfaces import Chunk, Due, Voice
from trunkline.media.audio.resample import Resampler

log = logging.getLogger(__name__)

Peer = TypeVar("Peer", bound=Hashable)

_PAUSED_S = 3600.0
_AMPLE_S = 0.5  # of notice. With less, a sentence that follows another is late by no fault here.
_MOST_FAILURES_KEPT = 256


class Scheduler(Generic[Peer]):
    """Decides which sentences the voice works on, and keeps fixed phrases' audio for replay.

    With `room.streams` sentences under way, a new reply waits: a late start beats a stall.
    """

    def __init__(
        self,
        voice: Voice,
        room: LiveCapacity | None = None,
        phrase_bytes: int = 0,
        seed: int | None = None,
    ) -> None:
        self.bad_audio: dict[str, int] = dict.fromkeys(DESCRIPTIONS, 0)
        self._voice, self._room = voice, room or LiveCapacity(4096, 4096)
        self._seed = seed  # for requests that have none
        self._phrases: LRUCache[Hashable, bytes] = LRUCache(phrase_bytes, getsizeof=len)
        self._streams: dict[tuple[Peer, int], Stream] = {}
        self._by_key: dict[int, tuple[Peer, Stream]] = {}
        self._keys = itertools.count()
        self._abandoned: set[int] = set()  # a voice cannot be stopped in the middle of its pass
        self._reseeds: LRUCache[Hashable, int] = LRUCache(_MOST_FAILURES_KEPT)
        self._now_s = 0.0  # as last told
        self._outbox: dict[Peer, list[wire.ToGateway]] = defaultdict(list)

    def __len__(self) -> int:
        return len(self._streams)

    def speak(self, peer: Peer, request: wire.Speak, now_s: float) -> None:
        stream = Stream(request, self._voice, now_s, self._seed)
        stream.reseeds = self._reseeds.get(_phrase_key(request), 0)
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
            self._now_s = max(self._now_s, now_s)
            due_s = _PAUSED_S if report.paused else report.due_s
            stream.origin_s = now_s + due_s - report.position / stream.request.rate_hz
            stream.on_the_line = report.position > 0 or report.due_s > 0
            stream.credit, stream.reserve_s = max(stream.credit, report.credit), report.reserve_s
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
        self._now_s = now_s
        while self._abandoned:
            self._voice.stop(self._abandoned.pop())
        idle = [(place[0], s) for place, s in self._streams.items() if s.key is None]
        new = [(peer, s) for peer, s in idle if s.sentences and s.made < s.credit]
        for peer, stream in sorted(new, key=lambda pair: pair[1].deadline_s):
            goes_on = stream.made or stream.request.due_s > 0  # it follows speech that is playing
            if len(self._by_key) >= self._room.streams and not goes_on:
                self._room.note_wait(now_s - stream.deadline_s)
                continue
            if not self._voice.start(key := next(self._keys), stream.sentence()):
                self._room.note_wait(now_s - stream.deadline_s)
                break
            stream.key, self._by_key[key] = key, (peer, stream)
        going = self._by_key.items()
        waiting = [Due(s.slack_s(now_s), key) for key, (_, s) in going if s.made < s.credit]
        return sorted(waiting, key=attrgetter("slack_s"))

    def speech_s(self, key: int) -> float:
        """About how long that stream's text is. It may be called from any thread."""
        found = self._by_key.get(key)
        return weight(found[1].request.text) / TYPICAL_WEIGHT_PER_S if found else 0.0

    def deliver(self, chunks: Sequence[Chunk]) -> None:
        good: list[tuple[Chunk, Peer, Stream]] = []
        for chunk, blocks in zip(chunks, measure(chunks), strict=True):
            if chunk.key in self._abandoned:
                if chunk.last:
                    self._abandoned.remove(chunk.key)
                continue
            peer, stream = self._by_key[chunk.key]
            fault = None if chunk.error else stream.fault(chunk, blocks)
            if chunk.last or fault:
                del self._by_key[chunk.key]
                stream.key = None
                if not chunk.last:
                    self._abandoned.add(chunk.key)
            if not (chunk.error or fault):
                good.append((chunk, peer, stream))
                continue
            self._add(good)  # they may have this sentence's earlier chunks
            good = []
            if fault:
                self._reject(peer, stream, fault)
            elif chunk.error:
                self._fail(peer, stream, chunk.error)
        self._add(good)

    def take_outbox(self) -> dict[Peer, list[wire.ToGateway]]:
        outbox, self._outbox = self._outbox, defaultdict(list)
        return outbox

    def _add(self, good: Sequence[tuple[Chunk, Peer, Stream]]) -> None:
        """Trims and resamples chunks that have passed their check, and sends what is due."""
        pieces = Resampler.to_pcm_together([stream.accept(chunk) for chunk, _, stream in good])
        for (chunk, _, stream), pcm in zip(good, pieces, strict=True):
            if stream.playing or (stream.on_the_line and stream.request.due_s > _AMPLE_S):
                self._room.note_slack(stream.deadline_s - self._now_s)
            stream.add(pcm, chunk.last)
            if chunk.last and 0 < len(phrase := stream.phrase) <= self._phrases.maxsize:
                self._phrases.setdefault(_phrase_key(stream.request), phrase)
        for stream, peer in {stream: peer for _, peer, stream in good}.items():
            self._send(peer, stream)

    def _reject(self, peer: Peer, stream: Stream, fault: Fault) -> None:
        self.bad_audio[fault] += 1
        if stream.try_again():
            log.info("A sentence is made again with another seed: %s", DESCRIPTIONS[fault])
        else:  # the gateway will ask once more, and a set seed must not give the same again
            self._reseeds[_phrase_key(stream.request)] = stream.reseeds + 1
            self._fail(peer, stream, DESCRIPTIONS[fault])
            self._voice.suspect()

    def _fail(self, peer: Peer, stream: Stream, reason: str) -> None:
        self._outbox[peer].append(wire.Failed(stream.request.stream, reason))
        self.cancel(peer, stream.request.stream)

    def _send(self, peer: Peer, stream: Stream) -> None:
        if messages := stream.take(self._now_s):
            self._outbox[peer] += messages
        if stream.finished:
            del self._streams[peer, stream.request.stream]


def _phrase_key(request: wire.Speak) -> Hashable:
    return request.text, request.rate_hz, request.speaker, request.language, request.seed
