"""RTP and RTCP on a pair of UDP sockets."""

import logging
import select
import socket
import time
from collections import Counter
from collections.abc import Callable

from trunkline.common.network import Address
from trunkline.media import control
from trunkline.media.audio.codecs import PTIME_MS
from trunkline.media.channel import Channel
from trunkline.media.rtp import ports
from trunkline.media.transports import MediaTransport

log = logging.getLogger(__name__)

Deliver = Callable[[bytes, Address, float], None]
_MAX_PACKETS_PER_TICK = 32  # so that a flood on one port cannot starve the others


class Datagrams:
    """All of a process's UDP sockets. Their system calls are batched: each cools the caches."""

    def __init__(self) -> None:
        self.unsent: list[tuple[socket.socket, bytes, tuple[str, int], Counter[str] | None]] = []
        self._poller = select.epoll()
        self._readers: dict[int, tuple[socket.socket, Deliver]] = {}

    def add(self, sock: socket.socket, deliver: Deliver) -> None:
        self._readers[sock.fileno()] = sock, deliver
        self._poller.register(sock, select.EPOLLIN)

    def close(self, sock: socket.socket) -> None:
        self._poller.unregister(sock)
        del self._readers[sock.fileno()]
        sock.close()

    def send(self) -> None:
        for sock, packet, address, counts in self.unsent:
            try:
                sock.sendto(packet, address)
            except OSError:
                if counts is not None:
                    counts["rtp_send_failed"] += 1
        self.unsent.clear()

    def receive(self) -> None:
        """Reads one packet a socket each round, since a read that finds none costs as much."""
        arrived = []
        for _ in range(_MAX_PACKETS_PER_TICK):
            if not (ready := self._poller.poll(0, len(self._readers) + 1)):
                break
            for fd, _ in ready:
                sock, deliver = self._readers[fd]
                try:
                    arrived.append((deliver, ports.receive(sock)))
                except OSError:
                    continue
        for deliver, packet in arrived:
            try:
                deliver(*packet)
            except Exception:  # one peer's packet must not end every call
                log.exception("A packet from %s could not be handled", packet[1])


class UdpTransport(MediaTransport):
    """Carries a call over plain RTP or SRTP."""

    def __init__(self, channel: Channel, pair: list[socket.socket], datagrams: Datagrams) -> None:
        super().__init__(channel)
        (self._rtp, self._rtcp), self._datagrams = pair, datagrams
        self._target: Address | None = None
        datagrams.add(self._rtp, channel.receive)
        datagrams.add(self._rtcp, channel.receive_rtcp)
        channel.reports.append(control.Opened(self._rtp.getsockname()[1]))

    def send(self, route: control.Route) -> None:
        channel = self.channel
        usual = route.ptime_ms == PTIME_MS
        for packet in (channel.outbound(route),) if usual else channel.outbound_packets(route):
            if not packet:
                break
            if (target := channel.latch.target) is not self._target:
                self._target, self._address = target, target.for_socket(self._rtp)
            self._datagrams.unsent.append((self._rtp, packet, self._address, channel.counts))
        due = channel.ticks_to_report <= 0 and route.rtcp_port
        if due and (report := channel.outbound_rtcp(time.time())):
            self._send_report(route, report)

    def close(self) -> None:
        route = self.channel.route
        if route and route.rtcp_port and (report := self.channel.outbound_rtcp(time.time(), True)):
            self._send_report(route, report)
        self._datagrams.send()
        for sock in (self._rtp, self._rtcp):
            self._datagrams.close(sock)

    def _send_report(self, route: control.Route, packet: bytes) -> None:
        channel, shared = self.channel, route.rtcp_port == route.port
        sock, latch = (self._rtp, channel.latch) if shared else (self._rtcp, channel.rtcp_latch)
        if latch.source or channel.latch.target == (route.host, route.port):  # else a NAT's
            self._datagrams.unsent.append((sock, packet, latch.target.for_socket(sock), None))
