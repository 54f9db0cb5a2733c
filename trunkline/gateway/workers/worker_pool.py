"""Keeps a link to every worker that Redis has listed, and picks one when a call needs it."""

import asyncio
import contextlib
import logging
import ssl
from collections.abc import Mapping
from typing import Literal

import msgspec
from redis.asyncio import Redis
from redis.exceptions import RedisError

from trunkline.common.errors import listed
from trunkline.common.tasks import still_wanted
from trunkline.contracts import registry
from trunkline.gateway.workers.lease import WorkerLease
from trunkline.gateway.workers.needs import Needs, Speakers
from trunkline.gateway.workers.worker_link import Trouble, WorkerLink, WorkerLostError, link_to

log = logging.getLogger(__name__)

_RETRY_S = 0.5
_TEARDOWN_S = 0.1  # a caller who redials at once may find the last call still holding its lease

Shortage = Literal["no_room", "no_worker"]
AgentState = Literal["ready", "no_voice", Shortage]


class WorkerStatus(msgspec.Struct):
    """A worker as the API shows it. `load` and `capacity` count calls."""

    url: str
    id: str
    load: int
    capacity: int
    capabilities: list[str]
    about: dict[str, str]
    connected: bool
    state: Literal["ready", Trouble]
    problem: str | None


class WorkerPool:
    """The workers. Redis says only where they are: their health is learnt from the links."""

    def __init__(
        self, redis: Redis, token: str | None = None, tls: ssl.SSLContext | None = None
    ) -> None:
        self.adverts: dict[str, registry.Advert] = {}  # by URL
        self.links: dict[str, WorkerLink] = {}  # by URL
        self.agents: Mapping[str, Needs] = {}
        self.own_tls: dict[str, ssl.SSLContext] = {}  # for a worker that is our child, by URL
        self.moves = 0
        self._losses: dict[str, str] = {}  # why a listed worker has no link, by URL
        self._redis, self._token, self._tls = redis, token, tls

    def able(self, role: str, speakers: Speakers = ()) -> list[WorkerLink]:
        """The healthy workers for a role, with the most room first."""
        links = (link for link in self.links.values() if link.serves(role, speakers))
        healthy = (link for link in links if not link.trouble)
        return sorted(healthy, key=lambda link: (link.heartbeat.slow, -link.room))

    def has_workers(self) -> bool:
        """Whether at least one of the agents has all the workers that it needs."""
        return any(map(self._staffed, self.agents.values()))

    def has_room(self) -> bool:
        return any(map(self._has_room_for, self.agents.values()))

    @property
    def shortage(self) -> Shortage:
        """Why no agent's call finds room."""
        return "no_room" if self.has_workers() else "no_worker"

    def shortage_for(self, needs: Needs) -> Shortage:
        """The end reason of a call that finds no room."""
        return "no_room" if self._staffed(needs) else "no_worker"

    def status_of(self, agent: str) -> AgentState:
        """Either "ready", or what a call to this agent would lack."""
        needs = self.agents[agent]
        if self.lacks(needs.speakers):
            return "no_voice"
        return "ready" if self._has_room_for(needs) else self.shortage_for(needs)

    def lacks(self, speakers: Speakers) -> bool:
        """Whether there are healthy workers that speak, but none in all of these voices."""
        return bool(self.able("speak")) and not self.able("speak", speakers)

    async def lease(
        self, role: str, insist: bool, skip_slow: bool = False, speakers: Speakers = ()
    ) -> WorkerLease | None:
        """Leases room for a role. `skip_slow` passes over workers that are slow.

        `insist` asks even those that look full, since a heartbeat is always a little old.
        """
        for wait_s in (0, _TEARDOWN_S) if insist else (0,):
            await asyncio.sleep(wait_s)
            for link in self.able(role, speakers):
                fit = (insist or link.room) and not (skip_slow and link.degraded)
                if fit and (lease := await WorkerLease.on(link, role == "duplex")):
                    return lease
        return None

    def summary(self) -> list[WorkerStatus]:
        workers: dict[str, WorkerStatus] = {}
        for url, advert in self.adverts.items():
            workers[url] = WorkerStatus(
                *(url, advert.id, advert.load, advert.capacity, advert.capabilities, advert.about),
                connected=False,
                state="lost",
                problem=self._losses.get(url),
            )
        for url, link in self.links.items():
            welcome, roles = link.welcome, sorted(link.welcome.capabilities)
            workers[url] = WorkerStatus(
                *(url, welcome.worker, link.load, link.capacity, roles, welcome.about),
                connected=True,
                state=link.trouble or "ready",
                problem=link.problem or None,
            )
        return list(workers.values())

    async def run(self) -> None:
        tasks: dict[str, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            while still_wanted():
                with contextlib.suppress(RedisError):  # the last known workers stay
                    self.adverts = {each.url: each for each in await registry.adverts(self._redis)}
                tasks = {url: task for url, task in tasks.items() if not task.done()}
                for url in self.adverts.keys() - tasks.keys():
                    tasks[url] = group.create_task(self._keep_link(url))
                await asyncio.sleep(registry.REFRESH_S)

    def _staffed(self, needs: Needs) -> bool:
        return all(self.able(role, needs.speakers) for role in needs.roles)

    def _has_room_for(self, needs: Needs) -> bool:
        def free(role: str) -> bool:
            links = (link for link in self.able(role, needs.speakers) if link.room)
            return any(role != "duplex" or link.heartbeat.duplex_room for link in links)

        return all(map(free, needs.roles))

    def _warn_of_voices(self, link: WorkerLink) -> None:
        for agent, (_, speakers, key, _) in self.agents.items():
            for speaker in filter(None, speakers):
                if not link.serves("speak") or link.welcome.has_speaker(speaker):
                    continue
                known = listed(link.welcome.speakers or (), speaker) or "only its default"
                log.warning(
                    f"agents.{agent}.{key}: worker {link.welcome.worker} has no voice {speaker!r}, "
                    f"so it will not speak for this agent. It has {known}. Correct the name, or "
                    "give the worker this gateway's [agents]."
                )

    async def _keep_link(self, url: str) -> None:
        while advert := self.adverts.get(url):
            try:
                async with link_to(url, self._token, self.own_tls.get(url, self._tls)) as link:
                    log.info("Worker %s has room for %d calls", link.welcome.worker, link.room)
                    self._warn_of_voices(link)
                    self.links[url] = link
                    self._losses.pop(url, None)
                    try:
                        await asyncio.Future()
                    finally:
                        del self.links[url]
            except WorkerLostError as error:
                if self._losses.get(url) != str(error):
                    self._losses[url] = str(error)
                    level = logging.INFO if error.stopped else logging.WARNING
                    log.log(level, "Worker %s at %s: %s", advert.id, url, error)
            await asyncio.sleep(_RETRY_S)
        self._losses.pop(url, None)
