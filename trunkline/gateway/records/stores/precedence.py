"""Says which of two copies of a call's record is kept. It does no I/O."""

from datetime import timedelta

from trunkline.gateway.records.call_record import LOST, Record

_FRESH_COPIES = timedelta(seconds=10)  # are at most so far apart


def outranks(copy: Record, known: Record) -> bool:
    """Whether `copy` says more than the finished record `known`, and so replaces it."""
    if copy.gateway_moves != known.gateway_moves:
        return copy.gateway_moves > known.gateway_moves
    if known.end_reason == LOST:
        has_its_end = copy.end_reason not in (None, LOST)
        later = copy.last_known_at - known.last_known_at > _FRESH_COPIES
        if has_its_end or later or len(copy.turns) > len(known.turns):
            return True
    same = (copy.end_reason, copy.ended_at) == (known.end_reason, known.ended_at)
    return same and known.analysis_state == "pending" and copy.analysis_state in ("done", "failed")
