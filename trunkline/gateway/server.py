"""Puts a gateway together, and takes it apart in the opposite order."""

import contextlib
import logging
import socket
from collections.abc import AsyncIterator

from trunkline.agent.directory import AgentDirectory
from trunkline.common.http import reachable_at, serve_http
from trunkline.common.network import Address, allow_many_sockets, listen
from trunkline.common.tasks import background
from trunkline.contracts import registry
from trunkline.gateway.api.app import build_app
from trunkline.gateway.api.auth import Access
from trunkline.gateway.calls.switchboard import Switchboard
from trunkline.gateway.fleet.peers import Peers
from trunkline.gateway.fleet.presence import Presence, new_name
from trunkline.gateway.fleet.redis_sync import RedisSync
from trunkline.gateway.fleet.webhooks import Webhook
from trunkline.gateway.legs.audiosocket_acceptor import AudioSocketAcceptor
from trunkline.gateway.legs.ice_servers import IceServers
from trunkline.gateway.legs.twilio_acceptor import TwilioAcceptor
from trunkline.gateway.media_pool.media_line import media_processes
from trunkline.gateway.plant import Plant
from trunkline.gateway.records.archive import Archive
from trunkline.gateway.records.call_store import CallStore
from trunkline.gateway.records.journal import Journal
from trunkline.gateway.sip.network.transport import SipTransport, Sockets
from trunkline.gateway.tidying import keep_tidy
from trunkline.gateway.trunks.admission import TrunkAdmission
from trunkline.gateway.trunks.dial_plan import plan_for
from trunkline.gateway.trunks.monitor import monitoring
from trunkline.gateway.workers.worker_pool import CASCADE, DUPLEX, WorkerPool
from trunkline.settings import Settings, token

log = logging.getLogger(__name__)


class Gateway:
    def __init__(self, settings: Settings) -> None:
        """Does all that can fail at once, before anything slow is started."""
        self._settings, self._access = settings, Access.of(settings)
        self._worker_token = token("worker.token_env", settings.worker.token_env)
        self._webhooks = [Webhook(name, each) for name, each in settings.webhooks.items()]
        self._sockets = Sockets(settings.sip)
        self._http_socket = listen(settings.http.listen, socket.SOCK_STREAM, "HTTP", "--http")
        self.sip, self.http = self._sockets.address, Address.of(self._http_socket.getsockname())
        self._plan = plan_for(settings, self.sip)
        self._ice_servers = IceServers(settings.webrtc, self.http.host, settings.sip.max_call_s)
        self._audiosocket = (
            AudioSocketAcceptor(settings.audiosocket) if settings.audiosocket else None
        )
        twilio = TwilioAcceptor(settings.twilio) if settings.twilio else None
        self._doors = [door for door in (twilio, self._audiosocket) if door]
        self._archive = Archive(settings.data.dir)
        self.directory = AgentDirectory(settings)
        if tls := self._sockets.tls:
            log.info("SIP over TLS is on %s", Address.of(tls.getsockname()))
        if not (self.sip.loopback or settings.trunks):
            log.warning("Off loopback only trunks may call, and there is none. Add [trunks.NAME].")
        for door in self._doors:
            log.info("%s is on %s", door.name, door.address)
        allow_many_sockets()

    @contextlib.asynccontextmanager
    async def serving(self, redis_url: str) -> AsyncIterator[Switchboard]:
        async with contextlib.AsyncExitStack() as stack:
            enter, settings = stack.enter_async_context, self._settings
            redis = await registry.connect(redis_url)
            stack.push_async_callback(redis.aclose)
            await enter(self.directory.running())
            needs = {
                DUPLEX if p.settings.duplex else CASCADE for p in self.directory.personas.values()
            }
            pool, sessions = WorkerPool(redis, self._worker_token, needs), CallStore(self._archive)
            trunks = list(self._plan.trunks.values())
            address = settings.http.advertise or reachable_at(self._http_socket)
            presence = Presence(redis, new_name(), f"http://{address}")
            fleet = RedisSync(redis, presence, sessions, trunks, self._webhooks)
            peers = await enter(contextlib.aclosing(Peers(presence, self._access.token)))
            await enter(
                Journal(settings.data.dir, presence.name, sessions, fleet.outboxes).running()
            )
            await enter(fleet.running())
            chores = sessions.keep_saving(), sessions.keep_purging(settings.data.keep_days)
            await enter(background(pool.run(), *chores))
            media = await enter(
                media_processes(
                    settings.media, self.sip.host, settings.webrtc.processes, settings.log.format
                )
            )

            transport = SipTransport(self._sockets)
            plant = Plant(
                transport, self._plan, pool, media, sessions, fleet, settings.sip.max_call_s
            )
            switchboard, sip = Switchboard(self.directory, plant), transport.agent
            gate = TrunkAdmission(trunks, self.sip, sip.clock, switchboard.endings)
            sip.admit, sip.on_call, sip.available = (
                gate.admit,
                switchboard.take,
                switchboard.available,
            )
            transport.streams.is_known = gate.knows
            await enter(transport.running())
            await enter(monitoring(trunks, transport))
            app = build_app(switchboard, peers, self._access, self._ice_servers, self._audiosocket)
            await enter(serve_http(app, self._http_socket))
            await enter(background(keep_tidy(), *(door.run(switchboard) for door in self._doors)))
            stack.push_async_callback(switchboard.close)
            yield switchboard
