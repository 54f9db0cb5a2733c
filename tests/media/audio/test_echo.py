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

    def stretches(delay_s, path, caller=(), cancel=True):
        """The caller speaks after 2 s. Returns when each stretch with audio in it ended."""
        channel, line = Channel(8000, 300), np.zeros(64_000)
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
            channel.receive(bytes(rtp_packet.Packet(0, n, 160 * n, 1, payload)), PEER, 0)
            detectors.listen([(state, ROUTE)])
        return [r.end_s for r in channel.reports if isinstance(r, SpeechEnded) and r.pcm]

    return stretches


@pytest.mark.parametrize("path", [np.ones(1), HYBRID], ids=["plain", "hybrid"])
@pytest.mark.parametrize("delay_s", [0.05, 0.173, 0.4])
def test_the_agents_own_voice_is_not_speech(stretches, delay_s, path):
    assert stretches(delay_s, path) == [] and stretches(delay_s, path, cancel=False)


def test_a_caller_who_is_no_louder_than_the_echo_is_still_heard(stretches):
    word = speech.spoken("Stop it.") // 6
    (*_, end_s) = stretches(0.2, HYBRID, word)
    assert 2.2 < end_s < 2.3 + len(word) / 8000
