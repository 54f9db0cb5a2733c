"""Nemotron VoiceChat on vLLM-Omni: 80 ms frames in at 16 kHz, and as many out at 22.05 kHz."""

import contextlib
import functools
import time

import msgspec
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from trunkline.common.errors import TrunklineError
from trunkline.common.tasks import first_of, in_time, to_its_end
from trunkline.contracts import wire
from trunkline.inference.duplex import realtime_events, sockets
from trunkline.inference.duplex.interfaces import DuplexCall, UnsupportedError
from trunkline.inference.duplex.window import FRAME_S, SendWindow
from trunkline.media.audio.pcm import Samples, from_bytes, quiet_start, to_float, to_pcm
from trunkline.settings.engines import DuplexSettings
from trunkline.settings.loading import token

DEFAULT_MODEL = "nvidia/NVIDIA-NemotronLabs-VoiceChat-11B"
_IN_HZ = wire.RECOGNIZER_RATE_HZ
_MOST_TOOLS = 5
POSITIONS = 8192  # of its context: one for each token of the prompt, and then for each frame
_BYTES_PER_TOKEN, _TEMPLATE_TOKENS = 2, 300  # both err on the safe side
_LAST_FRAMES = 250  # in which a pause is waited for
_AHEAD_FRAMES = 25
_PAUSE_S = 0.8
_DEPTH_S, _FIRST_CHUNK_S = 0.6, 1.2
_CLOSE_S = 0.5  # the next caller may be waiting for this server
_HARMLESS = ("nemotron_function_call_parse_error", "function_response_backlog")


def opening(request: wire.Converse) -> str:
    greeting = f"Start the conversation by saying: {request.greeting}" * bool(request.greeting)
    return f"{request.instructions} {greeting}".strip()


class Nemotron:
    """The `DuplexModel` for Nemotron VoiceChat on vLLM-Omni's full-duplex WebSocket."""

    product, rate_hz, calls_per_server = "vLLM-Omni", 22_050, 1

    def __init__(self, settings: DuplexSettings) -> None:
        self._model = settings.model or DEFAULT_MODEL
        self._key = token("duplex.api_key_env", settings.api_key_env)

    async def converse(self, url: str, call: DuplexCall) -> None:
        request = call.request
        if len(request.tools) > _MOST_TOOLS:
            raise UnsupportedError(
                f"Nemotron VoiceChat takes {_MOST_TOOLS} tools, and the agent has "
                f"{len(request.tools)}, with those for transfers and hanging up."
            )
        instructions, tools = opening(request), realtime_events.tools(request)
        session = {
            "model": self._model,
            "modalities": ["audio", "text"],
            "instructions": instructions,
            "input_audio_format": "pcm_f32le",
            "output_audio_format": "pcm16",
            "sample_rate_hz": _IN_HZ,
            "audio": {
                "input": {"sample_rate_hz": _IN_HZ},
                "output": {"sample_rate_hz": self.rate_hz},
            },
            "turn_detection": None,
            "extra_body": {"auto_response": True, "realtime_tools": tools},
        }
        prompt_bytes = len(msgspec.json.encode([instructions, tools]))
        prompt = prompt_bytes // _BYTES_PER_TOKEN + _TEMPLATE_TOKENS
        if POSITIONS - prompt < 2 * _LAST_FRAMES:
            raise UnsupportedError(
                "The agent's instructions and tools would fill Nemotron's context."
            )
        url = sockets.with_query(url, {"duplex": "1", "autostart": "0"})
        async with sockets.opened(self.product, url, self._key) as socket:
            try:
                await realtime_events.send(socket, "session.update", session=session)
                first = await in_time(realtime_events.receive(socket), sockets.ANSWER_S)
                if first.type != "session.created":
                    raise TrunklineError(f"vLLM-Omni refused the call: {first.error or first.type}")
                call.begin(clocked=True)
                await _NemotronSession(socket, call, POSITIONS - prompt, self.rate_hz).run()
            finally:
                with contextlib.suppress(ConnectionClosed, TimeoutError):
                    await to_its_end(in_time(_end_session(socket), _CLOSE_S))


async def _end_session(socket: ClientConnection) -> None:
    """Leaves the socket for the server to close. One whose send fails reads no further.

    A server that has not read this keeps its one place for 30 s, in case we come back.
    """
    await realtime_events.send(socket, "session.close")
    async for _ in socket:
        pass


class _NemotronSession:
    def __init__(
        self, socket: ClientConnection, call: DuplexCall, frames: int, rate_hz: int
    ) -> None:
        self._socket, self._call, self._frames_left, self._rate_hz = socket, call, frames, rate_hz
        self._window = SendWindow(_IN_HZ, _DEPTH_S, _FIRST_CHUNK_S)
        self._quiet_s = self._audio_at_s = 0.0
        self._by_output = float(frames)  # the server puts in silence when a frame of ours is late
        self._owes_audio = False

    async def run(self) -> None:
        first = await self._call.inbox.get()
        await first_of(self._feed(first), self._listen())

    async def _feed(self, message: object) -> None:
        call = self._call
        append = functools.partial(realtime_events.send, self._socket, "input_audio_buffer.append")
        while min(self._frames_left, self._by_output - _AHEAD_FRAMES) > (
            _LAST_FRAMES if self._quiet_s >= _PAUSE_S else 0
        ):
            if isinstance(message, wire.ToolResult):
                await realtime_events.send_result(self._socket, message)
            elif isinstance(message, wire.Audio):
                frames, dropped_s = self._window.feed(to_float(from_bytes(message.pcm)))
                if dropped_s:
                    call.send(wire.Dropped(call.stream, dropped_s))
                for frame in frames[: self._frames_left]:
                    self._frames_left -= 1
                    audio = frame.astype("<f4").tobytes()
                    await append(audio=audio, format="pcm_f32le", sample_rate_hz=_IN_HZ)
            message = await call.inbox.get()

    async def _listen(self) -> None:
        call, deadline = self._call, sockets.AudioDeadline()
        while True:
            event = await in_time(realtime_events.receive(self._socket), deadline.left_s)
            match event.type:
                case "response.output_audio.delta":
                    if event.sample_rate_hz not in (None, self._rate_hz):
                        raise sockets.BadMessageError(f"audio at {event.sample_rate_hz} Hz")
                    if len(samples := event.samples()):
                        deadline.renew()
                        self._heard(samples)
                case "response.listen" if (
                    not self._owes_audio and time.monotonic() > self._audio_at_s + 1
                ):
                    deadline.renew()  # a frame for which it sends no audio
                    self._window.answered(FRAME_S)
                    self._quiet_s += FRAME_S
                case "response.output_audio_transcript.delta":
                    self._owes_audio = True
                    call.send(wire.Words(call.stream, "agent", event.delta or ""))
                case "error" if "max_model_len" in str(event.error):
                    return
                case "error" if not (event.error and event.error.code in _HARMLESS):
                    raise TrunklineError(f"vLLM-Omni failed: {event.error}")
                case "session.closed" | "session.expired":
                    raise TrunklineError("vLLM-Omni has ended the conversation. See its log.")
                case _ if tool := event.tool_call(call.stream):
                    call.send(tool)

    def _heard(self, samples: Samples) -> None:
        seconds, self._audio_at_s = len(samples) / self._rate_hz, time.monotonic()
        quiet = quiet_start(to_pcm(samples)) == len(samples)
        self._quiet_s = self._quiet_s + seconds if quiet else 0
        self._window.answered(seconds)
        self._by_output, self._owes_audio = self._by_output - seconds / FRAME_S, False
        self._call.speak(samples, self._rate_hz)
