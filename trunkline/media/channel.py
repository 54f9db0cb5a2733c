"""One call's RTP and RTCP, both ways, without the sockets."""

import math
import random
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from trunkline.common.network import Address
from trunkline.media import control
from trunkline.media.audio.codecs import FORMATS
from trunkline.media.audio.echo import EchoCanceller
from trunkline.media.audio.pcm import FRAME_S, Pcm
from trunkline.media.audio.playout_buffer import PlayoutBuffer, Progress
from trunkline.media.control import Report, Route
from trunkline.media.events import DtmfReceived, Flowing, Played
from trunkline.media.receiver import Receiver
from trunkline.media.recorder import Recorder
from trunkline.media.rtp import rtcp, rtp_packet
from trunkline.media.rtp.dtmf import DtmfDeduplicator, DtmfEventReader, DtmfWay
from trunkline.media.rtp.latch import Latch
from trunkline.media.rtp.one_way import OneWayDetector
from trunkline.media.rtp.peer_stream import PeerStream
from trunkline.media.rtp.srtp import Srtp
from trunkline.media.transmitter import Transmitter

_REPORT_TICKS = round(5 / FRAME_S)
_AFTER_SECURE_ENTRY_S = 1.0  # in which its last key or word may still sound
_AFTER_TONE_S = 0.1
_MOST_EARLY_KEYS = 64
_IGNORED = "the peer took the re-INVITE, but reports that it hears nothing from this gateway"


class BridgeEnd:
    """What a channel can be bridged to: another channel, or a supervisor's monitor."""

    def __init__(self) -> None:
        self.bridged: BridgeEnd | None = None

    def voice(self) -> Pcm:
        """This tick's frame for the other end."""
        raise NotImplementedError

    def relay_dtmf(self, digit: str, way: DtmfWay) -> None:
        """Takes a digit from the other end."""


class Channel(BridgeEnd):
    """One call's media. Each tick, `outbound` is called, then `inbound`. Arrivals are Unix time."""

    def __init__(self, rate_hz: int, timeout_s: float, hold_timeout_s: float = 1800) -> None:
        super().__init__()
        self.route: Route | None = None
        self.reports: list[Report] = []
        self.on_played: Callable[[Played], None] = self.reports.append
        self.playout = PlayoutBuffer(rate_hz)
        self.transmitter = Transmitter()
        self.private_until_s = 0.0
        """The line's time before which no monitor may hear the far end."""
        self.echo = EchoCanceller()
        self.recorder: Recorder | None = None
        self.latch, self.rtcp_latch = Latch(), Latch()
        self.peer_stream = PeerStream()
        self.counts: Counter[str] = Counter()
        self._receiver = Receiver(self.counts)
        self._reporter = rtcp.Reporter(self.transmitter.sender)
        self._srtp: Srtp | None = None
        self._dtmf_events, self._presses = DtmfEventReader(), DtmfDeduplicator()
        self._silence: Pcm = np.zeros(round(FRAME_S * rate_hz), np.int16)
        self.heard = self.sent = self._silence
        self._flowing = False
        self._early_keys: list[str] = []
        self._run: rtp_packet.Run | None = None
        self._ticks = self._quiet_ticks = 0
        self._timeout_ticks = [round(each_s / FRAME_S) for each_s in (hold_timeout_s, timeout_s)]
        self._one_way = OneWayDetector(self.counts)
        self.ticks_to_report = random.randint(_REPORT_TICKS // 5, _REPORT_TICKS // 2)

    @property
    def now_s(self) -> float:
        """The line's time, which starts with the answer."""
        return self._ticks * FRAME_S

    @property
    def quiet_s(self) -> float:
        """The time since the far end's last packet."""
        return self._quiet_ticks * FRAME_S

    def bridge(self, other: BridgeEnd | None) -> None:
        """Joins this channel to `other`, in place of what it was joined to."""
        if self.bridged:
            self.bridged.bridged, self.echo = None, EchoCanceller()
        self.bridged = other
        if other:
            other.bridged = self

    def voice(self) -> Pcm:
        return self._receiver.with_noise(self.heard)

    def relay_dtmf(self, digit: str, way: DtmfWay) -> None:
        """Tones cross a bridge as audio anyway."""
        if self.route and self.route.keys_by_info:
            self.reports.append(control.Relay(digit))
        elif way != "tone":
            self.transmitter.press(digit)

    def mute(self, muted: bool) -> None:
        """Keeps the far end from the recording and the monitors, for a secure entry."""
        self.private_until_s = math.inf if muted else self.now_s + _AFTER_SECURE_ENTRY_S
        if self.recorder:
            self.recorder.muted = muted

    def hide_tone(self) -> None:
        """Keeps a DTMF tone from the monitors, since it may be a secure entry's, typed ahead."""
        if self.now_s:
            self.private_until_s = max(self.private_until_s, self.now_s + _AFTER_TONE_S)

    def report_time(self) -> None:
        """Sets the control process's clock by the line's, which stands still in skipped ticks."""
        if self._flowing:
            self.reports.append(Flowing(self.now_s, True))

    def connect(self, route: Route) -> None:
        talking = route.sending and route.receiving and not route.early
        if talking != self._one_way.talking or not self.route:
            self._quiet_ticks, self.peer_stream = 0, PeerStream()
        if (old := self.route) and old.early and (old.host, old.port) != (route.host, route.port):
            self._one_way.forget_received()
        self._one_way.set_talking(talking)
        if route.moved and not (self.route or route.sending):  # it was answered, and then held
            self.reports += [Flowing(self.now_s, True), Flowing(self.now_s, False)]
        self.route, self._run = route, None
        if self._flowing != (route.sending and not route.early):
            self._flowing = not self._flowing
            self.reports.append(Flowing(self.now_s, self._flowing))
        self.latch.aim(Address(route.host, route.port), route)
        self.rtcp_latch.aim(Address(route.rtcp_host or route.host, route.rtcp_port), route)
        self._receiver.rename(route.audio_types)
        self._srtp = Srtp(route.keys, self._srtp, route.moved) if route.keys else None
        if not route.early:
            self.reports += [DtmfReceived(self.now_s, digit) for digit in self._early_keys]
            self._early_keys.clear()

    def hang_up(self) -> None:
        """Notes the call's end. Under overload, `close` follows seconds later."""
        self._one_way.set_talking(False)
        self.playout.listened_to = False

    def receive(self, data: bytes, source: Address, at_s: float) -> None:
        if (run := self._run) and (packet := run.follow(data, source)):
            self._quiet_ticks = self._one_way.strays = 0
            self.counts["rtp_received"] += 1
            self.peer_stream.hear(at_s)
            self._reporter.reception.note_next(packet, at_s, FRAME_S)
            return self._receiver.jitter.push_next(packet)
        if rtcp.is_rtcp(data):
            return self.receive_rtcp(data, source, at_s)
        route, packet, self._run = self.route, rtp_packet.parse(data, padded=not self._srtp), None
        if packet is None:
            fault = "rtp_malformed"
        elif route is None or not self.latch.admits(source):
            fault = "rtp_stray"
            self._one_way.strays += self._one_way.talking
        elif self._srtp and not (packet := rtp_packet.parse(self._srtp.unprotect(data) or b"")):
            fault = "srtp_rejected"
        elif not self._take(packet, route, at_s):
            fault = "rtp_unknown_type"
        else:
            self._quiet_ticks = self._one_way.strays = 0
            self.counts["rtp_received"] += 1
            self.peer_stream.hear(at_s)
            self.latch.heard(source)
            if route.receiving and not self._srtp and source == self.latch.source:
                self._run = self._receiver.run_from(packet, source)
            return None
        self.counts[fault] += 1
        return None

    def take(self, packet: rtp_packet.Packet) -> None:
        """Takes audio from a transport that is not RTP, and has checked the source itself."""
        if self.route:
            self._quiet_ticks = 0
            self.counts["rtp_received"] += 1
            self._receiver.push(packet)

    def receive_rtcp(self, data: bytes, source: Address, at_s: float) -> None:
        hosts = (self.latch.source or source).host, self.rtcp_latch.target.host
        if not (self.route and source.host in hosts and self.rtcp_latch.admits(source)):
            self.counts["rtcp_stray"] += 1
        elif self._srtp and not (data := self._srtp.unprotect(data, rtcp=True) or b""):
            self.counts["srtp_rejected"] += 1
        elif (reports := rtcp.parse(data)) is None:
            self.counts["rtcp_malformed"] += 1
        else:
            self.counts["rtcp_received"] += 1
            self.rtcp_latch.heard(source)
            self._quiet_ticks = 0  # a peer that suppresses silence still reports
            unheard = self._reporter.unheard
            self._reporter.receive(reports, at_s, FORMATS[self.route.codec].clock_hz)
            if not self._one_way.talking:  # a phone that rings or holds need not listen
                self._reporter.unheard = min(unheard, self._reporter.unheard)
            elif self.route.moved and self._reporter.ignored:  # as one does that keeps an old key
                self.reports.append(control.Broken("move_failed", _IGNORED))

    def outbound(self, route: Route) -> bytes | None:
        """Makes this tick's packet. Silence is sent too: it keeps NATs open and carriers calm."""
        if (frame := self._next_frame(route)) is None:
            return None
        self.counts["rtp_sent"] += 1
        packet = self.transmitter.packet(frame, route)
        self.echo.sent(self.transmitter.frame)
        return self._srtp.protect(packet) if self._srtp else packet

    def outbound_packets(self, route: Route) -> list[bytes]:
        """Takes the place of `outbound` where packets are longer or shorter than a tick."""
        if (frame := self._next_frame(route)) is None:
            return []
        packets = self.transmitter.packets(frame, route)
        self.counts["rtp_sent"] += len(packets)
        self.echo.sent(self.transmitter.frame)
        return [self._srtp.protect(each) for each in packets] if self._srtp else packets

    def _next_frame(self, route: Route) -> Pcm | None:
        self._ticks += not route.early
        self.ticks_to_report -= 1
        if not route.sending:
            self.sent = self._silence
            self.transmitter.skip(route)
            return None
        frame = self._silence
        if other := self.bridged:
            frame = other.voice()
        elif not (route.early or self.transmitter.pending_dtmf):
            frame, progress = self.playout.pull()
            if progress:
                self.report(progress)
        self.sent = frame
        return frame

    def outbound_rtcp(self, now_s: float, last: bool = False) -> bytes | None:
        if self.ticks_to_report > 0 and not last:
            return None
        self.ticks_to_report = round(_REPORT_TICKS * random.uniform(0.5, 1.5))  # RFC 3550, 6.3.1
        packet = self._reporter.report(now_s, last)
        return self._srtp.protect(packet, rtcp=True) if self._srtp else packet

    def inbound(self, route: Route) -> Pcm:
        """This tick's frame from the peer, at 8 or 16 kHz."""
        self._one_way.ticks += self._one_way.talking
        self._quiet_ticks += 1
        if self._quiet_ticks == self._timeout_ticks[self._one_way.talking]:
            self.reports.append(control.Broken("media_timeout"))
        self.heard = self._receiver.pull()
        if self.recorder and not route.early:
            self.recorder.add(self.heard, self.sent)
        if self.bridged:
            return self.heard
        return self.echo.clean(self.heard, self._receiver.jitter.delay_s)

    def receive_dtmf(self, digit: str, way: DtmfWay) -> None:
        """Reports a digit, or passes it over a bridge."""
        if self.route and self.route.early and self.route.answered:
            if len(self._early_keys) < _MOST_EARLY_KEYS and self._presses.is_new(digit, way, 0):
                self._early_keys.append(digit)
        elif self.route and not self.route.early and self._presses.is_new(digit, way, self.now_s):
            if self.bridged:
                self.bridged.relay_dtmf(digit, way)
            else:
                self.reports.append(DtmfReceived(self.now_s, digit))

    def report(self, progress: Sequence[Progress]) -> None:
        for step in progress:
            self.on_played(Played(self.now_s, step.clip, step.samples, step.ended))

    def close(self) -> None:
        self.report(self.playout.flush())
        if self.recorder:
            self.recorder.close()
        self.bridge(None)
        one_way = self._one_way.finish(self._reporter.unheard)
        counts = {**+self.counts, "playout_stalls": self.playout.stalls}
        self.reports.append(control.Closed(counts, self._reporter.quality, one_way))

    def _take(self, packet: rtp_packet.Packet, route: Route, at_s: float) -> bool:
        kind, clock_hz = packet.payload_type, None
        if kind in route.key_types:
            for digit in self._dtmf_events.feed(packet):
                self.receive_dtmf(digit, "event")
        elif kind in route.noise_types:
            self.peer_stream.suppresses = True
            self._receiver.comfort(packet)
        elif name := self._receiver.names.get(kind):
            clock_hz = FORMATS[name].clock_hz
            if packet.payload and route.receiving:
                self._receiver.push(packet)
        else:
            return False
        if clock_hz is None:
            self._receiver.jitter.pass_over(packet)
        self._reporter.reception.note(packet, at_s, clock_hz)
        return True
