"""The routes that list, search, export and count calls."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.responses import StreamingResponse

from trunkline.gateway.api.call_lookup import MISDIRECTED, CallLookup
from trunkline.gateway.api.helpers import as_json
from trunkline.gateway.api.openapi.responses import (
    Responses,
    answer,
    refusal,
    text_of,
)
from trunkline.gateway.api.routes.search_parameters import (
    CallFilters,
    ListingParameters,
    SummaryParameters,
)
from trunkline.gateway.fleet.call_finder import CallFinder, Page
from trunkline.gateway.records.search.export import CsvExport
from trunkline.gateway.records.search.overview import Overview, OverviewBuilder
from trunkline.gateway.records.search.query import CallQuery

_EXPORTED_AT_ONCE = 200
_BAD_SEARCH: Responses = {422: refusal("A parameter is unknown, repeated or not valid.")}
_LISTING = answer("A page of calls, or with `format=csv` an export of them all.", Page)
_LISTING["content"] |= text_of("text/csv")


def routes(lookup: CallLookup) -> APIRouter:
    """Those under /fleet are for other gateways."""
    router, finder = APIRouter(), lookup.finder
    Alone = Annotated[bool, Depends(lookup.from_a_peer)]

    @router.get(
        "/calls",
        responses={
            200: _LISTING,
            **MISDIRECTED,
            **_BAD_SEARCH,
            503: refusal("An export would lack calls. `partial` exports what there is."),
        },
    )
    @router.get("/fleet/calls", include_in_schema=False)
    async def list_calls(
        request: Request, given: Annotated[ListingParameters, Query()], alone: Alone
    ) -> Response:
        """Lists, searches or exports calls, newest first. `next` is the next page's `cursor`."""
        query = given.query(request, given.state)
        if given.format == "csv":
            most = given.limit if "limit" in request.query_params else None
            return await _export(finder, query, given, most)
        return as_json(await finder.page(query, given.cursor, given.limit, given.brief, alone))

    @router.get("/overview", responses={200: answer("The figures.", Overview), **_BAD_SEARCH})
    async def get_overview(request: Request, given: Annotated[CallFilters, Query()]) -> Response:
        """Adds up the finished calls that match, by day and agent."""
        query = given.query(request, "ended")
        builder, unreachable, indexing = OverviewBuilder(query, given.zone), set[str](), False
        async for page in finder.all_summaries(query):
            await asyncio.to_thread(builder.add, page.calls)
            unreachable, indexing = unreachable.union(page.unreachable), indexing or page.indexing
        figures = await asyncio.to_thread(builder.overview)
        figures.unreachable, figures.indexing = sorted(unreachable), indexing
        return as_json(figures)

    @router.get("/fleet/summaries", include_in_schema=False)
    async def summaries(
        request: Request, given: Annotated[SummaryParameters, Query()], alone: Alone
    ) -> Response:
        return as_json(await finder.summaries(given.query(request, "ended"), given.cursor, alone))

    @router.get("/fleet/first-hand", include_in_schema=False)
    async def first_hand(ids: Annotated[list[str], Query(alias="id")], _: Alone) -> Response:
        return as_json(await finder.first_hand(ids))

    return router


async def _export(
    finder: CallFinder, query: CallQuery, given: ListingParameters, most: int | None
) -> Response:
    """An export that would lack calls is refused. If it has begun, its last row says so."""

    async def page_after(cursor: str | None, given_up: Sequence[str] = ()) -> Page:
        return await finder.page(query, cursor, most or _EXPORTED_AT_ONCE, given_up=given_up)

    def gap_in(page: Page) -> str | None:
        if given.partial:
            return None
        if page.unreachable:
            return f"These cannot be reached: {', '.join(page.unreachable)}."
        return "Older calls are still being indexed." if page.indexing else None

    async def chunks(page: Page) -> AsyncIterator[bytes]:
        export = CsvExport(given.zone, page.calls)
        yield export.header()
        while True:
            yield await asyncio.to_thread(export.rows, page.calls)
            if most or not page.next:
                return
            if gap := gap_in(page := await page_after(page.next, page.unreachable)):
                yield export.note(f"INCOMPLETE: the export stops here. {gap}")
                return

    if gap := gap_in(first := await page_after(given.cursor)):
        raise HTTPException(503, f"{gap} Try again, or add partial=true to export what there is.")
    headers = {"Content-Disposition": 'attachment; filename="calls.csv"'}
    return StreamingResponse(chunks(first), headers=headers, media_type="text/csv")
