"""Writes calls as CSV for a spreadsheet, in which no cell can become a formula."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from datetime import datetime, tzinfo

import msgspec
import regex

from trunkline.gateway.records.call_record import Record
from trunkline.gateway.records.search.summary import CallSummary, value_text

_COLUMNS = (
    *("id", "started_at", "answered_at", "ended_at", "duration_s", "state", "direction", "line"),
    *("from", "asserted_from", "to", "agent", "end_reason", "ended_by", "transferred"),
    *("slowest_reply_s", "summary"),
)
_LAST_COLUMNS = ("analysis", "variables", "transcript")
_LONGEST_CELL = 32_000  # Excel takes 32,767 UTF-16 units, and spills the rest into new rows
_SIGN = r"""[\s\p{C}"]*[=+@\-\uff1d\uff0b\uff20\uff0d]"""
_FORMULA = regex.compile(rf"^(?=[\t\r\n]|{_SIGN})|(?<=[;\t\r\n])(?={_SIGN})")
"""Where a formula could start. Some locales split at semicolons, and then overlook the quotes."""
_CHANGED_BY_READING = re.compile(r"0[0-9]+|[0-9]{12,}")  # it would lose zeros or digits


class CsvExport:
    """Times are in `zone`. The analysis's fields in the `first` calls get a column each."""

    def __init__(self, zone: tzinfo, first: Iterable[Record]) -> None:
        self._zone = zone
        self._fields = sorted({name for call in first for name in CallSummary.of(call).analysis})

    def header(self) -> bytes:
        names = [*_COLUMNS, *(f"analysis.{name}" for name in self._fields), *_LAST_COLUMNS]
        return "\ufeff".encode() + _lines([names])  # without that mark, Excel assumes no UTF-8

    def rows(self, calls: Iterable[Record]) -> bytes:
        return _lines(map(self._row, calls))

    def note(self, text: str) -> bytes:
        return _lines([[text]])

    def _row(self, call: Record) -> list[object]:
        summary, analysis = CallSummary.of(call), dict(call.analysis or {})
        length = call.ended_at - call.answered_at if call.answered_at and call.ended_at else None
        return [
            call.id,
            *map(self._time, (call.started_at, call.answered_at, call.ended_at)),
            None if length is None else round(length.total_seconds(), 1),
            *(call.state, call.direction, call.line, call.caller, call.asserted_from, call.callee),
            *(call.agent, call.end_reason, call.ended_by, summary.transferred),
            max(summary.delays_s, default=None),
            *[analysis.pop(name, None) for name in ("summary", *self._fields)],
            *(each and msgspec.json.encode(each).decode() for each in (analysis, call.variables)),
            "\n".join(f"{turn.role}: {turn.text}" for turn in call.turns if turn.text),
        ]

    def _time(self, at: datetime | None) -> str | None:
        return f"{at.astimezone(self._zone):%Y-%m-%d %H:%M:%S}" if at else None


def _lines(rows: Iterable[Sequence[object]]) -> bytes:
    csv.writer(text := io.StringIO()).writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode(errors="replace")


def _cell(value: object) -> str:
    if isinstance(value, int | float):
        return value_text(value)
    if not (text := str(value or "").replace("\0", "")):
        return ""
    text = f"'{text}" if _CHANGED_BY_READING.fullmatch(text) else _FORMULA.sub("'", text)
    if len(units := text.encode("utf-16-le", "replace")) > 2 * _LONGEST_CELL:
        return units[: 2 * _LONGEST_CELL].decode("utf-16-le", "ignore") + "…"
    return text
