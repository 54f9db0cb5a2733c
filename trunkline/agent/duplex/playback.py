"""Takes a duplex model's speech to the line, and writes into the transcript what was played."""

import time
from dataclasses import dataclass

from trunkline.agent.interfaces import Line
from trunkline.agent.transcript import Turn
from trunkline.common.prose.sentences import TYPICAL_WEIGHT_PER_S, weight
from trunkline.common.text import printable
from trunkline.media import events
from trunkline.media.audio.pcm import from_bytes, quiet_start

_MARGIN_S = 0.06  # put before a clocked model's first chunk, since each later one is just in time
_SPARE_S, _MOST_SPARE_S = 0.25, 0.5  # queued beyond one chunk: then pauses go, and then anything
_LONGEST_CHUNK_S = 0.5
_NEW_TURN_S = 1.5
_LONGEST_REPLY_S = 300


@dataclass
class _Reply:
    turn: Turn
    text: str = ""
    made: int = 0
    whole: bool = False
    cut: bool = False


class Playback:
    """Plays a duplex model's speech.

    A `clocked` model sends one endless stream in real time. Others send whole replies, faster.
    """

    def __init__(self, line: Line, agent: str, turns: list[Turn]) -> None:
        self.clocked = self.away = False
        self.audible_until_s = 0.0  # by time.monotonic()
        self.asked_s: float | None = None  # when the caller last stopped speaking
        self._line, self._agent, self._turns = line, agent, turns
        self._origin_s, self._flowing = time.monotonic(), False
        self._replies: dict[int, _Reply] = {}
        self._ended = -1  # the newest reply that is over
        self._clip, self._made, self._chunk, self._queued = 0, 0, 0, 0  # of the endless stream
        self._ends_s = 0.0
        self._timed: tuple[Turn, float] | None = None  # a reply's first turn, and when it was due
        self._aside: Turn | None = None  # which announced a tool, and is no answer

    @property
    def now_s(self) -> float:
        return time.monotonic() - self._origin_s

    def note(self, event: events.LineEvent) -> None:
        if isinstance(event, events.Sound):
            self._origin_s = time.monotonic() - event.at_s
        elif isinstance(event, events.Flowing):
            self._flowing = event.flowing

    def turn(self) -> Turn:
        """Returns the agent's turn that is under way, and starts one if none is."""
        last = self._turns[-1] if self._turns else None
        if not last or last.role != "agent" or last.interrupted:
            self._turns.append(last := Turn("agent", agent=self._agent))
        return last

    def add(self, number: int, pcm: bytes, last: bool) -> None:
        if self.clocked:
            if self._flowing and not self.away:
                self._stream(pcm)
        elif (reply := self._reply(number)) and not (reply.cut or reply.whole):
            pcm = pcm[: 2 * max(_LONGEST_REPLY_S * self._line.rate_hz - reply.made, 0)]
            reply.made, reply.whole = reply.made + len(pcm) // 2, last
            self._play(number, pcm, last)

    def words(self, number: int, text: str) -> None:
        if not self.clocked:
            if reply := self._reply(number):
                reply.text += printable(text)
        elif not self.away:
            now_s, last = self.now_s, self.turn()
            if last.end_s is not None and now_s - last.end_s > _NEW_TURN_S:
                self._turns.append(last := Turn("agent", agent=self._agent))
            self._begin(last, now_s)
            last.text, last.end_s = (last.text + printable(text)).lstrip(), round(now_s, 3)

    def cut(self, before: int = 0) -> None:
        """The caller has begun to speak. Replies `before` that one are not wanted, if they come."""
        self._ended = max(self._ended, before - 1)
        for number, reply in self._replies.items():
            if not (reply.cut or reply.made):
                self._line.play(number, b"", last=True)  # so that its end is reported too
            reply.cut = True
        self._line.flush()
        self.audible_until_s = self._ends_s = min(self.audible_until_s, time.monotonic())

    def await_tool(self) -> None:
        """What the model has said so far was no answer: that follows the tool's result."""
        self._aside = self.turn()
        if self._timed and self.asked_s is None:
            self._timed[0].answer_delay_s = None

    def leave(self) -> None:
        """The caller is being transferred, and hears no more of the model."""
        self.cut()
        self.away, self._clip, self._made, self._queued = True, self._clip + 1, 0, 0

    def played(self, event: events.Played) -> int | None:
        """Returns how many samples were heard, of a reply that has been cut short."""
        if self.clocked and event.clip == self._clip:
            self._queued = self._made - event.samples
        if self.clocked or not (reply := self._replies.get(event.clip)):
            return None
        rate_hz, words = self._line.rate_hz, reply.text.split()
        usual = weight(reply.text) * rate_hz // TYPICAL_WEIGHT_PER_S
        length = max(reply.made if reply.whole else max(reply.made, usual), 1)
        if event.samples:
            self._begin(reply.turn, event.at_s - event.samples / rate_hz)
            reply.turn.text = " ".join(words[: len(words) * event.samples // length])
            reply.turn.end_s = round(event.at_s, 3)
        if not event.ended:
            return None
        del self._replies[event.clip]
        self._ended = max(self._ended, event.clip)
        reply.turn.interrupted = not reply.whole or event.samples < reply.made
        return event.samples if reply.turn.interrupted else None

    def _reply(self, number: int) -> _Reply | None:
        if number not in self._replies and number > self._ended and not self.away:
            self._turns.append(turn := Turn("agent", agent=self._agent))
            self._replies[number] = _Reply(turn)
        return self._replies.get(number)

    def _begin(self, turn: Turn, start_s: float) -> None:
        if turn.start_s is None:
            turn.start_s = round(start_s, 3)
            if self.asked_s is not None and start_s >= self.asked_s:
                turn.delay_s = round(start_s - self.asked_s, 3)
                self._timed = turn, self.asked_s
            self.asked_s = None
            if self._timed and self._timed[0].answer_delay_s is None and turn is not self._aside:
                self._timed[0].answer_delay_s = round(start_s - self._timed[1], 3)

    def _stream(self, pcm: bytes) -> None:
        """After a pause of the model's, what it catches up with must not stay as delay."""
        size, rate_hz = len(pcm) // 2, self._line.rate_hz
        self._chunk = max(self._chunk, min(size, round(_LONGEST_CHUNK_S * rate_hz)))
        spare_s = (self._queued - self._chunk) / rate_hz
        if spare_s > (_SPARE_S if quiet_start(from_bytes(pcm)) == size else _MOST_SPARE_S):
            self._queued -= size
            return
        pcm = pcm if self._made else bytes(2 * round(_MARGIN_S * rate_hz)) + pcm
        self._made += len(pcm) // 2
        self._play(self._clip, pcm, last=False)

    def _play(self, clip: int, pcm: bytes, last: bool) -> None:
        self._line.play(clip, pcm, last)
        self._ends_s = max(self._ends_s, time.monotonic()) + len(pcm) / 2 / self._line.rate_hz
        if quiet_start(from_bytes(pcm)) < len(pcm) // 2:
            self.audible_until_s = self._ends_s
