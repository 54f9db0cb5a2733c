"""A scripted chat endpoint, for the tool calls and faults that no small real model will produce.

A reply is an HTTP status, an `httpx2.Response`, or a list of steps: deltas, raw text for the
stream, and seconds or events to wait for. A script may also be a function of the request.
"""

import asyncio
import contextlib
import json
import socket

import httpx2
from fastapi import FastAPI, Request, Response
from fastapi.responses import StreamingResponse

from trunkline.agent.brains.llm.failover import LlmServers
from trunkline.common.http import serve_http
from trunkline.common.network import Address, listen
from trunkline.settings.llm import LlmSettings

DONE, BREAK = "data: [DONE]\n\n", ""


def words(text, size=5):
    return [{"content": text[at : at + size]} for at in range(0, len(text), size)]


def tool_call(name, arguments, index=0, **attached):
    first = {"index": index, "function": {"name": name, "arguments": ""}, **attached}
    parts = (arguments[:4], arguments[4:])
    rest = [{"index": index, "function": {"arguments": part}} for part in parts]
    return [{"tool_calls": [piece]} for piece in (first, *rest)]


def finish(reason):
    return f"data: {json.dumps({'choices': [{'delta': {}, 'finish_reason': reason}]})}\n\n"


def usage(prompt, completion, reason="stop", late_s=0):
    """The end of a stream whose usage has been asked for."""
    counts = {"prompt_tokens": prompt, "completion_tokens": completion}
    last = f"data: {json.dumps({'choices': [], 'usage': counts})}\n\n"
    return [finish(reason), late_s, last, DONE]


def refusal(message, status=400, **headers):
    return httpx2.Response(status, json={"error": {"message": message}}, headers=headers)


async def _stream(steps):
    """Unless its last step is raw text, it ends as OpenAI's does."""
    step = None
    for step in steps:
        if isinstance(step, asyncio.Event):
            await step.wait()
        elif isinstance(step, int | float):
            await asyncio.sleep(step)
        elif isinstance(step, str):
            yield step.encode()
        else:
            yield f"data: {json.dumps({'choices': [{'index': 0, 'delta': step}]})}\n\n".encode()
    if not isinstance(step, str):
        yield f'{finish("stop")}data: {{"choices": []}}\n\n{DONE}'.encode()


def _script(replies):
    left = iter(replies)
    return replies[0] if replies and callable(replies[0]) else lambda request: next(left)


@contextlib.asynccontextmanager
async def chat_server(*replies, port=0):
    """Serves on loopback. Each request is noted with its `key`, `url`, `headers` and `peer`."""
    app, requests, script = FastAPI(), [], _script(replies)

    @app.post("/{path:path}/chat/completions")
    async def complete(request: Request):
        about = {"url": str(request.url), "headers": dict(request.headers), "peer": request.client}
        requests.append(
            await request.json() | about | {"key": request.headers.get("authorization")}
        )
        if isinstance(reply := script(requests[-1]), int):
            return Response(status_code=reply)
        if isinstance(reply, httpx2.Response):
            return Response(reply.content, reply.status_code, reply.headers)
        return StreamingResponse(_stream(reply), media_type="text/event-stream")

    sock = listen(Address("127.0.0.1", port), socket.SOCK_STREAM, "", "")
    async with serve_http(app, sock):
        yield f"http://127.0.0.1:{sock.getsockname()[1]}/v1", requests


def in_process(*replies, **settings):
    """Returns servers that need no socket, and so no real clock, and the list of their requests."""
    requests, script = [], _script(replies)

    def answer(request):
        requests.append(json.loads(request.content))
        if isinstance(reply := script(requests[-1]), int):
            return httpx2.Response(reply)
        if isinstance(reply, httpx2.Response):
            return reply
        if isinstance(reply, Exception):
            raise reply
        headers = {"content-type": "text/event-stream"}
        return httpx2.Response(200, headers=headers, content=_stream(reply))

    client = httpx2.AsyncClient(transport=httpx2.MockTransport(answer))
    return LlmServers(client, LlmSettings(url="http://llm/v1", model="m", **settings)), requests
