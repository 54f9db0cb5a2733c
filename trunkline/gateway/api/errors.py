"""Gives every error one shape, `Problem`, wherever it comes from."""

from collections.abc import Mapping
from http import HTTPMethod

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.routing import Match

from trunkline.common.text import printable
from trunkline.gateway.api.helpers import as_json
from trunkline.gateway.api.openapi.responses import Problem


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    return as_json(Problem(printable(detail)), status, headers)


def handle_errors(app: FastAPI) -> None:
    """An HTTPException has this shape already."""
    app.exception_handler(RequestValidationError)(_invalid)
    app.exception_handler(405)(_wrong_method)
    app.exception_handler(500)(_fault)


async def _invalid(request: Request, invalid: RequestValidationError) -> Response:
    """Refuses a bad body in words. FastAPI's own handler repeats the input, and fails on NaN."""
    faults = [f"{each['loc'][-1]}: {each['msg']}." for each in invalid.errors()[:5]]
    return problem(422, " ".join(faults))


async def _wrong_method(request: Request, _: Exception) -> Response:
    """Starlette's own Allow header has the methods of only the path's first route."""

    def is_served(method: str) -> bool:
        scope = {**request.scope, "method": method}
        return any(route.matches(scope)[0] is Match.FULL for route in request.app.routes)

    allowed = ", ".join(filter(is_served, HTTPMethod))
    return problem(405, f"This path takes only {allowed}.", {"Allow": allowed})


async def _fault(request: Request, _: Exception) -> Response:
    return problem(500, "This is a fault in the gateway. Its log has the traceback.")
