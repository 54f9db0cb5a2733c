"""A media process for browsers. It runs on asyncio, which aiortc needs and SIP's calls do not."""

import asyncio
import contextlib
import socket
import time

from aioice.ice import get_host_addresses

from trunkline.common import event_loop
from trunkline.common.network import Address
from trunkline.media import control, process
from trunkline.media.channel import Channel
from trunkline.media.clock import FrameClock
from trunkline.media.transports import MediaTransport, jsep
from trunkline.media.transports.webrtc import WebRtcTransport


class WebRtcProcess(process.MediaProcess):
    """A media process that adds WebRTC to the rest, since a warm transfer's legs share one."""

    niceness = 0  # SIP's calls come first

    def run(self) -> None:
        event_loop.run(self._run())

    async def _run(self) -> None:
        async with asyncio.TaskGroup() as self._group:
            clock = FrameClock(time.monotonic())
            while self._read_commands():
                self._heartbeat(clock)
                self._send()
                for _ in range(2):  # the packets leave in their own tasks
                    await asyncio.sleep(0)
                self._receive()
                self._report(clock)
                await asyncio.sleep(clock.wait_s(time.monotonic()))
            self._stop()

    def _new_transport(self, channel: Channel, order: control.Order) -> MediaTransport:
        if not isinstance(order, control.WebRtc):
            return super()._new_transport(channel, order)
        try:
            offer = jsep.read_offer(order.offer)
        except jsep.OfferError as error:
            raise process.OpenError("bad_offer", str(error)) from None
        with contextlib.ExitStack() as stack:
            sockets = [stack.enter_context(self._bind(host)) for host in _hosts(order, offer)]
            transport = WebRtcTransport(channel, offer, sockets, order)
            stack.pop_all()
        self._group.create_task(transport.run())
        return transport

    def _bind(self, host: str) -> socket.socket:
        if not (sockets := self._ports.open(host, 1)):  # RTP and RTCP share it
            raise process.OpenError("no_rtp_port")
        return sockets[0]


def _hosts(order: control.WebRtc, offer: jsep.Offer) -> list[str]:
    """The hosts to listen on. Firefox sends nothing to loopback, so it gets a real address too."""
    if order.host == "::":
        return ["0.0.0.0", "::"]
    if Address(order.host, 0).loopback and "\no=mozilla" in order.offer:
        ours = get_host_addresses(use_ipv4=True, use_ipv6=True)
        shared = {c.ip for c in offer.transport.ice_candidates} & set(ours)
        return [order.host, *sorted(shared, key=lambda host: (":" in host, host))[:1]]
    return [order.host]


if __name__ == "__main__":
    process.main(WebRtcProcess)
