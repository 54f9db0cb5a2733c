"""A server on loopback for an agent's `lookup`."""

import contextlib
import inspect
import socket
from types import SimpleNamespace

from fastapi import FastAPI, Request

from trunkline.common.http import serve_http
from trunkline.common.network import Address, listen


@contextlib.asynccontextmanager
async def crm_server(answer):
    """`answer(question)`, plain or async, gives a response or its JSON, and can be replaced."""
    app, sock = FastAPI(), listen(Address("127.0.0.1", 0), socket.SOCK_STREAM, "CRM", "crm")
    url = f"http://127.0.0.1:{sock.getsockname()[1]}/caller"
    crm = SimpleNamespace(url=url, answer=answer, questions=[], headers=[])

    @app.api_route("/{path:path}", methods=["GET", "POST"])
    async def caller(request: Request):
        crm.headers.append(request.headers)
        crm.questions.append(question := await request.json())
        given = crm.answer(question)
        return await given if inspect.isawaitable(given) else given

    async with serve_http(app, sock):
        yield crm
