"""One part of the index of finished calls. It holds nothing that their files do not. It blocks.

Every filter but time and delay is a term in one full-text table, whose rows are in the order of
time. So any mix of filters is an intersection of sorted lists, which can begin at any page and
stops when that is full.
"""

import contextlib
import hashlib
import itertools
import sqlite3
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta

import msgspec

from trunkline.gateway.records.call_record import Record
from trunkline.gateway.records.search.query import CallQuery, terms_of
from trunkline.gateway.records.search.summary import CallSummary
from trunkline.gateway.records.search.words import Choice

_VERSION = 1
_SCHEMA = f"""
PRAGMA journal_mode=WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS entries (
    key INTEGER PRIMARY KEY, slowest_s REAL, started_us INTEGER, id TEXT, stamp INTEGER
);
CREATE INDEX IF NOT EXISTS by_delay ON entries (slowest_s);
CREATE TABLE IF NOT EXISTS summaries (key INTEGER PRIMARY KEY, summary BLOB);
CREATE VIRTUAL TABLE IF NOT EXISTS terms USING fts5(
    text, tokenize=ascii, detail=none, columnsize=0
);
CREATE TABLE IF NOT EXISTS state AS SELECT random() AS identity, 0 AS complete, 0 AS removals;
PRAGMA user_version = {_VERSION};
COMMIT;
"""
_SLOTS = 2**15  # a key is the id's millisecond, and then a slot
_FEW, _SAMPLE = 10, 500
_NOTHING = '"§"'  # a token that no call has
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SUMMARY = msgspec.json.Decoder(CallSummary)


class SearchPlan:
    """What one search asks of every part: the query's calls with an id below `before`."""

    def __init__(self, query: CallQuery, before: str) -> None:
        self.query, self.before = query, before
        self.clauses = list(dict.fromkeys(map(_clause, query.choices())))
        self.is_sorted = len(self.clauses) <= 2  # with the rarest first

    @property
    def expression(self) -> str:
        """SQLite steps through all lists of an AND together, however common their terms.

        A NOT of nothing makes it join the first two, four and so on before it looks at the rest.
        """
        text = ""
        for count, clause in enumerate(self.clauses):
            if count > 1 and count.bit_count() == 1:
                text = f"(({text}) NOT {_NOTHING})"
            text = f"{text} AND {clause}" if text else clause
        return text


class CallIndex:
    """One connection, for one thread."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._sql = connection.execute
        self._connection = connection
        self._sql("PRAGMA synchronous=NORMAL")
        if self._sql("PRAGMA user_version").fetchone()[0] < _VERSION:
            connection.executescript(_SCHEMA)
        state = self._sql("SELECT identity, complete FROM state").fetchone()
        self.identity: int = state[0]  # which differs once the file has been made again
        self.complete = bool(state[1])  # whether all files have been read into it at some time

    def ids(self, plan: SearchPlan) -> Iterator[str]:
        return (row[1] for row in self._search(plan, "NULL"))

    def summaries(self, plan: SearchPlan) -> Iterator[CallSummary]:
        column = "(SELECT summary FROM summaries WHERE summaries.key = entries.key)"
        return (_SUMMARY.decode(row[2]) for row in self._search(plan, column))

    def stamps(self) -> dict[str, int]:
        """Its calls, each with the stamp that it was put with."""
        return dict(self._sql("SELECT id, stamp FROM entries"))

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """A transaction, during which no other thread or gateway writes."""
        self._sql("BEGIN IMMEDIATE")
        with self._connection:
            yield

    def put(self, record: Record, stamp: int) -> None:
        """It is fastest with calls in the order of their ids."""
        self._delete(record.id)
        first, summary = _key(record.id), CallSummary.of(record)
        sql = "SELECT coalesce(max(key) + 1, ?1) FROM entries WHERE key BETWEEN ?1 AND ?2"
        key = self._sql(sql, (first, first + _SLOTS - 1)).fetchone()[0]
        entry = key, max(summary.delays_s, default=None), _us(record.started_at), record.id, stamp
        self._sql("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", entry)
        self._sql("INSERT INTO summaries VALUES (?, ?)", (key, msgspec.json.encode(summary)))
        text = " ".join(map(_token, terms_of(record)))
        self._sql("INSERT INTO terms (rowid, text) VALUES (?, ?)", (key, text))

    def remove(self, ids: Iterable[str]) -> None:
        """Their words stay in the file until `scrub`."""
        if sum(map(self._delete, ids)):
            self._sql("UPDATE state SET removals = removals + 1")

    def mark_complete(self) -> None:
        if not self.complete:
            self._sql("INSERT INTO terms (terms) VALUES ('optimize')")  # merges all lists' pieces
            self._sql("UPDATE state SET complete = 1")

    def scrub(self) -> None:
        """Writes the whole file again, if calls have been removed, so that no byte of them stays.

        A deleted row's words remain in full-text segments, in unused parts of pages, and in the
        write-ahead log. Merging the segments is not enough: it may keep a word to say it is gone.
        """
        if not (removals := self._sql("SELECT removals FROM state").fetchone()[0]):
            return
        self._sql("INSERT INTO terms (terms) VALUES ('rebuild')")
        self._sql("VACUUM")
        if self._sql("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            raise TimeoutError("another program is reading the index")
        self._sql("UPDATE state SET removals = 0 WHERE removals = ?", (removals,))

    def _delete(self, call_id: str) -> bool:
        sql, first = "SELECT key FROM entries WHERE key BETWEEN ? AND ? AND id = ?", _key(call_id)
        if row := self._sql(sql, (first, first + _SLOTS - 1, call_id)).fetchone():
            for table in ("entries", "summaries", "terms"):
                self._sql(f"DELETE FROM {table} WHERE rowid = ?", row)
        return bool(row)

    def _delay_test(self, least_s: float | None, key: str) -> str:
        """If few calls are so slow, each is looked up. The plus keeps SQLite from that for many."""
        slow = "SELECT key FROM entries WHERE slowest_s >= ?"
        many = least_s is None or self._sql(f"{slow} LIMIT 1 OFFSET {_FEW}", (least_s,)).fetchone()
        return "+slowest_s >= ?" if many else f"{key} IN ({slow})"

    def _sort(self, plan: SearchPlan) -> None:
        """Goes by a sample, in the first part that is large enough for the order to matter."""
        if last := self._sql(
            f"SELECT key FROM entries ORDER BY key LIMIT 1 OFFSET {_SAMPLE}"
        ).fetchone():
            sql = "SELECT count(*) FROM terms WHERE terms MATCH ? AND rowid <= ?"
            plan.clauses.sort(key=lambda clause: self._sql(sql, (clause, *last)).fetchone()[0])
            plan.is_sorted = True

    def _search(self, plan: SearchPlan, column: str) -> Iterator[tuple[int, str, bytes]]:
        query, before = plan.query, plan.before
        if not plan.is_sorted:
            self._sort(plan)
        source, key = "entries", "key"
        if plan.clauses:
            source, key = "terms CROSS JOIN entries ON key = terms.rowid", "terms.rowid"
        since, until = query.since and _us(query.since), query.until and _us(query.until)
        ends = [_key(before) or None, None if until is None else until // 1000 * _SLOTS]
        tests = {
            "terms MATCH ?": plan.expression or None,
            f"{key} >= ?": None if since is None else since // 1000 * _SLOTS,
            f"{key} < ?": min((end + _SLOTS for end in ends if end is not None), default=None),
            self._delay_test(query.min_delay_s, key): query.min_delay_s,
            "started_us >= ?": since,
            "started_us < ?": until,
            "id < ?": before,
        }
        tests = {test: value for test, value in tests.items() if value is not None}
        sql = f"SELECT key, id, {column} FROM {source} WHERE {' AND '.join(tests)}"
        rows = self._sql(f"{sql} ORDER BY {key} DESC", list(tests.values()))
        for _, same_millisecond in itertools.groupby(rows, lambda row: row[0] // _SLOTS):
            yield from sorted(same_millisecond, key=lambda row: row[1], reverse=True)


def _clause(choice: Choice) -> str:
    """Tokens have no quotes or other ASCII punctuation, so no user's text becomes syntax."""
    spellings = (" AND ".join(f'"{_token(term)}"' for term in terms) for terms in choice)
    return f"({' OR '.join(spellings) or _NOTHING})"


def _token(term: str) -> str:
    """A word stays as it is. Other terms may hold any character, so their digests stand in."""
    if ":" not in term:
        return term
    return "§" + hashlib.blake2b(term.encode(errors="replace"), digest_size=8).hexdigest()


def _us(at: datetime) -> int:
    return (at.replace(tzinfo=at.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)


def _key(call_id: str) -> int:
    """The first key of an id's millisecond, or 0 if it names no time."""
    try:
        at = datetime.fromisoformat(f"{call_id[:8]}T{call_id[9:15]}.{call_id[15:18]}Z")
    except ValueError:
        return 0
    return _us(at) // 1000 * _SLOTS
