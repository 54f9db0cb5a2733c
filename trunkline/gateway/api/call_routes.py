"""The routes that list and show calls."""

import asyncio
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.responses import FileResponse, StreamingResponse
from starlette.background import BackgroundTask

from trunkline.gateway.api.call_lookup import CallLookup
from trunkline.gateway.api.helpers import as_json
from trunkline.gateway.records.archive import Archive
from trunkline.gateway.records.call_record import ID
from trunkline.gateway.records.recordings import find_recording

_OF_A_FILE = ("content-length", "content-range", "accept-ranges")
_CUT_SHORT = "The end of this recording was not saved. Add ?partial=true to get what there is."


def routes(lookup: CallLookup, archive: Archive) -> APIRouter:
    router = APIRouter(prefix="/calls")
    finder, peers = lookup.finder, lookup.peers
    Alone = Annotated[bool, Depends(lookup.from_a_peer)]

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
        return as_json(await lookup.record(call_id, alone))

    @router.get("/{call_id}/recording")
    async def recording(
        call_id: str, request: Request, alone: Alone, partial: bool = False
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

    return router
