"""Any server with OpenAI's Realtime API. It finds the turns, and is told how much was heard."""

import asyncio
import functools
import logging

import numpy as np
from cachetools import FIFOCache
from websockets.asyncio.client import ClientConnection

from trunkline.common.errors import TrunklineError
from trunkline.common.tasks import background
from trunkline.contracts import wire
from trunkline.inference.duplex import realtime_events
from trunkline.inference.duplex.interfaces import DuplexCall
from trunkline.inference.duplex.sockets import ANSWER_S, opened, with_query
from trunkline.media.audio.pcm import from_bytes, to_float, to_pcm
from trunkline.media.audio.resample import Resampler
from trunkline.settings.engines import DuplexSettings
from trunkline.settings.loading import token

log = logging.getLogger(__name__)

_RATE_HZ = 24_000
_FORMAT = {"type": "audio/pcm", "rate": _RATE_HZ}
_REPLY_S = 10
_MOST_REMEMBERED = 16


class Realtime:
    """The `DuplexModel` for servers with OpenAI's Realtime API."""

    product, rate_hz, calls_per_server = "The Realtime server", _RATE_HZ, 100

    def __init__(self, settings: DuplexSettings) -> None:
        self._settings, self._key = settings, token("duplex.api_key_env", settings.api_key_env)

    async def converse(self, url: str, call: DuplexCall) -> None:
        request, model, transcriber = call.request, self._settings.model, self._settings.transcriber
        turns = {"type": "server_vad", "create_response": True, "interrupt_response": True}
        heard: dict[str, object] = {"format": _FORMAT, "turn_detection": turns}
        language = {"language": request.language} if request.language else {}
        heard |= {"transcription": {"model": transcriber, **language}} if transcriber else {}
        said = {"format": _FORMAT} | ({"voice": request.speaker} if request.speaker else {})
        session = {
            "type": "realtime",
            "instructions": request.instructions,
            "output_modalities": ["audio"],
            "audio": {"input": heard, "output": said},
            "tools": realtime_events.tools(request),
        }
        url = with_query(url, {"model": model} if model else {})
        async with opened(self.product, url, self._key, pings=True) as socket:
            await realtime_events.send(socket, "session.update", session=session)
            async with asyncio.timeout(ANSWER_S):
                while (event := await realtime_events.receive(socket)).type != "session.updated":
                    if event.type == "error":
                        raise TrunklineError(f"{self.product} refused the call: {event.error}")
            call.begin(clocked=False, transcribes=bool(transcriber))
            await _RealtimeSession(socket, call).run()


class _RealtimeSession:
    def __init__(self, socket: ClientConnection, call: DuplexCall) -> None:
        self._socket, self._call = socket, call
        self._send = functools.partial(realtime_events.send, socket)
        self._replies: FIFOCache[str, int] = FIFOCache(_MOST_REMEMBERED)  # by item id
        self._count = 0
        self._open: set[int] = set()
        self._responding = self._owes_response = False
        self._tools: set[str] = set()  # whose results are still to come

    async def run(self) -> None:
        try:
            async with asyncio.timeout(None) as self._limit, background(self._feed()):
                while await self._take(await realtime_events.receive(self._socket)):
                    pass
        except TimeoutError:
            raise TrunklineError(
                f"The Realtime server has sent nothing of its reply for {_REPLY_S} s. See its log."
            ) from None

    async def _feed(self) -> None:
        call, resampler = self._call, Resampler(wire.RECOGNIZER_RATE_HZ, _RATE_HZ)
        message = await call.inbox.get()  # the call has been answered
        if greeting := call.request.greeting:
            words = f"{call.request.instructions}\n\nNow say exactly this: {greeting}".strip()
            await self._ask(response={"instructions": words})
        while True:
            match message:
                case wire.Audio(pcm=pcm):
                    audio = to_pcm(resampler.process(to_float(from_bytes(pcm)))).tobytes()
                    await self._send("input_audio_buffer.append", audio=audio)
                case wire.ToolResult():
                    await realtime_events.send_result(self._socket, message)
                    self._tools.discard(message.id)
                    self._owes_response = True
                    await self._go_on()
                case wire.Heard(reply=reply, samples=samples):
                    # Rounded down, since to name more than there is would be an error.
                    heard_ms = 1000 * samples // call.request.rate_hz
                    heard = {"content_index": 0, "audio_end_ms": heard_ms}
                    for item in [item for item, number in self._replies.items() if number == reply]:
                        await self._send("conversation.item.truncate", item_id=item, **heard)
            message = await call.inbox.get()

    async def _take(self, event: realtime_events.RealtimeEvent) -> bool:
        """Handles one event. Returns False when the server allows the call no more time."""
        call, stream = self._call, self._call.stream
        match event.type:
            case "response.created":
                self._responding = True
                self._expect(True)
            case "response.output_audio.delta":
                self._open.add(reply := self._reply(event))
                call.speak(event.samples(), _RATE_HZ, reply)
                self._expect(True)
            case "response.output_audio_transcript.delta":
                self._open.add(reply := self._reply(event))
                call.send(wire.Words(stream, "agent", event.delta or "", reply))
            case "response.output_audio.done" if (reply := self._reply(event)) in self._open:
                self._end(reply)
            case "response.done":
                await self._done(event.response or realtime_events.Response())
            case "input_audio_buffer.speech_started":
                call.send(wire.Interrupted(stream, self._reply(event)))
                self._expect(self._responding)
            case "input_audio_buffer.speech_stopped":
                self._expect(True)
            case "conversation.item.input_audio_transcription.completed":
                call.send(wire.Words(stream, "caller", event.transcript or "", self._reply(event)))
            case "conversation.item.input_audio_transcription.failed":
                call.send(wire.Words(stream, "caller", "", self._reply(event)))
            case "error" if event.error and event.error.code == "session_expired":
                return False
            case "error":  # most leave the conversation whole, such as a truncation that came late
                log.warning("The Realtime server reports: %s", event.error)
            case _ if tool := event.tool_call(stream):
                self._tools.add(tool.id)
                call.send(tool)
        return True

    async def _done(self, response: realtime_events.Response) -> None:
        if response.status == "failed":
            cause = response.status_details and response.status_details.error
            raise TrunklineError(f"The Realtime server could not reply: {cause}")
        for reply in sorted(self._open):
            self._end(reply)
        self._responding = False
        self._expect(False)
        await self._go_on()

    def _end(self, reply: int) -> None:
        self._open.remove(reply)
        self._call.speak(np.zeros(0, np.float32), _RATE_HZ, reply, last=True)

    async def _go_on(self) -> None:
        """Asks for one response to all the tool results, once no other is under way."""
        if self._owes_response and not (self._responding or self._tools):
            self._owes_response = False
            await self._ask()

    async def _ask(self, **fields: object) -> None:
        self._responding = True
        self._expect(True)
        await self._send("response.create", **fields)

    def _expect(self, reply: bool) -> None:
        self._limit.reschedule(asyncio.get_running_loop().time() + _REPLY_S if reply else None)

    def _reply(self, event: realtime_events.RealtimeEvent) -> int:
        if (item := event.item_id or "") not in self._replies:
            self._replies[item] = self._count = self._count + 1
        return self._replies[item]
