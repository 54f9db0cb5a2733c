"""The phone that calls a Trunkline gateway as a browser does, on aiortc's peer connection."""

import asyncio
import contextlib
import fractions
import json
import time
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import parse_qs, urlsplit

import aiortc
import av
from aiortc.mediastreams import MediaStreamError

from trunkline.common.tasks import background, in_time
from trunkline.gateway.sip.interfaces import Target
from trunkline.gateway.sip.sessions.session import Ended
from trunkline.media.audio.g711 import FRAME, RATE_HZ
from trunkline.media.clock import FrameClock
from trunkline.media.rtp import rtcp
from trunkline.sim.phones import Phone
from trunkline.sim.phones.dialler import ANSWER_S, ANYONE, CallerIdentity, CallFailedError, own_host
from trunkline.sim.phones.gateway_api import ask
from trunkline.sim.phones.impairments import CLEAN, Impairments


class _Microphone(aiortc.MediaStreamTrack):
    kind = "audio"

    def __init__(self, phone: Phone) -> None:
        super().__init__()
        self._phone, self._samples = phone, 0

    async def recv(self) -> av.AudioFrame:
        if not self._samples:
            self._clock = FrameClock(time.monotonic(), self._phone.line.frame_s)
        await asyncio.sleep(self._clock.wait_s(time.monotonic()))
        pcm = self._phone.next_frame(time.monotonic())
        frame = av.AudioFrame.from_ndarray(pcm[None], "s16", "mono")
        frame.sample_rate, frame.time_base = RATE_HZ, fractions.Fraction(1, RATE_HZ)
        frame.pts, self._samples = self._samples, self._samples + FRAME
        return frame


class WebRtcPhone(Phone):
    """A phone on a WebRTC peer connection. DTMF goes as tones, since aiortc has no other way."""

    def __init__(
        self, peer: aiortc.RTCPeerConnection, host: str, line: Impairments, seed: int
    ) -> None:
        super().__init__(line, seed)
        self._peer = peer
        self._unsent: asyncio.Queue[bytes] = asyncio.Queue(256)
        ice: Any = peer.addTrack(_Microphone(self)).transport.transport
        self._send, ice._send = ice._send, self._impair
        gather = ice._connection.get_component_candidates  # it would leave out loopback
        ice._connection.get_component_candidates = lambda component, addresses, **options: gather(
            component, [host], **options
        )
        peer.createDataChannel("transcript").on("message", self._on_message)

    async def listen(self) -> None:
        speaker = self._peer.getReceivers()[0].track
        resampler = av.AudioResampler("s16", "mono", RATE_HZ, FRAME)
        with contextlib.suppress(MediaStreamError):
            while isinstance(frame := await speaker.recv(), av.AudioFrame):
                frame.pts = None
                for part in resampler.resample(frame):
                    self.hear(time.monotonic(), part.to_ndarray()[0].astype("int16"))
        self.end(Ended("connection_lost"))

    async def transmit(self) -> None:
        with contextlib.suppress(ConnectionError):
            while True:
                await self._send(await self._unsent.get())

    async def _impair(self, data: bytes) -> None:
        if data[0] >> 6 == 2 and not rtcp.is_rtcp(data):  # RFC 7983
            unsent = self._unsent
            self.over_the_line(lambda: None if unsent.full() else unsent.put_nowait(data))
        else:
            await self._send(data)

    def _on_message(self, text: str) -> None:
        message = json.loads(text)
        if message["type"] == "ended":
            lost = message["reason"] in ("connection_lost", "media_lost")
            self.end(Ended("connection_lost" if lost else "remote_hangup", message["reason"]))
        self.settled.set()


@contextlib.asynccontextmanager
async def dial(
    address: str, line: Impairments = CLEAN, seed: int = 0, identity: CallerIdentity = ANYONE
) -> AsyncIterator[WebRtcPhone]:
    """Calls the gateway at an HTTP address, to which ?agent=NAME may be added."""
    parts = urlsplit(address)
    routes = parts._replace(path=f"{parts.path.rstrip('/')}/v1/webrtc", query="", fragment="")
    servers = (await ask(f"{routes.geturl()}/config")).json()["iceServers"]
    host = await own_host(Target("udp", parts.hostname or "", 9))
    config = aiortc.RTCConfiguration([aiortc.RTCIceServer(**server) for server in servers])
    peer = aiortc.RTCPeerConnection(config)
    try:
        phone = WebRtcPhone(peer, host, line, seed)
        await peer.setLocalDescription(await peer.createOffer())
        agent = parse_qs(parts.query).get("agent", [None])[0]
        offer = {"sdp": peer.localDescription.sdp, "type": "offer", "agent": agent}
        token = None if identity == ANYONE else await _token(routes.geturl(), agent, identity)
        response = await ask(f"{routes.geturl()}/offer", offer, token)
        answer, phone.call_id = response.json(), response.headers["Location"].rpartition("/")[2]
        await peer.setRemoteDescription(aiortc.RTCSessionDescription(answer["sdp"], "answer"))
        async with background(phone.listen(), phone.transmit()):
            with contextlib.suppress(TimeoutError):
                await in_time(phone.settled.wait(), ANSWER_S)
            if phone.ended or not phone.settled.is_set():
                cause = phone.ended.detail if phone.ended else ""
                raise CallFailedError(f"The call to {address} failed: {cause or 'no audio path'}.")
            yield phone
    finally:
        await peer.close()


async def _token(routes: str, agent: str | None, identity: CallerIdentity) -> str:
    """As a site's back end gets one for a visitor whom it knows."""
    order = {
        "agent": agent,
        "headers": dict(identity.headers),
        "variables": dict(identity.variables),
    }
    named = {"from": identity.number} if identity.number else {}
    return str((await ask(f"{routes}/tokens", order | named)).json()["token"])
