"""Reads the events of a call out of its record, as that grows. It does no I/O."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import msgspec

from trunkline.gateway.records import call_record
from trunkline.gateway.records.call_record import Record, now
from trunkline.settings.sections import EventType


class CallEvent(NamedTuple):
    """Something that has happened in a call, for webhooks and metrics."""

    id: str  # the same, whichever gateway tells of it and however often
    type: EventType
    at: datetime
    record: Record
    number: int = 0  # of the turn or the transfer


@dataclass
class EventTracker:
    """Remembers which of one call's events have been emitted."""

    started: bool = False
    turns: int = 0
    transferred: bool = False
    ended: bool = False

    def new_events(self, record: Record) -> list[CallEvent]:
        def emit(kind: EventType, name: str, at: datetime | None, number: int = 0) -> None:
            events.append(CallEvent(f"{record.id}-{name}", kind, at or now(), record, number))

        events: list[CallEvent] = []
        over = record.state == "ended"
        if not self.started:
            self.started = True
            emit("call.started", "started", record.started_at)
        done = [n for n, each in enumerate(record.transfers) if each.outcome == "answered"]
        # The last turn may still grow, or be joined to the caller's next words.
        whole = len(record.turns) - (not (over or done))
        if not over:
            whole = min(whole, sum(not turn.provisional for turn in record.turns))
        for number in range(self.turns, whole):
            emit("call.turn", f"turn-{number}", None, number)
        self.turns = max(self.turns, whole)
        if done and not self.transferred:
            self.transferred = True
            emit("call.transferred", "transferred", None, done[0])
        if over and not self.ended:
            self.ended = True
            name = "lost" if record.end_reason == call_record.LOST else "ended"
            emit("call.ended", name, record.ended_at)
        return events


def analysed(record: Record) -> CallEvent:
    """A call that was wrongly taken for lost has two records, and an analysis of each."""
    name = "lost-analysed" if record.end_reason == call_record.LOST else "analysed"
    return CallEvent(f"{record.id}-{name}", "call.analysed", now(), record)


def encode(event: CallEvent) -> str:
    record, data = event.record, dict[str, object]()
    short = msgspec.structs.replace(record, sip=[], turns=[], llm_requests=[])
    data["call"] = call = msgspec.to_builtins(short)
    del call["sip"], call["turns"], call["llm_requests"]
    match event.type:
        case "call.turn":
            data |= {"index": event.number, "turn": record.turns[event.number]}
        case "call.transferred":
            data["transfer"] = record.transfers[event.number]
        case "call.ended" | "call.analysed":
            call |= {"turns": record.turns, "llm_requests": record.llm_requests}
    body = {"id": event.id, "type": event.type, "timestamp": event.at, "data": data}
    return call_record.encode(body).decode()
