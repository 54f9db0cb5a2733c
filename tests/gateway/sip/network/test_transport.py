"""The real sockets, on loopback."""

import asyncio
import contextlib
import ssl

import pytest
import trustme

from tests.support.servers import eventually_async
from trunkline.common.errors import TrunklineError
from trunkline.gateway.sip.interfaces import Target
from trunkline.gateway.sip.network import connection, connection_pool, transport
from trunkline.gateway.sip.network.transport import SipTransport, Sockets
from trunkline.settings.telephony import SipSettings


@contextlib.asynccontextmanager
async def running(**keys):
    sockets = Sockets(SipSettings(**{"listen": "127.0.0.1:0"} | keys))
    async with (made := SipTransport(sockets)).running():
        made.address = sockets.address
        made.tls = sockets.tls and sockets.tls.getsockname()
        yield made


async def ask(address, text, **options):
    """Returns the first response's head, or b"" if the connection is closed."""
    reader, writer = await asyncio.open_connection(*address, **options)
    with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, OSError):
        writer.write(text.encode())
        return await reader.readuntil(b"\r\n\r\n")
    return b""


@pytest.fixture
def certified(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        tmp_path / "own.pem"
    )
    return {"tls_certificate": tmp_path / "own.pem", "tls_ca": tmp_path / "ca.pem", "tls_port": 0}


async def test_a_ping_gets_a_pong_and_a_calls_connection_is_kept_alive(peer, monkeypatch):
    monkeypatch.setattr(transport, "KEEP_ALIVE_S", 0.05)
    monkeypatch.setattr(connection_pool, "IDLE_S", 1)
    async with running() as sip:
        sip.agent.on_call = (calls := []).append
        (idle, pinger), (busy, caller) = [await asyncio.open_connection(*sip.address) for _ in "12"]
        pinger.write(b"\r\n\r\n")
        caller.write(peer.text("INVITE").encode())
        assert await idle.read() == b"\r\n"
        assert (await busy.readuntil(b"\r\n" * 60)).startswith(b"SIP/2.0 100")
        calls[0].hang_up()


async def test_slow_dns_delays_no_request_to_a_known_name_and_its_answer_is_kept(monkeypatch):
    monkeypatch.setattr(transport, "_STALE_AFTER_S", 0.01)
    dns, found, target = asyncio.Queue(), [], Target("udp", "pbx.invalid", 5060)
    async with running() as sip:
        sip.locator.addresses = lambda name: dns.get()
        dns.put_nowait(["127.0.0.2"])
        old = await sip.locator.locate(target)
        sip.locate(target, found.append, found.append)
        await eventually_async(lambda: found)
        dns.put_nowait(["127.0.0.3"])
        await eventually_async(lambda: sip.locator.last_known(target) != old)
        assert found == [old]


async def test_a_message_too_large_gets_513_and_ends_its_connection(peer):
    async with running() as sip:
        reader, writer = await asyncio.open_connection(*sip.address)
        writer.write(peer.text("INVITE", Content_Length="10000000").encode())
        assert (await reader.read()).startswith(b"SIP/2.0 513")


@pytest.mark.parametrize("start", ["", "OPTIONS sip:a SIP/2.0\r\nVia"])
async def test_a_connection_that_brings_no_whole_message_is_closed(start, monkeypatch):
    monkeypatch.setattr(connection, "OPENING_S", 0.1)
    async with running() as sip:
        assert await ask(sip.address, start) == b"" and not sip.connections.open


async def test_strangers_cannot_take_the_trunks_connections(peer, monkeypatch):
    monkeypatch.setattr(connection_pool, "MAX_PER_STRANGER", 2)
    monkeypatch.setattr(connection_pool, "MAX_STRANGERS", 3)
    monkeypatch.setattr(connection_pool, "MAX_CONNECTIONS", 5)
    async with running() as sip:
        sip.connections.is_known = lambda host: host == "127.0.0.9"
        held, served = [], []
        for last in [2, 2, 2, 3, 4, 9, 9, 9]:
            reader, writer = await asyncio.open_connection(
                *sip.address, local_addr=(f"127.0.0.{last}", 0)
            )
            held.append(writer)
            writer.write(b"\r\n\r\n")
            with contextlib.suppress(ConnectionError):
                served += [last] * len(await reader.read(1))
        assert served == [2, 2, 3, 9, 9]
        for writer in held:
            writer.close()
        await eventually_async(lambda: not sip.connections.open)
        assert b" 200 " in await ask(sip.address, peer.text("OPTIONS"))


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion.TLSv1")
async def test_tls_must_be_1_2_or_later(peer, certified):
    context = ssl.create_default_context(cafile=certified["tls_ca"])
    async with running(**certified) as sip:
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        assert b" 200 " in await ask(sip.tls, peer.text("OPTIONS", uri="sips:a@b"), ssl=context)
        context.set_ciphers("DEFAULT:@SECLEVEL=0")
        context.minimum_version = context.maximum_version = ssl.TLSVersion.TLSv1_1
        with pytest.raises(OSError):
            await ask(sip.tls, "", ssl=context)


async def test_clients_may_be_made_to_show_a_certificate(peer, certified):
    context = ssl.create_default_context(cafile=certified["tls_ca"])
    async with running(**certified, tls_verify_clients=True) as sip:
        assert await ask(sip.tls, peer.text("OPTIONS"), ssl=context) == b""
        context.load_cert_chain(certified["tls_certificate"])
        assert b" 200 " in await ask(sip.tls, peer.text("OPTIONS"), ssl=context)


@pytest.mark.parametrize("key", ["tls_certificate", "tls_ca"])
def test_a_file_that_is_no_certificate_is_named(key):
    with pytest.raises(TrunklineError, match=f"sip.{key}: .*PEM"):
        Sockets(SipSettings(listen="127.0.0.1:0", **{key: __file__}))


@pytest.mark.parametrize(
    ("caller", "told"), [("127.0.0.2", "127.0.0.77:6000"), ("127.0.0.3", "127.0.0.1:")]
)
async def test_the_advertised_address_is_for_all_but_the_local_networks(peer, caller, told):
    async with running(advertise="127.0.0.77:6000", local_networks=["127.0.0.3"]) as sip:
        sip.agent.on_call = lambda call: call.answer(20000)
        reader, writer = await asyncio.open_connection(*sip.address, local_addr=(caller, 0))
        writer.write(peer.text("INVITE", body=peer.sdp(host=caller)).encode())
        ok = (await reader.readuntil(b"a=sendrecv")).decode()
        assert f"Contact: <sip:trunkline@{told}" in ok and f"c=IN IP4 {told.split(':')[0]}\r" in ok
