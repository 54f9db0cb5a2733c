"""Each way in which the soak ends a call, and the config that they need."""

import asyncio
import contextlib
import re
import socket
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from aiortc import RTCConfiguration, RTCPeerConnection, RTCSessionDescription
from phones import Peer, Phone, Phones, be_busy, udp_socket, when
from servers import HOST, Gateway, Servers

from trunkline.common.network import Address
from trunkline.common.tasks import background, in_time
from trunkline.media.transports.audiosocket import ERROR, HANG_UP, HEADER, ID
from trunkline.sim.phones import webrtc_phone
from trunkline.sim.phones.impairments import CLEAN

WORKER_CALLS = 36
RTP_PORTS = range(31000, 31400)
_FULL, _GUARDED, _TLS_ONLY = "127.0.0.2", "127.0.0.3", "127.0.0.4"

AGENTS = """
from trunkline import Agent, Call

leaves = Agent(greeting="Goodbye.")


@leaves.on_start
async def leave(call: Call) -> None:
    await call.hang_up()
"""


def config_for(phones: Address) -> str:
    """Every agent has a number, so that there are unknown ones."""
    return f"""
worker.max_calls = {WORKER_CALLS}
voice.engine = "replay"
recognizer.engine = "replay"
sip.max_call_s = 40
audiosocket.listen = "{HOST}:0"
twilio = {{ listen = "{HOST}:0", url = "wss://soak.invalid/", auth_token_env = "SOAK_SECRET" }}

[media]
processes = 2
first_port = {RTP_PORTS[0]}
last_port = {RTP_PORTS[-1]}
timeout_s = 5

[trunks]
full = {{ allow = ["{_FULL}"], max_calls = 0 }}
tls = {{ allow = ["{_TLS_ONLY}"], transport = "tls" }}

[trunks.guarded]
allow = ["{_GUARDED}"]
challenge = true
username = "a"
password_env = "SOAK_SECRET"

[agents.talks]
numbers = ["1"]
greeting = "Hello."
fallback = "We open at nine."
silence_s = 0
record = true
transfers.cold = "sip:desk@{phones}"
transfers.warm = {{ to = "sip:desk@{phones}", warm = true }}
transfers.rejects = {{ to = "sip:rejects@{phones}", warm = true }}

[agents.leaves]
numbers = ["2"]
python = "agents.py:leaves"

[agents.impatient]
numbers = ["3"]
greeting = "Hello."
silence_s = 0.3
phrases = {{ still_there = "Yes?", giving_up = "Bye." }}

[agents.redirects]
numbers = ["4"]
greeting = "Hello."
overflow = "desk"
transfers.desk = "sip:desk@{phones}"

[agents.bridges]
numbers = ["5"]
greeting = "Hello."
overflow = "desk"
transfers.desk = {{ to = "sip:desk@{phones}", warm = true }}
"""


@dataclass(frozen=True)
class Rig:
    servers: Servers
    gateway: Gateway
    phones: Phones

    @contextlib.asynccontextmanager
    async def call(self, number: str = "talks") -> AsyncIterator[Phone]:
        with self.phones.dial(self.gateway.sip, number) as phone:
            await phone.answered()
            yield phone

    @contextlib.contextmanager
    def peer(self, host: str = HOST) -> Iterator[Peer]:
        with udp_socket(host) as sock:
            yield Peer(sock, self.gateway.sip)

    async def route(self, phone: Phone) -> str:
        ids, call_id = self.servers.ids, phone.session.dialog.call_id
        await when(lambda: call_id in ids, "the webhook to be told of a call")
        return f"/v1/calls/{ids[call_id]}"

    async def ended(self, call_id: str) -> None:
        await when(lambda: call_id in self.servers.ended, "the webhook to be told of an end")

    def stream_address(self, name: str) -> Address:
        """The first gateway's."""
        with Path(self.servers.log.name).open() as log:
            return Address(HOST, int(re.findall(rf"{name} is on \S+:(\d+)", log.read(4000))[0]))


async def hang_up(rig: Rig, after_s: float) -> None:
    async with rig.call():
        await asyncio.sleep(after_s)


async def hang_up_in_a_reply(rig: Rig) -> None:
    async with rig.call() as phone:
        await when(lambda: phone.scripted and phone.scripted.replies, "a reply")


async def stay(rig: Rig, number: str, rtp: bool = True) -> None:
    with rig.phones.dial(rig.gateway.sip, number, rtp) as phone:
        await phone.ended()


async def delete(rig: Rig) -> None:
    async with rig.call() as phone:
        (await rig.gateway.api.delete(await rig.route(phone))).raise_for_status()
        await phone.ended()


async def transfer(rig: Rig, to: str) -> None:
    async with rig.call() as phone:
        answer = await rig.gateway.api.post(f"{await rig.route(phone)}/transfer", json={"to": to})
        if answer.status_code != (409 if to == "rejects" else 200):
            raise ConnectionError(f"a transfer to {to} got {answer.text}")
        await (phone.ended() if to == "cold" else asyncio.sleep(0.3))


async def dial_out(rig: Rig, user: str) -> None:
    with udp_socket() as sock:
        place = Address.of(sock.getsockname()) if user in ("deaf", "busy") else rig.phones.address
        order = {"to": f"sip:{user}@{place}", "agent": "leaves", "ring_s": 2, "wait": True}
        async with background(*[be_busy(sock)] if user == "busy" else []):
            await rig.ended((await rig.gateway.post("/v1/calls", **order))["id"])


async def cancel(rig: Rig) -> None:
    with rig.peer() as peer:
        peer.send("INVITE", peer.sdp())
        peer.send("CANCEL")
        await peer.expect("SIP/2.0 487")


async def misbehave(rig: Rig, how: str) -> None:
    with rig.peer() as peer:
        timer = {"Session-Expires": "4"} if how == "no refresh" else {}
        peer.send("INVITE", "" if how == "odd answer" else peer.sdp(), timer)
        await peer.expect("SIP/2.0 200")
        if how != "no ACK":
            peer.send("ACK", peer.sdp("18 G729/8000") if how == "odd answer" else "")
        await peer.expect("BYE")


async def be_refused(rig: Rig, host: str, status: int, headers: Mapping[str, str] = {}) -> str:
    with rig.peer(host) as peer:
        peer.send("INVITE", peer.sdp(), headers)
        return await peer.expect(f"SIP/2.0 {status}")


async def mistype_the_password(rig: Rig) -> None:
    asked = re.findall(r'realm="\S+", nonce="\S+"', await be_refused(rig, _GUARDED, 401))[0]
    claim = f'Digest username="a", {asked}, uri="sip:talks@{rig.gateway.sip}", response="0"'
    await be_refused(rig, _GUARDED, 403, {"Authorization": claim})


async def stream(rig: Rig, last: int) -> None:
    ticket = await rig.gateway.api.post("/v1/audiosocket/tickets", data={"to": "talks"})
    reader, writer = await asyncio.open_connection(*rig.stream_address("AudioSocket"))
    with contextlib.closing(writer):
        writer.write(HEADER.pack(ID, 16) + uuid.UUID(ticket.text).bytes)
        await in_time(reader.readexactly(4000), 30)
        writer.write(HEADER.pack(last, 0))
        with contextlib.suppress(ConnectionError):
            await in_time(reader.read(), 30)


async def send_garbage(rig: Rig, line: str) -> None:
    with socket.socket() as sock:
        sock.setblocking(False)
        loop = asyncio.get_running_loop()
        await loop.sock_connect(sock, rig.stream_address(line))
        await loop.sock_sendall(sock, b"GET / HTTP/1.1\r\nHost: soak.invalid\r\n\r\n")
        with contextlib.suppress(ConnectionError):
            await in_time(loop.sock_recv(sock, 4096), 30)


async def browse(rig: Rig) -> None:
    async with webrtc_phone.dial(f"{rig.gateway.api.base_url}?agent=talks") as phone:
        await phone.next_reply(quiet_s=0.2)


async def fail_to_browse(rig: Rig, at: str) -> None:
    peer = RTCPeerConnection(RTCConfiguration([]))
    try:
        phone = webrtc_phone.WebRtcPhone(peer, HOST, CLEAN, 0)
        await peer.setLocalDescription(await peer.createOffer())
        wrong = {"ice": (r"a=candidate.*\n", ""), "dtls": (r"(?<=[ :])[0-9A-F]{2}(?=:)", "00")}
        sdp = re.sub(*wrong[at], peer.localDescription.sdp)
        offer = {"sdp": sdp, "type": "offer", "agent": "talks"}
        answer = (await rig.gateway.api.post("/v1/webrtc/offer", json=offer)).raise_for_status()
        if at == "dtls":
            await peer.setRemoteDescription(RTCSessionDescription(answer.json()["sdp"], "answer"))
        async with background(phone.transmit()):
            await rig.ended(answer.headers["Location"].rpartition("/")[2])
    finally:
        await peer.close()


async def offer_nonsense(rig: Rig) -> None:
    offer = {"sdp": "v=0", "type": "offer", "agent": "talks"}
    await rig.gateway.api.post("/v1/webrtc/offer", json=offer)


class Ending(NamedTuple):
    reason: str
    weight: int
    place: Callable[[Rig], Awaitable[object]]


ENDINGS = [  # the slowest first, so that none is left running alone
    Ending("max_length", 1, partial(stay, number="talks")),
    Ending("no_ack", 1, partial(misbehave, how="no ACK")),
    Ending("ice_failed", 1, partial(fail_to_browse, at="ice")),
    Ending("dtls_failed", 1, partial(fail_to_browse, at="dtls")),
    Ending("caller_hangup", 1, browse),
    Ending("caller_hangup", 8, hang_up_in_a_reply),
    Ending("media_timeout", 2, partial(stay, number="talks", rtp=False)),
    Ending("session_expired", 2, partial(misbehave, how="no refresh")),
    Ending("caller_hangup", 8, partial(hang_up, after_s=0.2)),
    Ending("caller_hangup", 4, partial(hang_up, after_s=2.5)),
    Ending("agent_hangup", 6, partial(stay, number="leaves")),
    Ending("caller_silent", 4, partial(stay, number="impatient")),
    Ending("api_hangup", 6, delete),
    Ending("transferred", 4, partial(transfer, to="cold")),
    Ending("transferred", 4, partial(transfer, to="warm")),
    Ending("caller_hangup", 2, partial(transfer, to="rejects")),
    Ending("agent_hangup", 4, partial(dial_out, user="desk")),
    Ending("busy", 3, partial(dial_out, user="busy")),
    Ending("rejected", 3, partial(dial_out, user="rejects")),
    Ending("no_answer", 3, partial(dial_out, user="away")),
    Ending("failed", 3, partial(dial_out, user="deaf")),
    Ending("cancelled", 4, cancel),
    Ending("no_common_codec", 3, partial(misbehave, how="odd answer")),
    Ending("caller_hangup", 3, partial(stream, last=HANG_UP)),
    Ending("connection_lost", 3, partial(stream, last=ERROR)),
    Ending("unknown_number", 1, partial(stay, number="nobody")),
    Ending("trunk_full", 1, partial(be_refused, host=_FULL, status=503)),
    Ending("wrong_password", 1, mistype_the_password),
    Ending("no_trunk", 1, partial(be_refused, host=_TLS_ONLY, status=403)),
    Ending("bad_offer", 1, offer_nonsense),
    Ending("bad_stream", 1, partial(send_garbage, line="AudioSocket")),
    Ending("wrong_signature", 1, partial(send_garbage, line="Twilio")),
]
