"""Reads the events of a call out of its record, as that grows. It does no I/O."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import msgspec

from trunkline.gateway.records import call_record
from trunkline.gateway.records.call_record import Record
from trunkline.settings import EventType


class CallEvent(NamedTuple):
    id: str  # the same, whichever gateway tells of it and however often
    type: EventType
    at: datetime
    record: Record
    number: int = 0  # of the turn or the transfer


@dataclass
class EventTracker:
    """How much of one call has been told."""

    started: bool = False
    turns: int = 0
    transferred: bool = False
    ended: bool = False

    def new_events(self, record: Record) -> list[CallEvent]:
        def tell(kind: EventType, name: str, at: datetime | None, number: int = 0) -> None:
            events.append(
                CallEvent(f"{record.id}-{name}", kind, at or call_record.now(), record, number)
            )

        events: list[CallEvent] = []
        over = record.state == "ended"
        if not self.started:
            self.started = True
            tell("call.started", "started", record.started_at)
        done = [n for n, each in enumerate(record.transfers) if each.outcome == "answered"]
        # The last turn may still grow, or be joined to the caller's next words.
        whole = len(record.turns) - (not (over or done))
        for number in range(self.turns, whole):
            tell("call.turn", f"turn-{number}", None, number)
        self.turns = max(self.turns, whole)
        if done and not self.transferred:
            self.transferred = True
            tell("call.transferred", "transferred", None, done[0])
        if over and not self.ended:
            self.ended = True
            name = "lost" if record.end_reason == call_record.LOST else "ended"
            tell("call.ended", name, record.ended_at)
        return events


def encode(event: CallEvent) -> str:
    record, data = event.record, dict[str, object]()
    data["call"] = call = msgspec.to_builtins(msgspec.structs.replace(record, sip=[], turns=[]))
    del call["sip"], call["turns"]
    match event.type:
        case "call.turn":
            data |= {"index": event.number, "turn": record.turns[event.number]}
        case "call.transferred":
            data["transfer"] = record.transfers[event.number]
        case "call.ended":
            call["turns"] = record.turns
    body = {"id": event.id, "type": event.type, "timestamp": event.at, "data": data}
    return call_record.encode(body).decode()
