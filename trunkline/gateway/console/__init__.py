"""Serves the console and the softphone. They are plain files: all their data comes from the API."""

import hashlib
from importlib import resources
from pathlib import PurePath

from fastapi import APIRouter, HTTPException, Request, Response

_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'self'; media-src blob:; object-src 'none'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
"""The last part makes a browser refuse any text that is used as markup."""


def routes() -> APIRouter:
    folder, router = resources.files(__name__) / "static", APIRouter(include_in_schema=False)
    names = (file.name for file in folder.iterdir() if PurePath(file.name).suffix in _TYPES)
    files = {name: (folder / name).read_bytes() for name in names}

    @router.get("/static/{name}")
    async def serve(name: str, request: Request) -> Response:
        if name not in files:
            raise HTTPException(404, "There is no such file.")
        tag = f'"{hashlib.sha256(files[name]).hexdigest()[:16]}"'
        headers = {"ETag": tag, "Cache-Control": "no-cache", "Content-Security-Policy": _POLICY}
        if request.headers.get("if-none-match") == tag:
            return Response(status_code=304, headers=headers)
        return Response(files[name], headers=headers, media_type=_TYPES[PurePath(name).suffix])

    @router.get("/")
    async def page(request: Request) -> Response:
        return await serve("index.html", request)

    @router.get("/softphone.js")
    async def softphone(request: Request) -> Response:
        return await serve("softphone.js", request)

    return router
