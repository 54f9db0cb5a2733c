"""Loads a config beside the one that is running, and finds its mistakes. It changes nothing."""

import asyncio
import contextlib
import json
import os
import signal
import sys
import threading
from asyncio.subprocess import DEVNULL
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple, TypeVar

from trunkline.agent.directory import import_agent
from trunkline.common.errors import TrunklineError
from trunkline.common.network import Address
from trunkline.common.tasks import in_time
from trunkline.gateway.api.auth import Access
from trunkline.gateway.legs.ice_servers import IceServers
from trunkline.gateway.reloading import trial
from trunkline.gateway.reloading.certificates import Certificates
from trunkline.gateway.reloading.generation import Generation
from trunkline.gateway.reloading.user_modules import UserModules
from trunkline.gateway.subprocesses import child, memory_file
from trunkline.settings.loading import secret, token
from trunkline.settings.sections import Settings

T = TypeVar("T")

_TRIAL_START_S = 30
_SWITCH_S = 0.0001


class Loaded(NamedTuple):
    """A generation whose MCP servers are running, and the certificates that were read with it."""

    generation: Generation
    certificates: Certificates


class Loader:
    """Serves a reload and `trunkline doctor` alike. Make it before any agent is imported."""

    def __init__(self, sip: Address, own_worker: bool, with_demo: bool = True) -> None:
        self.modules = UserModules()
        self._sip, self._own_worker, self._with_demo = sip, own_worker, with_demo

    @contextlib.asynccontextmanager
    async def loading(self, settings: Settings, whole: Settings) -> AsyncIterator[Loaded]:
        """Loads `settings`, and undoes that if the block fails.

        `whole` also has the keys that need a restart. A mistake in those would stop the next start.
        """
        _check_secrets(whole)
        certificates = await _aside(partial(Certificates, whole, self._own_worker))
        if settings != whole:
            certificates = await _aside(partial(Certificates, settings, self._own_worker))
        targets = {name: agent.python for name, agent in settings.agents.items() if agent.python}
        limit_s = settings.reload.import_s
        if targets:
            await self._try(targets, limit_s)
        with self.modules.anew():
            await _import_all(targets, limit_s)
            generation = await _aside(partial(Generation, settings, self._sip, self._with_demo))
            try:
                await generation.connect()
                yield Loaded(generation, certificates)
            except BaseException:
                await generation.aclose()
                raise

    async def _try(self, targets: dict[str, str], limit_s: float) -> None:
        """Imports in another process first. No thread could be stopped, or contain a crash."""
        self.modules.drop_bytecode()
        with memory_file("No process could be started to try the agents' Python.") as verdict:
            order = {"verdict_fd": verdict.fileno(), "targets": targets, "limit_s": limit_s}
            argument = json.dumps(order | {"path": self.modules.search_path})
            command = [sys.executable, "-PBm", trial.__name__, argument]
            starting = child(command, DEVNULL, {}, DEVNULL, [verdict.fileno()], signal.SIGKILL)
            async with starting as process:
                try:
                    with contextlib.suppress(TimeoutError):
                        await in_time(process.wait(), _TRIAL_START_S + limit_s)
                finally:
                    with contextlib.suppress(ProcessLookupError, PermissionError):
                        os.killpg(process.pid, signal.SIGKILL)  # and what the import has started
            if complaint := verdict.read():
                raise TrunklineError(complaint)


async def _import_all(targets: dict[str, str], limit_s: float) -> None:
    for name, target in targets.items():
        try:
            await in_time(_aside(partial(import_agent, name, target)), limit_s)
        except TimeoutError:
            raise TrunklineError(
                f"agents.{name}.python: the import has not finished in {limit_s:g} s. It did in a "
                "process of its own, so it may wait for something that the running agent holds."
            ) from None


def _check_secrets(settings: Settings) -> None:
    Access.of(settings)
    token("worker.token_env", settings.worker.token_env)
    IceServers(settings.webrtc, settings.http.listen.host, settings.sip.max_call_s)
    if settings.twilio:
        secret("twilio.auth_token_env", settings.twilio.auth_token_env)


async def _aside(work: Callable[[], T]) -> T:
    """Runs in a daemon thread, which a cancellation and the exit both leave behind."""
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    with _short_turns():
        threading.Thread(target=run, name="reload", daemon=True).start()
        return await asyncio.wrap_future(result)


@contextlib.contextmanager
def _short_turns() -> Iterator[None]:
    """Or the event loop waits 5 ms for a busy thread after each of its reads and writes."""
    usual_s = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_S)
    try:
        yield
    finally:
        sys.setswitchinterval(usual_s)
