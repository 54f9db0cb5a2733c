"""Finds the call that a request names, and passes the request on if another gateway has it."""

from fastapi import HTTPException, Request, Response

from trunkline.gateway.api.openapi.responses import (
    Responses,
    refusal,
)
from trunkline.gateway.fleet.call_finder import DATABASE, CallFinder
from trunkline.gateway.fleet.peers import HEADER, Peers
from trunkline.gateway.records.call_record import Record

MISDIRECTED: Responses = {421: refusal("Only to a gateway of the fleet, which meant another.")}
NO_CALL: Responses = {
    404: refusal("There is no call with this id."),
    503: refusal("The call may be in the database, which cannot be reached."),
}
NOT_RELAYED: Responses = {502: refusal("The gateway that has the call cannot be reached.")}


class CallLookup:
    """What the routes under /v1/calls share. Its errors are HTTP errors."""

    def __init__(self, finder: CallFinder, peers: Peers) -> None:
        self.finder, self.peers = finder, peers

    async def from_a_peer(self, request: Request) -> bool:
        """True if another gateway asks, which wants only what this one has."""
        if request.headers.get(HEADER, self.peers.name) != self.peers.name:
            raise HTTPException(421, "This is another gateway.")
        return HEADER in request.headers

    async def record(self, call_id: str, alone: bool) -> Record:
        record, silent = await self.finder.locate(call_id, alone)
        if not record and DATABASE in silent:
            raise HTTPException(503, "The database cannot be reached. Try again when it is back.")
        if not record:
            raise HTTPException(404, "There is no call with this id.")
        return record

    async def relay(
        self, record: Record, method: str, tail: str, wait_s: int, body: object
    ) -> Response:
        path = f"/v1/calls/{record.id}{tail}"
        if answer := await self.peers.ask(record.gateway, method, path, wait_s=wait_s, json=body):
            return Response(answer.content, answer.status_code, media_type="application/json")
        raise HTTPException(
            502,
            f"The gateway {record.gateway} has this call, and cannot be reached. Check that it "
            "runs, its http.listen and http.advertise, and that all gateways have the same token.",
        )
