"""Nemotron VoiceChat under vLLM-Omni's turn-based streaming profile: a chat request for each turn.

The model makes a frame of speech for each frame that it hears. So a turn is sent with silence after
it, to be answered in, and the request is aborted when the answer is over.
"""

import contextlib
import re
from collections import deque
from collections.abc import AsyncGenerator

import msgspec
import numpy as np

from trunkline.common.errors import TrunklineError
from trunkline.common.tasks import background, in_time
from trunkline.contracts import wire
from trunkline.inference.duplex.interfaces import DuplexCall, UnsupportedError
from trunkline.inference.duplex.nemotron import DEFAULT_MODEL, POSITIONS, opening
from trunkline.inference.duplex.sockets import ANSWER_S, AudioDeadline
from trunkline.inference.duplex.window import FRAME_S
from trunkline.inference.remote.endpoint import Endpoint
from trunkline.inference.remote.event_stream import ServerSentEvent, events
from trunkline.media.audio.pcm import from_bytes, quiet_start, to_float
from trunkline.settings.engines import DuplexSettings
from trunkline.settings.loading import token

_IN_HZ, _OUT_HZ = wire.RECOGNIZER_RATE_HZ, 22_050
_REPLY_S = 30
_OVER_S, _NO_ANSWER_S = 1.2, 5.0  # of quiet: after its speech, and after the caller's
_HISTORY_CHARS = 300  # its talker takes a step for each token of the prompt, as for a frame
_SPECIAL = re.compile(r"<[^<> ]*>")


class _TokenIds(msgspec.Struct):
    tokens: list[int]


class _Delta(msgspec.Struct):
    content: str | None = None


class _AudioMetadata(msgspec.Struct):
    sample_rate_hz: int


class _ChatChoice(msgspec.Struct):
    delta: _Delta
    token_ids: list[int] | None = None
    audio_metadata: _AudioMetadata | None = None
    finish_reason: str | None = None


class _Chunk(ServerSentEvent):
    choices: list[_ChatChoice] = msgspec.field(default_factory=list)
    modality: str | None = None


class NemotronTurns:
    """The `DuplexModel` for Nemotron VoiceChat in turns, which the gateway must find."""

    product, rate_hz, calls_per_server = "vLLM-Omni", _OUT_HZ, 1

    def __init__(self, settings: DuplexSettings) -> None:
        self._model = settings.model or DEFAULT_MODEL
        key = token("duplex.api_key_env", settings.api_key_env)
        self._endpoints = {u: Endpoint(self.product, u, key, "duplex.urls") for u in settings.urls}

    async def converse(self, url: str, call: DuplexCall) -> None:
        endpoint, request = self._endpoints[url], call.request
        await self._prompt(endpoint, opening(request))  # which shows that the server will do
        call.begin(clocked=False, in_turns=True)
        async with background() as group:
            reply = None
            if request.greeting:
                reply = group.create_task(self._answer(endpoint, call, opening(request), 0, b""))
            while True:
                if isinstance(turn := await call.inbox.get(), wire.CallerTurn):
                    if reply:
                        reply.cancel()
                    text = _with_history(request.instructions, turn.history)
                    answer = self._answer(endpoint, call, text, turn.reply, turn.pcm)
                    reply = group.create_task(answer)

    async def _prompt(self, endpoint: Endpoint, text: str) -> tuple[dict[str, object], list[int]]:
        """Returns the fields that make a chat request's prompt, and its token ids."""
        safe = re.sub("[<>]", " ", text)  # or it could spell a control token
        fields: dict[str, object] = {
            "model": self._model,
            "messages": [{"role": "user", "content": safe}],
            "chat_template": "<s>{{ messages[0].content }}</s><SPECIAL_12>",  # the last is frame 0
            "add_special_tokens": False,
        }
        try:
            ids = await in_time(endpoint.ask("../tokenize", _TokenIds, json=fields), ANSWER_S)
        except TimeoutError:
            raise TrunklineError(f"{endpoint.name} has not answered for {ANSWER_S} s.") from None
        if len(ids.tokens) + (wire.MAX_UTTERANCE_S + _REPLY_S + 1) / FRAME_S > POSITIONS:
            raise UnsupportedError("The agent's instructions would fill Nemotron's context.")
        return fields, ids.tokens

    async def _answer(
        self, endpoint: Endpoint, call: DuplexCall, text: str, number: int, pcm: bytes
    ) -> None:
        fields, ids = await self._prompt(endpoint, text)
        said = to_float(from_bytes(pcm)).astype(float).round(5).tolist()
        audio = said + [0] * (_REPLY_S * _IN_HZ)
        inputs = {"nvc_audio": audio, "nvc_sr": _IN_HZ, "nvc_prompt_token_ids": ids[:-1]}
        request = fields | {
            "stream": True,
            "modalities": ["text", "audio"],
            "audio": {"format": "pcm16"},
            "max_tokens": len(audio) // round(FRAME_S * _IN_HZ),  # it refuses more than its frames
            "return_token_ids": True,
            "additional_information": inputs,
        }
        chunks = events(endpoint, "chat/completions", request, _Chunk)
        async with contextlib.aclosing(chunks):
            await _ReplyReader(call, number, len(said) / _IN_HZ).read(endpoint, chunks, len(ids))
        call.speak(np.zeros(0, np.float32), _OUT_HZ, number, last=True)


class _ReplyReader:
    """Passes on what lies between the silence in which the model listens and that after it."""

    def __init__(self, call: DuplexCall, number: int, asked_s: float) -> None:
        self._call, self._number, self._asked_s = call, number, asked_s
        self._at_s, self._lively_s, self._frames = 0.0, asked_s, 0
        self._words: deque[tuple[float, str]] = deque()  # they come sooner than their audio
        self._pause, self._begun = b"", False

    async def read(
        self, endpoint: Endpoint, chunks: AsyncGenerator[_Chunk, None], prompt_tokens: int
    ) -> None:
        deadline = AudioDeadline(prompt_tokens * FRAME_S / 2)
        while self._at_s - self._lively_s < (_OVER_S if self._begun else _NO_ANSWER_S):
            try:
                chunk = await in_time(anext(chunks), deadline.left_s)
            except TimeoutError:
                raise TrunklineError(f"{endpoint.name} sends no audio. See its log.") from None
            for choice in chunk.choices:
                if chunk.modality != "audio":
                    self._frames += len(choice.token_ids or ())
                    if text := _SPECIAL.sub("", choice.delta.content or ""):
                        self._words.append((self._frames * FRAME_S, text))
                elif pcm := _audio(endpoint, choice):
                    deadline.renew()
                    self._hear(pcm)
                if choice.finish_reason or self._at_s > self._asked_s + _REPLY_S:
                    return

    def _hear(self, pcm: bytes) -> None:
        call, samples = self._call, from_bytes(pcm)
        self._at_s += len(samples) / _OUT_HZ
        while self._words and self._words[0][0] <= self._at_s + FRAME_S:
            call.send(wire.Words(call.stream, "agent", self._words.popleft()[1], self._number))
            self._lively_s = max(self._lively_s, self._at_s)
        if quiet_start(samples) < len(samples):
            call.speak(to_float(from_bytes(self._pause + pcm)), _OUT_HZ, self._number)
            self._pause, self._lively_s = b"", max(self._lively_s, self._at_s)
            self._begun = self._at_s > self._asked_s
        elif self._begun:
            self._pause += pcm


def _audio(endpoint: Endpoint, choice: _ChatChoice) -> bytes:
    if choice.audio_metadata and choice.audio_metadata.sample_rate_hz != _OUT_HZ:
        raise endpoint.bad_response(f"audio at {choice.audio_metadata.sample_rate_hz} Hz")
    with contextlib.suppress(msgspec.ValidationError):
        if len(pcm := msgspec.convert(choice.delta.content or "", bytes)) % 2 == 0:
            return pcm
    raise endpoint.bad_response("audio that is not 16-bit samples in base64")


def _with_history(instructions: str, history: list[tuple[str, str]]) -> str:
    """Adds the call so far to the instructions, as the server keeps nothing between turns."""
    told = " ".join(f"{'You' if role == 'agent' else 'Caller'}: {text}" for role, text in history)
    if len(told) > _HISTORY_CHARS:
        told = told[-_HISTORY_CHARS:].partition(" ")[2]
    return f"{instructions} The call so far: {told}" if told else instructions
