"""The routes for a gateway as a whole: reloading it, and following its fleet's events."""

from collections.abc import Awaitable, Callable

import pydantic
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import StreamingResponse

from trunkline.common.errors import TrunklineError
from trunkline.common.logs import without_secrets
from trunkline.common.text import printable
from trunkline.gateway.api.openapi.responses import (
    refusal,
    text_of,
)
from trunkline.gateway.fleet.event_feed import MAX_READERS, EventFeed


class TableChanges(pydantic.BaseModel):
    """The names of a config's tables, by what has become of their keys."""

    added: list[str]
    changed: list[str]
    removed: list[str]


class ReloadReport(pydantic.BaseModel):
    """The answer to POST /v1/reload. The keys in `needs_restart` have kept their old values."""

    gateway: str
    agents: TableChanges
    trunks: TableChanges
    webhooks: TableChanges
    needs_restart: list[str]


class StoppingError(TrunklineError):
    """A gateway that is stopping does not reload."""

    def __init__(self) -> None:
        super().__init__("The gateway is stopping.")


class _EventStream(StreamingResponse):
    media_type = "text/event-stream"


def routes(reload: Callable[[], Awaitable[ReloadReport]], feed: EventFeed) -> APIRouter:
    router = APIRouter(tags=["gateway"])

    @router.post(
        "/reload",
        response_description="What has changed.",
        responses={
            422: refusal("The config or its Python has a mistake. Nothing has changed."),
            503: refusal("The gateway is stopping."),
        },
    )
    async def reload_config() -> ReloadReport:
        """Loads the config and the agents' Python again, on this gateway."""
        try:
            return await reload()
        except TrunklineError as error:
            status = 503 if isinstance(error, StoppingError) else 422
            raise HTTPException(status, printable(without_secrets(str(error)))) from None

    @router.get(
        "/events",
        response_class=Response,
        responses={
            200: {
                "description": "Server-sent events, whose `data` are the webhooks' bodies.",
                "content": text_of(_EventStream.media_type),
            },
            422: refusal("A parameter was given."),
            503: refusal("The gateway is stopping, or has its limit of streams."),
        },
    )
    async def stream_events(request: Request) -> _EventStream:
        """Streams the events of the whole fleet's calls, from now on."""
        if request.query_params:
            raise HTTPException(422, "This route takes no parameters. It sends every event.")
        if not (frames := await feed.open()):
            raise HTTPException(
                503, f"The gateway is stopping, or has its limit of {MAX_READERS} event streams."
            )
        return _EventStream(frames, headers={"X-Accel-Buffering": "no"})  # for nginx

    return router
