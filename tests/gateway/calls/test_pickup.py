"""Outbound calls from the answer to the hang-up, with a scripted far end and no waiting."""

import asyncio
import contextlib
import dataclasses
from unittest.mock import Mock

import pytest

from tests.support.rig import Rig, instantly, persona, script
from trunkline.agent.api import CallDetails
from trunkline.agent.directory import AgentDirectory
from trunkline.agent.factory import new_conversation
from trunkline.common.tasks import background
from trunkline.contracts import wire
from trunkline.gateway.calls.answers.pickup import Pickup
from trunkline.gateway.calls.stored_speech import StoredSpeech
from trunkline.gateway.media_pool.media_line import MediaLine
from trunkline.media import control, events
from trunkline.settings.sections import Settings

GREETING = "This is the clinic. Will you come tomorrow?"
MESSAGE = "This is the clinic. Please call us about your appointment tomorrow morning."
VOICEMAIL = "This is Sam, please leave a message."
SCREENING = "Say your name and why you're calling."
NOTICE = "This call is recorded."
QUEUE = "Your call is important to us."


def clinic(greeting=GREETING, voicemail=MESSAGE, **keys):
    return dataclasses.replace(persona(greeting=greeting, **keys), voicemail=voicemail)


def audio(text):
    return b"\x10\x10" * (len(text) * Rig.rate_hz // 15)


class Outbound(Rig):
    """A rig that stands in for the media process, behind a real line."""

    hears = False

    def __init__(self, agent, notice):
        super().__init__(agent)
        self.line, self.ending = MediaLine(self, 1, self.rate_hz), None
        self.details = details = CallDetails("1", "", "", outbound=True)
        self.pickup = Pickup(self.line, self, StoredSpeech(), agent, details, Mock(), notice)
        parts = self.pickup.line, self, self, agent, details, self._publish
        self.conversation = new_conversation(*parts)

    def send(self, number, command):
        match command:
            case control.Play():
                self.play(command.clip, command.pcm, command.last, command.cushion_s)
            case control.Pause(paused):
                self.pause(paused)
            case control.Flush():
                self.flush()

    @contextlib.contextmanager
    def converse(self, order):
        """A duplex model that says its greeting, and no more."""

        async def model():
            yield wire.Begun(0, clocked=False, transcribes=True)
            yield wire.Words(0, "agent", order.greeting)
            yield wire.Voiced(0, 0, audio(order.greeting), last=True)
            await asyncio.Future()

        yield model()

    async def relay(self):
        while True:
            self.line.receive(await self.events.get())

    async def beep(self, then_s):
        await asyncio.sleep(0.8)
        now_s = self.now_s
        self.events.put_nowait(events.Beeped(now_s, now_s - 0.5, now_s - 0.1, 1000))
        await asyncio.sleep(then_s)

    def hang_up(self, why):
        self.ending = why

    def heard_s(self, since_s=0):
        return 0.02 * sum(at_s >= since_s for at_s in self.audible_s)

    def said(self, role="agent"):
        return [turn.text for turn in self.turns if turn.role == role and turn.text]


@contextlib.asynccontextmanager
async def answered(agent, notice=""):
    call = Outbound(agent, audio(notice))
    talk = call.conversation
    async with background(call.relay(), call.pickup.run(talk, call.hang_up), talk.run()):
        await talk.ready.wait()
        await asyncio.sleep(3)  # it rings
        async with background(call.tick()):
            await asyncio.sleep(0.4)
            yield call


def spoken_s(text):
    return pytest.approx(len(text) / 15, abs=0.25)


@instantly
async def test_call_screening_gets_the_greeting_and_so_does_the_person_behind_it():
    async with answered(clinic()) as call:
        await call.say(SCREENING, 3, then_s=7)
        assert call.said() == [GREETING]
        await call.say("Thanks, please stay on the line.", 2, then_s=40)
        hello_s = await call.say("Hello?", 0.5, then_s=5)
        assert call.heard_s(hello_s) == call.heard_s() / 2 == spoken_s(GREETING)
        await call.say("Yes.", then_s=3)
    assert call.said()[-1] == "You said Yes."
    assert (call.details.answered_by, call.details.at_menu) == ("menu", False)


@instantly
async def test_an_llm_answers_call_screening_which_may_end_in_a_voicemail():
    async with answered(dataclasses.replace(clinic(), instructions="Ask for Sam.")) as call:
        await call.say(SCREENING, 3, then_s=12)
        await call.say(VOICEMAIL, 3)
        await call.beep(then_s=8)
    assert call.said() == [f"You said {SCREENING}", MESSAGE]
    assert (call.details.answered_by, call.ending) == ("machine", "a message was left")


@pytest.mark.parametrize("first_s", [0, 7])
@instantly
async def test_a_queue_is_waited_out_in_silence_even_if_it_was_greeted_first(first_s):
    async with answered(clinic()) as call:
        await asyncio.sleep(first_s)
        queued_s = call.now_s
        for _ in range(3):
            await call.say(QUEUE, 2, then_s=40)
        assert call.heard_s(queued_s) == 0 and not call.conversation.ending
        hello_s = await call.say("Support, Tom here.", then_s=5)
    assert call.heard_s(hello_s) == spoken_s(GREETING)
    assert (call.said()[-1][-len(GREETING) :], call.details.answered_by) == (GREETING, "menu")


@pytest.mark.parametrize("greeting", [GREETING, "Hi."])
@instantly
async def test_someone_who_picks_up_during_the_message_gets_the_opening(greeting):
    async with answered(clinic(greeting)) as call:
        await call.say("Hi, it's Sam.", then_s=2)  # in which a short opening is played whole
        await call.say("Leave a message.")
        await call.beep(then_s=2)
        hello_s = await call.say("Hello? I'm here.", then_s=5)
        assert call.heard_s(hello_s + 0.5) == spoken_s(greeting)
        await call.say("Yes.", then_s=3)
    assert (call.details.answered_by, call.ending) == ("person", None)
    assert call.said()[-2].endswith(greeting) and call.said()[-1] == "You said Yes."


@instantly
async def test_someone_who_picks_up_during_their_own_greeting_gets_no_message():
    async with answered(clinic()) as call:
        await call.say(VOICEMAIL, 3, then_s=1)
        await call.say("Hello? Hello?", then_s=8)
    assert (call.details.answered_by, call.ending, call.said()) == ("person", None, [GREETING])


@instantly
async def test_an_agent_without_a_greeting_answers_a_persons():
    async with answered(clinic("")) as call:
        await call.say("Hello, Sam here.", then_s=4)
    assert call.texts == ["Hello, Sam here.", "You said Hello, Sam here."]


@instantly
async def test_an_agent_without_a_greeting_does_not_answer_a_voicemail_once_someone_picks_up():
    async with answered(clinic("")) as call:
        await call.say(VOICEMAIL, 3)
        await call.beep(then_s=2)
        await call.say("Hello?", then_s=4)
    assert call.said()[-1] == "You said Hello?"


@instantly
async def test_an_agent_without_a_greeting_leaves_its_message_after_a_greeting_that_pauses():
    async with answered(clinic("")) as call:
        await call.say("Hi, it's Sam.", then_s=1.2)
        await call.say("Leave a message.", 2)
        await call.beep(then_s=0)
        beep_s = call.now_s
        await asyncio.sleep(8)
    assert call.heard_s(beep_s) == spoken_s(MESSAGE)
    assert (call.said()[-1], call.ending) == (MESSAGE, "a message was left")


@instantly
async def test_an_agent_without_a_greeting_or_a_message_hangs_up_on_a_machine():
    async with answered(clinic("", voicemail=True)) as call:
        await call.say(VOICEMAIL, 3, then_s=1)
    assert (call.ending, call.heard_s()) == ("no message was left", 0)


@pytest.mark.parametrize("duplex", [False, True])
@pytest.mark.parametrize("first_s", [0, 9])
@pytest.mark.parametrize("recording", [QUEUE, VOICEMAIL])
@instantly
async def test_the_person_after_a_recording_hears_the_notice_and_the_greeting(
    recording, first_s, duplex
):
    async with answered(clinic(duplex=duplex), NOTICE) as call:
        await asyncio.sleep(first_s)
        await call.say(recording, 2, then_s=4)
        hello_s = await call.say("Hello?", 0.5, then_s=6)
    assert (call.heard_s(hello_s + 0.5), call.ending) == (spoken_s(NOTICE + GREETING), None)


@pytest.mark.parametrize("greeting", ["Hello?", SCREENING])
@instantly
async def test_a_duplex_models_greeting_waits_for_the_far_ends(greeting):
    async with answered(clinic(duplex=True)) as call:
        hello_s = await call.say(greeting, 2, then_s=6)
    assert call.heard_s() == call.heard_s(hello_s) == spoken_s(GREETING)
    assert call.said() == [GREETING]


async def introduce(call):
    await call.say("This is the clinic.")
    return await call.ask("Will you come tomorrow?"), call.answered_by


@instantly
async def test_what_a_start_hook_says_waits_for_a_persons_greeting():
    results = []
    async with answered(clinic("", agent=script(introduce, results))) as call:
        hello_s = await call.say("Good morning, this is Sam.", 2, then_s=5)
        assert call.heard_s() == call.heard_s(hello_s) == spoken_s(GREETING)
        await call.say("I will.", then_s=2)
    assert results == [("I will.", "person")]


@instantly
async def test_a_start_hooks_question_is_not_put_to_a_machine():
    results = []
    async with answered(clinic("", agent=script(introduce, results))) as call:
        await call.say(VOICEMAIL, 3)
        await call.beep(then_s=8)
    assert (call.said(), call.heard_s(), results) == ([MESSAGE], spoken_s(MESSAGE), [])


@pytest.mark.parametrize(("announcement", "reply"), [(SCREENING, MESSAGE), (QUEUE, "")])
@instantly
async def test_a_start_hook_waits_for_the_person_behind_screening_or_a_queue(announcement, reply):
    results = []
    async with answered(clinic("", agent=script(introduce, results))) as call:
        await call.say(announcement, 3, then_s=30)
        assert call.heard_s() == spoken_s(reply)
        hello_s = await call.say("Hello?", 0.5, then_s=5)
        assert call.heard_s(hello_s) == spoken_s(GREETING)
        await call.say("I will.", then_s=2)
    assert results == [("I will.", "menu")]


@instantly
async def test_a_message_is_whole_though_screening_has_heard_it_before():
    async with answered(clinic("", agent=script(introduce, []))) as call:
        await call.say(SCREENING, 3, then_s=12)
        await call.say(VOICEMAIL, 3)
        await call.beep(then_s=3)
        assert call.ending is None
        await asyncio.sleep(5)
    assert (call.heard_s() / 2, call.ending) == (spoken_s(MESSAGE), "a message was left")


@instantly
async def test_a_start_hook_can_dial_an_extension_at_a_menu():
    agent = script(lambda call: call.send_dtmf("204"), [])
    async with answered(clinic(agent=agent)) as call:
        await call.say("Please enter the extension.", 2, then_s=4)
    assert call.orders == ["204"]


@pytest.mark.parametrize(
    ("given", "keys", "left"),
    [
        ("", {}, [GREETING]),
        (f"voicemail={MESSAGE!r}", {}, [MESSAGE]),
        ("voicemail=False", {}, []),
        ("voicemail=False", {"voicemail": "Call us."}, ["Call us."]),
        (f"voicemail={MESSAGE!r}", {"voicemail": False}, []),
    ],
)
@instantly
async def test_a_python_agent_gives_the_message_unless_the_config_does(tmp_path, given, keys, left):
    (file := tmp_path / "clinic.py").write_text(
        f"from trunkline import Agent\nagent = Agent(greeting={GREETING!r}, {given})"
    )
    directory = AgentDirectory(Settings(agents={"a": {"python": f"{file}:agent", **keys}}))
    async with answered(directory.personas["a"]) as call:
        await call.say(VOICEMAIL, 3)
        await call.beep(then_s=8)
    assert call.said() == left
    assert call.ending == ("a message was left" if left else "no message was left")
