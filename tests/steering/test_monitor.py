"""The audio between a call's channel and a supervisor's, tick by tick."""

import socket

import numpy as np
import pytest

from tests.support.callers import seconds_of
from tests.support.signals import tone
from trunkline.common.network import Address
from trunkline.media import control
from trunkline.media.audio.g711 import LAWS
from trunkline.media.audio.pcm import to_pcm
from trunkline.media.channel import Channel
from trunkline.media.detect import dtmf_tones, vad
from trunkline.media.detectors import Detectors, DetectorState
from trunkline.media.rtp import rtp_packet
from trunkline.media.transports.monitor import CallEnd, SupervisorEnd

PEER = Address("127.0.0.2", 4000)
ROUTE = control.Route(*PEER, "PCMU", 0, {0: "PCMU"}, (), sending=True, receiving=True)
CALLER_HZ, AGENT_HZ, SUPERVISOR_HZ = 1000, 400, 1500


class Party:
    def __init__(self, kind, sock, hertz):
        self.channel, self.hertz, self.heard, self._ticks = Channel(8000, 60), hertz, [], 0
        self.channel.connect(ROUTE)
        self.end, self.saying = kind(self.channel, sock), np.zeros(0, np.int16)

    def take_in(self):
        self.channel.inbound(ROUTE)

    def tick(self):
        if self.hertz is not None:
            pcm = to_pcm(tone(self.hertz, 0.02, level=0.2))
            said, self.saying = self.saying[:160], self.saying[160:]
            pcm[: len(said)] += said
            payload = LAWS["PCMU"].encode(pcm)
            packet = rtp_packet.Packet(0, self._ticks, 160 * self._ticks, 1, payload)
            self.channel.receive(bytes(packet), PEER, 0)
        self._ticks += 1
        self.end.receive()
        sent = self.channel.outbound(ROUTE)[rtp_packet.HEADER_BYTES :]
        self.heard.append(LAWS["PCMU"].decode(sent))
        self.take_in()
        self.end.send()

    def heard_s(self, hertz):
        return seconds_of(hertz, np.concatenate(self.heard))


def run(seconds, *parties):
    for party in parties:
        party.heard.clear()
    for _ in range(round(50 * seconds)):
        for party in parties:
            party.tick()


@pytest.fixture
def pair():
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with ours, theirs:
        call = Party(CallEnd, ours, CALLER_HZ)
        call.channel.playout.loop(to_pcm(tone(AGENT_HZ, 1, level=0.2)).tobytes())
        yield call, Party(SupervisorEnd, theirs, SUPERVISOR_HZ)


def test_a_listener_hears_both_sides_and_is_not_heard(pair):
    call, supervisor = pair
    run(2, *pair)
    assert supervisor.heard_s(CALLER_HZ) > 1.7 and supervisor.heard_s(AGENT_HZ) > 1.7
    assert call.heard_s(AGENT_HZ) > 1.9 and call.heard_s(SUPERVISOR_HZ) == 0


def test_after_a_take_over_the_two_hear_only_each_other_and_soon(pair):
    call, supervisor = pair
    call.channel.bridge(call.end)
    call.hertz = supervisor.hertz = 0
    run(1, *pair)
    call.hertz, supervisor.hertz = CALLER_HZ, SUPERVISOR_HZ
    run(2, *pair)
    assert min(call.heard_s(SUPERVISOR_HZ), supervisor.heard_s(CALLER_HZ)) >= 1.9
    assert call.heard_s(AGENT_HZ) == supervisor.heard_s(SUPERVISOR_HZ) == 0


def test_the_caller_is_not_heard_in_secure_entry_nor_just_after_it(pair):
    call, supervisor = pair
    call.channel.mute(True)
    run(2, *pair)
    assert supervisor.heard_s(CALLER_HZ) == 0 and supervisor.heard_s(AGENT_HZ) > 1.9
    call.channel.mute(False)
    run(1, *pair)
    assert supervisor.heard_s(CALLER_HZ) == 0
    run(1, *pair)
    assert supervisor.heard_s(CALLER_HZ) > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("offset", [0, 50, 110, 150])
def test_not_even_the_start_of_a_key_tone_reaches_a_listener(pair, offset):
    call, supervisor = pair
    call.channel.playout.loop(b"")
    detectors, state = Detectors(vad.fetch_model()), DetectorState(call.channel)
    call.take_in = lambda: detectors.listen([(state, ROUTE)])
    keys = [np.pad(dtmf_tones.sound(key, 0, 800, 8000), (4000 + offset, 0)) for key in "159"]
    call.saying, call.hertz = np.concatenate(keys), 0
    run(3, *pair)
    assert [each.key for each in call.channel.reports if hasattr(each, "key")] == list("159")
    assert np.abs(np.concatenate(supervisor.heard)).max() < 50


def test_a_listener_that_stalls_or_vanishes_changes_nothing_and_leaves_no_delay(pair):
    call, supervisor = pair
    run(30, call)
    assert call.heard_s(AGENT_HZ) > 29.9
    call.hertz = 0
    run(1, *pair)
    assert supervisor.heard_s(CALLER_HZ) < 0.4
    supervisor.end.close()
    run(5, call)
    assert call.heard_s(AGENT_HZ) == 5 and control.SupervisorLost() not in call.channel.reports


def test_a_supervisor_whose_packets_stop_is_reported_and_one_who_is_quiet_is_not(pair):
    call, supervisor = pair
    call.channel.bridge(call.end)
    supervisor.hertz = 0
    run(10, *pair)
    assert control.SupervisorLost() not in call.channel.reports
    supervisor.hertz = None
    run(2.6, *pair)
    assert control.SupervisorLost() in call.channel.reports
