"""Connects a user agent to its sockets and to the event loop's clock."""

import asyncio
import contextlib
import functools
import socket
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any

import msgspec

from trunkline.common.errors import TrunklineError
from trunkline.common.network import (
    ANY_HOSTS,
    Address,
    as_ip,
    local_host_toward,
    split_host,
    within,
)
from trunkline.common.tasks import background
from trunkline.gateway.sip.interfaces import Failed, Hop, Target
from trunkline.gateway.sip.network import port_handover
from trunkline.gateway.sip.network.connection_pool import ConnectionPool
from trunkline.gateway.sip.network.locator import Locator, NotFoundError
from trunkline.gateway.sip.network.port_handover import listen
from trunkline.gateway.sip.network.tls import new_context
from trunkline.gateway.sip.syntax.framing import PING
from trunkline.gateway.sip.user_agent import UserAgent
from trunkline.settings.telephony import SipSettings

KEEP_ALIVE_S = 25  # many NATs forget a UDP flow after 30 s
_MAX_LOOKUPS = 1024
_STALE_AFTER_S = 0.5
_LAST_BYE_S = 2
_READ_AT_ONCE = 64
_CLAIMING_S = 10  # in which a gateway that has just started resumes the calls of its port


class Sockets:
    """SIP's listening sockets. They are bound at once, so that a port in use is reported early."""

    def __init__(self, settings: SipSettings) -> None:
        self.settings = settings
        self.server_tls = new_context(settings, server=True) if settings.tls_certificate else None
        self.client_tls = functools.cache(lambda: new_context(settings, server=False))
        if settings.tls_ca:
            self.client_tls()
        self.udp, self.tcp = _same_port(settings.listen)
        self.udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**22)
        self.address, self.tls = Address.of(self.udp.getsockname()), None
        if self.server_tls:
            address = Address(self.address.host, settings.tls_port)
            self.tls = listen(address, socket.SOCK_STREAM, "SIP over TLS", "sip.tls_port")

    @property
    def all(self) -> list[socket.socket]:
        return [sock for sock in (self.udp, self.tcp, self.tls) if sock]

    def close(self) -> None:
        for sock in self.all:
            sock.close()


def _same_port(address: Address, tries: int = 20) -> tuple[socket.socket, socket.socket]:
    udp = listen(address, socket.SOCK_DGRAM, "SIP", "--sip")
    try:
        return udp, listen(Address.of(udp.getsockname()), socket.SOCK_STREAM, "SIP", "--sip")
    except TrunklineError:
        udp.close()
        if address.port or not tries:
            raise
        return _same_port(address, tries - 1)


class SipTransport:
    """The real `Network`, with the user agent that runs on it."""

    def __init__(self, sockets: Sockets) -> None:
        self._sockets, self._settings = sockets, sockets.settings
        self._loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[None]] = set()
        self._lookups, host = 0, sockets.address.host
        self._public = split_host(self._settings.advertise) if self._settings.advertise else None
        self.agent = UserAgent(self._loop, self, self._settings.max_calls_per_s)
        self.locator = Locator(host, self._settings.dns_server)
        self.connections = ConnectionPool(self.agent, host, sockets.client_tls, self._spawn)
        self.more_flows: Callable[[], set[Hop]] = set
        """Those to keep alive besides the calls'."""
        self.replaced = asyncio.Event()
        """Set while a successor serves our ports."""
        self._accepting: dict[socket.socket, asyncio.Task[None]] = {}
        self._predecessor: socket.socket | None = None

    def send(self, data: bytes, hop: Hop, failed: Failed | None = None) -> None:
        udp = self._sockets.udp
        if udp.fileno() < 0:
            return
        try:
            if hop.reliable:
                self.connections.to(hop).write(data, failed)
            else:
                udp.sendto(data, hop.address.for_socket(udp))
        except OSError as error:
            self.agent.dropped["sip_send_failed"] += 1
            if failed and not isinstance(error, BlockingIOError):
                self._loop.call_soon(failed, f"cannot send to {hop}: {error.strerror or error}")

    def locate(self, target: Target, found: Callable[[list[Hop]], None], failed: Failed) -> None:
        if self.locator.reaches(target.host):
            found(self.locator.literal(target))
        elif self._lookups < _MAX_LOOKUPS:
            self._spawn(self._look_up(target, found, failed))
        elif known := self.locator.last_known(target):
            self._loop.call_soon(found, known)
        else:
            self._loop.call_soon(failed, "too many DNS lookups are under way")

    def is_open(self, hop: Hop) -> bool:
        return not hop.reliable or hop in self.connections.open

    def own_address(self, hop: Hop) -> Address:
        sockets, port = self._sockets, self._sockets.address.port
        if hop.transport == "tls" and sockets.tls:
            port = sockets.tls.getsockname()[1]
        elif hop.transport == "tls":  # we can be reached only over the connection itself
            with contextlib.suppress(OSError):
                port = self.connections.to(hop).own.port if sockets.udp.fileno() >= 0 else port
        elif self._public and self._sees_public(hop.address.host):
            port = self._public[1] or port
        return Address(self.own_host(hop.address.host) or sockets.address.host, port)

    def own_host(self, peer_host: str) -> str | None:
        if not self.locator.reaches(peer_host):
            return None
        if self._public and self._sees_public(peer_host):
            return self._public[0]
        if (bound := self._sockets.address.host) not in ANY_HOSTS:
            return bound
        try:
            return local_host_toward(peer_host)
        except OSError:
            return None

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        sockets = self._sockets
        for sock in sockets.all:
            self._serve(sock, True)
            if (link := port_handover.take(sock)) and sock is sockets.udp:
                self._predecessor, self.agent.pass_on = link, self._pass_on
        self.agent.claiming_until_s = self._loop.time() + _CLAIMING_S
        try:
            async with background(self._keep_alive()):
                yield
        finally:
            try:
                for sock in list(self._accepting):
                    self._serve(sock, False)
                await asyncio.sleep(0)  # for them to let go of their sockets
                for _ in range(_LAST_BYE_S * 50):  # lets a lost BYE be sent again
                    if not self.agent.sessions:
                        break
                    await asyncio.sleep(0.02)
            finally:
                self._loop.remove_reader(sockets.udp)
                sockets.close()
                self.connections.close()
                for task in self._tasks:
                    task.cancel()

    async def offer_ports(self) -> None:
        """Offers the ports to a replacement, until it is cancelled.

        Our own calls go on: their connections stay, and the replacement passes on their datagrams.
        """

        def taken(sock: socket.socket, gone: bool) -> None:
            self._serve(sock, not gone)
            (self.replaced.set if gone else self.replaced.clear)()

        def passed(message: bytes) -> None:
            self.agent.receive(*msgspec.msgpack.decode(message, type=tuple[bytes, Hop]))

        async with asyncio.TaskGroup() as group:
            for sock in self._sockets.all:
                group.create_task(port_handover.offer(sock, functools.partial(taken, sock), passed))

    def _serve(self, sock: socket.socket, serving: bool) -> None:
        if sock is self._sockets.udp and serving:
            self._loop.add_reader(sock, self._read)
        elif sock is self._sockets.udp:
            self._loop.remove_reader(sock)
        elif serving:
            tls = self._sockets.server_tls if sock is self._sockets.tls else None
            self._accepting[sock] = self._spawn(self.connections.accept(sock, tls))
        elif accepting := self._accepting.pop(sock, None):
            accepting.cancel()

    def _pass_on(self, data: bytes, source: Hop) -> bool:
        if source.reliable or not self._predecessor:
            return False
        try:
            with contextlib.suppress(BlockingIOError):  # it is lost, as any datagram may be
                self._predecessor.send(msgspec.msgpack.encode((data, source)))
        except OSError:
            self._predecessor = None
            self.agent.claiming_until_s = self._loop.time() + _CLAIMING_S
        return self._predecessor is not None

    async def _look_up(
        self, target: Target, found: Callable[[list[Hop]], None], failed: Failed
    ) -> None:
        """If DNS is slow, answers with the last hops, and goes on for next time (RFC 8767)."""
        answered = False

        def answer(hops: list[Hop]) -> None:
            nonlocal answered
            if hops and not answered:
                answered = True
                found(hops)

        timer = self._loop.call_later(_STALE_AFTER_S, answer, self.locator.last_known(target))
        self._lookups += 1
        try:
            answer(await self.locator.locate(target))
        except NotFoundError as error:
            if not answered:
                failed(str(error))
        finally:
            self._lookups -= 1
            timer.cancel()

    def _sees_public(self, peer_host: str) -> bool:
        same_version = self._public and (":" in self._public[0]) == (":" in peer_host)
        return bool(same_version) and not within(peer_host, self._settings.local_networks)

    def _read(self) -> None:
        for _ in range(_READ_AT_ONCE):
            try:
                data, source = self._sockets.udp.recvfrom(65536)
            except OSError:
                return
            self.agent.receive(data, Hop("udp", Address.of(source)))

    async def _keep_alive(self) -> None:
        while True:
            await asyncio.sleep(KEEP_ALIVE_S)
            flows = self.agent.flows() | self.more_flows()
            self.connections.keep_alive(flows)
            for hop in flows:
                address = hop.address
                if not (hop.reliable or address.loopback) and address.port and as_ip(address.host):
                    self.send(PING, hop)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := self._loop.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task
