"""A caller for each kind of line, all with one interface. Their audio is at 8 kHz."""

import asyncio
import base64
import contextlib
import itertools
import json
import re
import struct
import time
import uuid
from collections import deque
from unittest import mock

import av
import numpy as np
import websockets
from aiortc import AudioStreamTrack, RTCConfiguration, RTCPeerConnection, RTCSessionDescription
from aiortc.mediastreams import MediaStreamError
from aiortc.rtp import RtpPacket
from scipy import signal
from twilio.request_validator import RequestValidator

from tests.support import lines
from tests.support.lines import ANSWER, GREETING, QUESTION, length_s, said, speech, until
from trunkline.common.tasks import background
from trunkline.media.audio.g711 import LAWS
from trunkline.sim.phones.dialler import CallFailedError
from trunkline.sim.phones.sip_phone import dial
from trunkline.sim.phones.timed_audio import track

HUM_HZ = 375  # the replay voice's
SID = "MZ" + "0" * 32
RATES_HZ = [8000, 12_000, 16_000, 24_000, 32_000, 44_100, 48_000, 96_000, 192_000]  # from 0x10 on


class RefusedError(Exception):
    """It says how the line refused."""


def seconds_of(hertz, pcm, rate_hz=8000):
    """For how long that tone is a large part of the audio."""
    size = rate_hz // 50
    frames = pcm[: len(pcm) // size * size].reshape(-1, size) / 32768
    power = 2 * np.abs(frames @ np.exp(2j * np.pi * hertz * np.arange(size) / rate_hz) / size) ** 2
    return np.sum(power > np.maximum(0.4 * np.mean(frames**2, axis=1), 1e-4)) / 50


def signed(url, token=lines.TWILIO_TOKEN):
    return RequestValidator(token).compute_signature(url, {})


def frame(kind, payload=b""):
    """Of AudioSocket."""
    return struct.pack("!BH", kind, len(payload)) + payload


class Caller:
    """`async with` lasts from the answer on. `ended` says whether the gateway has hung up."""

    ended = False

    def __init__(self, gateway, agent="desk", **options):
        self.gateway, self.agent = gateway, agent
        self._heard, self._saying = [np.zeros(0, np.int16)], np.zeros(0, np.int16)
        self._stack = contextlib.AsyncExitStack()
        vars(self).update(options)

    async def __aenter__(self):
        async with self._stack:
            await self._connect()
            self.id = (await until(lambda: self.gateway.calls(limit=1)))[0]["id"]
            self.path = f"/v1/calls/{self.id}"
            await self.record_when(lambda call: call["answered_at"])
            self._stack = self._stack.pop_all()
        return self

    async def __aexit__(self, *error):
        await self._stack.aclose()

    async def record_when(self, check):
        seen = {}

        def look():
            seen.update(self.gateway.client.get(self.path).json())
            return check(seen) and seen

        return await until(look, lambda: seen)

    def heard_s(self, hertz=HUM_HZ):
        return seconds_of(hertz, np.concatenate(self._heard[:]))

    async def hears(self, *texts):
        """Waits until it has heard as much as these take, in all."""
        await until(lambda: self.heard_s() > sum(map(length_s, texts)) - 0.15, self.heard_s)

    async def is_greeted(self):
        await self.hears(GREETING)
        await self.record_when(lambda call: said(call) == [GREETING])

    async def is_answered(self):
        """It speaks, if need be twice: a machine that stalls can lose speech, or split a turn."""

        async def repeat():
            await asyncio.sleep(8)
            await self.say(speech())

        before_s = self.heard_s()
        await self.say(speech())
        async with background(repeat()):
            call = await self.record_when(lambda call: said(call)[-2:] == [QUESTION, ANSWER])
        await until(lambda: self.heard_s() > before_s + length_s(ANSWER) - 0.15, self.heard_s)
        return call

    async def say(self, pcm):
        self._saying = pcm
        await until(lambda: self.ended or not len(self._saying))

    def _next(self, size=160):
        pcm, self._saying = self._saying[:size], self._saying[size:]
        return np.pad(pcm, (0, size - len(pcm)))

    def _start(self, work):
        async def stop():
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await task

        task = asyncio.create_task(work)
        self._stack.push_async_callback(stop)

    async def _every(self, period_s, step):
        with contextlib.suppress(ConnectionError, websockets.ConnectionClosed):
            for due_s in itertools.count(time.monotonic(), period_s):
                await asyncio.sleep(due_s - time.monotonic())
                await step()


class Sip(Caller):
    line = "sip"
    ended = property(lambda self: bool(self._phone.ended))

    async def _connect(self):
        uri = f"sip:{self.agent}@127.0.0.1:{self.gateway.server.sip[1]}"
        try:
            self._phone = await self._stack.enter_async_context(dial(uri))
        except CallFailedError as error:
            raise RefusedError(error) from None
        self.say, self.press = self._phone.say, self._phone.press

    def heard_s(self, hertz=HUM_HZ):
        return seconds_of(hertz, track(self._phone.heard[:]))  # it grows in another thread

    async def hang_up(self):
        self._phone.session.hang_up()

    async def vanish(self):
        self._phone.route = None


class _Microphone(AudioStreamTrack):
    def __init__(self, source):
        super().__init__()
        self._source = source

    async def recv(self):
        audio = await super().recv()
        audio.planes[0].update(self._source().tobytes())
        return audio


class WebRtc(Caller):
    line, token = "webrtc", None
    ended = property(lambda self: self._peer.connectionState == "closed")

    async def offer(self):
        """Left to itself, aiortc would ask a public STUN server, and bind every interface."""
        self._peer = RTCPeerConnection(RTCConfiguration(iceServers=[]))
        self._dtls = self._peer.addTrack(_Microphone(self._next)).transport
        self._presses = itertools.count(1)
        with mock.patch("aioice.ice.get_host_addresses", return_value=["127.0.0.1"]):
            await self._peer.setLocalDescription()
        sdp = re.sub(r"(m=audio.*)\r", r"\1 110\r", self._peer.localDescription.sdp)
        sdp = sdp.replace("a=rtpmap", "a=rtpmap:110 telephone-event/48000\r\na=rtpmap", 1)
        return {"type": "offer", "sdp": sdp, "agent": self.agent}

    async def _connect(self):
        offer = await self.offer()
        self._stack.push_async_callback(self.hang_up)
        response = await self.gateway.ask("POST", "/v1/webrtc/offer", self.token, json=offer)
        if response.is_error:
            raise RefusedError(f"{response.status_code} {response.json()['detail']}")
        await self._peer.setRemoteDescription(RTCSessionDescription(**response.json()))
        self._start(self._listen(self._peer.getReceivers()[0].track))
        await until(lambda: self._peer.connectionState == "connected")

    async def _listen(self, speaker):
        resampler = av.AudioResampler("s16", "mono", 8000)
        with contextlib.suppress(MediaStreamError):
            while True:
                self._heard += [f.to_ndarray()[0] for f in resampler.resample(await speaker.recv())]

    async def press(self, keys):
        """RFC 4733, as a browser sends it. aiortc has no sender for that."""
        for key, number in zip(keys, self._presses, strict=False):
            event = struct.pack("!BBH", "0123456789*#".index(key), 0x8A, 4800)
            packet = RtpPacket(110, 1, number, 9600 * number, ssrc=1, payload=event)
            await self._dtls._send_rtp(packet.serialize())

    async def hang_up(self):
        await self._peer.close()

    async def vanish(self):
        await self._dtls.transport.stop()


class Twilio(Caller):
    """Plays from a buffer in real time. A mark comes back when it is reached, or cleared."""

    line, signature, parameters = "twilio", signed(lines.TWILIO_URL), ()
    size, rate_hz = 160, 8000
    cleared_s, _stalled_ticks = 0, 0  # how much audio `clear` has dropped

    async def _connect(self):
        self._buffer = deque()  # bytes of audio, and the marks between them
        headers = {"X-Twilio-Signature": self.signature} if self.signature else {}
        url = f"ws://127.0.0.1:{self.gateway.ports['Twilio']}/twilio"
        self.socket = await self._stack.enter_async_context(
            websockets.connect(url, additional_headers=headers, proxy=None, open_timeout=60)
        )
        await self.socket.send('{"event":"connected","protocol":"Call","version":"1.0.0"}')
        form = {"encoding": "audio/x-mulaw", "sampleRate": self.rate_hz, "channels": 1}
        given = {"To": self.agent, **dict(self.parameters)}
        await self.send(
            "start", streamSid=SID, callSid="CA1", customParameters=given, mediaFormat=form
        )
        try:
            first = await self.socket.recv()
        except websockets.ConnectionClosed as error:
            raise RefusedError(f"close code {error.rcvd.code}") from None
        self._start(self._listen(first))
        self._start(self._every(0.02, self._play))
        self._start(self._every(self.size / 8000, self._speak))

    async def send(self, event, **body):
        await self.socket.send(json.dumps({"event": event, "streamSid": SID, event: body}))

    async def _speak(self):
        payload = base64.b64encode(LAWS["PCMU"].encode(self._next(self.size))).decode()
        await self.send("media", track="inbound", payload=payload)

    async def _listen(self, text):
        with contextlib.suppress(websockets.ConnectionClosed):
            while message := json.loads(text):
                assert message["streamSid"] == SID
                if message["event"] == "media":
                    self._buffer.extend(base64.b64decode(message["media"]["payload"]))
                elif message["event"] == "mark":
                    self._buffer.append(message["mark"])
                else:
                    assert message["event"] == "clear"
                    self.cleared_s += len(await self._take(len(self._buffer))) / 8000
                text = await self.socket.recv()
        self.ended = True

    def buffered_s(self):
        return len(self._buffer) / 8000

    def stall(self, seconds):
        """Playback stops for that long. What comes meanwhile is played that much later."""
        self._stalled_ticks = round(50 * seconds)

    async def _play(self):
        self._stalled_ticks -= 1
        if self._stalled_ticks < 0 and not self.ended:
            self._heard.append(LAWS["PCMU"].decode(await self._take(160)))

    async def _take(self, size):
        audio, marks = bytearray(), []
        while self._buffer and (len(audio) < size or isinstance(self._buffer[0], dict)):
            (marks if isinstance(item := self._buffer.popleft(), dict) else audio).append(item)
        for mark in marks:
            await self.send("mark", **mark)
        return bytes(audio)

    async def press(self, keys):
        for key in keys:
            await self.send("dtmf", track="inbound_track", digit=key)

    async def hang_up(self):
        await self.send("stop", callSid="CA1")

    async def vanish(self):
        self.socket.transport.abort()


class AudioSocket(Caller):
    line, ticket = "audiosocket", None
    rate_hz = 8000

    async def _connect(self):
        if not self.ticket:
            form = {"from": "+15550123", "to": self.agent}
            response = await self.gateway.ask("POST", "/v1/audiosocket/tickets", data=form)
            self.ticket = response.text
        port = self.gateway.ports["AudioSocket"]
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", port)
        self._stack.callback(self._writer.close)
        await self.send(0x01, uuid.UUID(self.ticket).bytes)
        if not await self._receive():
            raise RefusedError("a hang-up frame")
        self._start(self._listen())
        self._start(self._every(0.02, self._speak))

    async def send(self, kind, payload=b""):
        self._writer.write(frame(kind, payload))
        await self._writer.drain()

    async def _speak(self):
        pcm = signal.resample_poly(self._next().astype(float), self.rate_hz, 8000)
        await self.send(0x10 + RATES_HZ.index(self.rate_hz), pcm.astype("<i2").tobytes())

    async def _receive(self):
        """Asterisk takes nothing but audio that is not empty, and a hang-up."""
        kind, size = struct.unpack("!BH", await self._reader.readexactly(3))
        if kind:
            self.heard_hz = RATES_HZ[kind - 0x10]
            assert size == self.heard_hz // 25
            pcm = np.frombuffer(await self._reader.readexactly(size), "<i2")
            self._heard.append(pcm[:: self.heard_hz // 8000])
        return kind

    async def _listen(self):
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while await self._receive():
                pass
            self.ended = True

    async def press(self, keys):
        for key in keys:
            await self.send(0x03, key.encode())

    async def hang_up(self):
        await self.send(0x00)

    async def vanish(self):
        self._writer.transport.abort()
