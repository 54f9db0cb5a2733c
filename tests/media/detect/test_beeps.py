import numpy as np
import pytest

from trunkline.common.network import Address
from trunkline.media.audio.g711 import LAWS
from trunkline.media.audio.pcm import to_float, to_pcm
from trunkline.media.audio.resample import resample
from trunkline.media.channel import Channel
from trunkline.media.control import Route
from trunkline.media.detect import dtmf_tones
from trunkline.media.detect.beeps import BeepDetector
from trunkline.media.rtp.rtp_packet import Packet
from trunkline.sim.phones.impairments import CLEAN, PRESETS, LossModel, Room

PEER = Address("127.0.0.1", 4000)
ROUTE = Route(*PEER, "PCMU", 0, {0: "PCMU"}, (), True, True)


def times(seconds):
    return np.arange(round(seconds * 8000)) / 8000


def tone(seconds, *pitches_hz, level=0.2):
    return sum(level * np.sin(2 * np.pi * each * times(seconds)) for each in pitches_hz)


def quiet(seconds):
    return np.zeros(round(seconds * 8000))


def sung(pitch_hz, vibrato, overtones):
    wobble = 1 + vibrato * np.sin(2 * np.pi * 5.5 * times(0.8))
    phase = 2 * np.pi * np.cumsum(pitch_hz * wobble) / 8000
    return 0.2 * sum(level * np.sin(n * phase) for n, level in enumerate([1, *overtones], 1))


def beeps(*sounds, line=CLEAN, seed=0):
    """What is found after G.711, the line, the jitter buffer and its concealment."""
    pcm = to_pcm(np.concatenate([quiet(0.507), *sounds, quiet(1)], dtype=np.float32))
    channel, room, network = Channel(8000, 300), Room(line, seed), LossModel(line, seed)
    channel.connect(ROUTE)
    heard = []
    for n in range(len(pcm) // 160):
        payload = LAWS["PCMU"].encode(room.colour(pcm[160 * n :][:160]))
        if network.delays_s():
            channel.receive(bytes(Packet(0, n, 160 * n, 1, payload)), PEER, n * 0.02)
        heard.append(channel.inbound(ROUTE))
    ticks = resample(to_float(np.concatenate(heard)), 8000, 16000).reshape(-1, 320)
    detector = BeepDetector()
    return [beep for n, each in enumerate(ticks, 1) if (beep := detector.feed(each, n * 0.02))]


@pytest.mark.parametrize(
    ("pitch_hz", "length_s"),
    [(400, 0.3), (440, 0.5), (500, 0.1), (700, 0.4), (1000, 0.1), (1400, 1.5), (2100, 0.2)],
)
@pytest.mark.parametrize("level", [0.02, 0.7])
def test_a_beep_is_reported_once_with_its_times_and_pitch(pitch_hz, length_s, level):
    (beep,) = beeps(tone(length_s, pitch_hz, level=level))
    assert beep.start_s == pytest.approx(0.55, abs=0.06)
    assert beep.end_s - beep.start_s == pytest.approx(length_s, abs=0.04)
    assert beep.pitch_hz == pytest.approx(pitch_hz, abs=4)
    assert beep.at_s - beep.end_s < (0.2 if pitch_hz > 460 else 0.65)


@pytest.mark.parametrize("line", ["mobile", "wifi", "congested", "street"])
def test_beeps_survive_a_bad_line(line):
    found = [beeps(tone(0.4, 500 + 77 * n), line=PRESETS[line], seed=n) for n in range(20)]
    assert max(map(len, found)) == 1 and sum(map(len, found)) >= 19


NO_BEEPS = {
    "a click": [tone(0.04, 1000)],
    "a fax's tone": [tone(3, 2100)],
    "too high": [tone(0.4, 2600)],
    "North American ringback": [tone(1.2, 440, 480)],
    "British ringback": [tone(0.4, 400, 450), quiet(0.2), tone(0.4, 400, 450)],
    "European ringback": [tone(1, 425)],
    "French ringback": [tone(1.5, 440)],
    "European busy": [tone(0.5, 425), quiet(0.5)] * 3,
    "North American busy": [tone(0.5, 480, 620), quiet(0.5)] * 2,
    "special information tones": [tone(0.33, each) for each in (950, 1400, 1800)],
    "a tune": [tone(0.3, each) for each in (523, 587, 659, 523, 784)],
    "a chord": [tone(0.6, 523, 659, 784)],
    "a chime": [tone(1, 880) * np.exp(-4 * times(1))],
    "a sung oo": [sung(520, 0.02, [0.1])],
    "a sung ah": [sung(440, 0, [0.7, 0.5])],
    "a whistle that rises": [0.2 * np.sin(2 * np.pi * (1000 + 200 * times(0.5)) * times(0.5))],
    "hiss": [np.random.default_rng(0).normal(0, 0.1, 4000)],
    **{f"DTMF {key}": [to_float(dtmf_tones.sound(key, 0, 2400, 8000))] for key in "15#"},
}


@pytest.mark.parametrize("name", NO_BEEPS)
@pytest.mark.parametrize("line", ["clean", "congested"])
def test_other_sounds_are_no_beep(name, line):
    assert beeps(*NO_BEEPS[name], line=PRESETS[line]) == []
