"""Takes or places each call, finds its agent, and owns the call's task."""

import asyncio
import logging
from collections import Counter

from trunkline.agent.directory import AgentDirectory
from trunkline.agent.persona import Persona
from trunkline.gateway.calls.phone_call import PhoneCall
from trunkline.gateway.legs.base import Leg
from trunkline.gateway.legs.sip_leg import SipLeg
from trunkline.gateway.plant import Plant
from trunkline.gateway.sip.sessions.inbound import Inbound

log = logging.getLogger(__name__)


class Switchboard:
    def __init__(self, directory: AgentDirectory, plant: Plant) -> None:
        self.endings: Counter[str] = Counter()
        self.open = True
        self.directory, self.plant = directory, plant
        self.calls: dict[str, tuple[PhoneCall, asyncio.Task[None]]] = {}

    def available(self) -> bool:
        return self.open and (self.overflows or self.plant.pool.has_workers())

    @property
    def overflows(self) -> bool:
        """Whether a call is of use even with no worker."""
        return any(each.settings.overflow for each in self.directory.personas.values())

    def take(self, sip: Inbound) -> None:
        trunk, numbers = self.plant.plan.trunks.get(sip.profile.trunk), sip.numbers
        if trunk:
            numbers = [each for n in numbers for each in (trunk.international(n), n)]
        if not self.open:
            sip.refuse(503)
        elif not (persona := self.agent_for(*numbers)):
            sip.refuse(404)
        elif trunk and not trunk.has_room:
            self.endings["trunk_full"] += 1
            sip.refuse(503)
        else:
            self.start(SipLeg(sip, trunk, self.plant.transport.locator), persona)

    def agent_for(self, *numbers: str) -> Persona | None:
        if not (persona := self.directory.find(*numbers)):
            self.endings["unknown_number"] += 1
            tried, known = list(dict.fromkeys(numbers)), ", ".join(self.directory.numbers)
            log.info("Refused a call to %.200r. Agents answer to %s", tried, known)
        return persona

    async def drain(self) -> None:
        """Takes no more calls, and returns when the last has ended."""
        self.open = False
        log.info(
            "Stopping once %d calls have ended. Another signal ends them now.", len(self.calls)
        )
        for trunk in self.plant.plan.trunks.values():
            if trunk.registration:
                trunk.registration.stop(lambda: None)
        while self.calls:
            await asyncio.wait([task for _, task in self.calls.values()])

    async def close(self) -> None:
        """Hangs up every call, and waits for their records."""
        self.open = False
        for call, _ in self.calls.values():
            call.end("shutdown")
        await asyncio.gather(*(task for _, task in self.calls.values()))

    def start(self, leg: Leg, persona: Persona) -> PhoneCall:
        def finished(task: asyncio.Task[None]) -> None:
            del self.calls[call.record.id]
            self.endings[call.record.end_reason or "error"] += 1

        call = PhoneCall(leg, persona, self.plant)
        if not self.open:
            call.end("shutdown")
        task = asyncio.create_task(call.run())
        task.add_done_callback(finished)
        self.calls[call.record.id] = (call, task)
        return call
