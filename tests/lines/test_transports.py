"""The two wires on TCP, tick by tick, for what a real clock would make uncertain."""

import base64
import contextlib
import json
import selectors
import socket
import struct
from collections import deque

import numpy as np
import pytest
from websockets.frames import Opcode
from websockets.protocol import Protocol, Side

from tests.support.callers import RATES_HZ, SID, frame, seconds_of
from tests.support.signals import tone
from trunkline.media import control
from trunkline.media.audio.g711 import LAWS
from trunkline.media.audio.pcm import to_pcm
from trunkline.media.channel import Channel
from trunkline.media.events import DtmfReceived, Played
from trunkline.media.transports.audiosocket import AudioSocketTransport
from trunkline.media.transports.twilio import TwilioTransport


def whistle(seconds, rate_hz=8000):
    return to_pcm(tone(1000, seconds, rate_hz)).tobytes()


class Link(contextlib.ExitStack):
    """A wire, and the far end of its socket."""

    def __init__(self, kind, codec):
        super().__init__()
        ours, self.far = map(self.enter_context, socket.socketpair())
        self.far.setblocking(False)
        self.selector, self.channel = (
            self.enter_context(selectors.PollSelector()),
            Channel(8000, 600),
        )
        self.wire = kind(self.channel, ours, self.selector)
        self.route = control.Route(*control.NOWHERE, codec, 0, {0: codec}, (), True, True)
        self.channel.connect(self.route)

    def tick(self):
        """Returns what the gateway hears."""
        self.wire.send(self.route)
        for key, _ in self.selector.select(0):
            key.data()
        return self.channel.inbound(self.route)

    def received(self):
        with contextlib.suppress(BlockingIOError):
            return self.far.recv(2**20)
        return b""

    def reports(self, kind):
        return [report for report in self.channel.reports if isinstance(report, kind)]


class TwilioLink(Link):
    """Twilio's buffer plays a frame each tick, unless it is stalled."""

    def __init__(self):
        super().__init__(TwilioTransport, "PCMU")
        self.client, self.buffer, self.played = Protocol(Side.CLIENT), deque(), []
        self.send("start", streamSid=SID)

    def send(self, event, **body):
        self.client.send_text(json.dumps({"event": event, event: body}).encode())
        self.transmit()

    def transmit(self):
        self.far.sendall(b"".join(self.client.data_to_send()))

    def heard_s(self, hertz=1000):
        return seconds_of(hertz, LAWS["PCMU"].decode(b"".join(self.played)))

    def run(self, seconds, stalled=False):
        for _ in range(round(50 * seconds)):
            self.tick()
            self.client.receive_data(self.received())
            for message in [json.loads(each.data) for each in self.client.events_received()]:
                if message["event"] == "media":
                    audio = base64.b64decode(message["media"]["payload"])
                    self.buffer += [audio[at : at + 160] for at in range(0, len(audio), 160)]
                elif message["event"] == "mark":
                    self.buffer.append(message["mark"])
                else:
                    self.buffer = deque(item for item in self.buffer if isinstance(item, dict))
            while self.buffer and isinstance(self.buffer[0], dict):
                self.send("mark", **self.buffer.popleft())
            if self.buffer and not stalled:
                self.played.append(self.buffer.popleft())


@pytest.fixture
def twilio():
    with TwilioLink() as link:
        yield link


@pytest.fixture
def asterisk():
    with Link(AudioSocketTransport, "slin") as link:
        yield link


def test_twilio_gets_no_silence_between_replies(twilio):
    twilio.run(2)
    assert not twilio.played
    twilio.channel.playout.add(0, whistle(1), last=True)
    twilio.run(5)
    assert twilio.heard_s() == 1 and len(twilio.played) < 100


def test_speech_counts_as_played_only_when_its_mark_is_back(twilio):
    twilio.channel.playout.add(0, whistle(1), last=True)
    twilio.run(2, stalled=True)
    assert not twilio.reports(Played)
    twilio.run(1.2)
    last = twilio.reports(Played)[-1]
    assert (last.samples, last.ended) == (8000, True)


def test_a_mark_that_never_comes_back_is_not_waited_for_for_ever(twilio):
    twilio.channel.playout.add(0, whistle(1), last=True)
    twilio.run(5, stalled=True)
    assert twilio.reports(Played)[-1].ended


@pytest.mark.parametrize(("before_s", "after_s"), [(0, 0), (0.8, 0), (0, 0.9), (0.4, 1.5)])
def test_what_clear_drops_counts_as_unheard_though_its_marks_come_back(twilio, before_s, after_s):
    """Playback stalls for a while before the speech, or just before the interruption."""
    twilio.channel.playout.add(0, whistle(10), last=True)
    twilio.run(before_s, stalled=True)
    twilio.run(2)
    twilio.run(after_s, stalled=True)
    heard_s = twilio.heard_s()
    twilio.wire.flush()
    twilio.run(4)
    last = twilio.reports(Played)[-1]
    assert twilio.heard_s() == heard_s
    assert last.ended and last.samples / 8000 == pytest.approx(heard_s, abs=0.21)


def test_a_stall_does_not_make_the_rest_of_the_reply_stutter(twilio):
    """The voice is kept within a second of the marks, so a backlog must not last."""
    made_s = 0

    def run(ticks, stalled=False):
        nonlocal made_s
        for _ in range(ticks):
            confirmed_s = max([0, *(p.samples / 8000 for p in twilio.reports(Played))])
            while made_s < confirmed_s + 1:
                twilio.channel.playout.add(0, whistle(0.1), last=False)
                made_s += 0.1
            twilio.run(0.02, stalled)

    run(50)
    run(100, stalled=True)
    run(150)
    before_s = twilio.heard_s()
    run(250)
    assert twilio.heard_s() - before_s > 4.9


def test_a_message_may_come_in_fragments_and_a_ping_is_answered(twilio):
    twilio.client.send_text(b'{"event":"dtmf",', fin=False)
    twilio.client.send_ping(b"there?")
    twilio.client.send_continuation(b'"dtmf":{"digit":"4"}}', fin=True)
    for byte in b"".join(twilio.client.data_to_send()):
        twilio.far.send(bytes([byte]))
        twilio.tick()
    twilio.client.receive_data(twilio.received())
    assert [(f.opcode, f.data) for f in twilio.client.events_received()] == [
        (Opcode.PONG, b"there?")
    ]
    assert [press.key for press in twilio.reports(DtmfReceived)] == ["4"]


@pytest.mark.parametrize(
    ("act", "reason"),
    [
        (lambda client: client.send_close(1000), "caller_hangup"),
        (lambda client: client.send_close(1011), "connection_lost"),
        (lambda client: client.send_text(bytes(2**16 + 1)), "connection_lost"),
    ],
    ids=["closed", "failed", "oversized"],
)
def test_the_end_of_the_websocket_ends_the_call(twilio, act, reason):
    act(twilio.client)
    twilio.transmit()
    for _ in range(5):
        twilio.tick()
    assert [broken.reason for broken in twilio.reports(control.Broken)] == [reason]


def test_the_agents_keys_go_out_as_tones(twilio):
    twilio.channel.transmitter.press("1")
    twilio.run(1)
    assert twilio.heard_s(697) and twilio.heard_s(1209)


@pytest.mark.parametrize("rate_hz", RATES_HZ)
def test_audiosocket_is_heard_and_answered_at_every_rate(asterisk, rate_hz, caplog):
    kind, heard, answered = 0x10 + RATES_HZ.index(rate_hz), [], []
    asterisk.channel.playout.add(0, to_pcm(tone(500, 1)).tobytes(), last=True)
    for _ in range(50):
        asterisk.far.sendall(frame(kind, whistle(0.02, rate_hz)))
        heard.append(asterisk.tick())
        answered.append(asterisk.received())
    assert seconds_of(1000, np.concatenate(heard)) > 0.9
    assert {each[:3] for each in answered[1:]} == {struct.pack("!BH", kind, rate_hz // 25)}
    pcm = np.frombuffer(b"".join(each[3:] for each in answered[1:]), "<i2")
    assert seconds_of(500, pcm, rate_hz) > 0.9 and not caplog.records


@pytest.mark.parametrize(("size", "warnings"), [(320, 0), (160, 1), (480, 1)])
def test_audiosocket_frames_may_be_split_anywhere(asterisk, size, warnings, caplog):
    """Frames of 160 bytes are what µ-law looks like, which Asterisk also calls linear audio."""
    audio, heard = whistle(0.6), []
    data = b"".join(frame(0x10, audio[at : at + size]) for at in range(0, len(audio), size))
    data += frame(0x10, bytes(24)) + frame(0x03, b"5")
    for tick in range(40):
        for byte in data[330 * tick : 330 * (tick + 1)]:
            asterisk.wire.feed(bytes([byte]))
        heard.append(asterisk.tick())
    assert seconds_of(1000, np.concatenate(heard)) >= 0.56
    assert [press.key for press in asterisk.reports(DtmfReceived)] == ["5"]
    assert caplog.text.count("c(slin)") == warnings


def test_asterisk_gets_silence_too_and_then_a_hang_up(asterisk):
    asterisk.tick()
    asterisk.wire.close()
    assert asterisk.received() == frame(0x10, bytes(320)) + frame(0x00)


def test_a_far_end_that_stops_reading_loses_its_call_and_blocks_nothing(asterisk):
    for _ in range(2000):
        asterisk.tick()
    assert [broken.reason for broken in asterisk.reports(control.Broken)] == ["connection_lost"]


def test_a_flood_of_tiny_frames_ends_the_call_but_a_backlog_of_audio_does_not(twilio, asterisk):
    for _ in range(100):
        twilio.send("media", payload=base64.b64encode(bytes(160)).decode())
    asterisk.far.sendall(frame(0x10, bytes(320)) * 100)
    for _ in range(2000):
        twilio.client.send_ping(b"")
    floods = {twilio: b"".join(twilio.client.data_to_send()), asterisk: frame(0x03, b"1") * 2000}
    for link, flood in floods.items():
        link.tick()
        assert not link.reports(control.Broken)
        link.far.sendall(flood)
        link.tick()
        assert [broken.reason for broken in link.reports(control.Broken)] == ["connection_lost"]
