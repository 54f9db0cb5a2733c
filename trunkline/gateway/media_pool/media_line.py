"""The control process's side of the media processes, and of each call's channel in one."""

import asyncio
import contextlib
import itertools
import logging
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from typing import NamedTuple

import msgspec

from trunkline.common.errors import TrunklineError
from trunkline.common.tasks import background, first_of, in_time
from trunkline.gateway.media_pool.announcement import CLIP, Announcement
from trunkline.gateway.media_pool.process_link import Heartbeats, ProcessLink, process_link
from trunkline.media import control
from trunkline.media.detect import vad
from trunkline.media.events import LineEvent, TimedEvent
from trunkline.media.process import Options
from trunkline.settings.sections import Settings

log = logging.getLogger(__name__)

_REPLY_S = 5
_START_S = 30
_RESTART_S = 0.5
_MAX_EVENTS = 1024
_MAX_ANNOUNCEMENTS = 8


class NoLineError(Exception):
    """A call's audio could not be opened. The arguments are its end reason and the detail."""


class LineSpec(NamedTuple):
    """What a leg needs of its line. Without a `transport`, that is RTP."""

    rate_hz: int
    transport: control.Order = None
    sock: socket.socket | None = None  # a stream's, which the media process takes over
    browser: bool = False


class MediaLine:
    """One call's channel in a media process, which is a conversation's `Line`."""

    def __init__(self, child: ProcessLink, number: int, rate_hz: int) -> None:
        self.rate_hz = rate_hz
        self.port, self.answer = 0, ""
        self.last_report = control.Closed()
        self.deserted = False
        """Whether RTP is withheld, since the peer seems to have turned to another gateway."""
        self.on_relay: Callable[[str], None] = lambda key: None
        self.on_supervisor_lost: Callable[[], None] = lambda: None
        self.on_event: Callable[[LineEvent], None] = self.deliver
        self.fault = control.Broken("")
        self.reached: asyncio.Future[control.Reached] = asyncio.get_running_loop().create_future()
        self.early_speech: asyncio.Queue[bytes] = asyncio.Queue(_MAX_ANNOUNCEMENTS)
        self.events: asyncio.Queue[LineEvent] = asyncio.Queue(_MAX_EVENTS)
        self.opened, self.broken, self.closed = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self.child, self._number = child, number
        self.announcement: Announcement | None = None

    def send(self, command: control.Command) -> None:
        self.child.send(self._number, command)

    def bridge(self, other: "MediaLine") -> None:
        self.send(control.Bridge(other._number))

    @contextlib.contextmanager
    def monitored_by(self, supervisor: "MediaLine", name: str) -> Iterator[None]:
        """Lets a line in any process hear this one. Their audio goes straight between the two."""
        try:
            try:
                ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
                with ours, theirs:
                    for line, end in ((self, ours), (supervisor, theirs)):
                        line.child.hand_over(end)
                        line.send(control.StartMonitor(name, line is supervisor))
            except OSError as error:
                raise NoLineError("no_rtp_port", str(error)) from None
            yield
        finally:
            self.send(control.StopMonitor(name))

    def announce(self, pcm: bytes) -> None:
        """Plays this first, and in full."""
        self.play(CLIP, pcm, last=True)
        self.announcement = Announcement(len(pcm) // 2)

    async def announced(self) -> None:
        if self.announcement:
            await self.announcement.over.wait()

    def play(self, clip: int, pcm: bytes, last: bool, cushion_s: float | None = None) -> None:
        self._send_playout(control.Play(clip, pcm, last, cushion_s))

    def pause(self, paused: bool) -> None:
        self._send_playout(control.Pause(paused))

    def flush(self) -> None:
        self._send_playout(control.Flush())

    def mute_recording(self, muted: bool) -> None:
        self.send(control.MuteRecording(muted))

    def silence_recording(self, from_s: float, until_s: float, both_sides: bool) -> None:
        self.send(control.SilenceRecording(from_s, until_s, both_sides))

    def tap(self, tapped: bool) -> None:
        self.send(control.Tap(tapped))

    def ignore_below(self, level_db: float) -> None:
        self.send(control.IgnoreBelow(level_db))

    def backlog_s(self) -> float:
        return self.child.backlog_s()

    def receive(self, report: control.Report) -> None:
        match report:
            case TimedEvent() if (opening := self.announcement) and not opening.over.is_set():
                for event in opening.hold(report):
                    self.receive(event)
                while opening.over.is_set() and opening.commands:
                    self.send(opening.commands.pop(0))
            case TimedEvent():
                self.on_event(report)
            case control.Opened():
                self.port, self.answer = report.port, report.answer
                self.opened.set()
            case control.Reached():
                self.reached.set_result(report)
            case control.EarlySpeech(pcm):
                with contextlib.suppress(asyncio.QueueFull):
                    self.early_speech.put_nowait(pcm)
            case control.Deserted(deserted):
                self.deserted = deserted
            case control.Relay(key):
                self.on_relay(key)
            case control.SupervisorLost():
                self.on_supervisor_lost()
            case control.Closed():
                self.last_report = report
                self.closed.set()
            case control.Broken() if not self.broken.is_set():
                self.fault = report
                self.broken.set()

    def deliver(self, event: LineEvent) -> None:
        """Queues an event for the conversation. One that is too far behind loses the line."""
        if self.events.full():
            self.receive(control.Broken("media_lost"))
        else:
            self.events.put_nowait(event)

    def _send_playout(self, command: control.Command) -> None:
        if self.announcement and not self.announcement.over.is_set():
            self.announcement.commands.append(command)
        else:
            self.send(command)


class _ProcessGroup:
    """The processes of one kind that are running."""

    def __init__(self, module: str) -> None:
        self._module = module
        self.children: list[ProcessLink] = []
        self._any_running = asyncio.Event()

    @property
    def running(self) -> bool:
        return bool(self.children)

    async def least_busy(self) -> ProcessLink:
        with contextlib.suppress(TimeoutError):
            await in_time(self._any_running.wait(), _START_S)
        if not self.children:
            raise NoLineError("media_lost", "the media process did not start")
        return min(self.children, key=lambda child: len(child.receivers))

    async def run(self, options: Options, up: asyncio.Event, heard: Heartbeats) -> None:
        """Runs one more process, and raises when it dies."""
        async with process_link(self._module, options) as child:
            await child.ready()
            self.children.append(child)
            self._any_running.set()
            up.set()
            try:
                await child.run(heard)
            finally:
                self.children.remove(child)
                if not self.children:
                    self._any_running.clear()


class MediaPool:
    """The media processes. Browsers have their own, started when they are first needed."""

    def __init__(self) -> None:
        self.on_heartbeat: Heartbeats = lambda heartbeat: None
        self._rtp = _ProcessGroup("trunkline.media.process")
        self._web = _ProcessGroup("trunkline.media.webrtc_process")
        self._web_wanted = asyncio.Event()
        self._numbers = itertools.count(1)
        self._tenure = control.Tenure()

    @property
    def running(self) -> bool:
        """Whether there is a process for calls other than browsers'."""
        return self._rtp.running

    def vouch(self, until_s: float) -> None:
        """Says that no other gateway can claim our calls before that `time.monotonic()`."""
        self._announce(control.Tenure(until_s))

    def cut_off(self) -> None:
        """Says that we are running, but cannot `vouch` for longer."""
        self._announce(control.Tenure(self._tenure.until_s, cut_off=True))

    def _announce(self, tenure: control.Tenure) -> None:
        self._tenure = tenure
        for child in (*self._rtp.children, *self._web.children):
            child.send(0, tenure)

    def expect_browsers(self) -> None:
        self._web_wanted.set()

    async def keep_rtp(self, options: Options, started: asyncio.Event) -> None:
        """Replaces the process whenever it dies. Only a first start that fails is an error."""
        while True:
            try:
                await self._rtp.run(options, started, self._heard)
            except (TrunklineError, OSError) as error:
                if not started.is_set():
                    raise
                log.error("%s Its calls are ended, and another is started.", error)
                await asyncio.sleep(_RESTART_S)

    async def keep_web(self, options: Options) -> None:
        while await self._web_wanted.wait():
            up = asyncio.Event()
            try:
                await self._web.run(options, up, self._heard)
            except (TrunklineError, OSError):
                log.error("A media process for WebRTC has died, and is replaced.")
                if not up.is_set():  # only when the next call wants one
                    self._web_wanted.clear()

    def _heard(self, heartbeat: control.MediaHeartbeat) -> None:
        self.on_heartbeat(heartbeat)

    @contextlib.asynccontextmanager
    async def open_line(self, spec: LineSpec, beside: MediaLine | None) -> AsyncIterator[MediaLine]:
        """Opens a line. Two can be bridged only if one was opened `beside` the other."""
        if spec.browser:
            self.expect_browsers()
        group = self._web if spec.browser else self._rtp
        child = beside.child if beside else await group.least_busy()
        try:
            if spec.sock:
                child.hand_over(spec.sock)
        except OSError as error:
            raise NoLineError("no_rtp_port", str(error)) from None
        number = next(self._numbers)
        line = MediaLine(child, number, spec.rate_hz)
        child.receivers[number] = line.receive
        child.send(0, self._tenure)  # it may have started since that was announced
        line.send(control.Open(spec.rate_hz, spec.transport))
        try:
            with contextlib.suppress(TimeoutError):
                await in_time(first_of(line.opened.wait(), line.broken.wait()), _REPLY_S)
            if not line.opened.is_set():
                raise NoLineError(line.fault.reason or "no_rtp_port", line.fault.detail)
            if spec.sock:
                spec.sock.close()
            yield line
        finally:
            line.send(control.Close())
            try:
                with contextlib.suppress(TimeoutError):
                    await in_time(line.closed.wait(), _REPLY_S if line.opened.is_set() else 0)
            finally:
                del child.receivers[number]


@contextlib.asynccontextmanager
async def media_processes(config: Settings, host: str) -> AsyncIterator[MediaPool]:
    """Runs the media processes, each on its own share of the RTP ports."""
    settings = config.media
    model = settings.vad_model or await asyncio.to_thread(vad.fetch_model)
    if not model.is_file():
        raise TrunklineError(f"media.vad_model: there is no file {model}.")
    first_port, last_port = settings.first_port, settings.last_port
    limits = settings.timeout_s, settings.hold_timeout_s
    options = Options(host, first_port, last_port, *limits, str(model), config.log.format)
    span = (last_port + 1 - first_port) // settings.processes
    shares = [
        msgspec.structs.replace(options, first_port=first, last_port=first + span - 1)
        for first in range(first_port, last_port, span)[: settings.processes]
    ]
    media, started = MediaPool(), [asyncio.Event() for _ in shares]
    web = (media.keep_web(options) for _ in range(config.webrtc.processes))
    async with background(*map(media.keep_rtp, shares, started), *web):
        for event in started:
            await event.wait()
        yield media
