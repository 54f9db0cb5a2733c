"""Speech that opens a call, and that nothing can interrupt."""

import asyncio

from trunkline.media import control
from trunkline.media.events import (
    DtmfReceived,
    Flowing,
    LineEvent,
    Played,
    SpeechEnded,
    SpeechStarted,
)

CLIP = 2**30 - 1  # beyond any of a conversation's own
BRIEF_S = 1.5  # such as "Hello?", which must not cost the caller the greeting


class Announcement:
    """Holds back a line's events and playout commands until its clip has been played.

    To the conversation, the call is answered then, and what the caller said meanwhile follows.
    """

    def __init__(self, samples: int) -> None:
        self.over = asyncio.Event()
        self.heard = False
        """Whether all of it was played."""
        self.commands: list[control.Command] = []
        self._samples = samples
        self._events: list[LineEvent] = []
        self._speech: SpeechStarted | None = None
        self._flowing = False

    def hold(self, event: LineEvent) -> list[LineEvent]:
        """Returns the events that were held, once it is over."""
        match event:
            case Played(ended=True) if event.clip == CLIP:
                self.heard = event.samples >= self._samples
                self.over.set()
                return [*self._events, Flowing(event.at_s, self._flowing)]
            case Flowing():
                self._flowing = event.flowing
            case SpeechEnded() if (start := self._speech) and event.end_s - start.start_s < BRIEF_S:
                self._events.remove(start)
                self._speech = None
            case SpeechStarted():
                self._events.append(event)
                self._speech = event
            case SpeechEnded() | DtmfReceived():
                self._events.append(event)
        return []
