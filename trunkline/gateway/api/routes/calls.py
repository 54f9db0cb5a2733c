"""The routes that show a call and erase it, with those that search for calls."""

import asyncio
from typing import Annotated

import msgspec
from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.responses import FileResponse, StreamingResponse
from starlette.background import BackgroundTask

from trunkline.gateway.api.call_lookup import CallLookup
from trunkline.gateway.api.helpers import as_json
from trunkline.gateway.api.routes.search import routes as search_routes
from trunkline.gateway.records.archive import Archive
from trunkline.gateway.records.call_record import ID
from trunkline.gateway.records.recordings import find_recording

_OF_A_FILE = ("content-length", "content-range", "accept-ranges")
_CUT_SHORT = "The end of this recording was not saved. Add ?partial=true to get what there is."
_MAY_BE_ELSEWHERE = (
    "Nothing was erased: the call was not found, but these gateways cannot be reached: {}. "
    "Try again when they are back."
)
_UNFINISHED = (
    "The call is no longer shown, but some of it is still on the disk: {}. The gateway keeps "
    "trying. Mend that, and ask again."
)
_KEY = "From POST /v1/calls/{id}/recording/key. It stands in for the API's token."


class Erasure(msgspec.Struct):
    """The answer to an erasure. What is `unreachable` erases the call when it is back."""

    id: str
    unreachable: list[str]


def routes(lookup: CallLookup, archive: Archive) -> APIRouter:
    router = APIRouter()
    router.include_router(search_routes(lookup))
    router.include_router(_one_call(lookup, archive), prefix="/calls")
    return router


def _one_call(lookup: CallLookup, archive: Archive) -> APIRouter:
    router, finder, peers = APIRouter(), lookup.finder, lookup.peers
    Alone = Annotated[bool, Depends(lookup.from_a_peer)]

    @router.post("/{call_id}/erase")
    async def erase(call_id: str, alone: Alone) -> Response:
        record, silent = await finder.locate(call_id, alone)
        if record and record.state != "ended":
            raise HTTPException(409, "The call is still under way. Hang up first, then erase it.")
        if not (record or alone or finder.is_erased(call_id)) and silent:
            raise HTTPException(502, _MAY_BE_ELSEWHERE.format(", ".join(silent)))
        if not (ID.fullmatch(call_id) and (record or alone or finder.is_erased(call_id))):
            raise HTTPException(404, "No gateway that is running has a call with this id.")
        try:
            unreachable = await finder.erase(call_id, alone)
        except OSError as error:
            raise HTTPException(503, _UNFINISHED.format(error.strerror or error)) from None
        if not (record or alone or unreachable):
            raise HTTPException(404, "The call has already been erased.")
        return as_json(Erasure(call_id, unreachable), 202 if unreachable else 200)

    @router.get("/{call_id}")
    async def call(call_id: str, alone: Alone) -> Response:
        return as_json(await lookup.record(call_id, alone))

    @router.get("/{call_id}/recording")
    async def recording(
        call_id: str,
        request: Request,
        alone: Alone,
        partial: bool = False,
        key: Annotated[str | None, Query(description=_KEY)] = None,  # the guard checks it
    ) -> Response:
        record = await lookup.record(call_id, alone)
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
                headers = {each: file.headers[each] for each in _OF_A_FILE if each in file.headers}
                closing = BackgroundTask(file.aclose)
                return StreamingResponse(
                    file.aiter_raw(), file.status_code, headers, "audio/wav", closing
                )
            if file:
                await file.aclose()
                if file.status_code == 410:
                    raise HTTPException(410, _CUT_SHORT)
        raise HTTPException(404, "No gateway that is running has a recording of the call.")

    return router
