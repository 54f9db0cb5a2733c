"""The routes that show a call and erase it, with those that search for calls."""

import asyncio
from collections.abc import Mapping
from typing import Annotated

import msgspec
from fastapi import APIRouter, Depends, Header, HTTPException, Response
from fastapi.responses import FileResponse, StreamingResponse
from starlette.background import BackgroundTask
from starlette.datastructures import Headers
from starlette.types import Message, Receive, Scope, Send

from trunkline.gateway.api.call_lookup import MISDIRECTED, NO_CALL, CallLookup
from trunkline.gateway.api.helpers import as_json
from trunkline.gateway.api.openapi.document import also_opened_by
from trunkline.gateway.api.openapi.responses import (
    answer,
    bytes_of,
    refusal,
)
from trunkline.gateway.api.routes.search import routes as search_routes
from trunkline.gateway.console import recording_keys
from trunkline.gateway.records.archive import Archive
from trunkline.gateway.records.call_record import ID, Record
from trunkline.gateway.records.recordings import find_recording

_OF_A_FILE = ("content-type", "content-length", "content-range", "accept-ranges")
_CUT_SHORT = "The end of this recording was not saved. Add ?partial=true to get what there is."
_MAY_BE_ELSEWHERE = (
    "Nothing was erased: the call was not found, but these gateways cannot be reached: {}. "
    "Try again when they are back."
)
_UNFINISHED = (
    "The call is no longer shown, but some of it is still on the disk: {}. The gateway keeps "
    "trying. Mend that, and ask again."
)
_BAD_RANGE = {
    400: "The Range header is not valid. Send one such as bytes=0-1023.",
    416: "The range is past the end of the recording.",
}
_RANGE = "Asks for a part, as a player does: bytes=0-1023."


class Erasure(msgspec.Struct):
    """The answer to an erasure. What is `unreachable` erases the call when it is back."""

    id: str
    unreachable: list[str]


class _WavFile(FileResponse):
    """Refuses a bad range in the API's shape, where Starlette would send plain text."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def checked(message: Message) -> None:
            if (status := message.get("status")) in _BAD_RANGE:
                raise _bad_range(status, Headers(raw=message["headers"]))
            await send(message)

        await super().__call__(scope, receive, checked)


def _bad_range(status: int, headers: Mapping[str, str]) -> HTTPException:
    size = {name: value for name, value in headers.items() if name == "content-range"}
    return HTTPException(status, _BAD_RANGE[status], size)


def key_route(keys: recording_keys.RecordingKeys) -> APIRouter:
    router = APIRouter(tags=["calls"], responses={422: refusal("This is not a call's id.")})
    router.include_router(recording_keys.routes(keys))
    return router


def routes(lookup: CallLookup, archive: Archive) -> APIRouter:
    router = APIRouter(tags=["calls"])
    router.include_router(search_routes(lookup))
    router.include_router(_one_call(lookup, archive), prefix="/calls", responses=MISDIRECTED)
    return router


def _one_call(lookup: CallLookup, archive: Archive) -> APIRouter:
    router, finder, peers = APIRouter(), lookup.finder, lookup.peers
    Alone = Annotated[bool, Depends(lookup.from_a_peer)]

    @router.post(
        "/{call_id}/erase",
        responses={
            200: answer("It is erased everywhere.", Erasure),
            202: answer("It is erased, but for the places that are `unreachable`.", Erasure),
            404: refusal("There is no call with this id, or it has been erased."),
            409: refusal("The call is still under way."),
            502: refusal("It was not found, but may be on a gateway that cannot be reached."),
            503: refusal("The disk refused. The gateway keeps trying."),
        },
    )
    async def erase_call(call_id: str, alone: Alone) -> Response:
        """Removes a finished call wherever it is kept: record, recording, index and events."""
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

    @router.get("/{call_id}", responses={200: answer("The record.", Record), **NO_CALL})
    async def get_call(call_id: str, alone: Alone) -> Response:
        """Gives a call's record, as it is so far."""
        return as_json(await lookup.record(call_id, alone))

    @router.get(
        "/{call_id}/recording",
        response_class=Response,
        openapi_extra=also_opened_by("recordingKey"),
        responses={
            200: {"description": "The whole file.", "content": bytes_of("audio/wav")},
            206: {
                "description": "The range, or ranges, that were asked for.",
                "content": bytes_of("audio/wav") | bytes_of("multipart/byteranges"),
            },
            400: refusal("The Range header is not valid."),
            404: refusal("There is no such call, or it has no recording."),
            409: refusal("The call is still being recorded."),
            410: refusal("The disk cut it short. `partial` gives what there is."),
            416: refusal(_BAD_RANGE[416]),
            422: refusal("A parameter is not valid."),
        },
    )
    async def get_recording(
        call_id: str,
        alone: Alone,
        partial: bool = False,
        wanted: Annotated[str | None, Header(alias="Range", description=_RANGE)] = None,
    ) -> Response:
        """Gives a finished call's recording as a WAV file."""
        record = await lookup.record(call_id, alone)
        if record.recorded and record.state != "ended":
            raise HTTPException(409, "The call is still being recorded.")
        if here := await asyncio.to_thread(find_recording, archive.recording(record.id)):
            if not (here.whole or partial):
                raise HTTPException(410, _CUT_SHORT)
            return _WavFile(here.path, media_type="audio/wav")
        part = {"Range": wanted} if wanted and wanted.isascii() else {}
        names = sorted(peers.names, key=lambda name: name != record.gateway)
        for name in names if record.recorded and not alone else ():
            route = f"/v1/calls/{record.id}/recording?partial={partial}"
            file = await peers.ask(name, "GET", route, headers=part, stream=True)
            if file and file.is_success:
                headers = {each: file.headers[each] for each in _OF_A_FILE if each in file.headers}
                closing = BackgroundTask(file.aclose)
                return StreamingResponse(
                    file.aiter_raw(), file.status_code, headers, background=closing
                )
            if file:
                await file.aclose()
                if file.status_code == 410:
                    raise HTTPException(410, _CUT_SHORT)
                if file.status_code in _BAD_RANGE:
                    raise _bad_range(file.status_code, file.headers)
        raise HTTPException(404, "No gateway that is running has a recording of the call.")

    return router
