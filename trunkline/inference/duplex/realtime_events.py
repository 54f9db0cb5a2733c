"""The JSON events of OpenAI's Realtime API, as far as they are read. vLLM-Omni's are the same."""

import base64

import msgspec
from websockets.asyncio.client import ClientConnection

from trunkline.contracts import wire
from trunkline.inference.duplex.sockets import BadMessageError
from trunkline.media.audio.pcm import Samples, from_bytes, to_float


class _Item(msgspec.Struct):
    type: str = ""
    status: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | None = None


class _Error(msgspec.Struct):
    message: str | None = None
    code: str | None = None

    def __str__(self) -> str:
        return (self.message or self.code or "no reason given")[:300]


class _Details(msgspec.Struct):
    error: _Error | str | None = None


class Response(msgspec.Struct):
    """How a response ended."""

    status: str | None = None
    status_details: _Details | None = None


class RealtimeEvent(msgspec.Struct):
    """Any event from the server, with the fields that are read of every type."""

    type: str
    item_id: str | None = None
    delta: str | None = None
    transcript: str | None = None
    sample_rate_hz: int | None = None
    item: _Item | None = None
    response: Response | None = None
    error: _Error | None = None

    def samples(self) -> Samples:
        try:
            return to_float(from_bytes(base64.b64decode(self.delta or "", validate=True)))
        except ValueError:
            raise BadMessageError("audio that is not 16-bit samples in base64") from None

    def tool_call(self, stream: int) -> wire.ToolCall | None:
        """The tool call that this event completes. The one for its arguments has no name."""
        item = self.item
        if self.type != "response.output_item.done" or not item or item.type != "function_call":
            return None
        if item.status == "incomplete" or not (item.call_id and item.name):
            return None
        return wire.ToolCall(stream, item.call_id, item.name, item.arguments or "{}")


async def receive(socket: ClientConnection) -> RealtimeEvent:
    try:
        return msgspec.json.decode(await socket.recv(), type=RealtimeEvent)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadMessageError(str(error)) from None


async def send(socket: ClientConnection, kind: str, **fields: object) -> None:
    await socket.send(msgspec.json.encode({"type": kind, **fields}), text=True)


async def send_result(socket: ClientConnection, result: wire.ToolResult) -> None:
    item = {"type": "function_call_output", "call_id": result.id, "output": result.output}
    await send(socket, "conversation.item.create", item=item)


def tools(request: wire.Converse) -> list[dict[str, object]]:
    return [{"type": "function", **msgspec.structs.asdict(tool)} for tool in request.tools]
