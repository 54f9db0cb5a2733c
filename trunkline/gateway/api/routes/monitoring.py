"""The routes for probes and for Prometheus, which need no token."""

from typing import Literal, cast

import msgspec
from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST

from trunkline.gateway.api.health import Health, Status
from trunkline.gateway.api.helpers import as_json
from trunkline.gateway.api.openapi.responses import answer, text_of
from trunkline.gateway.calls.switchboard import Switchboard
from trunkline.gateway.metrics import Metrics
from trunkline.gateway.workers.worker_pool import Shortage

_Readiness = Literal["ready", "stopping", Shortage]


class HealthReport(msgspec.Struct):
    """The parts that are `down`, and counts of SIP messages `dropped` and of calls `ended`."""

    status: Status
    down: list[str]
    dropped: dict[str, int]
    ended: dict[str, int]


class Readiness(msgspec.Struct):
    """Either `ready`, or why a call would be refused."""

    status: _Readiness


def routes(switchboard: Switchboard, metrics: Metrics, health: Health) -> APIRouter:
    router, dropped = APIRouter(tags=["monitoring"]), switchboard.sip.transport.agent.dropped

    @router.get(
        "/metrics",
        response_class=Response,
        responses={200: {"description": "The metrics.", "content": text_of("text/plain")}},
    )
    async def get_metrics() -> Response:
        """Gives this gateway's metrics in Prometheus's text format."""
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    @router.get(
        "/healthz",
        responses={
            200: answer("It is well, or a restart would not help.", HealthReport),
            503: answer("A process that it starts is failing.", HealthReport),
        },
    )
    async def get_health() -> Response:
        """Says which of this gateway's parts are down."""
        status, down = health.report()
        report = HealthReport(status, down, dropped, switchboard.endings)
        return as_json(report, 503 if status == "failing" else 200)

    @router.get(
        "/readyz",
        responses={
            200: answer("A call would be answered, or sent to an overflow.", Readiness),
            503: answer("A call would be refused.", Readiness),
        },
    )
    async def get_readiness() -> Response:
        """Says whether this gateway could take a call now."""
        status = cast(_Readiness, switchboard.status)
        return as_json(Readiness(status), 200 if status == "ready" else 503)

    return router
