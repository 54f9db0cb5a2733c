"""A channel whose peer sends back what it gets, as a line with a poor hybrid does."""

import numpy as np
import pytest
from scipy import signal

from tests.support import speech
from trunkline.common.network import Address
from trunkline.media.audio.g711 import LAWS
from trunkline.media.channel import Channel
from trunkline.media.control import Route
from trunkline.media.detect import vad
from trunkline.media.detectors import Detectors, DetectorState
from trunkline.media.events import SpeechEnded
from trunkline.media.rtp import rtp_packet

pytestmark = pytest.mark.slow

PEER, LAW = Address("127.0.0.2", 4000), LAWS["PCMU"]
ROUTE = Route(*PEER, "PCMU", 0, {0: "PCMU"}, (), True, True)
HYBRID = signal.lfilter(*signal.butter(2, [300, 3000], "band", fs=8000), [1, -0.4, 0.25] + [0] * 30)


@pytest.fixture(scope="module")
def stretches():
    detectors, agent = Detectors(vad.fetch_model()), speech.prompt("demo-congrats")[:48_000]

    def stretches(delay_s, path, caller=(), cancel=True, late=(), kept=lambda end: end.pcm):
        """The caller speaks after 2 s. Returns when each stretch with audio in it ended.

        In the ticks that are `late`, packets wait in the network.
        """
        channel, line, waiting = Channel(8000, 300), np.zeros(64_000), []
        channel.connect(ROUTE)
        channel.playout.add(0, agent.tobytes(), True)
        line[16_000 : 16_000 + len(caller)], state = caller, DetectorState(channel)
        if not cancel:
            channel.echo.sent = lambda frame: None
        for n in range(350):
            sent = LAW.decode(rtp_packet.parse(channel.outbound(ROUTE)).payload)
            echo = np.convolve(sent, path / np.linalg.norm(path)) * 10 ** (-15 / 20)
            line[160 * n + round(8000 * delay_s) :][: len(echo)] += echo
            payload = LAW.encode(line[160 * n :][:160].astype(np.int16))
            waiting.append(bytes(rtp_packet.Packet(0, n, 160 * n, 1, payload)))
            while waiting and n not in late:
                channel.receive(waiting.pop(0), PEER, 0)
            detectors.listen([(state, ROUTE)])
        return [r.end_s for r in channel.reports if isinstance(r, SpeechEnded) and kept(r)]

    return stretches


@pytest.mark.parametrize("path", [np.ones(1), HYBRID], ids=["plain", "hybrid"])
@pytest.mark.parametrize("delay_s", [0.05, 0.173, 0.4])
def test_the_agents_own_voice_is_not_speech(stretches, delay_s, path):
    assert stretches(delay_s, path) == [] and stretches(delay_s, path, cancel=False)


@pytest.mark.parametrize("late", [range(40, 42), range(63, 68), range(77, 78)])
def test_it_stays_cancelled_while_the_jitter_buffer_grows_and_shrinks(stretches, late):
    def ends(late):
        return stretches(0.173, HYBRID, late=late, kept=lambda end: end.end_s > 0.8)

    assert ends(late) == ends(()) == []


def test_a_caller_who_is_no_louder_than_the_echo_is_still_heard(stretches):
    word = speech.spoken("Stop it.") // 6
    (*_, end_s) = stretches(0.2, HYBRID, word)
    assert 2.2 < end_s < 2.3 + len(word) / 8000
