"""Searches the archive a span at a time, newest first, in its index or its files. It blocks."""

import contextlib
import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from operator import attrgetter
from typing import TypeVar

from trunkline.gateway.records.call_record import Record
from trunkline.gateway.records.search.index import CallIndex, SearchPlan
from trunkline.gateway.records.search.indexer import Indexer
from trunkline.gateway.records.search.parts import IndexParts, span_of
from trunkline.gateway.records.search.query import CallQuery
from trunkline.gateway.records.search.summary import CallSummary

Found = TypeVar("Found", Record, CallSummary)
_WAIT_S = 5
_FILES_READ = 200  # the most that one search reads in place of parts that are not yet built


class Matches(list[Found]):
    """If `indexing`, calls that are not yet in the index may be missing."""

    indexing = False


class Searcher:
    """`get` gives a call's record, or None."""

    def __init__(
        self, parts: IndexParts, indexer: Indexer, get: Callable[[str], Record | None]
    ) -> None:
        self._parts, self._indexer, self._get = parts, indexer, get

    def find(
        self,
        query: CallQuery,
        before: str,
        limit: int,
        search: Callable[[CallIndex, SearchPlan], Iterable[Found]],
        shape: Callable[[Record], Found],
    ) -> Matches[Found]:
        """`search` finds the query's calls in a part, and `shape` makes the same of a record."""
        found, matches, files_left = Matches[Found](), query.matcher(), _FILES_READ
        plan, changed = SearchPlan(query, before), self._indexer.changed.copy()

        def from_files(ids: Iterable[str]) -> Iterator[Found]:
            records = map(self._get, sorted((id_ for id_ in ids if id_ < before), reverse=True))
            return map(shape, filter(matches, filter(None, records)))

        def from_index(span: str, index: CallIndex) -> Iterable[Found]:
            if not (newer := [id_ for id_ in changed if span_of(id_) == span]):
                return search(index, plan)
            indexed = (each for each in search(index, plan) if each.id not in changed)
            return heapq.merge(indexed, from_files(newer), key=attrgetter("id"), reverse=True)

        for span in self._spans(query, before):
            if (room := limit - len(found)) <= 0:
                break
            built, indexed = False, []
            try:
                with (
                    contextlib.suppress(FileNotFoundError),
                    self._parts.open(span, _WAIT_S) as part,
                ):
                    indexed = list(itertools.islice(from_index(span, part), room))
                    built = part.complete
            except OSError:  # on a full disk it cannot even be read
                found += itertools.islice(from_files(self._indexer.ids_in(span)), room)
                continue
            if not built:
                self._indexer.due.add(span)
                ids = self._indexer.ids_in(span) if query.is_listing or files_left >= 0 else []
                if query.is_listing or (files_left := files_left - len(ids)) >= 0:
                    indexed = list(itertools.islice(from_files(ids), room))
                else:
                    found.indexing = True
            found += indexed
        return found

    def _spans(self, query: CallQuery, before: str) -> list[str]:
        first = _span_at(query.since) if query.since else ""
        last = min(span_of(before), _span_at(query.until) if query.until else "~")
        return sorted((s for s in self._indexer.spans() if first <= s <= last), reverse=True)


def _span_at(at: datetime) -> str:
    return span_of(at.astimezone(UTC).date().isoformat().replace("-", ""))
