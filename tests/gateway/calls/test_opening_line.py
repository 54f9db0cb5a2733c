import pytest

from tests.support.rig import persona
from trunkline.agent.persona import Persona
from trunkline.gateway.calls.answers.opening_line import OpeningLine
from trunkline.gateway.media_pool.announcement import CLIP
from trunkline.gateway.media_pool.media_line import MediaLine
from trunkline.media import control
from trunkline.media.events import Flowing, Played, SpeechEnded, SpeechStarted
from trunkline.settings.agents import AgentSettings

PCM = bytes(2000)


class Answered:
    """An `OpeningLine` on a line that notes its commands."""

    def __init__(self, notice=b""):
        self.sent, self.notices = [], []
        self.line = OpeningLine(MediaLine(self, 1, 8000), notice, lambda: self.notices.append(1))
        self.line.hear(Flowing(0, True))

    def send(self, number, command):
        self.sent.append(command)

    def backlog_s(self):
        return 0

    def played(self):
        return [each.clip for each in self.sent if isinstance(each, control.Play)]

    def told(self, kind):
        events = [self.line.events.get_nowait() for _ in range(self.line.events.qsize())]
        return [event for event in events if isinstance(event, kind)]

    def speech(self, start_s, end_s):
        self.line.hear(SpeechStarted(start_s, start_s))
        self.line.hear(SpeechEnded(end_s, end_s, PCM))


async def test_a_false_start_is_played_again_with_its_notice_and_the_agent_never_learns():
    call = Answered(notice=PCM)
    call.line.play(0, PCM, last=True)
    assert call.played() == []
    call.line.begin(1)
    call.line.hear(Played(1.2, 0, 400, False))
    call.line.hold(1.3)
    call.line.begin(3)
    for event in Played(3, 0, 500, True), Played(4, CLIP, 1000, True), Played(4.1, 0, 200, False):
        call.line.hear(event)
    assert call.line.stage == "opening"
    call.line.hear(Played(5, 0, 1000, True))
    assert (call.played(), call.notices, call.line.stage) == ([CLIP, 0, CLIP, 0], [1], "open")
    told = [(event.samples, event.ended) for event in call.told(Played)]
    assert told == [(400, False), (500, False), (1000, True)]


async def test_only_a_reply_to_the_opening_reaches_the_agent_and_only_after_it():
    call = Answered()
    call.line.play(0, PCM, last=True)
    call.speech(0.2, 3)
    call.line.begin(4)
    call.speech(5, 5.4)
    call.speech(9, 9.4)
    assert call.told(SpeechEnded) == []
    call.line.hear(Played(10, 0, 1000, True))
    assert [event.end_s for event in call.told(SpeechEnded)] == [9.4]


async def test_an_agent_without_a_greeting_answers_theirs_after_the_notice():
    call = Answered(notice=PCM)
    call.speech(0.2, 0.6)
    call.line.begin(1.4)
    assert call.told(SpeechEnded) == []
    call.line.hear(Played(3, CLIP, 1000, True))
    assert [event.end_s for event in call.told(SpeechEnded)] == [0.6]


async def test_speech_that_is_cut_while_it_is_held_is_reported_ended_and_never_played():
    call = Answered()
    call.line.play(0, PCM, last=True)
    call.line.flush()
    call.line.begin(2)
    assert (call.played(), [event.ended for event in call.told(Played)]) == ([], [True])


@pytest.mark.parametrize(
    ("voicemail", "spanish", "wanted"),
    [
        (True, {}, ("Hello.", "en")),
        (True, {"greeting": "Hola."}, ("Hola.", "es")),
        ("Call us.", {"greeting": "Hola."}, ("Call us.", "en")),
        ("Call us.", {"voicemail": "Llámenos."}, ("Llámenos.", "es")),
        (False, {"voicemail": "Llámenos."}, ("", "es")),
    ],
)
def test_the_message_is_in_the_machines_language_if_it_has_been_translated(
    voicemail, spanish, wanted
):
    settings = AgentSettings(languages={"en": "a", "es": "b"}, translations={"es": spanish})
    agent = Persona("a", "Hello.", persona().brain, {}, settings, voicemail=voicemail)
    assert agent.voicemail_in("es") == wanted


@pytest.mark.parametrize(("given", "wanted"), [(False, False), ("false", False), ("No", "No")])
def test_false_is_never_a_message(given, wanted):
    assert AgentSettings(voicemail=given).voicemail == wanted
