"""Puts a gateway together, and takes it apart in the opposite order."""

import contextlib
import gc
import logging
import socket
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from trunkline.agent.directory import AgentDirectory
from trunkline.agent.persona import Persona
from trunkline.agent.variables import Variables
from trunkline.common.http import reachable_at, serve_http
from trunkline.common.network import Address, allow_many_sockets, listen
from trunkline.common.tasks import background
from trunkline.contracts import registry
from trunkline.gateway.api.app import build_app
from trunkline.gateway.api.auth import Access
from trunkline.gateway.api.health import Health
from trunkline.gateway.calls.phone_call import PhoneCall
from trunkline.gateway.calls.record_writer import RecordWriter
from trunkline.gateway.calls.stored_speech import StoredSpeech
from trunkline.gateway.calls.switchboard import Switchboard
from trunkline.gateway.calls.transfer import Transfers
from trunkline.gateway.fleet.call_finder import CallFinder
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
from trunkline.gateway.records.analysis_queue import AnalysisQueue
from trunkline.gateway.records.archive import Archive
from trunkline.gateway.records.call_store import CallStore
from trunkline.gateway.records.event_mirror import EventMirror
from trunkline.gateway.records.journal import Journal
from trunkline.gateway.records.outbox import Outbox
from trunkline.gateway.records.webhooks import Webhook
from trunkline.gateway.sip.network.transport import SipTransport, Sockets
from trunkline.gateway.trunks.admission import TrunkAdmission
from trunkline.gateway.trunks.dial_plan import plan_for
from trunkline.gateway.trunks.monitor import monitoring
from trunkline.gateway.workers.call_speech import CallSpeech
from trunkline.gateway.workers.full_collections import collect_with_notice
from trunkline.gateway.workers.needs import Needs
from trunkline.gateway.workers.worker_pool import WorkerPool
from trunkline.settings.loading import token
from trunkline.settings.sections import Settings

if TYPE_CHECKING:
    from trunkline.agent.brains.analysis.analyst import Analysts

log = logging.getLogger(__name__)


class Gateway:
    """A gateway's control process. `pool` and `presence` are there once it is `serving`."""

    def __init__(self, settings: Settings) -> None:
        """Does all that can fail at once, before anything slow is started."""
        self._settings, self._access = settings, Access.of(settings)
        self.health = Health()
        self.worker_token = token("worker.token_env", settings.worker.token_env)
        self._webhooks = [Webhook(name, each) for name, each in settings.webhooks.items()]
        self._sockets = Sockets(settings.sip)
        self._http_socket = listen(settings.http.listen, socket.SOCK_STREAM, "HTTP", "--http")
        self.sip, self.http = self._sockets.address, Address.of(self._http_socket.getsockname())
        self._plan = plan_for(settings, self.sip)
        self._ice_servers = IceServers(settings.webrtc, self.http.host, settings.sip.max_call_s)
        audiosocket = settings.audiosocket
        self._audiosocket = AudioSocketAcceptor(audiosocket) if audiosocket else None
        twilio = TwilioAcceptor(settings.twilio) if settings.twilio else None
        self._acceptors = [each for each in (twilio, self._audiosocket) if each]
        self._archive = Archive(settings.data.dir)
        self.directory = AgentDirectory(settings, sip=self.sip)
        self._analysts = _analysts_for(settings, self.directory)
        if tls := self._sockets.tls:
            log.info("SIP over TLS is on %s", Address.of(tls.getsockname()))
        if not (self.sip.loopback or settings.trunks):
            log.warning("Off loopback only trunks may call, and there is none. Add [trunks.NAME].")
        for name, agent in settings.agents.items():
            if not agent.timezone and any(place.hours for place in agent.transfers.values()):
                log.warning("agents.%s has no timezone, so its hours follow this machine's.", name)
        for acceptor in self._acceptors:
            log.info("%s is on %s", acceptor.name, acceptor.address)
        allow_many_sockets()

    @contextlib.asynccontextmanager
    async def serving(self, redis_url: str) -> AsyncIterator[Switchboard]:
        async with contextlib.AsyncExitStack() as stack:
            enter, settings = stack.enter_async_context, self._settings
            redis = await registry.connect(redis_url)
            stack.push_async_callback(redis.aclose)
            await enter(self.directory.running())
            personas = self.directory.personas
            needs = {name: Needs.of(each.settings) for name, each in personas.items()}
            self.pool = pool = WorkerPool(redis, self.worker_token)
            pool.agents = needs

            # Records, and what the fleet shares of them
            trunks = list(self._plan.trunks.values())
            address = settings.http.advertise or reachable_at(self._http_socket)
            self.presence = presence = Presence(redis, new_name(), f"http://{address}")
            folder = settings.data.dir / "live" / presence.name
            outboxes = [Outbox(folder, each.name, each.settings) for each in self._webhooks]
            analyses = AnalysisQueue(folder, self._analysts.by_agent if self._analysts else ())
            store = CallStore(self._archive, outboxes, analyses)
            mirror = Mirror(redis, store, presence.name)
            limits, claims = TrunkLimits(redis, presence, trunks), TokenClaims(redis, presence)
            events = [EventMirror(redis, outbox, presence.name) for outbox in outboxes]
            peers = await enter(contextlib.aclosing(Peers(presence, self._access.token)))
            journal = Journal(
                folder, store, lambda: bool(settings.redis.url and presence.connected)
            )
            await enter(journal.running())
            sync = RedisSync(redis, presence, mirror, limits, claims, events)
            await enter(sync.running())
            for webhook, outbox in zip(self._webhooks, outboxes, strict=True):
                await enter(webhook.delivering(outbox))
            if self._analysts:
                from trunkline.gateway.calls.analysis_runner import AnalysisRunner

                await enter(AnalysisRunner(store, self._analysts, settings.analysis).running())
            chores = store.keep_saving(), store.keep_purging(settings.data.keep_days)
            collecting = collect_with_notice(lambda: [each.cushion for each in pool.links.values()])
            await enter(background(pool.run(), collecting, *chores))

            # Calls
            media = await enter(media_processes(settings, self.sip.host))
            transport, stored = SipTransport(self._sockets), StoredSpeech()
            sip = SipLegFactory(self._plan, transport, limits, Pacer(redis, presence))
            max_call_s = settings.sip.max_call_s

            def new_call(leg: Leg, persona: Persona, variables: Variables) -> PhoneCall:
                speech = CallSpeech(pool, needs[persona.name])
                writer = RecordWriter(leg, persona.name, presence.name, store, variables)
                transfers = Transfers(leg, speech, sip, media, writer.note_transfer)
                return PhoneCall(
                    leg, persona, variables, speech, writer, transfers, media, stored, max_call_s
                )

            board = Switchboard(self.directory, pool, sip, new_call)
            metrics = Metrics(board, pool, store, presence, outboxes)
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
            await enter(monitoring(trunks, transport))
            finder = CallFinder(store, presence, mirror, peers)
            app = build_app(
                self._access,
                board,
                pool,
                sip,
                media,
                finder,
                peers,
                self._archive,
                metrics,
                self.health,
                claims,
                IdempotencyKeys(redis, presence),
                self._ice_servers,
                self._audiosocket,
            )
            await enter(serve_http(app, self._http_socket))
            accepting = (a.run(board.take_stream, board.count_ending) for a in self._acceptors)
            await enter(background(*accepting))
            stack.push_async_callback(board.close)
            gc.freeze()  # so that full collections skip the libraries' objects
            yield board


def _analysts_for(settings: Settings, directory: AgentDirectory) -> "Analysts | None":
    """Imports the LLM's client only if it is needed, as the directory does."""
    if all(agent.analysis is None for agent in settings.agents.values()):
        return None
    from trunkline.agent.brains.analysis.analyst import Analysts

    return Analysts(settings, directory.llms)
