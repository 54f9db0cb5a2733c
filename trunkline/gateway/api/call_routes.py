"""The routes that list, show, transfer and end calls."""

import asyncio
from typing import Annotated, Literal

import pydantic
from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.responses import FileResponse, StreamingResponse
from pydantic import Field
from starlette.background import BackgroundTask

from trunkline.agent.api import TransferError
from trunkline.gateway.api.helpers import as_json
from trunkline.gateway.calls.switchboard import Switchboard
from trunkline.gateway.fleet.call_finder import CallFinder
from trunkline.gateway.fleet.peers import HEADER, Peers
from trunkline.gateway.records.archive import Archive
from trunkline.gateway.records.call_record import ID, Record
from trunkline.gateway.records.recordings import find_recording
from trunkline.gateway.trunks.dial_plan import BadAddressError, ForbiddenError

_STATUS = {BadAddressError: 422, ForbiddenError: 403}
_HANG_UP_S, _TRANSFER_S = 15, 900
_OF_A_FILE = ("content-length", "content-range", "accept-ranges")
_CUT_SHORT = "The end of this recording was not saved. Add ?partial=true to get what there is."


class TransferRequest(pydantic.BaseModel, extra="forbid"):
    """The body of POST /v1/calls/ID/transfer."""

    to: str = Field(max_length=400)
    warm: bool | None = None
    summary: str = Field("", max_length=1000)


def routes(
    switchboard: Switchboard, finder: CallFinder, peers: Peers, archive: Archive
) -> APIRouter:
    router = APIRouter(prefix="/calls")

    async def from_a_peer(request: Request) -> bool:
        if request.headers.get(HEADER, peers.name) != peers.name:
            raise HTTPException(421, "This is another gateway.")
        return HEADER in request.headers

    Alone = Annotated[bool, Depends(from_a_peer)]

    async def found(call_id: str, alone: bool) -> Record:
        if not (record := await finder.get(call_id, alone)):
            raise HTTPException(404, "There is no call with this id.")
        return record

    async def relay(record: Record, method: str, tail: str, wait_s: int, body: object) -> Response:
        path = f"/v1/calls/{record.id}{tail}"
        if answer := await peers.ask(record.gateway, method, path, wait_s=wait_s, json=body):
            return Response(answer.content, answer.status_code, media_type="application/json")
        raise HTTPException(
            502,
            f"The gateway {record.gateway} has this call, and cannot be reached. Check that it "
            "runs, its http.listen and http.advertise, and that all gateways have the same token.",
        )

    @router.get("")
    async def calls(
        alone: Alone,
        cursor: Annotated[str | None, Query(pattern=f"^{ID.pattern}$")] = None,
        limit: Annotated[int, Query(ge=1, le=500)] = 50,
        state: Literal["live", "ended"] | None = None,
        brief: bool = False,
    ) -> Response:
        return as_json(await finder.page(cursor, limit, state, brief, alone))

    @router.get("/{call_id}")
    async def call(call_id: str, alone: Alone) -> Response:
        return as_json(await found(call_id, alone))

    @router.get("/{call_id}/recording")
    async def recording(
        call_id: str, request: Request, alone: Alone, partial: bool = False
    ) -> Response:
        record = await found(call_id, alone)
        if record.recorded and record.state != "ended":
            raise HTTPException(409, "The call is still being recorded.")
        if here := await asyncio.to_thread(find_recording, archive.recording(record.id)):
            if not (here.whole or partial):
                raise HTTPException(410, _CUT_SHORT)
            return FileResponse(here.path, media_type="audio/wav")
        part = {"Range": wanted} if (wanted := request.headers.get("range", "")).isascii() else {}
        names = sorted(peers.names, key=lambda name: name != record.gateway)
        for name in names if record.recorded and not alone else ():
            route = f"/v1/calls/{record.id}/recording?partial={partial}"
            file = await peers.ask(name, "GET", route, headers=part if wanted else {}, stream=True)
            if file and file.is_success:
                headers = {key: file.headers[key] for key in _OF_A_FILE if key in file.headers}
                closing = BackgroundTask(file.aclose)
                return StreamingResponse(
                    file.aiter_raw(), file.status_code, headers, "audio/wav", closing
                )
            if file:
                await file.aclose()
                if file.status_code == 410:
                    raise HTTPException(410, _CUT_SHORT)
        raise HTTPException(404, "No gateway that is running has a recording of the call.")

    @router.post("/{call_id}/transfer")
    async def transfer(call_id: str, body: TransferRequest, alone: Alone) -> Response:
        call = switchboard.calls.get(call_id)
        if not call and (record := await found(call_id, alone)).state != "ended":
            return await relay(record, "POST", "/transfer", _TRANSFER_S, body.model_dump())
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
        if (record := await found(call_id, alone)).state != "ended":
            return await relay(record, "DELETE", "", _HANG_UP_S, {})
        return as_json(record)

    return router
