"""What a gateway tells Prometheus."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import get_args

import msgspec
from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from trunkline.agent.tools.blocking import blocks
from trunkline.agent.transcript import Turn
from trunkline.gateway.calls.switchboard import Switchboard
from trunkline.gateway.fleet.presence import Presence
from trunkline.gateway.records import call_record
from trunkline.gateway.records.call_events import CallEvent
from trunkline.gateway.records.call_store import CallStore
from trunkline.gateway.records.outbox import Outbox
from trunkline.gateway.workers.worker_pool import WorkerPool
from trunkline.media import control

_DELAYS_S = (0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 1, 1.25, 1.5, 2, 3, 5, 10)
_ANSWERS_S = (*_DELAYS_S[3:-1], 7.5, 10, 15, 20, 30, 60)
_LATENESS_S = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1)
_STAGES = ("total", "wait", "recognition", "brain", "voice", "playout")
_RESULTS = ("delivered", "failed", "expired", "dropped")


class Metrics(Collector):
    """The gateway's Prometheus metrics. Most are read from their owners at each scrape."""

    def __init__(
        self,
        switchboard: Switchboard,
        pool: WorkerPool,
        store: CallStore,
        presence: Presence,
        outboxes: Sequence[Outbox],
        moves: Mapping[str, int],
    ) -> None:
        self._switchboard, self._pool, self._store = switchboard, pool, store
        self._presence, self._outboxes, self._stalls = presence, outboxes, 0
        self._moves = moves
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(self)
        delays = Histogram(
            "trunkline_reply_delay_seconds",
            "From the end of a caller's turn to the reply, in all and by what was waited for",
            ["stage"],
            buckets=_DELAYS_S,
            registry=registry,
        )
        self._delays = [delays.labels(stage) for stage in _STAGES]
        self._answers = Histogram(
            "trunkline_answer_delay_seconds",
            "From the end of a caller's turn to the real answer, past any fillers and tools",
            buckets=_ANSWERS_S,
            registry=registry,
        )
        self._lateness = Histogram(
            "trunkline_clock_lateness_seconds",
            "How late each 20 ms tick of a media process began",
            buckets=_LATENESS_S,
            registry=registry,
        )

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        board, pool = self._switchboard, self._pool
        live = Counter(dict.fromkeys(get_args(call_record.LineKind), 0))
        live.update(call.record.line for call in board.calls.values())
        rooms = {link.welcome.worker: link.room for link in pool.links.values()}
        bad_audio = {
            (link.welcome.worker, fault): count
            for link in pool.links.values()
            for fault, count in link.heartbeat.bad_audio.items()
        }
        ended = {"caller_hangup": 0, "no_room": 0, call_record.LOST: 0, **board.endings}
        deliveries = {(h.name, kind): h.results[kind] for h in self._outboxes for kind in _RESULTS}
        backlog = {outbox.name: len(outbox.calls) for outbox in self._outboxes}
        yield _family("calls_live", "Calls on this gateway", live, ["line"])
        yield _family("calls_ended_total", "Calls that ended or were refused", ended, ["reason"])
        yield _family("playout_stalls_total", "Times that speech ran dry", self._stalls)
        yield _family("worker_headroom_calls", "Calls that it has room for", rooms, ["worker"])
        yield _family("bad_audio_total", "Tries that went wrong", bad_audio, ["worker", "fault"])
        yield _family("worker_moves_total", "Calls moved to another worker", pool.moves)
        yield _family("gateway_moves_total", "Calls that have moved here", self._moves, ["cause"])
        yield _family("redis_up", "1 while Redis takes what we write", self._presence.connected)
        yield _family("draining", "1 once it has been told to stop", not board.open)
        yield _family("webhook_deliveries_total", "Attempts", deliveries, ["webhook", "result"])
        yield _family("webhook_backlog_calls", "Calls whose events wait", backlog, ["webhook"])
        yield _family("analysis_backlog_calls", "Not yet analysed", len(self._store.analyses.calls))
        yield _family("unsaved_records", "That the disk has refused", len(self._store.unsaved))
        spooled = len(self._store.shared.spooled)
        yield _family("spooled_calls", "Calls whose record or recording waits for a store", spooled)
        yield _family("tool_blocks_total", "Times that it held up every call", blocks, ["tool"])
        yield _family("tasks", "asyncio tasks in the control process", len(asyncio.all_tasks()))

    def observe_event(self, event: CallEvent) -> None:
        if event.record.end_reason == call_record.LOST:
            if event.type == "call.ended":
                self._switchboard.count_ending(call_record.LOST)
        elif event.type == "call.turn":
            self._observe_turn(event.record.turns[event.number])

    def _observe_turn(self, turn: Turn) -> None:
        if turn.answer_delay_s is not None:
            self._answers.observe(turn.answer_delay_s)
        if turn.delay:
            parts = turn.delay_s or 0, *msgspec.structs.astuple(turn.delay)
            for histogram, seconds in zip(self._delays, parts, strict=True):
                histogram.observe(seconds)

    def observe_media(self, heartbeat: control.MediaHeartbeat) -> None:
        self._stalls += heartbeat.stalls
        for seconds in heartbeat.lateness_s:
            self._lateness.observe(seconds)


def _family(
    name: str,
    meaning: str,
    values: float | Mapping[str, int] | Mapping[tuple[str, str], int],
    labels: Sequence[str] = (),
) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"trunkline_{name}", meaning, labels=labels)
    for key, value in values.items() if isinstance(values, Mapping) else [((), values)]:
        family.add_metric([key] if isinstance(key, str) else key, value)
    return family
