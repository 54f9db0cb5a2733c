"""The messages between a gateway and a worker.

Each binary WebSocket frame is a msgpack list of messages. Audio is mono, 16-bit, little-endian.
Times are relative (`due_s` counts from the message's arrival), because hosts' clocks differ.
The gateway picks lease and stream ids, and never reuses one on a connection. Unknown fields
are ignored, so adding one with a default needs no new version.
"""

from typing import Annotated, Any, Literal

import msgspec

VERSION = 2
PATH = "/v1/gateway"
MAX_FRAME_BYTES = 64 * 2**20
HEARTBEAT_S = 0.25
QUIET_WORKER_S, DEAD_WORKER_S = 1.0, 5.0
"""Without a heartbeat for this long, its calls move if they can; and then it is given up."""
LEASE_S = 15.0
"""A gateway that sends no frame for this long loses its leases. An empty frame renews them."""
RECOGNIZER_RATE_HZ = 16_000
MAX_UTTERANCE_S = 30
MAX_VOCABULARY_BYTES = 400  # about 160 tokens of names, of the 224 that Whisper's prompt holds
SPEAKING_SHARE, TURN_S, UTTERANCE_S, UTTERANCE_TOKENS = 0.45, 10.0, 3.0, 12
"""The call that capacity is counted in: how much the agent speaks, and what it hears how often."""
RATES_HZ = (8_000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000)

State = Literal["ready", "stopping", "failing", "no_model"]
Count = Annotated[int, msgspec.Meta(ge=0)]
Seconds = Annotated[float, msgspec.Meta(ge=-3600, le=3600)]


class Message(msgspec.Struct, frozen=True, tag=True, omit_defaults=True):
    """The base of all messages. Each is tagged with the name of its class."""


class Hello(Message, frozen=True):
    """The gateway's first message."""

    version: int


class Lease(Message, frozen=True):
    """Asks for room for one call, before that call is answered."""

    lease: int
    duplex: bool = False


class Release(Message, frozen=True):
    """Gives the room back, and cancels the lease's streams."""

    lease: int


class Speak(Message, frozen=True):
    """Opens a stream of speech. The worker pauses it once it has sent `credit` samples."""

    stream: int
    lease: int
    text: str
    rate_hz: int
    credit: Count
    due_s: Seconds = 0.0
    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**32)] | None = None
    fixed: bool = False  # a phrase that is said often, and so worth keeping
    speaker: Annotated[str, msgspec.Meta(max_length=64)] | None = None
    over_http: bool = False  # no caller would hear it run dry
    language: Annotated[str, msgspec.Meta(max_length=64)] | None = None  # without its region


class BenchmarkSpeak(Speak, frozen=True, kw_only=True):
    """A `Speak` for a fixed amount of work, whatever the model would make of the text."""

    prompt_tokens: Annotated[int, msgspec.Meta(ge=8, le=256)]
    frames: Annotated[int, msgspec.Meta(ge=1, le=400)]
    silent_frames: Annotated[int, msgspec.Meta(ge=0, le=10)] = 0  # of `frames`, made near-silent


class Playout(Message, frozen=True):
    """Reports that sample `position` is due on the line in `due_s`. `credit` is the new total."""

    stream: int
    position: Count
    credit: Count
    due_s: Seconds = 0.0
    paused: bool = False
    reserve_s: Seconds = 0.0  # the gateway is about to stop for a while, and wants so much in hand


Expected = Literal["digits", "code", "spelling", "email", "date"]
LanguageCode = Annotated[str, msgspec.Meta(max_length=8)]  # without a region


class Hint(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the caller is likely to say: the kind of value asked for, rare words, and languages.

    `rivals` are whole texts that it may be. They steer nothing. Whisper on a CPU gives as
    alternatives those that fit the sound nearly as well as what it heard.
    """

    expected: Expected | None = None
    vocabulary: tuple[str, ...] = ()
    languages: tuple[LanguageCode, ...] = ()  # that the call may turn to from the request's own
    rivals: tuple[str, ...] = ()


NO_HINT = Hint()


class Transcribe(Message, frozen=True):
    """Opens a stream that ends in one `Transcript`. The audio is at `RECOGNIZER_RATE_HZ`."""

    stream: int
    lease: int
    pcm: bytes
    due_s: Seconds = 0.0
    language: LanguageCode | None = None  # in which short or doubtful speech is written
    hint: Hint = NO_HINT
    output_tokens: Annotated[int, msgspec.Meta(ge=1, le=200)] | None = None  # ignoring EOS


class ToolSpec(msgspec.Struct, frozen=True):
    """A tool that a duplex model may call. `parameters` is a JSON schema."""

    name: str
    description: str
    parameters: dict[str, Any]


class Converse(Message, frozen=True):
    """Opens a duplex stream, which takes the caller's `Audio` at `RECOGNIZER_RATE_HZ`."""

    stream: int
    lease: int
    instructions: str
    rate_hz: int
    greeting: str = ""
    tools: list[ToolSpec] = []
    speaker: str | None = None
    language: str | None = None


class ToolResult(Message, frozen=True):
    """The answer to a duplex model's `ToolCall`."""

    stream: int
    id: str
    output: str


class Heard(Message, frozen=True):
    """Tells a duplex model that a reply was cut short after so many samples."""

    stream: int
    reply: int
    samples: Count


class CallerTurn(Message, frozen=True):
    """A caller's whole turn, for a model that works `in_turns`. It ends the earlier replies."""

    stream: int
    reply: int
    pcm: bytes
    history: list[tuple[str, str]]  # roles and words


class Cancel(Message, frozen=True):
    """Ends a stream early."""

    stream: int


class Welcome(Message, frozen=True):
    """The worker's first message. `about` holds every setting that moves a benchmark."""

    version: int
    worker: str
    capabilities: frozenset[str]
    about: dict[str, str]
    capacity: int = 0  # in calls
    language: str = "en"  # of a request that names none
    speakers: frozenset[str] | None = None  # the voices that `Speak` may name. None is any.
    languages: frozenset[str] | None = None  # the same for its languages

    def has_speaker(self, speaker: str | None) -> bool:
        return speaker is None or self.speakers is None or speaker in self.speakers

    def speaks(self, language: str | None) -> bool:
        return language is None or self.languages is None or language in self.languages


class Leased(Message, frozen=True):
    """The answer to a `Lease`."""

    lease: int
    granted: bool


class Audio(Message, frozen=True):
    """A piece of a voice's speech, or of the caller's audio for a duplex model."""

    stream: int
    pcm: bytes


class Done(Message, frozen=True):
    """Ends a stream whose audio is all sent."""

    stream: int


class Transcript(Message, frozen=True):
    """The answer to a `Transcribe`."""

    stream: int
    text: str
    alternatives: list[str] = []  # less likely, in order: for an expected value, or rivals
    voiced: bool = False  # someone spoke clearly, whether or not any words were made out
    language: str = ""  # of the text. Clear speech in one that was not asked for is kept in it.
    language_chances: dict[str, float] = {}  # those of 1% or more, if the language was detected


class Failed(Message, frozen=True):
    """Ends a stream that the worker could not serve."""

    stream: int
    reason: str


class Begun(Message, frozen=True):
    """A duplex stream's first message. It ends with `Done` when the model's context is full."""

    stream: int
    clocked: bool  # its speech is one endless reply, made as the caller's audio comes
    transcribes: bool  # each `Interrupted` is followed by the caller's `Words`
    in_turns: bool = False  # it takes `CallerTurn`s in place of `Audio`


class Voiced(Message, frozen=True):
    """A piece of a duplex model's speech."""

    stream: int
    reply: int
    pcm: bytes
    last: bool = False


class Words(Message, frozen=True):
    """A piece of the text of a duplex conversation."""

    stream: int
    role: Literal["caller", "agent"]
    text: str
    reply: int = 0


class Interrupted(Message, frozen=True):
    """Reports a barge-in: the caller has begun to speak, and the duplex model has stopped."""

    stream: int
    turn: int  # the `reply` of the caller's `Words` for it


class ToolCall(Message, frozen=True):
    """A duplex model's call of a tool. `arguments` is JSON."""

    stream: int
    id: str
    name: str
    arguments: str


class Dropped(Message, frozen=True):
    """Reports caller audio that a duplex model was not given, being behind real time."""

    stream: int
    seconds: float


class Heartbeat(Message, frozen=True):
    """The worker's state and load. None is sent while a model is stuck, so that it looks dead."""

    state: State = "ready"
    other_load: int = 0  # in calls, apart from this gateway's
    host_mb: int = 0
    device_mb: int = 0
    duplex_room: int = 0
    slow: bool = False  # a model is overdue, and may have hung
    capacity: int | None = None  # in place of its `Welcome`'s
    bad_audio: dict[str, int] = {}  # how many sentences have gone wrong, by the fault
    problem: str = ""  # the cause of its state, in words


ToDuplex = Audio | ToolResult | Heard | CallerTurn
StreamRequest = Speak | BenchmarkSpeak | Transcribe | Converse
ToWorker = Hello | Lease | Release | StreamRequest | Playout | ToDuplex | Cancel
DuplexEvent = Begun | Voiced | Words | Interrupted | ToolCall | Dropped
StreamEvent = Audio | Done | Transcript | Failed | DuplexEvent
ToGateway = Welcome | Leased | Heartbeat | StreamEvent

encode = msgspec.msgpack.encode
decode_for_worker = msgspec.msgpack.Decoder(list[ToWorker]).decode
decode_for_gateway = msgspec.msgpack.Decoder(list[ToGateway]).decode
