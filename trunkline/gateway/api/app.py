"""Puts the routes together, each behind its guard."""

import functools
from collections.abc import Awaitable, Callable

from fastapi import APIRouter, Depends, FastAPI, Request, Response

from trunkline.gateway import console
from trunkline.gateway.api.auth import REFUSALS, Access
from trunkline.gateway.api.call_lookup import CallLookup
from trunkline.gateway.api.errors import handle_errors, problem
from trunkline.gateway.api.health import Health
from trunkline.gateway.api.openapi.document import describe
from trunkline.gateway.api.openapi.responses import (
    Responses,
    refusal,
)
from trunkline.gateway.api.routes import (
    beats,
    calls,
    control,
    dial,
    inventory,
    monitoring,
    operation,
    sip_tickets,
    tickets,
    webrtc,
)
from trunkline.gateway.calls.switchboard import Switchboard
from trunkline.gateway.fleet.call_finder import CallFinder
from trunkline.gateway.fleet.event_feed import EventFeed
from trunkline.gateway.fleet.idempotency import IdempotencyKeys
from trunkline.gateway.fleet.ownership.heartbeat import FleetHeartbeat
from trunkline.gateway.fleet.peers import Peers
from trunkline.gateway.fleet.token_claims import TokenClaims
from trunkline.gateway.legs.audiosocket_acceptor import AudioSocketAcceptor
from trunkline.gateway.legs.ice_servers import IceServers
from trunkline.gateway.media_pool.media_line import MediaPool
from trunkline.gateway.metrics import Metrics
from trunkline.gateway.workers.worker_pool import WorkerPool

_MAX_BODY_BYTES = 2**17
_OF_ANY_ROUTE: Responses = {
    411: refusal("There is a body, but no Content-Length."),
    413: refusal(f"The body is over {_MAX_BODY_BYTES} bytes."),
    500: refusal("A fault in the gateway, whose log has the traceback."),
}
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
    heartbeat: FleetHeartbeat,
    metrics: Metrics,
    health: Health,
    claims: TokenClaims,
    keys: IdempotencyKeys,
    ice_servers: IceServers,
    reload: Callable[[], Awaitable[operation.ReloadReport]],
    feed: EventFeed,
    audiosocket: AudioSocketAcceptor | None,
) -> FastAPI:
    app = FastAPI(
        docs_url=None,  # these two pages load their scripts from a CDN
        redoc_url=None,
        responses=_OF_ANY_ROUTE,
        generate_unique_id_function=lambda route: route.name,
    )
    app.openapi = functools.cache(lambda: describe(app))  # type: ignore[method-assign]
    app.middleware("http")(_guard)
    handle_errors(app)
    app.include_router(monitoring.routes(switchboard, metrics, health))
    lookup, v1 = CallLookup(finder, peers), APIRouter(prefix="/v1", responses=REFUSALS)
    for router in (
        inventory.routes(pool, switchboard),
        operation.routes(reload, feed),
        calls.routes(lookup),
        calls.key_route(access.recording_keys),
        control.routes(switchboard, lookup, ice_servers),
        dial.routes(switchboard, finder, keys),
        sip_tickets.routes(switchboard),
        beats.routes(heartbeat, lookup),
    ):
        v1.include_router(router, dependencies=[Depends(access)])
    # Asterisk runs as a user of its own, and a ticket reveals nothing.
    v1.include_router(tickets.routes(audiosocket), dependencies=[Depends(access.any_user)])
    v1.include_router(webrtc.routes(switchboard, access, claims, ice_servers, media, peers))
    app.include_router(v1)
    app.include_router(console.routes())
    return app


async def _guard(request: Request, serve: Callable[[Request], Awaitable[Response]]) -> Response:
    """Sets the common headers, and limits the body, which is read before the token is."""
    shared, headers = request.url.path in webrtc.CROSS_ORIGIN, request.headers
    if "transfer-encoding" in headers:
        response = problem(411, "Send a Content-Length.")
    elif int(headers.get("content-length", 0)) > _MAX_BODY_BYTES:
        response = problem(413, f"The body is over {_MAX_BODY_BYTES} bytes.")
    elif shared and request.method == "OPTIONS":
        response = Response(status_code=204, headers=_PREFLIGHT)
    else:
        response = await serve(request)
    if shared:
        response.headers["Access-Control-Allow-Origin"] = "*"
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers.setdefault("Cache-Control", "no-store")
    return response
