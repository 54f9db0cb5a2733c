"""A media process: every 20 ms it sends, receives and listens for all of its calls.

It is a process because a thread shares the interpreter lock: a user's tool that computes for
30 ms would hold up every call's packets.
"""

import contextlib
import gc
import logging
import os
import selectors
import signal
import socket
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from trunkline.common import logs
from trunkline.common.errors import TrunklineError
from trunkline.media import control
from trunkline.media.audio import codecs
from trunkline.media.audio.pcm import FRAME_S
from trunkline.media.audio.resample import FrameResampler
from trunkline.media.channel import Channel
from trunkline.media.clock import FrameClock, Pulse
from trunkline.media.detectors import Detectors, DetectorState
from trunkline.media.recorder import Recorder, RecordingWriter
from trunkline.media.rtp import ports
from trunkline.media.transports import MediaTransport
from trunkline.media.transports.audiosocket import AudioSocketTransport
from trunkline.media.transports.monitor import CallEnd, MonitorEnd, SupervisorEnd
from trunkline.media.transports.twilio import TwilioTransport
from trunkline.media.transports.udp import Datagrams, UdpTransport

log = logging.getLogger(__name__)

_MAX_UNSENT_BYTES = 256 * 2**20


class Options(msgspec.Struct, frozen=True):
    """A media process's command-line argument, as JSON."""

    host: str
    first_port: int
    last_port: int
    timeout_s: float
    hold_timeout_s: float
    vad_model: str
    log_format: str = "text"
    control_fd: int = 0
    sockets_fd: int = 0  # on which the control process hands over connections


class OpenError(Exception):
    """A channel could not be opened. Its arguments are an end reason and any detail."""


@dataclass
class _Call:
    transport: MediaTransport
    channel: Channel
    detection: DetectorState
    deserted: bool = False


class MediaProcess:
    """The loop that serves calls over UDP and TCP, as the control process commands."""

    niceness = -10

    def __init__(self, link: socket.socket, options: Options) -> None:
        self._link, self._handed = link, socket.socket(fileno=options.sockets_fd)
        self._options = options
        self._detectors = Detectors(Path(options.vad_model))
        self._ports = ports.Ports(options.first_port, options.last_port)
        self._selector, self._datagrams = selectors.DefaultSelector(), Datagrams()
        self._calls: dict[int, _Call] = {}
        self._monitors: dict[tuple[int, str | None], MonitorEnd] = {}  # by channel and name
        self._unread, self._unsent = bytearray(), bytearray()
        self._reports: list[tuple[int, control.Report]] = [(0, control.Ready())]
        self._writer = RecordingWriter()
        self._closed: list[tuple[int, Channel]] = []  # until their recordings are on the disk
        self._pulse = Pulse(time.monotonic())
        self._tenure = control.Tenure()
        self._stalls_reported = 0  # of the calls that are open
        _warm_up()
        for sock in (link, self._handed):
            sock.setblocking(False)

    def run(self) -> None:
        """Ticks until the control process has gone."""
        clock = FrameClock(time.monotonic())
        while self._read_commands():
            self._heartbeat(clock)
            self._send()
            self._receive()
            self._report(clock)
            time.sleep(clock.wait_s(time.monotonic()))
        self._stop()

    def _heartbeat(self, clock: FrameClock) -> None:
        if lateness_s := self._pulse.tick(now_s := time.monotonic(), clock.late_s(now_s)):
            stalls = sum(call.channel.playout.stalls for call in self._calls.values())
            heartbeat = control.MediaHeartbeat(lateness_s, stalls - self._stalls_reported)
            self._reports.append((0, heartbeat))
            self._stalls_reported = stalls

    def _send(self) -> None:
        for monitor in self._monitors.values():
            monitor.receive()
        in_doubt = time.monotonic() > self._tenure.until_s
        for call in self._calls.values():
            if route := call.channel.route:
                deserted = (in_doubt or route.leaving) and self._is_anothers(call)
                if deserted != call.deserted:
                    call.deserted = deserted
                    call.channel.reports.append(control.Deserted(deserted))
                call.transport.send(_muted(route) if deserted else route)
        self._datagrams.send()

    def _is_anothers(self, call: _Call) -> bool:
        """Whether another gateway seems to have the call, which must not hear two of us."""
        route, stream = call.channel.route, call.channel.peer_stream
        if not (route and isinstance(call.transport, UdpTransport)):
            return False
        in_doubt = time.monotonic() > self._tenure.until_s
        if in_doubt and not self._tenure.cut_off:  # the control process is frozen, or we were
            return stream.may_have_left(time.time())
        return (in_doubt or route.leaving) and stream.has_left(time.time())

    def _receive(self) -> None:
        self._datagrams.receive()
        for key, _ in self._selector.select(0):
            try:
                key.data()
            except Exception:  # one peer's stream must not end every call
                log.exception("What came on %s could not be handled", key.fileobj)
        calls = self._calls.values()
        self._detectors.listen([(c.detection, route) for c in calls if (route := c.channel.route)])
        for monitor in self._monitors.values():
            monitor.send()

    def _stop(self) -> None:
        for number, call in list(self._calls.items()):
            if route := call.channel.route:  # an RTCP BYE could end a call that is to be resumed
                call.channel.route = _muted(route)
            self._close(number)
        self._writer.close()

    def _read_commands(self) -> bool:
        try:
            while data := self._link.recv(2**18):
                self._unread += data
            return False
        except BlockingIOError:
            pass
        except ConnectionError:
            return False
        header = control.LENGTH.size
        while len(self._unread) >= header:
            end = header + control.LENGTH.unpack_from(self._unread)[0]
            if len(self._unread) < end:
                break
            for number, command in control.decode_commands(self._unread[header:end]):
                self._apply(number, command)
            del self._unread[:end]
        return len(self._unsent) < _MAX_UNSENT_BYTES

    def _apply(self, number: int, command: control.Command) -> None:
        if isinstance(command, control.Tenure):
            self._tenure = command
        elif isinstance(command, control.Open):
            self._open(number, command)
        elif isinstance(command, control.StartMonitor):
            self._start_monitor(number, command)
        if not (call := self._calls.get(number)):
            return
        channel = call.channel
        match command:
            case control.Route():
                if channel.route and channel.route.early and not command.early:
                    call.detection = DetectorState(channel)  # the line's time starts now
                channel.connect(command)
            case control.Play(clip, pcm, last, cushion_s):
                channel.playout.add(clip, pcm, last, cushion_s)
            case control.Pause(paused):
                channel.playout.pause(paused)
            case control.Flush():
                call.transport.flush()
            case control.Tell(text):
                call.transport.tell(text)
            case control.SendDtmf(digits):
                channel.transmitter.press(digits)
            case control.SignalledDtmf(digit):
                channel.receive_dtmf(digit, "signal")
            case control.Loop(pcm):
                channel.playout.loop(pcm)
            case control.StartRecording(path):
                channel.recorder = Recorder(self._writer, Path(path), channel.playout.rate_hz)
            case control.StopRecording() if channel.recorder:
                channel.recorder.stopped = True
            case control.MuteRecording(muted):
                channel.mute(muted)
            case control.SilenceRecording(from_s, until_s, both_sides) if channel.recorder:
                channel.recorder.silence(from_s, until_s, both_sides)
            case control.Tap(tapped):
                self._detectors.tap(channel, tapped)
            case control.IgnoreBelow(level_db):
                call.detection.segmenter.faintest_db = level_db
            case control.DetectBeeps(wanted):
                call.detection.detect_beeps(wanted)
            case control.Bridge(other) if other in self._calls:
                channel.bridge(self._calls[other].channel)
            case control.TakeOver(name):
                channel.bridge(self._monitors.get((number, name)))
                call.detection.resume()
            case control.StopMonitor(name) if (number, name) in self._monitors:
                self._monitors.pop((number, name)).close()
            case control.HangUp():
                channel.hang_up()
            case control.Close():
                self._close(number)

    def _open(self, number: int, command: control.Open) -> None:
        channel = Channel(command.rate_hz, self._options.timeout_s, self._options.hold_timeout_s)
        try:
            transport = self._new_transport(channel, command.order)
            self._calls[number] = _Call(transport, channel, DetectorState(channel))
        except OpenError as error:
            self._reports.append((number, control.Broken(*error.args)))

    def _new_transport(self, channel: Channel, order: control.Order) -> MediaTransport:
        if isinstance(order, control.StreamSocket):
            if not (sock := self._take_socket()):
                raise OpenError("no_rtp_port", "too many files are open")
            kind = TwilioTransport if order.kind == "twilio" else AudioSocketTransport
            transport = kind(channel, sock, self._selector)
            transport.feed(order.received)
            return transport
        if not (pair := self._ports.open(self._options.host, 2)):
            raise OpenError("no_rtp_port")
        return UdpTransport(channel, pair, self._datagrams)

    def _start_monitor(self, number: int, command: control.StartMonitor) -> None:
        """Takes the socket even if the channel has gone, or the next command would get it."""
        if (sock := self._take_socket()) and (call := self._calls.get(number)):
            kind = SupervisorEnd if command.supervisor else CallEnd
            self._monitors[number, command.name] = kind(call.channel, sock)
        elif sock:
            sock.close()

    def _take_socket(self) -> socket.socket | None:
        handed = socket.recv_fds(self._handed, 1, 1)[1]
        return socket.socket(fileno=handed[0]) if handed else None

    def _close(self, number: int) -> None:
        call = self._calls.pop(number)
        for key in [key for key in self._monitors if key[0] == number]:
            self._monitors.pop(key).close()
        self._stalls_reported -= call.channel.playout.stalls
        self._detectors.tap(call.channel, False)
        if call.channel.route and self._is_anothers(call):
            call.channel.route = _muted(call.channel.route)
        call.transport.close()
        call.channel.close()
        self._closed.append((number, call.channel))

    def _report(self, clock: FrameClock) -> None:
        for number, channel in self._closed.copy():
            if not channel.recorder or channel.recorder.finished.is_set():
                self._reports += [(number, report) for report in channel.reports]
                self._closed.remove((number, channel))
        for number, call in self._calls.items():
            if clock.skipped:
                call.channel.report_time()
            if reports := call.channel.reports:
                self._reports += [(number, report) for report in reports]
                reports.clear()
        if self._calls:
            self._reports.append((0, control.Ticked(clock.due_s)))
        if self._reports:
            self._unsent += control.frame(self._reports)
            self._reports.clear()
        if self._unsent:
            with contextlib.suppress(BlockingIOError, ConnectionError):
                del self._unsent[: self._link.send(self._unsent)]


def _muted(route: control.Route) -> control.Route:
    return msgspec.structs.replace(route, sending=False, rtcp_port=0)


def _warm_up() -> None:
    """Loads the libraries and designs the filters now, and not on some call's tick."""
    for name in codecs.SDP_CODECS:
        form, codec = codecs.FORMATS[name], codecs.new_codec(name)
        frame = codec.decode(codec.encode(np.zeros(round(FRAME_S * form.encode_hz), np.int16)))
        for rate_hz in (8000, codecs.WIDE_HZ):
            FrameResampler().process(frame, rate_hz)


def main(kind: type[MediaProcess]) -> None:
    options = msgspec.json.decode(sys.argv[1], type=Options)
    link = socket.socket(fileno=options.control_fd)
    # The control process ends its calls, and then us. SIGHUP is for it alone.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    logs.set_up(options.log_format)
    try:
        process = kind(link, options)
    except TrunklineError as error:
        link.sendall(control.frame([(0, control.Ready(str(error)))]))
        return
    with contextlib.suppress(PermissionError):
        os.nice(kind.niceness)
    gc.freeze()  # a full collection over the libraries' objects would take longer than a tick
    process.run()


if __name__ == "__main__":
    main(MediaProcess)
