"""What any line tells a conversation.

Times count the line's own samples since it connected. `at_s` is when the line noticed.
"""

import msgspec

DTMF_DIGITS = "0123456789*#ABCD"


class TimedEvent(msgspec.Struct, frozen=True, tag=True, array_like=True):
    """The base of a line's events."""

    at_s: float


class SpeechStarted(TimedEvent, frozen=True):
    """The far end has been speaking since `start_s`."""

    start_s: float


class SpeechEnded(TimedEvent, frozen=True):
    """The far end stopped speaking at `end_s`. `pcm` is at 16 kHz, with some quiet on either side.

    It is empty for what was not the caller after all: an echo, or talk in the room.
    """

    end_s: float
    pcm: bytes
    level_db: float = 0.0  # of its loudest moment, below full scale


class Flowing(TimedEvent, frozen=True):
    """The line has been answered or resumed, or else put on hold. It may be said again."""

    flowing: bool


class DtmfReceived(TimedEvent, frozen=True):
    """The far end has pressed a DTMF digit."""

    key: str


class Beeped(TimedEvent, frozen=True):
    """The far end has played a beep, as a voicemail does. A line reports it only when asked to."""

    start_s: float
    end_s: float
    pitch_hz: float


class Played(TimedEvent, frozen=True):
    """By `at_s`, `samples` of the clip have gone out. After `ended`, no more will."""

    clip: int
    samples: int
    ended: bool


class Sound(TimedEvent, frozen=True):
    """One tick of the far end at 16 kHz, while the line is tapped."""

    pcm: bytes


LineEvent = Sound | SpeechStarted | SpeechEnded | Flowing | DtmfReceived | Beeped | Played
