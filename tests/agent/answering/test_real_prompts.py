"""Real greetings, through the media process's detectors and the default recogniser."""

import numpy as np
import pytest

from tests.support.speech import pause, prompt
from trunkline.agent.answering.actions import GreetingOver, TranscribeGreeting
from trunkline.agent.answering.detector import AnswerDetector
from trunkline.common.network import Address
from trunkline.inference.recognizers.interfaces import Utterance
from trunkline.inference.recognizers.loader import load_recognizer
from trunkline.media.audio.g711 import LAWS
from trunkline.media.audio.pcm import to_float
from trunkline.media.channel import Channel
from trunkline.media.control import Route
from trunkline.media.detect import vad
from trunkline.media.detectors import Detectors, DetectorState
from trunkline.media.events import Beeped
from trunkline.media.rtp.rtp_packet import Packet
from trunkline.settings.sections import Settings

pytestmark = pytest.mark.slow

PEER = Address("127.0.0.1", 4000)
ROUTE = Route(*PEER, "PCMU", 0, {0: "PCMU"}, (), True, True)


@pytest.fixture(scope="module")
def recognizer():
    return load_recognizer(Settings(recognizer={"second_model": ""}))


def ticks(pcm, beeps=True):
    """Yields the time and the events of each."""
    detectors, state = Detectors(vad.fetch_model()), DetectorState(channel := Channel(8000, 300))
    state.detect_beeps(True)
    state.detect_beeps(beeps)
    channel.connect(ROUTE)
    pcm = np.concatenate([pcm, pause(2.5)])
    for n in range(len(pcm) // 160):
        channel.outbound(ROUTE)
        payload = LAWS["PCMU"].encode(pcm[160 * n :][:160])
        channel.receive(bytes(Packet(0, n, 160 * n, 1, payload)), PEER, 0)
        detectors.listen([(state, ROUTE)])
        yield channel.now_s, channel.reports.copy()
        channel.reports.clear()


@pytest.mark.parametrize(
    ("names", "who", "most_s"),
    [
        (["hello"], "person", 0.9),
        (["vm-theperson", "digits/4", "vm-isunavail", "vm-intro", "beep"], "voicemail", 0.6),
        (["vm-mailboxfull"], "no_mailbox", 2.1),
        (["queue-youarenext"], "queue", 2.1),
    ],
)
def test_it_speaks_once_and_soon_after_the_greeting(recognizer, names, who, most_s):
    pcm, detector, turns = np.concatenate([pause(0.5), *map(prompt, names)]), AnswerDetector(), []
    for now_s, events in ticks(pcm):
        actions = [action for event in events for action in detector.hear(now_s, event)]
        for order in [each for each in actions if isinstance(each, TranscribeGreeting)]:
            samples = to_float(np.frombuffer(order.pcm, np.int16))
            (heard,) = recognizer.transcribe([Utterance(samples)])
            text = "".join(heard.texts[:1])
            actions += detector.recognised(now_s, order.request, text, heard.voiced)
        actions += detector.tick(now_s)
        turns += [(each.answerer, now_s) for each in actions if isinstance(each, GreetingOver)]
    ((answerer, at_s),) = turns
    assert answerer == who and 0 < at_s - len(pcm) / 8000 < most_s


@pytest.mark.parametrize("wanted", [True, False])
def test_only_a_line_that_asks_hears_of_beeps_and_speech_is_none(wanted):
    pcm = np.concatenate([*map(prompt, ["vm-marked-urgent", "vm-opts-full", "beep"])])
    found = [e for _, events in ticks(pcm, wanted) for e in events if isinstance(e, Beeped)]
    assert [each.end_s for each in found] == [pytest.approx(len(pcm) / 8000, abs=0.1)] * wanted
