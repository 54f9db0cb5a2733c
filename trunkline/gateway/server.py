"""Puts a gateway together, and takes it apart in the opposite order."""

import contextlib
import gc
import logging
import socket
from collections.abc import AsyncIterator, Callable

from trunkline.agent.persona import Persona
from trunkline.agent.variables import Variables
from trunkline.common.http import reachable_at, serve_http
from trunkline.common.network import Address, allow_many_sockets, listen
from trunkline.common.tasks import background
from trunkline.common.tls import warn_if_in_the_clear
from trunkline.contracts import registry
from trunkline.gateway.api.app import build_app
from trunkline.gateway.api.auth import Access
from trunkline.gateway.api.health import Health
from trunkline.gateway.calls.phone_call import PhoneCall
from trunkline.gateway.calls.record_writer import RecordWriter
from trunkline.gateway.calls.switchboard import Switchboard
from trunkline.gateway.calls.transfer import Transfers
from trunkline.gateway.fleet.call_finder import CallFinder
from trunkline.gateway.fleet.event_feed import EventFeed
from trunkline.gateway.fleet.idempotency import IdempotencyKeys
from trunkline.gateway.fleet.mirror import Mirror
from trunkline.gateway.fleet.pacing import Pacer
from trunkline.gateway.fleet.peers import Peers
from trunkline.gateway.fleet.presence import Presence, new_name
from trunkline.gateway.fleet.redis_sync import RedisSync
from trunkline.gateway.fleet.token_claims import TokenClaims
from trunkline.gateway.fleet.trunk_limits import TrunkLimits
from trunkline.gateway.legs.audiosocket_acceptor import AudioSocketAcceptor
from trunkline.gateway.legs.base import Leg
from trunkline.gateway.legs.ice_servers import IceServers
from trunkline.gateway.legs.sip_leg import SipLegFactory
from trunkline.gateway.legs.twilio_acceptor import TwilioAcceptor
from trunkline.gateway.media_pool.media_line import media_processes
from trunkline.gateway.metrics import Metrics
from trunkline.gateway.records.archive import Archive
from trunkline.gateway.records.journal import Journal
from trunkline.gateway.reloading.certificates import Certificates
from trunkline.gateway.reloading.generation import Generation
from trunkline.gateway.reloading.generations import Generations
from trunkline.gateway.reloading.loader import Loader
from trunkline.gateway.reloading.reloader import Reloader
from trunkline.gateway.reloading.reporting import Reporting
from trunkline.gateway.sip.network.transport import SipTransport, Sockets
from trunkline.gateway.trunks.admission import TrunkAdmission
from trunkline.gateway.trunks.monitor import TrunkMonitor
from trunkline.gateway.workers.call_speech import CallSpeech
from trunkline.gateway.workers.full_collections import collect_with_notice
from trunkline.gateway.workers.needs import Needs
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
        self._archive = Archive(settings.data.dir)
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
            enter, settings = stack.enter_async_context, self._settings
            redis = await registry.connect(redis_url)
            stack.push_async_callback(redis.aclose)
            generations, first = self.generations, self.generations.current
            await enter(generations.running())
            self.pool = pool = WorkerPool(redis, self.worker_token, self.tls.of_workers)
            pool.agents = first.needs

            # Records, and what the fleet shares of them
            trunks = list(first.plan.trunks.values())
            address = settings.http.advertise or reachable_at(self._http_socket)
            self.presence = presence = Presence(redis, new_name(), f"{self.scheme}://{address}")
            folder = settings.data.dir / "live" / presence.name
            reporting = Reporting(generations, self._archive, folder, redis)
            store = reporting.store
            mirror = Mirror(redis, store, presence.name)
            limits, claims = TrunkLimits(redis, presence, trunks), TokenClaims(redis, presence)
            peers = Peers(presence, self._access.token, self.tls.of_gateways)
            stack.push_async_callback(peers.aclose)
            feed = EventFeed(redis if settings.redis.url else None, presence)
            store.followers.append(feed.add)
            journal = Journal(
                folder, store, lambda: bool(settings.redis.url and presence.connected)
            )
            await enter(journal.running())
            sync = RedisSync(redis, presence, mirror, limits, claims, reporting.mirrors)
            await enter(sync.running())
            await enter(reporting.running())
            chores = store.keep_saving(), store.keep_purging(settings.data.keep_days)
            collecting = collect_with_notice(
                lambda: [each.cushion for each in pool.links.values()], generations.garbage
            )
            await enter(background(pool.run(), collecting, *chores))

            # Calls
            media = await enter(media_processes(settings, self.sip.host))
            transport = SipTransport(self._sockets)
            sip = SipLegFactory(first.plan, transport, limits, Pacer(redis, presence))
            max_call_s = settings.sip.max_call_s

            def new_call(leg: Leg, persona: Persona, variables: Variables) -> PhoneCall:
                speech = CallSpeech(pool, Needs.of(persona.settings))
                stored = generations.current.stored
                writer = RecordWriter(leg, persona.name, presence.name, store, variables)
                transfers = Transfers(leg, speech, board.sip, media, writer.note_transfer)
                return PhoneCall(
                    leg, persona, variables, speech, writer, transfers, media, stored, max_call_s
                )

            board = Switchboard(first.directory, pool, sip, new_call)
            metrics = Metrics(board, pool, store, presence, store.outboxes)
            store.followers.append(metrics.observe_event)
            media.on_heartbeat = metrics.observe_media
            self.health.watch("redis", lambda: presence.connected)
            self.health.watch("worker", pool.has_workers)
            self.health.watch("disk", lambda: journal.disk_works)
            self.health.watch("media", lambda: media.running, vital=True)

            # The ways in
            user_agent = transport.agent
            admission = TrunkAdmission(trunks, self.sip, user_agent.clock, board.count_ending)
            user_agent.admit, transport.connections.is_known = admission.admit, admission.knows
            user_agent.may_replace = admission.may_replace
            user_agent.on_call, user_agent.available = board.take_sip, board.available
            await enter(transport.running())
            monitor = TrunkMonitor(transport)
            await enter(monitor.running(first.plan.trunks))
            self.reloader = reloader = Reloader(
                presence.name,
                self._source,
                self.loader,
                generations,
                reporting,
                journal,
                board,
                pool,
                admission,
                monitor,
                self._renew,
            )
            finder = CallFinder(store, presence, mirror, peers)
            app = build_app(
                self._access,
                board,
                pool,
                media,
                finder,
                peers,
                self._archive,
                metrics,
                self.health,
                claims,
                IdempotencyKeys(redis, presence),
                self._ice_servers,
                reloader.reload,
                feed,
                self._audiosocket,
            )
            tls = self.tls.http.context if self.tls.http else None
            await enter(serve_http(app, self._http_socket, tls=tls))
            await enter(feed.running())  # its streams end before HTTP waits for them
            accepting = (a.run(board.take_stream, board.count_ending) for a in self._acceptors)
            await enter(background(*accepting))
            stack.push_async_callback(board.close)
            stack.push_async_callback(reloader.aclose)
            gc.freeze()  # so that full collections skip the libraries' objects
            yield board

    def _renew(self, certificates: Certificates) -> None:
        self.tls.renew(certificates, self._sockets)
        self.on_renewal()
