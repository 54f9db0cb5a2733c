"""What any line tells a conversation.

Times count the line's own samples since it connected. `at_s` is when the line noticed.
"""

import msgspec

KEYS = "0123456789*#ABCD"


class Event(msgspec.Struct, frozen=True, tag=True, array_like=True):
    at_s: float


class SpeechStarted(Event, frozen=True):
    start_s: float


class SpeechEnded(Event, frozen=True):
    """`pcm` is at 16 kHz, with a little of the quiet on either side.

    It is empty for what was not the caller after all: an echo, or talk in the room.
    """

    end_s: float
    pcm: bytes
    level_db: float = 0.0  # of its loudest moment, below full scale


class Flowing(Event, frozen=True):
    """The line has been answered or resumed, or else put on hold."""

    flowing: bool


class KeyPressed(Event, frozen=True):
    key: str


class Played(Event, frozen=True):
    """By `at_s`, `samples` of the clip have gone out. After `ended`, no more will."""

    clip: int
    samples: int
    ended: bool


class Sound(Event, frozen=True):
    """One tick of the far end at 16 kHz, while the line is tapped."""

    pcm: bytes


LineEvent = Sound | SpeechStarted | SpeechEnded | Flowing | KeyPressed | Played
