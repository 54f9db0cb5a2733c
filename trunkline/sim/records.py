"""What simulated callers read from a call's record, beyond its fields."""

from trunkline.agent.transcript import ToolUse
from trunkline.gateway.records.call_record import Record


def has_result(use: ToolUse) -> bool:
    """False while the tool runs, and if the call's end has stopped it."""
    return use.ok or use.result != "No result."


def ending_of(record: Record) -> str:
    """How a call has ended, in words for an LLM."""
    transfers = [f"a transfer's outcome was {each.outcome}" for each in record.transfers[-3:]]
    end = f"the call ended by {record.end_reason}" if record.end_reason else "the call went on"
    return "; ".join([*transfers, end])
