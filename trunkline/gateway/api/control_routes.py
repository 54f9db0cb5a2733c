"""The routes that act on a live call."""

from typing import Annotated

import pydantic
from fastapi import APIRouter, Depends, HTTPException, Response
from pydantic import Field

from trunkline.agent.api import TransferError
from trunkline.gateway.api.call_lookup import CallLookup
from trunkline.gateway.api.helpers import as_json
from trunkline.gateway.calls.switchboard import Switchboard
from trunkline.gateway.legs.ice_servers import IceServers
from trunkline.gateway.trunks.dial_plan import BadAddressError, ForbiddenError

_STATUS = {BadAddressError: 422, ForbiddenError: 403}
_HANG_UP_S, _TRANSFER_S = 15, 900


class TransferRequest(pydantic.BaseModel, extra="forbid"):
    """The body of POST /v1/calls/ID/transfer."""

    to: str = Field(max_length=400)
    warm: bool | None = None
    summary: str = Field("", max_length=1000)


def routes(
    switchboard: Switchboard, lookup: CallLookup, servers: IceServers | None = None
) -> APIRouter:
    router = APIRouter(prefix="/calls")
    Alone = Annotated[bool, Depends(lookup.from_a_peer)]

    @router.post("/{call_id}/transfer")
    async def transfer(call_id: str, body: TransferRequest, alone: Alone) -> Response:
        call = switchboard.calls.get(call_id)
        if not call and (record := await lookup.record(call_id, alone)).state != "ended":
            return await lookup.relay(record, "POST", "/transfer", _TRANSFER_S, body.model_dump())
        if not call or call.leg.ending:
            raise HTTPException(409, "The call has ended.")
        try:
            await call.transfer(body.to, body.summary, body.warm)
        except (BadAddressError, ForbiddenError) as error:
            raise HTTPException(_STATUS[type(error)], f"Cannot transfer: {error}.") from None
        except TransferError as error:
            raise HTTPException(409, str(error)) from None
        return as_json(call.record)

    @router.delete("/{call_id}")
    async def hang_up(call_id: str, alone: Alone) -> Response:
        if call := switchboard.calls.get(call_id):
            call.end("api_hangup")
            await call.saved.wait()
        if (record := await lookup.record(call_id, alone)).state != "ended":
            return await lookup.relay(record, "DELETE", "", _HANG_UP_S, {})
        return as_json(record)

    return router
