"""Writes one call's record while it lasts, and completes it at the end."""

import asyncio
from collections.abc import Callable, Sequence

from trunkline.agent.answering.actions import AnsweredBy
from trunkline.agent.conversation import Conversation
from trunkline.agent.variables import Variables
from trunkline.common.text import printable
from trunkline.gateway.legs.base import Leg
from trunkline.gateway.legs.sip_leg import SipLeg
from trunkline.gateway.records import call_record
from trunkline.gateway.records.call_record import Actor
from trunkline.gateway.records.call_store import CallStore
from trunkline.media import control

_OF_THE_GATEWAY = (
    *("agent_not_ready", "error", "max_length", "media_lost", "model_failed"),
    *("no_room", "no_worker", "shutdown", "worker_lost"),
)
_ACTORS: dict[str, Actor] = {
    **dict.fromkeys(("agent_hangup", "caller_silent", "not_understood"), "agent"),
    **dict.fromkeys(("busy", "rejected"), "callee"),
    **dict.fromkeys(_OF_THE_GATEWAY, "gateway"),
    "api_hangup": "operator",
}


class RecordWriter:
    """The owner of a call's record, which it fills from the leg and the conversation."""

    def __init__(
        self,
        leg: Leg,
        agent: str,
        gateway: str,
        store: CallStore,
        variables: Variables,
        resumed: call_record.Record | None = None,
    ) -> None:
        self.record = resumed or call_record.Record(
            id=call_record.new_id(started_at := call_record.now()),
            line=leg.kind,
            caller=leg.parties.caller,
            callee=leg.parties.callee,
            agent=agent,
            gateway=gateway,
            started_at=started_at,
            alive_at=started_at,
        )
        self.published = asyncio.Event()
        self.withheld = bool(resumed)  # from the store, while the call is not ours to tell of
        self.on_publish: Callable[[], None] = lambda: None
        self._leg, self._store, self._variables = leg, store, variables
        self._conversation: Conversation | None = None
        self._parties = leg.parties
        age_s = (call_record.now() - self.record.started_at).total_seconds() if resumed else 0
        self._started_s = asyncio.get_running_loop().time() - age_s
        leg.describe(self.record)
        leg.on_change = self._leg_changed

    def follow(self, conversation: Conversation) -> None:
        self._conversation = conversation

    def start_recording(self) -> control.StartRecording:
        self.record.recorded = True
        path = self._store.archive.recording(self.record.id, self.record.gateway_moves)
        return control.StartRecording(str(path))

    def note_worker(self, worker: str) -> None:
        """Notes the worker that speaks. Each after the first is a move."""
        previous, self.record.worker = self.record.worker, worker
        if previous:
            self.record.worker_moves += 1
            self.publish()

    def note_early_media(self, text: str) -> None:
        self.record.early_media = f"{self.record.early_media} {text}".strip()[:2000]

    def note_answered_by(self, answered_by: AnsweredBy) -> None:
        self.record.answered_by = answered_by
        self.publish()

    def note_notice_heard(self) -> None:
        self.record.recording_notice_heard = True

    def note_transfer(self, attempts: list[call_record.TransferAttempt]) -> None:
        if self.record.state != "ended":  # a REFER's outcome may come after the record is saved
            self.record.transfers = attempts
            self.publish()

    def note_steps_in(self, steps: list[call_record.StepIn]) -> None:
        self.record.steps_in = steps
        self.publish()

    def refresh(self) -> call_record.Record:
        if (line := self._leg.line) and line.announcement:
            self.record.recording_notice_heard = line.announcement.heard
        if self._conversation:
            self.record.turns = self._conversation.transcript()
            self.record.llm_requests = self._conversation.llm_requests
            self.record.dtmf = self._conversation.dtmf
            self.record.dropped_s = round(self._conversation.dropped_s, 2)
        self.record.variables = self._variables.for_record()  # after the turns, which reveal cards
        return self.record

    def publish(self) -> None:
        if not self.withheld:
            self.record.alive_at = call_record.now()
            self.refresh()
            self.on_publish()
            self._store.update(self.record)
        self.published.set()

    def note_end(self, transferred: bool) -> str:
        """Returns the end reason. Hanging up after a transfer is part of the transfer."""
        if transferred and self.record.end_reason in ("caller_hangup", "agent_hangup"):
            self.record.end_reason = "transferred"
        return self.record.end_reason or "error"

    async def finish(self, media: control.Closed, humans: Sequence[SipLeg]) -> None:
        """Adds the line's last report and the SIP of any transfers, and saves the record."""
        record = self.refresh()
        record.media, record.quality = media.counts, media.quality
        record.one_way_audio, record.ended_by = media.one_way, self._ended_by(humans)
        for human in humans:
            record.sip = human.session.ladder.joined(record.sip, self._started_s)
        await self._store.check_recording(record)
        record.mark_ended()
        await self._store.finish(record)

    def _ended_by(self, humans: Sequence[SipLeg]) -> Actor | None:
        """Reads the leg's own reason, since the record's is `transferred` whoever hung up."""
        record, reason = self.record, self._leg.ending.reason if self._leg.ending else "error"
        last = record.transfers[-1] if record.transfers else None
        if last and last.stage == "bridged" and reason == "transferred":
            theirs = humans[-1].ending
            return "transfer_target" if theirs and theirs.reason == "caller_hangup" else None
        if last and last.stage != "bridged" and record.end_reason == "transferred":
            return last.by
        if reason not in ("caller_hangup", "cancelled"):
            return _ACTORS.get(reason)
        if record.far_end_transfers:
            return "new_party"
        return "callee" if record.direction == "outbound" else "caller"

    def _leg_changed(self) -> None:
        record, leg = self.record, self._leg
        if self.withheld and leg.ending:
            return
        leg.describe(record)
        if leg.parties is not self._parties:  # the far end has put someone in its place
            self._parties, to = leg.parties, record.connected_to or ""
            record.far_end_transfers.append(call_record.FarEndTransfer(to, call_record.now()))
        if leg.ending:
            record.ended_at, record.end_reason = call_record.now(), leg.ending.reason
            record.end_detail = printable(leg.ending.detail[:300])
            if self.published.is_set() and record.state != "ended":
                self.publish()  # or a kill during its tear-down would add that to its length
        elif leg.route:
            record.state, record.codec = "active", leg.route.codec
            record.answered_at = record.answered_at or call_record.now()
            self.publish()
