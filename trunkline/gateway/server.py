"""Puts a gateway together, and takes it apart in the opposite order."""

import asyncio
import contextlib
import functools
import gc
import logging
import socket
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any

from trunkline.common.http import reachable_at, serve_http
from trunkline.common.network import Address, allow_many_sockets
from trunkline.common.tasks import background, first_of
from trunkline.common.tls import warn_if_in_the_clear
from trunkline.contracts import registry
from trunkline.gateway.api.app import build_app
from trunkline.gateway.api.auth import Access
from trunkline.gateway.api.health import Health
from trunkline.gateway.calls.services import CallServices
from trunkline.gateway.calls.switchboard import Switchboard
from trunkline.gateway.fleet.peers import Peers
from trunkline.gateway.fleet.presence import Presence, new_name
from trunkline.gateway.legs.acceptor import Acceptor
from trunkline.gateway.legs.audiosocket_acceptor import AudioSocketAcceptor
from trunkline.gateway.legs.ice_servers import IceServers
from trunkline.gateway.legs.sip_leg import SipLegFactory
from trunkline.gateway.legs.twilio_acceptor import TwilioAcceptor
from trunkline.gateway.media_pool.media_line import MediaPool, media_processes
from trunkline.gateway.metrics import Metrics
from trunkline.gateway.records.archive import Archive
from trunkline.gateway.records.stores.spool import Spool
from trunkline.gateway.reloading.certificates import Certificates
from trunkline.gateway.reloading.generation import Generation
from trunkline.gateway.reloading.generations import Generations
from trunkline.gateway.reloading.loader import Loader
from trunkline.gateway.reloading.reloader import Reloader
from trunkline.gateway.shared_state import SharedState
from trunkline.gateway.sip.network import port_handover
from trunkline.gateway.sip.network.port_handover import listen
from trunkline.gateway.sip.network.transport import SipTransport, Sockets
from trunkline.gateway.trunks.admission import TrunkAdmission
from trunkline.gateway.trunks.monitor import TrunkMonitor
from trunkline.gateway.workers.full_collections import collect_with_notice
from trunkline.gateway.workers.worker_pool import WorkerPool
from trunkline.settings.loading import ConfigSource, token
from trunkline.settings.sections import Settings

log = logging.getLogger(__name__)


class Gateway:
    """A gateway's control process. `pool`, `presence` and `reloader` come with `serving`."""

    def __init__(self, source: ConfigSource, settings: Settings, own_worker: bool = False) -> None:
        """Does all that can fail at once, before anything slow is started."""
        self._source, self._settings, self._access = source, settings, Access.of(settings)
        self.health = Health()
        self.worker_token = token("worker.token_env", settings.worker.token_env)
        self.tls = Certificates(settings, own_worker)
        self.own_worker_url = ""
        self.on_renewal: Callable[[], None] = lambda: None
        self._sockets = Sockets(settings.sip)
        self._http_socket = listen(settings.http.listen, socket.SOCK_STREAM, "HTTP", "--http")
        self.sip, self.http = self._sockets.address, Address.of(self._http_socket.getsockname())
        self.scheme = "https" if self.tls.http else "http"
        self._ice_servers = IceServers(settings.webrtc, self.http.host, settings.sip.max_call_s)
        audiosocket = settings.audiosocket
        self._audiosocket = AudioSocketAcceptor(audiosocket) if audiosocket else None
        twilio = TwilioAcceptor(settings.twilio) if settings.twilio else None
        self._acceptors = [each for each in (twilio, self._audiosocket) if each]
        listeners = self._http_socket, *(acceptor.listener for acceptor in self._acceptors)
        self._replaced = {sock: asyncio.Event() for sock in listeners}
        self._archive, self._spool = Archive(settings.data.dir), Spool(settings.data)
        self.loader = Loader(self.sip, own_worker)
        self.generations = Generations(Generation(settings, self.sip))
        warn_if_in_the_clear("http", settings.http.listen, settings.http.tls_certificate)
        if tls := self._sockets.tls:
            log.info("SIP over TLS is on %s", Address.of(tls.getsockname()))
        for acceptor in self._acceptors:
            log.info("%s is on %s", acceptor.name, acceptor.address)
        allow_many_sockets()

    @contextlib.asynccontextmanager
    async def serving(self, redis_url: str) -> AsyncIterator[Switchboard]:
        async with contextlib.AsyncExitStack() as stack:
            enter, settings, generations = (
                stack.enter_async_context,
                self._settings,
                self.generations,
            )
            redis = await registry.connect(redis_url)
            stack.push_async_callback(redis.aclose)
            await enter(generations.running())
            self.pool = pool = WorkerPool(redis, self.worker_token, self.tls.of_workers)
            pool.agents = generations.current.needs
            address = settings.http.advertise or reachable_at(self._http_socket)
            self.presence = Presence(redis, new_name(), f"{self.scheme}://{address}")
            peers = Peers(self.presence, self._access.token, self.tls.of_gateways)
            stack.push_async_callback(peers.aclose)
            self._shared = SharedState(
                settings, redis, redis_url, self.presence, peers, generations, self._archive
            )
            await enter(self._shared.running(self._spool))
            collecting = collect_with_notice(
                lambda: [each.cushion for each in pool.links.values()], generations.garbage
            )
            await enter(background(pool.run(), collecting))
            board = self._new_switchboard(await enter(media_processes(settings, self.sip.host)))
            await self._take_sip(stack, board)
            await self._take_http_and_streams(stack, board)
            stack.push_async_callback(board.close)
            await enter(self._shared.mover.resuming(board))
            stack.push_async_callback(self.reloader.aclose)
            gc.freeze()  # so that full collections skip the libraries' objects
            yield board

    async def drain(self) -> None:
        """Returns when no call and no record depends on this gateway. Its ports are on offer."""

        def offer(sock: socket.socket) -> Coroutine[Any, Any, None]:
            return port_handover.offer(sock, lambda _: self._replaced[sock].set())

        async with background(self._transport.offer_ports(), *map(offer, self._replaced)):
            await self._shared.mover.drain(self._shared.sync, self.own_worker_url)
            await self._spool.drain()

    def _new_switchboard(self, media: MediaPool) -> Switchboard:
        shared, presence, first = self._shared, self.presence, self.generations.current
        self._transport = transport = SipTransport(self._sockets)
        sip = SipLegFactory(first.plan, transport, shared.limits, shared.pacer)
        services = CallServices(
            *(presence.name, shared.store, shared.custody, self.pool, media),
            stored_speech=lambda: self.generations.current.stored,
            max_call_s=self._settings.sip.max_call_s,
        )
        self.health.watch("redis", lambda: presence.connected)
        self.health.watch("worker", self.pool.has_workers)
        self.health.watch("disk", lambda: shared.journal.disk_works)
        self.health.watch("media", lambda: media.running, vital=True)
        for name in self._spool.names:
            self.health.watch(name, functools.partial(self._spool.works, name))
        return Switchboard(first.directory, sip, services)

    async def _take_sip(self, stack: contextlib.AsyncExitStack, board: Switchboard) -> None:
        transport, agent, trunks = self._transport, self._transport.agent, board.sip.plan.trunks
        admission = TrunkAdmission([*trunks.values()], self.sip, agent.clock, board.count_ending)
        agent.admit, transport.connections.is_known = admission.admit, admission.knows
        agent.may_replace = admission.may_replace
        agent.on_call, agent.available = board.take_sip, board.available
        await stack.enter_async_context(transport.running())
        monitor = TrunkMonitor(transport)
        await stack.enter_async_context(monitor.running(trunks))
        self.reloader = Reloader(
            self.presence.name,
            self._source,
            self.loader,
            self.generations,
            self._shared.reporting,
            self._shared.journal,
            board,
            self.pool,
            admission,
            monitor,
            self._renew,
        )

    async def _take_http_and_streams(
        self, stack: contextlib.AsyncExitStack, board: Switchboard
    ) -> None:
        shared, store, media = self._shared, self._shared.store, board.services.media
        moves = shared.mover.moves
        metrics = Metrics(board, self.pool, store, self.presence, store.outboxes, moves)
        store.followers.append(metrics.observe_event)
        media.on_heartbeat = metrics.observe_media
        app = build_app(
            self._access,
            board,
            self.pool,
            media,
            shared.finder,
            shared.peers,
            shared.mover.heartbeat,
            metrics,
            self.health,
            shared.claims,
            shared.keys,
            self._ice_servers,
            self.reloader.reload,
            shared.feed,
            self._audiosocket,
        )

        async def serve_api() -> None:
            tls = self.tls.http.context if self.tls.http else None
            async with serve_http(app, self._http_socket, tls=tls):
                await self._until_replaced(self._http_socket)

        async def accept(acceptor: Acceptor) -> None:
            accepting = acceptor.run(board.take_stream, board.count_ending)
            await first_of(accepting, self._until_replaced(acceptor.listener))

        await stack.enter_async_context(background(serve_api()))
        await stack.enter_async_context(shared.feed.running())  # it ends before HTTP waits for it
        await stack.enter_async_context(background(*map(accept, self._acceptors)))

    async def _until_replaced(self, sock: socket.socket) -> None:
        """Takes a port from any gateway that had it, and returns when another has it from us."""
        port_handover.take(sock)
        await self._replaced[sock].wait()

    def _renew(self, certificates: Certificates) -> None:
        self.tls.renew(certificates, self._sockets)
        self.on_renewal()
