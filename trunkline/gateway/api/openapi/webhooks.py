"""Describes the events that a webhook is posted, which `records.call_events` writes."""

from typing import Any, Literal

import msgspec

from trunkline.agent.transcript import Turn
from trunkline.gateway.api.openapi.responses import Json, header, json_of
from trunkline.gateway.records.call_record import Moment, Record, TransferAttempt
from trunkline.settings.sections import EventType

_HEADERS = {
    "webhook-id": "The event's `id`.",
    "webhook-timestamp": "When this try was made, in seconds since 1970.",
    "webhook-signature": "As Standard Webhooks describes.",
}


def _struct(name: str, description: str, **fields: Any) -> type[msgspec.Struct]:
    return msgspec.defstruct(name, list(fields.items()), namespace={"__doc__": description})


def _record_without(name: str, *left_out: str) -> type[msgspec.Struct]:
    kept = {f.encode_name: f.type for f in msgspec.structs.fields(Record) if f.name not in left_out}
    return _struct(name, f"A call's record, without `{'`, `'.join(left_out)}`.", **kept)


def _event(kind: EventType, when: str, **data: Any) -> type[msgspec.Struct]:
    name = kind.title().replace(".", "")
    inner = _struct(f"{name}Data", f"What `{kind}` tells.", **data)
    return _struct(f"{name}Event", when, id=str, type=Literal[kind], timestamp=Moment, data=inner)


_SO_FAR = _record_without("CallSoFar", "sip", "turns", "llm_requests")
_FINISHED = _record_without("FinishedCall", "sip")
_EVENTS: dict[EventType, tuple[str, dict[str, Any]]] = {
    "call.started": ("A call has been admitted, and is not yet answered.", {"call": _SO_FAR}),
    "call.turn": ("A turn is complete.", {"call": _SO_FAR, "index": int, "turn": Turn}),
    "call.transferred": ("A transfer succeeded.", {"call": _SO_FAR, "transfer": TransferAttempt}),
    "call.ended": ("A call's record is whole, but for any analysis.", {"call": _FINISHED}),
    "call.analysed": ("A call's analysis is done, or has failed.", {"call": _FINISHED}),
}


def _post(kind: EventType, when: str, data: dict[str, Any]) -> Json:
    return {
        "operationId": kind.replace(".", "_"),
        "summary": when,
        "security": [],
        "parameters": [{"name": n, "in": "header", **header(d)} for n, d in _HEADERS.items()],
        "requestBody": {"required": True, "content": json_of(_event(kind, when, **data))},
        "responses": {"2XX": {"description": "Taken. After any other answer it is sent again."}},
    }


WEBHOOKS = {kind: {"post": _post(kind, *described)} for kind, described in _EVENTS.items()}
