"""Serves the console and the softphone. They are plain files: all their data comes from the API."""

import hashlib
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response

_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
_STATIC = Path(__file__).with_name("static")
_POLICY = (
    "default-src 'self'; object-src 'none'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
"""The last part makes a browser refuse any text that is used as markup."""


def routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)
    found = (file for file in _STATIC.rglob("*") if file.suffix in _TYPES)
    files = {file.relative_to(_STATIC).as_posix(): file.read_bytes() for file in found}

    @router.get("/static/{name:path}")
    async def serve(name: str, request: Request) -> Response:
        if name not in files:
            raise HTTPException(404, "There is no such file.")
        tag = f'"{hashlib.sha256(files[name]).hexdigest()[:16]}"'
        headers = {"ETag": tag, "Cache-Control": "no-cache", "Content-Security-Policy": _POLICY}
        if request.headers.get("if-none-match") == tag:
            return Response(status_code=304, headers=headers)
        return Response(files[name], headers=headers, media_type=_TYPES[Path(name).suffix])

    @router.get("/")
    async def page(request: Request) -> Response:
        return await serve("index.html", request)

    @router.get("/softphone.js")
    async def softphone(request: Request) -> Response:
        return await serve("softphone.js", request)

    return router
