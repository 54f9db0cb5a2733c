"""Speech that opens a call, and that nothing can interrupt."""

import asyncio

import msgspec

from trunkline.media import control
from trunkline.media.events import LineEvent, Played, Sound

CLIP = 2**30 - 1  # beyond any of a conversation's own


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

    def hold(self, event: LineEvent) -> list[LineEvent]:
        """Returns the events that were held, once it is over."""
        if not (isinstance(event, Played) and event.clip == CLIP):
            self._events += [event] * (not isinstance(event, Sound))
        elif event.ended:
            self.heard = event.samples >= self._samples
            self.over.set()
            return [msgspec.structs.replace(held, at_s=event.at_s) for held in self._events]
        return []
