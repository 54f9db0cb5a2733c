"""Runs the webhooks and the analyses of every generation, and gives each call its own.

A webhook's outbox belongs to its name, and outlasts reloads. So no waiting event is lost, even if
the webhook has been removed.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from redis.asyncio import Redis

from trunkline.common.tasks import background
from trunkline.gateway.records.analysis_queue import AnalysisQueue
from trunkline.gateway.records.archive import Archive
from trunkline.gateway.records.call_events import CallEvent
from trunkline.gateway.records.call_store import CallStore
from trunkline.gateway.records.event_mirror import EventMirror
from trunkline.gateway.records.outbox import Outbox
from trunkline.gateway.records.webhooks import Webhook
from trunkline.gateway.reloading.generations import Generations

if TYPE_CHECKING:
    from trunkline.agent.brains.analysis.analyst import Analyst


class Reporting:
    """Owns the `store`'s outboxes and their `mirrors`. Both lists grow at a reload."""

    def __init__(
        self, generations: Generations, archive: Archive, folder: Path, redis: Redis
    ) -> None:
        self._generations, self._folder, self._redis = generations, folder, redis
        self._outboxes: list[Outbox] = []
        self.mirrors: list[EventMirror] = []
        self.store = CallStore(archive, self._outboxes, AnalysisQueue(folder))
        self.store.analyses.agents_of = lambda call_id: generations.of(call_id).analyst_by_agent
        self._latest: dict[str, Webhook] = {}  # of each name that there has been
        self._senders: dict[str, Webhook] = {}  # the first of each
        self._tasks: list[asyncio.Task[None]] = []
        self._analysing = False
        self._open_outboxes()

    def unfinished(self) -> set[str]:
        """The calls that are live, or that wait for their analysis or for a webhook."""
        waiting = (outbox.calls for outbox in self._outboxes)
        return set(self.store.live).union(self.store.analyses.calls, *waiting)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with background() as self._group:
            self.follow()
            yield
            for task in self._tasks:
                task.cancel()

    def follow(self) -> None:
        """Starts what the current generation needs and no earlier one did."""
        self._open_outboxes()
        for outbox in self._outboxes:
            if sender := self._senders.get(outbox.name):
                sender.retry_now()  # its URL may have been mended
            else:
                self._senders[outbox.name] = sender = self._latest[outbox.name]
                sender.endpoint_for = partial(self._endpoint_for, outbox.name)
                self._start(sender.delivering(outbox))
        current = self._generations.current
        if current.analysts and not self._analysing:
            from trunkline.gateway.calls.analysis_runner import AnalysisRunner

            runner = AnalysisRunner(self.store, current.analysts, current.settings.analysis)
            runner.analysts_for, self._analysing = self._analysts_for, True
            self._start(runner.running())

    def _open_outboxes(self) -> None:
        for name, webhook in self._generations.current.webhooks.items():
            if name not in self._latest:
                outbox = Outbox(self._folder, name, webhook.settings)
                outbox.wants = partial(self._wants, name)
                self._outboxes.append(outbox)
                self.mirrors.append(EventMirror(self._redis, outbox, self._folder.name))
            self._latest[name] = webhook
        self.store.refuse(())  # a new outbox learns which calls have been erased

    def _start(self, running: contextlib.AbstractAsyncContextManager[None]) -> None:
        async def hold() -> None:
            async with running:
                await asyncio.Future()

        self._tasks.append(self._group.create_task(hold()))

    def _wants(self, name: str, event: CallEvent) -> bool:
        webhook = self._generations.of(event.record.id).webhooks.get(name)
        return bool(webhook and event.type in webhook.settings.events)

    def _endpoint_for(self, name: str, call_id: str, failed: bool) -> Webhook:
        """The call's own. What that has refused goes to the latest, once the call is over."""
        own = self._generations.of(call_id).webhooks.get(name)
        return own if own and (not failed or call_id in self.store.live) else self._latest[name]

    def _analysts_for(self, call_id: str, failed: bool) -> "Mapping[str, Analyst]":
        own, current = self._generations.of(call_id), self._generations.current
        return own.analyst_by_agent | (current.analyst_by_agent if failed else {})
