"""The routes that show a call and erase it, with those that search for calls."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, Depends, Header, HTTPException, Query, Response

from trunkline.gateway.api.byte_ranges import PAST_THE_END, wav_response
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
from trunkline.gateway.records.call_record import ID, Record
from trunkline.gateway.records.stores.interfaces import StoreError
from trunkline.gateway.records.stores.recording_parts import RecordingPart, joined

_CUT_SHORT = "Some of this recording was not saved. Add ?partial=true to get what there is."
_MAY_BE_ELSEWHERE = (
    "Nothing was erased: the call was not found, but these cannot be reached: {}. "
    "Try again when they are back."
)
_UNFINISHED = (
    "The call is no longer shown, but some of it is still on the disk: {}. The gateway keeps "
    "trying. Mend that, and ask again."
)
_BUCKET_AWAY = "The bucket cannot be reached. Try again when it is back."
_RANGE = "Asks for a part, as a player does: bytes=0-1023."


class Erasure(msgspec.Struct):
    """The answer to an erasure. What is `unreachable` erases the call when it is back."""

    id: str
    unreachable: list[str]


def key_route(keys: recording_keys.RecordingKeys) -> APIRouter:
    router = APIRouter(tags=["calls"], responses={422: refusal("This is not a call's id.")})
    router.include_router(recording_keys.routes(keys))
    return router


def routes(lookup: CallLookup) -> APIRouter:
    router = APIRouter(tags=["calls"])
    router.include_router(search_routes(lookup))
    router.include_router(_one_call(lookup), prefix="/calls", responses=MISDIRECTED)
    return router


def _one_call(lookup: CallLookup) -> APIRouter:
    router, finder = APIRouter(), lookup.finder
    Alone = Annotated[bool, Depends(lookup.from_a_peer)]

    @router.post(
        "/{call_id}/erase",
        responses={
            200: answer("It is erased everywhere.", Erasure),
            202: answer("It is erased, but for the places that are `unreachable`.", Erasure),
            404: refusal("There is no call with this id, or it has been erased."),
            409: refusal("The call is still under way."),
            502: refusal("It was not found, but may be in a place that cannot be reached."),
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
            410: refusal("It was cut short, or lacks a part. `partial` gives what there is."),
            416: refusal(PAST_THE_END),
            422: refusal("A parameter is not valid."),
            503: refusal("The database or the bucket cannot be reached."),
        },
    )
    async def get_recording(
        call_id: str,
        alone: Alone,
        partial: bool = False,
        wanted: Annotated[str | None, Header(alias="Range", description=_RANGE)] = None,
        if_range: Annotated[str | None, Header(include_in_schema=False)] = None,
        part: Annotated[int, Query(ge=0, le=9999, include_in_schema=False)] = 0,
    ) -> Response:
        """Gives a finished call's recording as a WAV file."""
        try:
            file = await (one_part(call_id, part) if alone else all_parts(call_id))
        except StoreError:
            raise HTTPException(503, _BUCKET_AWAY) from None
        if not file:
            raise HTTPException(404, "No store or gateway that is running has its recording.")
        if not (file.whole or partial):
            raise HTTPException(410, _CUT_SHORT)
        return wav_response(file, wanted, if_range)

    async def all_parts(call_id: str) -> RecordingPart | None:
        record = await lookup.record(call_id, False)
        if record.recorded and record.state != "ended":
            raise HTTPException(409, "The call is still being recorded.")
        numbers = range(len(record.resumed_s) + 1)
        parts = await finder.recordings.parts(record.id, numbers, alone=not record.recorded)
        return await joined(parts, record.resumed_s) if parts else None

    async def one_part(call_id: str, number: int) -> RecordingPart | None:
        """For another gateway, which has the record. This one may have lost the call to it."""
        if not ID.fullmatch(call_id) or finder.is_erased(call_id):
            return None
        return (await finder.recordings.parts(call_id, [number], alone=True)).get(number)

    return router
