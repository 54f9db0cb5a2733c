"""The route at which a gateway that cannot reach Redis shows the others that it lives."""

import pydantic
from fastapi import APIRouter, Depends, Response

from trunkline.gateway.api.call_lookup import CallLookup
from trunkline.gateway.api.helpers import as_json
from trunkline.gateway.fleet.ownership.heartbeat import FleetHeartbeat


class BeatRequest(pydantic.BaseModel):
    """A gateway's name, and the calls that it holds."""

    gateway: str
    calls: list[str]


def routes(heartbeat: FleetHeartbeat, lookup: CallLookup) -> APIRouter:
    router = APIRouter(dependencies=[Depends(lookup.from_a_peer)])

    @router.post("/fleet/beat", include_in_schema=False)
    async def hear_beat(body: BeatRequest) -> Response:
        return as_json(heartbeat.hear(body.gateway, body.calls))

    return router
