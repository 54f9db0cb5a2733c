"""Places one call with pjsua2, and trades audio and commands with `pjsua_phone.py`.

It is a program apart, because pjsua2 is GPL and aborts when an unknown thread calls it.
"""

import contextlib
import os
import re
import socket
import sys
import time
from collections import deque
from typing import Any

import msgspec
import pjsua2 as pj

_RATE_HZ, _FRAME_BYTES = 8000, 320


class ParentLink:
    """The socket to the `PjsuaPhone`, with one msgpack list in each message."""

    def __init__(self, fd: int) -> None:
        self._socket = socket.socket(fileno=fd)
        self._socket.setblocking(False)

    def tell(self, *message: object) -> None:
        with contextlib.suppress(OSError):
            self._socket.send(msgspec.msgpack.encode(message))

    def next(self) -> Any:
        try:
            return msgspec.msgpack.decode(self._socket.recv(4096))
        except BlockingIOError:
            return None


class AudioPort(pj.AudioMediaPort):  # type: ignore[misc]
    """Stands in for pjsua2's microphone and loudspeaker."""

    def __init__(self, link: ParentLink, ahead: int) -> None:
        super().__init__()
        self.waiting, self._link = deque([bytes(_FRAME_BYTES)] * ahead), link
        form = pj.MediaFormatAudio()
        form.type, form.clockRate, form.channelCount = pj.PJMEDIA_TYPE_AUDIO, _RATE_HZ, 1
        form.bitsPerSample, form.frameTimeUsec = 16, 20_000
        self.createPort("caller", form)

    def onFrameRequested(self, frame: Any) -> None:
        if self.waiting:
            frame.type, frame.size = pj.PJMEDIA_FRAME_TYPE_AUDIO, _FRAME_BYTES
            frame.buf = pj.ByteVector(list(self.waiting.popleft()))
            self._link.tell("spoken", time.monotonic())

    def onFrameReceived(self, frame: Any) -> None:
        self._link.tell("heard", time.monotonic(), bytes(frame.buf) or bytes(_FRAME_BYTES))


class PjsuaCall(pj.Call):  # type: ignore[misc]
    """The call, which reports its changes of state to the parent."""

    def __init__(self, account: Any, link: ParentLink, sound: AudioPort, relay_port: int) -> None:
        super().__init__(account)
        self._link, self._sound, self._relay_port = link, sound, relay_port

    def onCallSdpCreated(self, event: Any) -> None:
        if self._relay_port and (found := re.search(r"m=audio (\d+)", sdp := event.sdp.wholeSdp)):
            self._link.tell("port", int(found[1]))
            event.sdp.wholeSdp = sdp.replace(found[0], f"m=audio {self._relay_port}")

    def onCallState(self, event: Any) -> None:
        info = self.getInfo()
        if info.state == pj.PJSIP_INV_STATE_CONFIRMED:
            self._link.tell("answered", info.callIdString)
        elif info.state == pj.PJSIP_INV_STATE_DISCONNECTED:
            reason = "remote_hangup" if info.lastStatusCode < 300 else "failed"
            self._link.tell("ended", reason, f"{info.lastStatusCode} {info.lastReason}")

    def onCallMediaState(self, event: Any) -> None:
        info = self.getInfo()  # the binding frees the parts of an object that has no name
        if info.media[0].status == pj.PJSUA_CALL_MEDIA_ACTIVE:
            self.getAudioMedia(0).startTransmit(self._sound)
            self._sound.startTransmit(self.getAudioMedia(0))
        self._link.tell("negotiated")

    def onCallTransferRequest(self, event: Any) -> None:
        self._link.tell("referred", event.dstUri)
        event.statusCode = 603  # if it accepted, it would really call there


def _audio_only(flag: int = 0) -> Any:
    order = pj.CallOpParam(True)
    order.opt.videoCount, order.opt.flag = 0, flag
    return order


def _start(endpoint: Any, transport: str, host: str, caller: str) -> Any:
    config = pj.EpConfig()
    config.uaConfig.threadCnt, config.uaConfig.mainThreadOnly = 0, True
    config.medConfig.clockRate, config.medConfig.noVad = _RATE_HZ, True
    config.medConfig.ecTailLen = config.logConfig.level = config.logConfig.consoleLevel = 0
    endpoint.libCreate()
    endpoint.libInit(config)
    local, account = pj.TransportConfig(), pj.AccountConfig()  # only now do they get defaults
    local.boundAddress = account.mediaConfig.transportConfig.boundAddress = host
    six = "6" * (":" in host)
    endpoint.transportCreate(getattr(pj, f"PJSIP_TRANSPORT_{transport.upper()}{six}"), local)
    endpoint.libStart()
    endpoint.audDevManager().setNullDev()
    for codec in endpoint.codecEnum2():
        endpoint.codecSetPriority(codec.codecId, 255 * codec.codecId.startswith("PCM"))
    account.idUri = caller
    account.mediaConfig.transportConfig.port = 0
    (identity := pj.Account()).create(account, True)
    return identity


def main(
    fd: str,
    uri: str,
    transport: str,
    host: str,
    relay_port: str,
    ahead: str,
    caller: str,
    *headers: str,
) -> None:
    link, endpoint = ParentLink(int(fd)), pj.Endpoint()
    try:
        account, sound = _start(endpoint, transport, host, caller), AudioPort(link, int(ahead))
        call = PjsuaCall(account, link, sound, int(relay_port))
        order = _audio_only()
        for text in headers:
            header = pj.SipHeader()
            header.hName, header.hValue = text.split(":", 1)
            order.txOption.headers.append(header)
        call.makeCall(uri, order)
        while True:
            match link.next():
                case None:
                    endpoint.libHandleEvents(0)
                    time.sleep(0.005)
                case ["speak", pcm]:
                    sound.waiting.append(pcm)
                case ["press", digit]:
                    call.dialDtmf(digit)
                case ["hold", True]:
                    call.setHold(_audio_only())
                case ["hold", False]:
                    call.reinvite(_audio_only(pj.PJSUA_CALL_UNHOLD))
                case ["hang_up"]:
                    endpoint.hangupAllCalls()
                    endpoint.libHandleEvents(100)
                    break
    except pj.Error as error:
        link.tell("ended", "failed", f"pjsua2: {error.reason}")
    os._exit(0)  # its destructors would abort


if __name__ == "__main__":
    main(*sys.argv[1:])
