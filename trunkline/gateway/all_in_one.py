"""`trunkline serve`: a gateway that looks after a worker and a Redis of its own."""

import asyncio
import contextlib
import json
import signal
from asyncio.subprocess import Process
from collections.abc import AsyncIterator

from trunkline.common.errors import TrunklineError
from trunkline.common.prose.languages import base_language
from trunkline.gateway.calls.switchboard import Switchboard
from trunkline.gateway.local_redis import local_redis
from trunkline.gateway.server import Gateway
from trunkline.gateway.subprocesses import private_token, worker_on, worker_socket, worker_url
from trunkline.gateway.supervisor import Supervisor
from trunkline.settings.loading import ConfigSource
from trunkline.settings.sections import Settings

_WORKER_JOIN_S, _POLL_S = 10, 0.05


class AllInOne:
    """A gateway with a worker and, unless the settings name one, a Redis."""

    def __init__(
        self, source: ConfigSource, text: str, settings: Settings, random_weights: bool
    ) -> None:
        """A restarted worker gets the `text` of `settings`, whatever is in the file by then."""
        self.gateway = Gateway(source, settings, own_worker=True)
        self._source, self._text, self._redis_url = source, text, settings.redis.url
        self._overrides: dict[str, object] = {"worker.random_weights": random_weights or None}
        self._overrides["worker.languages"] = json.dumps(self._python_languages(settings))
        self._overrides["worker.tls_certificate"] = settings.worker.tls_certificate
        self._overrides["worker.tls_key"] = settings.worker.tls_key
        if settings.worker.token_env or settings.redis.url:  # other gateways may use this worker
            self._overrides["worker.token_env"] = settings.worker.token_env
        else:
            self.gateway.worker_token = private_token()

    def _python_languages(self, settings: Settings) -> dict[str, list[str]]:
        """Adds those that only an `Agent` names to the worker's own, as it runs no user's code."""
        voices = dict(settings.worker.languages)
        for name, described in settings.agents.items():
            joined = self.gateway.generations.current.directory.personas[name].settings
            for tag, voice in () if described.languages else joined.languages.items():
                code = base_language(tag)
                voices[code] = [*voices.get(code, []), voice]
        return voices

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[Switchboard]:
        async with contextlib.AsyncExitStack() as stack:
            enter = stack.enter_async_context
            url = self._redis_url or await enter(self._own_redis())
            switchboard = await enter(self.gateway.serving(url))
            await enter(self._own_worker(url))
            stack.push_async_callback(switchboard.close)  # while the worker is still there
            await self._until_staffed()
            yield switchboard

    @contextlib.asynccontextmanager
    async def _own_redis(self) -> AsyncIterator[str]:
        async with local_redis() as redis:
            self.gateway.health.watch("redis", lambda: redis.supervisor.up, vital=True)
            yield redis.url

    @contextlib.asynccontextmanager
    async def _own_worker(self, redis_url: str) -> AsyncIterator[None]:
        gateway, overrides = self.gateway, self._overrides | {"redis.url": redis_url}
        tls = gateway.tls.of_own_worker

        async def is_linked() -> bool:
            """A link is lost when heartbeats stop. Without Redis, a sound worker is not found."""
            return url in gateway.pool.links or not gateway.presence.connected

        def start() -> contextlib.AbstractAsyncContextManager[Process]:
            gateway.tls.trust_additions()  # it reads its certificate anew
            return worker_on(sock, self._source.path, overrides, text=self._text, tls=tls)

        with worker_socket() as sock:
            gateway.own_worker_url = url = worker_url(sock, bool(tls))
            worker = Supervisor("The worker", start, is_linked)
            if tls:
                gateway.pool.own_tls[url] = tls
                gateway.on_renewal = lambda: worker.send_signal(signal.SIGHUP)
            # Loading models can take minutes, so only a restart that has failed counts.
            gateway.health.watch("worker", lambda: not worker.failing, vital=True)
            async with worker.running():
                yield

    async def _until_staffed(self) -> None:
        for _ in range(round(_WORKER_JOIN_S / _POLL_S)):
            if self.gateway.pool.has_workers():
                return
            await asyncio.sleep(_POLL_S)
        raise TrunklineError("The worker cannot serve calls. Is one of its engines none?")
