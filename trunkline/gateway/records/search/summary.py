"""What an overview needs to know of a call."""

from datetime import datetime

import msgspec

from trunkline.gateway.records.call_record import Record

AnalysisValue = str | bool | int | float | None
_LONGEST_VALUE = 100


class CallSummary(msgspec.Struct, array_like=True, gc=False):
    """A call's share in each figure. The filters read it too, so that the two always agree."""

    id: str
    started_at: datetime
    agent: str
    end_reason: str | None
    answered: bool
    transferred: bool
    delays_s: list[float]
    analysis: dict[str, AnalysisValue]

    @classmethod
    def of(cls, record: Record) -> "CallSummary":
        transferred = record.end_reason == "transferred" or any(
            each.outcome == "answered" for each in record.transfers
        )
        return cls(
            record.id,
            record.started_at,
            record.agent,
            record.end_reason,
            bool(record.answered_at or record.turns or transferred),
            transferred,
            [round(delay_s, 3) for delay_s in record.answer_delays_s],
            {
                name: value[:_LONGEST_VALUE] if isinstance(value, str) else value
                for name, value in (record.analysis or {}).items()
                if name != "summary"
            },
        )


def value_text(value: AnalysisValue) -> str:
    """An analysis's value as it is counted and asked for: text as it is, and the rest as JSON."""
    if isinstance(value, str):
        return value[:_LONGEST_VALUE]
    return msgspec.json.encode(value).decode().removesuffix(".0")
