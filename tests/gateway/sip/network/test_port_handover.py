"""One process's sockets going to another's, on loopback."""

import asyncio
import contextlib
import socket

import pytest

from tests.gateway.sip.network.test_transport import ask, running
from tests.support.servers import eventually_async
from trunkline.common.errors import TrunklineError
from trunkline.common.tasks import background, in_time
from trunkline.gateway.sip.network.transport import SipTransport, Sockets
from trunkline.settings.telephony import SipSettings


async def sockets_at(address):
    return await asyncio.to_thread(Sockets, SipSettings(listen=str(address)))


@contextlib.asynccontextmanager
async def stopping():
    """A transport that offers its ports, and answers OPTIONS with 503."""
    async with running() as old, background(old.offer_ports()):
        old.agent.available = lambda: False
        for _ in range(3):
            await asyncio.sleep(0)
        yield old


@pytest.fixture
def exchange(peer):
    """Sends a request over UDP, and returns the first response."""

    async def send(address, method, cseq=1, **more):
        via = f"SIP/2.0/UDP 127.0.0.1;rport;branch=z9hG4bK{method}{cseq}"
        sock.sendto(peer.text(method, cseq, Via=via, **more).encode(), address)
        while method != "ACK":
            reply = await in_time(asyncio.get_running_loop().sock_recv(sock, 4096), 30)
            if f"{cseq} {method}".encode() in reply and reply[8:9] != b"1":
                return reply.decode()
        return None

    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.setblocking(False)
        yield send


async def test_a_running_gateway_keeps_its_port():
    async with running() as old:
        with pytest.raises(TrunklineError, match="the port is in use"):
            await sockets_at(old.address)


async def test_only_one_replacement_gets_the_port():
    async with stopping() as old:
        first = await sockets_at(old.address)
        with contextlib.closing(first), pytest.raises(TrunklineError, match="the port is in use"):
            await sockets_at(old.address)


async def test_the_port_is_served_before_during_and_after_a_replacement(peer, exchange):
    async def statuses():
        over_tcp = (await ask(old.address, peer.text("OPTIONS"))).decode()
        return {each[8:11] for each in (await exchange(old.address, "OPTIONS"), over_tcp)}

    async with stopping() as old:
        new = SipTransport(await sockets_at(old.address))
        assert await statuses() == {"503"}
        async with new.running():
            await eventually_async(lambda: old.replaced.is_set() and not old._accepting)
            assert await statuses() == {"200"}
        await eventually_async(lambda: not old.replaced.is_set())
        assert await statuses() == {"503"}


async def test_a_call_that_is_still_the_old_gateways_goes_on_there(peer, exchange):
    async with stopping() as old:
        old.agent.on_call = lambda session: session.answer(20000)
        ok = await exchange(old.address, "INVITE", body=peer.sdp())
        peer.tag = ok.partition("\r\nTo: ")[2].partition(";tag=")[2].split()[0]
        async with SipTransport(await sockets_at(old.address)).running():
            await old.replaced.wait()
            await exchange(old.address, "ACK")
            assert (await exchange(old.address, "BYE", 2)).startswith("SIP/2.0 200")
            assert not old.agent.sessions
