"""Puts the routes together, each behind its guard."""

from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, Form, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from trunkline.common.text import printable
from trunkline.gateway import console
from trunkline.gateway.api.auth import Access
from trunkline.gateway.api.call_lookup import CallLookup
from trunkline.gateway.api.health import Health
from trunkline.gateway.api.helpers import as_json
from trunkline.gateway.api.routes import calls, control, dial, operation, webrtc
from trunkline.gateway.calls.switchboard import Switchboard
from trunkline.gateway.console import recording_keys
from trunkline.gateway.fleet.call_finder import CallFinder
from trunkline.gateway.fleet.event_feed import EventFeed
from trunkline.gateway.fleet.idempotency import IdempotencyKeys
from trunkline.gateway.fleet.peers import Peers
from trunkline.gateway.fleet.token_claims import TokenClaims
from trunkline.gateway.legs.audiosocket_acceptor import AudioSocketAcceptor
from trunkline.gateway.legs.base import Parties
from trunkline.gateway.legs.ice_servers import IceServers
from trunkline.gateway.media_pool.media_line import MediaPool
from trunkline.gateway.metrics import Metrics
from trunkline.gateway.records.archive import Archive
from trunkline.gateway.workers.worker_pool import WorkerPool

_MAX_BODY_BYTES = 2**17
_PREFLIGHT = {
    "Access-Control-Allow-Headers": "Authorization, Content-Type",
    "Access-Control-Max-Age": "600",
}


def build_app(
    access: Access,
    switchboard: Switchboard,
    pool: WorkerPool,
    media: MediaPool,
    finder: CallFinder,
    peers: Peers,
    archive: Archive,
    metrics: Metrics,
    health: Health,
    claims: TokenClaims,
    keys: IdempotencyKeys,
    ice_servers: IceServers,
    reload: Callable[[], Awaitable[operation.ReloadReport]],
    feed: EventFeed,
    audiosocket: AudioSocketAcceptor | None,
) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.middleware("http")(_guard)
    app.exception_handler(RequestValidationError)(_invalid)
    dropped = switchboard.sip.transport.agent.dropped
    app.include_router(_health(switchboard, metrics, health, dropped))
    lookup = CallLookup(finder, peers)
    for router in (
        _inventory(pool, switchboard),
        operation.routes(reload, feed),
        recording_keys.routes(access.recording_keys),
        calls.routes(lookup, archive),
        control.routes(switchboard, lookup, ice_servers),
        dial.routes(switchboard, finder, keys),
    ):
        app.include_router(router, prefix="/v1", dependencies=[Depends(access)])
    # Asterisk runs as a user of its own, and a ticket reveals nothing.
    app.include_router(_tickets(audiosocket), prefix="/v1", dependencies=[Depends(access.any_user)])
    app.include_router(webrtc.routes(switchboard, access, claims, ice_servers, media, peers))
    app.include_router(console.routes())
    return app


async def _guard(request: Request, serve: Callable[[Request], Awaitable[Response]]) -> Response:
    """Sets the common headers, and limits the body, which is read before the token is."""
    shared, headers = request.url.path in webrtc.CROSS_ORIGIN, request.headers
    if "transfer-encoding" in headers:
        response = as_json({"detail": "Send a Content-Length."}, 411)
    elif int(headers.get("content-length", 0)) > _MAX_BODY_BYTES:
        response = as_json({"detail": f"The body is over {_MAX_BODY_BYTES} bytes."}, 413)
    elif shared and request.method == "OPTIONS":
        response = Response(status_code=204, headers=_PREFLIGHT)
    else:
        response = await serve(request)
    if shared:
        response.headers["Access-Control-Allow-Origin"] = "*"
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers.setdefault("Cache-Control", "no-store")
    return response


async def _invalid(request: Request, invalid: RequestValidationError) -> Response:
    """Refuses a bad body in words. FastAPI's own handler repeats the input, and fails on NaN."""
    faults = [f"{each['loc'][-1]}: {each['msg']}." for each in invalid.errors()[:5]]
    return as_json({"detail": printable(" ".join(faults))}, 422)


def _health(
    switchboard: Switchboard, metrics: Metrics, health: Health, dropped: Counter[str]
) -> APIRouter:
    router = APIRouter()

    @router.get("/metrics")
    async def prometheus() -> Response:
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    @router.get("/healthz")
    async def healthz() -> Response:
        status, down = health.report()
        body = {"status": status, "down": down, "dropped": dropped, "ended": switchboard.endings}
        return as_json(body, 503 if status == "failing" else 200)

    @router.get("/readyz")
    async def readyz() -> Response:
        status = switchboard.status
        return as_json({"status": status}, 200 if status == "ready" else 503)

    return router


def _inventory(pool: WorkerPool, switchboard: Switchboard) -> APIRouter:
    router = APIRouter()

    @router.get("/workers")
    async def workers() -> Response:
        return as_json({"workers": pool.summary()})

    @router.get("/trunks")
    async def trunks() -> Response:
        return as_json({"trunks": [t.summary() for t in switchboard.sip.plan.trunks.values()]})

    @router.get("/agents")
    async def agents() -> Response:
        listed = [
            {"name": name, "numbers": p.settings.numbers, "transfers": list(p.settings.transfers)}
            | {"status": pool.status_of(name)}
            for name, p in switchboard.directory.personas.items()
        ]
        return as_json({"agents": listed})

    return router


def _tickets(acceptor: AudioSocketAcceptor | None) -> APIRouter:
    router = APIRouter()

    @router.post("/audiosocket/tickets")
    async def ticket(
        caller: Annotated[str, Form(alias="from", max_length=100)] = "asterisk",
        to: Annotated[str, Form(max_length=100)] = "",
    ) -> Response:
        """Takes a form and returns plain text, which is what a dialplan's CURL can do."""
        if not acceptor:
            raise HTTPException(404, "AudioSocket is off. Set audiosocket.listen.")
        return PlainTextResponse(str(acceptor.expect(Parties(caller, to))), 201)

    return router
