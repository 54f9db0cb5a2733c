"""Reloads a running gateway: loads all that can fail, and then switches in one step."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from trunkline.common.errors import TrunklineError
from trunkline.gateway.api.routes.operation import ReloadReport, StoppingError, TableChanges
from trunkline.gateway.calls.switchboard import Switchboard
from trunkline.gateway.records.journal import Journal
from trunkline.gateway.reloading import restart_keys
from trunkline.gateway.reloading.certificates import Certificates
from trunkline.gateway.reloading.generation import Generation
from trunkline.gateway.reloading.generations import Generations
from trunkline.gateway.reloading.loader import Loader
from trunkline.gateway.reloading.reporting import Reporting
from trunkline.gateway.trunks.admission import TrunkAdmission
from trunkline.gateway.trunks.monitor import TrunkMonitor
from trunkline.gateway.workers.worker_pool import WorkerPool
from trunkline.settings.loading import ConfigSource

log = logging.getLogger(__name__)


@dataclass
class Reloader:
    """Holds every part that a reload changes. Reloads take turns."""

    gateway: str
    source: ConfigSource
    loader: Loader
    generations: Generations
    reporting: Reporting
    journal: Journal
    board: Switchboard
    pool: WorkerPool
    admission: TrunkAdmission
    monitor: TrunkMonitor
    renew: Callable[[Certificates], None]
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    _tasks: set[asyncio.Task[ReloadReport]] = field(default_factory=set)

    async def reload(self) -> ReloadReport:
        """Logs what it did. If it raises TrunklineError, nothing has changed."""
        self._tasks.add(task := asyncio.create_task(self._logged()))
        task.add_done_callback(self._tasks.remove)
        await asyncio.wait([task])  # it goes on if whoever asked has gone
        if task.cancelled():
            raise StoppingError
        return task.result()

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _logged(self) -> ReloadReport:
        try:
            async with self._turn:
                report = await self._reload()
        except TrunklineError as error:
            log.error("Nothing was reloaded. %s", error)
            raise
        except Exception as error:
            log.exception("Nothing was reloaded")
            raise TrunklineError(f"{type(error).__name__}: {error}") from None
        log.info("Reloaded. %s", _in_words(report))
        if report.needs_restart:
            log.warning("These keys need a restart: %s.", ", ".join(report.needs_restart))
        return report

    async def _reload(self) -> ReloadReport:
        old = self.generations.current
        self._check_open()
        whole = await asyncio.to_thread(self.source.load)
        if old.settings.agents and not whole.agents:  # as when it is read while being written
            raise TrunklineError(f"{self.source.path} has no agent, so the demo would answer.")
        settings = restart_keys.reloadable(old.settings, whole)
        async with self.loader.loading(settings, whole) as (new, certificates):
            new.check_workers([link.welcome for link in self.pool.links.values()], old.needs)
            new.plan.trunks = await self.monitor.prepare(new.plan.trunks)
            self._check_open()
            self.renew(certificates)
            self._switch(new)
        return ReloadReport(
            gateway=self.gateway,
            agents=_changes(old.settings.agents, settings.agents),
            trunks=_changes(old.settings.trunks, settings.trunks),
            webhooks=_changes(old.settings.webhooks, settings.webhooks),
            needs_restart=restart_keys.differences(settings, whole),
        )

    def _switch(self, new: Generation) -> None:
        """It neither waits nor fails, so no call sees a part of it."""
        board, trunks = self.board, new.plan.trunks
        self.generations.switch(new, board.calls.keys, self.reporting.unfinished)
        self.reporting.follow()
        self.journal.reconsider()
        self.monitor.follow(trunks)
        board.sip.limits.follow(trunks.values())
        self.admission.trunks = list(trunks.values())
        board.directory, board.sip = new.directory, board.sip._replace(plan=new.plan)
        self.pool.agents = new.needs

    def _check_open(self) -> None:
        if not self.board.open:  # or its trunks would register again
            raise StoppingError


def _changes(old: Mapping[str, object], new: Mapping[str, object]) -> TableChanges:
    return TableChanges(
        added=[name for name in new if name not in old],
        changed=[name for name in new if name in old and new[name] != old[name]],
        removed=[name for name in old if name not in new],
    )


def _in_words(report: ReloadReport) -> str:
    tables = {"Agents": report.agents, "Trunks": report.trunks, "Webhooks": report.webhooks}
    parts = [
        f"{table} {how}: {', '.join(names)}."
        for table, changes in tables.items()
        for how, names in changes
        if names
    ]
    return " ".join([*parts, "New calls get the agents as they are now."])
