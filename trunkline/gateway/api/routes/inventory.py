"""The routes that list a gateway's workers, trunks and agents."""

import msgspec
from fastapi import APIRouter, Response

from trunkline.gateway.api.helpers import as_json
from trunkline.gateway.api.openapi.responses import answer
from trunkline.gateway.calls.switchboard import Switchboard
from trunkline.gateway.trunks.trunk import TrunkStatus
from trunkline.gateway.workers.worker_pool import AgentState, WorkerPool, WorkerStatus


class AgentStatus(msgspec.Struct):
    """An agent, the names of its `transfers`, and either `ready` or what a call would lack."""

    name: str
    numbers: list[str]
    transfers: list[str]
    status: AgentState


class AgentList(msgspec.Struct):
    """The agents, in the config's order."""

    agents: list[AgentStatus]


class TrunkList(msgspec.Struct):
    """The trunks, in the config's order."""

    trunks: list[TrunkStatus]


class WorkerList(msgspec.Struct):
    """The workers that the gateway knows of."""

    workers: list[WorkerStatus]


def routes(pool: WorkerPool, switchboard: Switchboard) -> APIRouter:
    router = APIRouter(tags=["gateway"])

    @router.get("/workers", responses={200: answer("The workers.", WorkerList)})
    async def list_workers() -> Response:
        """Lists the workers, with their load and any problem."""
        return as_json(WorkerList(pool.summary()))

    @router.get("/trunks", responses={200: answer("The trunks.", TrunkList)})
    async def list_trunks() -> Response:
        """Lists the trunks, with their calls and any problem."""
        return as_json(TrunkList([t.summary() for t in switchboard.sip.plan.trunks.values()]))

    @router.get("/agents", responses={200: answer("The agents.", AgentList)})
    async def list_agents() -> Response:
        """Lists the agents, and whether each could take a call now."""
        listed = [
            AgentStatus(name, p.settings.numbers, list(p.settings.transfers), pool.status_of(name))
            for name, p in switchboard.directory.personas.items()
        ]
        return as_json(AgentList(listed))

    return router
