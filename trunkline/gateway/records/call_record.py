"""A call's record, and its stored form."""

import contextlib
import json
import re
import secrets
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

import msgspec

from trunkline.agent.answering.actions import AnsweredBy
from trunkline.agent.transcript import LlmRequest, Turn
from trunkline.common.text import printable
from trunkline.gateway.sip.ladder import LadderEntry
from trunkline.media.control import Quality

FORMAT = 1
LOST = "gateway_lost"
ID = re.compile(r"([0-9]{8})-[0-9]{9}-[0-9a-f]{8}")
Moment = Annotated[datetime, msgspec.Meta(extra_json_schema={"format": "date-time"})]
LineKind = Literal["sip", "webrtc", "twilio", "audiosocket"]
Initiator = Literal["agent", "operator", "gateway"]
Actor = Literal["caller", "callee", "new_party", "transfer_target", "agent", "operator", "gateway"]
TransferStage = Literal["referring", "dialling", "briefing", "bridged"]


class TransferAttempt(msgspec.Struct):
    """One attempt to hand the caller over, and its outcome once there is one."""

    name: str
    to: str
    warm: bool
    started_at: Moment
    outcome: str | None = None
    detail: str = ""
    by: Initiator | None = None
    stage: TransferStage | None = None  # the last that it has reached
    ended_at: Moment | None = None  # when the outcome came


class FarEndTransfer(msgspec.Struct):
    """The far end has put someone else in its place, and the call has gone on."""

    to: str
    at: Moment


class StepIn(msgspec.Struct):
    """One time that a supervisor or a program listened, took the call over, or had text said."""

    kind: Literal["listen", "take_over", "say"]
    started_at: Moment
    ended_at: Moment | None = None
    outcome: str | None = None


class Record(msgspec.Struct, kw_only=True):
    """All that is kept of a call. Its JSON is both the stored format and the API's."""

    format: int = FORMAT
    id: str
    line: LineKind = "sip"
    sip_call_id: str | None = None
    remote_id: str | None = None
    state: Literal["ringing", "active", "ended"] = "ringing"
    direction: Literal["inbound", "outbound"] = "inbound"
    caller: str = msgspec.field(name="from")
    callee: str = msgspec.field(name="to")
    asserted_from: str | None = None
    connected_to: str | None = None
    trunk: str | None = None
    agent: str
    gateway: str = ""
    gateway_moves: int = 0
    resumed_s: list[float] = []  # when each move's gateway had it, by the turns' clock
    worker: str = ""
    worker_moves: int = 0
    codec: str = ""
    srtp: str | None = None
    ice: str | None = None
    started_at: Moment
    answered_at: Moment | None = None
    ended_at: Moment | None = None
    alive_at: Moment | None = None  # its last change, or a lost gateway's last sign of life
    outcome: str | None = None
    answered_by: AnsweredBy | None = None
    end_reason: str | None = None
    end_detail: str = ""
    ended_by: Actor | None = None
    early_media: str = ""
    recorded: bool = False
    recording_notice_heard: bool = False
    dropped_s: float = 0.0
    dtmf: str = ""
    variables: dict[str, str] = {}
    turns: list[Turn] = []
    transfers: list[TransferAttempt] = []
    far_end_transfers: list[FarEndTransfer] = []
    steps_in: list[StepIn] = []
    llm_requests: list[LlmRequest] = []
    analysis: dict[str, str | bool | int | float | None] | None = None
    analysis_state: Literal["pending", "done", "failed"] | None = None
    analysis_error: str = ""
    media: dict[str, int] = {}
    quality: Quality = Quality()
    one_way_audio: str | None = None
    sip: list[LadderEntry] = []

    @property
    def last_known_at(self) -> datetime:
        heard_s = max((turn.end_s or 0 for turn in self.turns), default=0)
        heard_at = (self.answered_at or self.started_at) + timedelta(seconds=heard_s)
        return max(heard_at, self.alive_at or heard_at)

    @property
    def answer_delays_s(self) -> list[float]:
        """Each reply's time to its answer. Older records know it only where no tool ran."""
        if self.alive_at:
            delays = [turn.answer_delay_s for turn in self.turns]
        else:
            delays = [turn.delay_s for turn in self.turns if not turn.tools]
        return [delay_s for delay_s in delays if delay_s is not None]

    def mark_ended(self) -> None:
        """Closes all that is still open, as it is when a gateway has been killed."""
        self._close_steps(self.ended_at or self.last_known_at, "ended", "call_ended")
        self.state, self.recorded = "ended", self.recorded and bool(self.answered_at)
        if self.outcome == "answered":
            self.answered_by = self.answered_by or "unknown"

    def note_alive(self, stamp: bytes) -> None:
        """Takes a lost gateway's last sign of life."""
        if self.end_reason is None:
            with contextlib.suppress(ValueError):  # there is none, or a power cut has damaged it
                self.alive_at = max(self.last_known_at, datetime.fromisoformat(stamp.decode()))

    def after_a_move(self) -> "Record":
        """A copy for the gateway that goes on with the call."""
        record, moment = decode(encode(self)), max(now(), self.last_known_at)
        record._close_steps(self.last_known_at, "moved", "lost")
        record.gateway_moves += 1
        at_s = (moment - (self.answered_at or self.started_at)).total_seconds()
        record.resumed_s.append(round(at_s, 3))
        return record

    def _close_steps(self, at: datetime, what_it_did: str, outcome: str) -> None:
        for attempt in self.transfers:
            if attempt.outcome is None:
                attempt.outcome, attempt.ended_at = "unconfirmed", at
                attempt.detail = f"the call {what_it_did} before an outcome was known"
        for step in self.steps_in:
            if step.ended_at is None:
                step.outcome, step.ended_at = step.outcome or outcome, at

    def is_in(self, state: str | None) -> bool:
        """Whether it is in `state`: "live", "ended", or None for either."""
        return not state or (self.state == "ended") == (state == "ended")


def now() -> datetime:
    return datetime.now(UTC)


def new_id(started_at: datetime) -> str:
    """Makes an id that sorts by time, which is all the order that a listing needs."""
    return f"{started_at:%Y%m%d-%H%M%S}{started_at.microsecond // 1000:03}-{secrets.token_hex(4)}"


def encode(record: Record | dict[str, object]) -> bytes:
    try:
        return msgspec.json.encode(record)
    except UnicodeEncodeError:  # users' code can put any text in a turn, which must not cost it all
        return printable(json.dumps(msgspec.to_builtins(record), ensure_ascii=False)).encode()


def encode_live(record: Record, epoch: int | None, checkpoint: msgspec.Struct | None) -> bytes:
    """A live copy is a record's JSON with two more keys, which `decode` leaves out.

    So they are stored, replaced and erased with it, and can reach no API.
    """
    if epoch is None:
        return encode(record)
    return encode(record)[:-1] + b"," + encode({"epoch": epoch, "checkpoint": checkpoint})[1:]


class _Owned(msgspec.Struct):
    epoch: int | None = None


def epoch_in(live_copy: bytes) -> int | None:
    """None for a call that could never move."""
    return msgspec.json.decode(live_copy, type=_Owned).epoch


def decode(data: bytes | str) -> Record:
    """Reads a record. Raises msgspec.DecodeError for a damaged one, or a later format."""
    record = msgspec.json.decode(data, type=Record)
    if record.format != FORMAT:
        raise msgspec.DecodeError(f"it has format {record.format}, and this release reads {FORMAT}")
    return record
