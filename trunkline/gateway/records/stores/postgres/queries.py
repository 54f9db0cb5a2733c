"""Turns a record into a row, and a search into SQL. No user's text becomes syntax.

A row has digests of the same terms as the folder's index, so both find the same calls.
"""

import hashlib
import re
from collections.abc import Iterable
from datetime import UTC, datetime

import msgspec

from trunkline.gateway.records import call_record
from trunkline.gateway.records.call_record import Record
from trunkline.gateway.records.erasure.marks import mark_of
from trunkline.gateway.records.search.query import CallQuery, terms_of
from trunkline.gateway.records.search.summary import CallSummary

_INSERT = "INSERT INTO trunkline_calls VALUES (%s, %s, %s, %s, %s, %s, %s) ON CONFLICT (id)"
ADD = f"{_INSERT} DO NOTHING RETURNING id"
OVERWRITE = f"""
    {_INSERT} DO UPDATE SET (started_at, slowest_s, terms, summary, record) =
    (excluded.started_at, excluded.slowest_s, excluded.terms, excluded.summary, excluded.record)
"""
_NEWEST_FOR_EACH = 40

Row = tuple[str, str, datetime, float | None, str, str, str]


def row_of(record: Record) -> Row:
    summary = CallSummary.of(record)
    return (
        record.id,
        mark_of(record.id),
        _in_utc(record.started_at),
        max(summary.delays_s, default=None),
        _digests(terms_of(record)),
        call_record.encode(msgspec.to_builtins(summary)).decode(),
        call_record.encode(record).decode(),
    )


class SqlSearch:
    """Two ways to the ids and `column` of the last calls that match, below the id `before`.

    PostgreSQL takes terms for independent, and would read the whole table in order for two common
    ones that never meet. So only the newest calls are read in order, and then the indexes asked.
    """

    def __init__(self, query: CallQuery, before: str, limit: int, column: str) -> None:
        self.values: dict[str, object] = {"limit": limit, "newest": limit * _NEWEST_FOR_EACH}
        span, tests = [f"id < {self._value(before.partition(chr(0))[0])}"], []
        if query.since:
            span.append(f"id >= {self._value(_id_at(query.since))}")
            tests.append(f"started_at >= {self._value(_in_utc(query.since))}")
        if query.until:
            span.append(f"id < {self._value(_id_at(query.until) + '~')}")
            tests.append(f"started_at < {self._value(_in_utc(query.until))}")
        if query.min_delay_s is not None:
            tests.append(f"slowest_s >= {self._value(query.min_delay_s)}")
        choices = query.choices()
        if needed := [term for choice in choices if len(choice) == 1 for term in choice[0]]:
            tests.append(self._has(needed))
        for choice in (each for each in choices if len(each) != 1):
            tests.append(f"({' OR '.join(map(self._has, choice)) or 'false'})")
        within, passes = " AND ".join(span), " AND ".join(tests) or "true"
        self.needs_indexes = bool(choices) or query.min_delay_s is not None
        self.among_the_newest = f"""
            SELECT id, {column}::text FROM (
                SELECT * FROM trunkline_calls WHERE {within} ORDER BY id DESC LIMIT %(newest)s
            ) newest WHERE {passes} ORDER BY id DESC LIMIT %(limit)s
        """
        self.by_the_indexes = f"""
            WITH matches AS MATERIALIZED (
                SELECT id FROM trunkline_calls WHERE {within} AND {passes}
            )
            SELECT id, {column}::text FROM trunkline_calls
            WHERE id IN (SELECT id FROM matches ORDER BY id DESC LIMIT %(limit)s) ORDER BY id DESC
        """

    def _has(self, terms: Iterable[str]) -> str:
        return f"terms @> {self._value(_digests(terms))}::bigint[]"

    def _value(self, value: object) -> str:
        self.values[name := f"v{len(self.values)}"] = value
        return f"%({name})s"


def _digests(terms: Iterable[str]) -> str:
    """As an array's text. They are short, whatever the terms' length or characters."""
    hashes = (hashlib.blake2b(term.encode(errors="replace"), digest_size=8) for term in set(terms))
    return f"{{{','.join(str(int.from_bytes(each.digest(), signed=True)) for each in hashes)}}}"


def _in_utc(at: datetime) -> datetime:
    return at.replace(tzinfo=at.tzinfo or UTC).astimezone(UTC)


def _id_at(at: datetime) -> str:
    """What the ids of that millisecond begin with."""
    digits = re.sub(r"\D", "", _in_utc(at).isoformat(timespec="milliseconds"))
    return f"{digits[:8]}-{digits[8:17]}"
