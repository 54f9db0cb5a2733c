"""Takes turns on behalf of a speech model that must be given each of the caller's whole."""

import itertools

from trunkline.agent.duplex.playback import Playback
from trunkline.agent.interfaces import DuplexStream, Line
from trunkline.agent.transcript import Turn
from trunkline.contracts import wire

_MOST_BYTES = 2 * wire.RECOGNIZER_RATE_HZ * wire.MAX_UTTERANCE_S
_MOST_TURNS = 8


class TurnFeed:
    """Asks the model at every pause.

    If the caller goes on before they have heard a word of the reply, it asks again with both parts.
    """

    def __init__(self, line: Line, playback: Playback, stream: DuplexStream) -> None:
        self._line, self._playback, self._stream = line, playback, stream
        self._replies, self._unanswered = itertools.count(1), b""
        self._asked_at = 0  # the number of turns when the model was last asked

    def speech_started(self) -> None:
        self._line.pause(True)

    def speech_ended(self, pcm: bytes, turns: list[Turn]) -> None:
        """`pcm` is empty for an echo, after which the reply goes on."""
        if pcm:
            answered = any(turn.role == "agent" and turn.text for turn in turns[self._asked_at :])
            self._asked_at = len(turns)
            self._unanswered = (pcm if answered else self._unanswered + pcm)[-_MOST_BYTES:]
            history = [(str(turn.role), turn.text) for turn in turns if turn.text][-_MOST_TURNS:]
            while history and history[-1][0] == "caller":  # they are in the audio
                history.pop()
            self._playback.cut(before=(reply := next(self._replies)))
            self._stream.ask(reply, self._unanswered, history)
        self._line.pause(False)
