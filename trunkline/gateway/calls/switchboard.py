"""Takes or places each call, finds its agent, and owns the call's task."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, MutableMapping

from cachetools import TTLCache

from trunkline.agent.directory import AgentDirectory
from trunkline.agent.persona import Persona
from trunkline.agent.text.opening import closure
from trunkline.agent.variables import Variables
from trunkline.common.tasks import until_empty
from trunkline.gateway.calls.phone_call import PhoneCall
from trunkline.gateway.calls.record_writer import RecordWriter
from trunkline.gateway.calls.services import CallServices
from trunkline.gateway.legs.base import Leg
from trunkline.gateway.legs.sip_leg import SipLegFactory
from trunkline.gateway.legs.webrtc_leg import WebRtcLeg
from trunkline.gateway.sip.sessions.inbound import Inbound
from trunkline.gateway.workers.call_speech import CallSpeech
from trunkline.gateway.workers.needs import Needs

log = logging.getLogger(__name__)


class Switchboard:
    """A gateway's live calls, and the count of how calls have ended or been refused.

    A reload replaces `directory` and `sip`.
    """

    def __init__(
        self, directory: AgentDirectory, sip: SipLegFactory, services: CallServices
    ) -> None:
        self.calls: dict[str, PhoneCall] = {}
        self.endings: Counter[str] = Counter()
        self.open = True
        self.directory, self.sip, self.services, self._pool = (
            directory,
            sip,
            services,
            services.pool,
        )
        self.tickets: MutableMapping[str, Mapping[str, str]] = TTLCache(maxsize=1000, ttl=60)
        """The variables of SIP calls that the API has announced, each for one INVITE."""
        self.rejoin: Callable[[str, WebRtcLeg], Awaitable[PhoneCall | None]]
        """Connects a browser's new leg to the call with that id, if it waits for one."""
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def status(self) -> str:
        """Either "ready", or why a call would be refused. An open overflow needs no worker."""
        if not self.open:
            return "stopping"
        agents = (each.settings for each in self.directory.personas.values())
        overflows = any(each.overflow and not closure(each, each.overflow) for each in agents)
        return "ready" if overflows or self._pool.has_room() else self._pool.shortage

    def available(self) -> bool:
        """Whether OPTIONS gets a 200, as it does while the workers are merely full."""
        return self.status in ("ready", "no_room")

    def count_ending(self, reason: str) -> None:
        self.endings[reason] += 1

    def take_sip(self, session: Inbound) -> None:
        trunk, numbers = self.sip.plan.trunks.get(session.profile.trunk), session.numbers
        if trunk:
            numbers = [each for n in numbers for each in (trunk.international(n), n)]
        if not self.open:
            session.refuse(503)
        elif not (persona := self._agent_for(*numbers)):
            session.refuse(404)
        elif trunk and not trunk.has_room:
            self.count_ending("trunk_full")
            session.refuse(503)
        elif not (ticket := session.request.headers.get("X-Trunkline-Ticket")):
            self.start(self.sip.inbound(session), persona)
        elif (variables := self.tickets.pop(ticket, None)) is None:
            self.count_ending("wrong_ticket")
            session.refuse(403)
        else:
            self.start(self.sip.inbound(session), persona, variables)

    async def take_stream(self, leg: Leg) -> None:
        """Serves a call that came on a socket, and returns when it has ended."""
        if persona := self._agent_for(leg.parties.callee):
            await self.start(leg, persona).saved.wait()

    def start(
        self, leg: Leg, persona: Persona, variables: Mapping[str, str] | None = None
    ) -> PhoneCall:
        persona = self.directory.personas.get(persona.name, persona)  # if reloaded since
        values, services = Variables(persona.variables, variables), self.services
        speech = CallSpeech(self._pool, Needs.of(persona.settings))
        writer = RecordWriter(leg, persona.name, services.gateway, services.store, values)
        call = PhoneCall(leg, persona, values, speech, writer, self.sip, services)
        if not self.open:
            call.end("shutdown")
        self.run(call)
        return call

    def run(self, call: PhoneCall) -> None:
        def finished(task: asyncio.Task[None]) -> None:
            self._tasks.remove(task)
            if self.calls.get(call.record.id) is call:  # or it has left, and come back since
                del self.calls[call.record.id]
            if call.ended_here:
                self.count_ending(call.record.end_reason or "error")

        self.calls[call.record.id] = call
        self._tasks.add(task := asyncio.create_task(call.run()))
        task.add_done_callback(finished)

    async def drain(self) -> None:
        """Takes no more calls, and returns when the last has ended or left."""
        self.open, count = False, len(self.calls)
        log.info("Stopping once %d calls have moved or ended. Another signal ends them now.", count)
        for trunk in self.sip.plan.trunks.values():
            if trunk.registration:
                trunk.registration.stop(lambda: None)
        await until_empty(self._tasks)

    async def close(self) -> None:
        """Hangs up every call, and waits for their records."""
        self.open = False
        for call in self.calls.values():
            call.end("shutdown")
        await asyncio.gather(*self._tasks)

    def _agent_for(self, *numbers: str) -> Persona | None:
        if not (persona := self.directory.find(*numbers)):
            self.count_ending("unknown_number")
            tried, known = list(dict.fromkeys(numbers)), ", ".join(self.directory.numbers)
            log.info("Refused a call to %.200r. Agents answer to %s", tried, known)
        return persona
