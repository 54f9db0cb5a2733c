"""A scripted chat endpoint, for the tool calls and faults that no small real model will produce."""

import asyncio
import contextlib
import json
import socket

from fastapi import FastAPI, Request, Response
from fastapi.responses import StreamingResponse

from trunkline.common.http import serve_http
from trunkline.common.network import Address, listen


def words(text):
    return [{"content": text[at : at + 5]} for at in range(0, len(text), 5)]


def tool_call(name, arguments, index=0):
    pieces = [
        {"name": name, "arguments": ""},
        *({"arguments": part} for part in (arguments[:4], arguments[4:])),
    ]
    return [{"tool_calls": [{"index": index, "function": piece}]} for piece in pieces]


@contextlib.asynccontextmanager
async def chat_server(*replies):
    """A reply is an HTTP status, or a list of deltas and of events to wait for between them."""
    app, requests, script = FastAPI(), [], iter(replies)

    async def stream(reply):
        for delta in reply:
            if isinstance(delta, asyncio.Event):
                await delta.wait()
            else:
                yield f"data: {json.dumps({'choices': [{'index': 0, 'delta': delta}]})}\n\n"
        yield 'data: {"choices": []}\n\ndata: [DONE]\n\n'

    @app.post("/v1/chat/completions")
    async def complete(request: Request):
        requests.append(await request.json() | {"key": request.headers["authorization"]})
        if isinstance(reply := next(script), int):
            return Response(status_code=reply)
        return StreamingResponse(stream(reply), media_type="text/event-stream")

    sock = listen(Address("127.0.0.1", 0), socket.SOCK_STREAM, "", "")
    async with serve_http(app, sock):
        yield f"http://127.0.0.1:{sock.getsockname()[1]}/v1", requests
