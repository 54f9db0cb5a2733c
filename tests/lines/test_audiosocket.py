import asyncio
import contextlib
import socket
import time
import uuid
from unittest import mock

import pytest

from tests.support.callers import AudioSocket, frame
from tests.support.lines import until
from tests.support.servers import ended
from trunkline.common.network import Address
from trunkline.gateway.legs import audiosocket_acceptor
from trunkline.gateway.legs.acceptor import RefusedError
from trunkline.gateway.legs.base import Parties
from trunkline.settings.lines import AudioSocketSettings


async def test_a_wideband_call_is_understood_and_answered_at_its_own_rate(gateway):
    async with AudioSocket(gateway, rate_hz=16_000) as caller:
        await caller.is_greeted()
        await caller.is_answered()
    assert caller.heard_hz == 16_000


@pytest.mark.parametrize("sent", [b"GET / HTTP/1.1\r\n\r\n", frame(0x01, b"short"), frame(0x10)])
async def test_a_connection_that_does_not_start_with_a_uuid_is_closed(gateway, sent):
    known = len(gateway.log())
    with socket.create_connection(("127.0.0.1", gateway.ports["AudioSocket"])) as sock:
        sock.sendall(sent)
        await until(lambda: "its first frame is not a UUID" in gateway.log()[known:])


async def test_idle_connections_keep_no_call_out(gateway):
    address = "127.0.0.1", gateway.ports["AudioSocket"]
    with contextlib.ExitStack() as stack:
        for _ in range(300):
            stack.enter_context(socket.create_connection(address))
        async with AudioSocket(gateway) as caller:
            await until(caller.heard_s)


async def test_a_refusal_is_not_a_reset_though_audio_is_unread(gateway):
    """Asterisk goes on with the dialplan after a hang-up, but drops the caller after an error."""
    address = "127.0.0.1", gateway.ports["AudioSocket"]
    async with AudioSocket(gateway), AudioSocket(gateway):
        with socket.create_connection(address, 60) as sock:
            sock.sendall(frame(0x01, bytes(16)) + frame(0x10, bytes(320)))
            assert await asyncio.to_thread(sock.makefile("rb").read) == frame(0x00)


async def test_unknown_frames_are_passed_over_and_an_error_ends_the_call(gateway):
    async with AudioSocket(gateway) as caller:
        for each in [(0x77, b"new"), (0x03, b""), (0x03, b"\xff"), (0x03, b"7"), (0xFF, b"\x02")]:
            await caller.send(*each)
        call = await caller.record_when(ended)
    assert (call["dtmf"], call["end_reason"]) == ("7", "connection_lost")


async def test_a_ticket_names_the_parties_once_and_on_loopback_none_is_needed(gateway):
    async with (
        AudioSocket(gateway, "+15550100") as first,
        AudioSocket(gateway, ticket=first.ticket),
    ):
        calls = {(c["agent"], c["from"], c["remote_id"]) for c in gateway.calls(state="live")}
    assert calls == {("story", "+15550123", first.ticket), ("desk", "asterisk", first.ticket)}


async def test_off_loopback_a_ticket_is_needed_and_is_good_once_and_briefly():
    async def admitted(ticket):
        ours, theirs = socket.socketpair()
        with ours, theirs:
            ours.setblocking(False)
            theirs.sendall(b"\x01\x00\x10" + ticket.bytes)
            try:
                return (await acceptor.admit(ours)).parties
            except RefusedError:
                assert theirs.recv(9, socket.MSG_DONTWAIT) == bytes(3)

    with mock.patch.object(audiosocket_acceptor, "listen") as listen:
        listen().getsockname.return_value = Address("192.0.2.1", 9092)
        acceptor = audiosocket_acceptor.AudioSocketAcceptor(AudioSocketSettings())
    ticket, stale = acceptor.expect(parties := Parties("1", "2")), acceptor.expect(parties)
    assert [await admitted(t) for t in (uuid.uuid4(), ticket, ticket)] == [None, parties, None]
    acceptor._tickets.expire(time.monotonic() + 61)
    assert not await admitted(stale)
