import heapq
import itertools

import pytest

from trunkline.agent.answering.actions import (
    AnswerVerdict,
    GreetingOver,
    GreetingResumed,
    TranscribeGreeting,
)
from trunkline.agent.answering.detector import AnswerDetector
from trunkline.media.events import Beeped, SpeechEnded, SpeechStarted

NOISE, MUMBLE = "(noise)", "(mumble)"
RAMBLE = "I am in the mountains for most of this month and the signal there is poor."


def says(start_s, end_s, text):
    return [SpeechStarted(start_s + 0.1, start_s), SpeechEnded(end_s + 0.15, end_s, text.encode())]


def beep(end_s):
    return [Beeped(end_s + 0.15, end_s - 0.4, end_s, 1000)]


class Answered:
    """Plays events to a detector, and keeps what it did. A stretch's audio is its words."""

    def __init__(self, *sounds, words_s=0.3, awaits_words=False):
        self.detector, self.verdicts, self.turns = AnswerDetector(awaits_words), [], []
        order, now_s = itertools.count(), 0
        queue = sorted((event.at_s, next(order), event) for each in sounds for event in each)
        for _ in range(1000):
            due_s = self.detector.deadline_s
            if due_s is not None and (not queue or due_s < queue[0][0]):
                actions = self.detector.tick(now_s := max(now_s, due_s))
            elif queue:
                now_s, _, item = heapq.heappop(queue)
                actions = self._give(now_s, item)
            else:
                return
            for action in actions:
                match action:
                    case TranscribeGreeting():
                        heapq.heappush(queue, (now_s + words_s, next(order), action))
                    case AnswerVerdict():
                        self.verdicts.append((action.answered_by, round(now_s, 2)))
                    case GreetingOver():
                        self.turns.append((action.answerer, round(now_s, 2)))
                    case GreetingResumed():
                        self.turns.append("cut")
        raise AssertionError("its deadline does not move on")

    def _give(self, now_s, item):
        if not isinstance(item, TranscribeGreeting):
            return self.detector.hear(now_s, item)
        text = item.pcm.decode()
        words = "" if text in (NOISE, MUMBLE) else text
        return self.detector.recognised(now_s, item.request, words, text != NOISE)

    @property
    def by(self):
        return [who for who, _ in self.verdicts]


@pytest.mark.parametrize("words_s", [0.1, 3])
@pytest.mark.parametrize(
    ("length_s", "text"),
    [
        (0.5, "Hello?"),
        (0.5, MUMBLE),
        (4.5, "Good morning, Acme dental, this is the front desk, how can I help?"),
    ],
)
def test_a_person_is_spoken_to_within_a_second_however_slow_the_recogniser(length_s, text, words_s):
    call = Answered(says(0.5, 0.5 + length_s, text), words_s=words_s)
    ((who, at_s),) = call.turns
    assert who == "person" and 0.4 < at_s - 0.5 - length_s < 0.9
    assert call.by == ["person"] and call.detector.done


def test_a_silent_answer_is_spoken_to_within_two_seconds():
    for call in Answered(), Answered(says(0.3, 0.5, NOISE)), Answered(says(0.3, 0.5, "")):
        assert call.turns == [("silence", 1.8)] and call.by == ["unknown"] and call.detector.done


def test_a_silent_answerer_who_replies_is_a_person_and_is_not_greeted_again():
    call = Answered(says(6, 7, "Yes, that's me."))
    assert call.by == ["unknown", "person"] and call.turns == [("silence", 1.8)]


def test_music_does_not_keep_us_waiting_for_ever():
    call = Answered(*(says(n, n + 0.9, NOISE) for n in range(40)))
    ((who, at_s),) = call.turns
    assert who == "silence" and at_s < 10


def test_a_voicemail_is_known_early_and_spoken_to_after_its_beep():
    call = Answered(
        says(0.5, 3, "Hi, it's Sam, leave a message."),
        says(5.2, 8, "At the tone, please record your message."),
        beep(12),
    )
    assert call.verdicts == [("machine", 3.45)] and call.turns == [("voicemail", 12.4)]


def test_a_greeting_without_a_beep_ends_in_silence():
    assert Answered(says(1, 3, "Leave a message.")).turns == [("voicemail", 6)]


def test_a_pause_after_a_hint_is_waited_out():
    call = Answered(says(1, 2, "You've reached Sam."), says(3.1, 4, "Leave a message."), beep(5))
    assert call.turns == [("voicemail", 5.4)]


@pytest.mark.parametrize("text", [RAMBLE, MUMBLE])
def test_a_monologue_is_a_machine(text):
    assert Answered(says(1, 5, text), says(5.5, 10, text)).by == ["machine"]


@pytest.mark.parametrize(
    ("text", "by"),
    [
        ("I can't come to the phone.", "machine"),
        ("John can't come to the phone.", "person"),
        ("Nobody is here to take your call.", "machine"),
        ("He's not able to take your call, I'm his wife.", "person"),
        ("This number is temporarily unavailable.", "machine"),
        ("The number you called from looks odd.", "person"),
        ("This is Jo, I'm out of town until Friday.", "machine"),
        ("I'm out until Friday, but go ahead.", "person"),
        ("We are closed on Sundays.", "machine"),
        ("We are closed on Sundays, this is Jo.", "person"),
    ],
)
def test_without_a_beep_or_a_set_phrase_the_meaning_decides(text, by):
    assert Answered(says(1, 3.5, text)).by == [by]


def test_a_reply_about_a_wrong_number_is_not_the_networks():
    reply = says(4, 6, "The person you want has moved, this number is mine now.")
    assert Answered(says(1, 2, "Hi, it's Jess."), reply).by == ["person"]


def test_a_person_who_sounded_like_a_voicemail_is_known_by_their_hello():
    call = Answered(says(1, 3, "I'm busy, I'll call you back."), says(5, 5.5, "Hello."))
    assert call.by == ["person"] and call.turns == [("person", 6.25)]


def test_someone_who_has_picked_up_stays_a_person_as_they_go_on():
    message = says(1, 3, "Leave a message."), beep(4)
    call = Answered(*message, says(7, 7.5, "Hello"), says(8, 9, "Sorry about that."))
    assert call.by == ["machine", "person"] and call.turns[-1][0] == "person"


def test_an_advert_in_a_queue_is_no_voicemail():
    advert = "Our shops are closed on Sundays, but please visit our website."
    call = Answered(says(1, 4, "Your call is important to us."), says(10, 14, advert))
    assert call.by == ["menu"]


def test_a_long_greeting_that_ends_in_a_question_is_a_person():
    assert Answered(says(1, 10, f"{RAMBLE} Is it about the car?")).by == ["person"]


def test_a_person_who_had_only_paused_hears_the_opening_from_its_start():
    call = Answered(says(1, 1.6, "Pharmacy."), says(2.5, 3.5, "This is Ann."))
    assert call.turns == [("person", 2.35), "cut", ("person", 4.35)] and call.by == ["person"]


def test_a_monologue_is_a_machine_despite_a_long_pause():
    assert Answered(says(1, 4, RAMBLE), says(5, 11, RAMBLE)).by == ["person", "machine"]


def test_an_opening_is_not_restarted_for_ever():
    call = Answered(*(says(1.5 * n, 1.5 * n + 0.5, "Hello?") for n in range(10)))
    assert call.turns.count("cut") == 2 and call.by == ["person"]


def test_a_hello_in_a_noisy_room_is_answered():
    call = Answered(says(0.2, 0.8, "Hello?"), *(says(n, n + 0.9, NOISE) for n in range(1, 40)))
    ((who, at_s),) = call.turns
    assert who == "person" and at_s < 6


def test_a_late_beep_corrects_a_person():
    call = Answered(says(1, 2, "Alex Moore."), beep(4))
    assert call.by == ["person", "machine"]
    assert call.turns == [("person", 2.85), "cut", ("voicemail", 4.4)]


def test_late_words_correct_a_silent_answer():
    call = Answered(says(3, 5, "This is Kim's voicemail."), beep(6.5))
    assert call.turns == [("silence", 1.8), "cut", ("voicemail", 6.9)]


def test_a_reply_to_the_opening_is_not_judged_by_its_length_or_hints():
    reply = says(3, 14, f"I'm not available, I'll call you back. {RAMBLE}")
    assert Answered(says(0.5, 1, "Hello?"), reply).by == ["person"]


def test_nothing_corrects_a_conversation():
    call = Answered(says(0.5, 1, "Hello?"), says(7, 9, "I got your voicemail."), beep(10))
    assert call.by == ["person"] and len(call.turns) == 1


def test_a_recorders_tone_does_not_make_a_person_a_machine():
    assert Answered(beep(0.6), says(1.2, 2, "Claims.")).by == ["person"]
    assert Answered(says(0.5, 2, "Claims, how can I help?"), beep(3)).by == ["person"]
    assert Answered(says(0.5, 4, "Claims department, good day."), beep(2)).by == ["person"]


def test_a_hello_after_a_tone_is_a_person_however_slow_the_recogniser():
    assert Answered(beep(0.6), says(1.2, 2, "Hello."), words_s=5).by == ["person"]


def test_a_beep_alone_is_a_voicemail():
    assert Answered(beep(1)).turns == [("voicemail", 2.2)]


def test_a_message_starts_again_after_a_late_beep_or_late_instructions():
    greeting = says(1, 3, "Leave a message.")
    assert Answered(greeting, beep(8)).turns == [("voicemail", 6), "cut", ("voicemail", 8.4)]
    call = Answered(greeting, says(7, 9, "Record after the tone."), beep(10))
    assert call.turns == [("voicemail", 6), "cut", ("voicemail", 10.4)]


def test_a_message_that_is_being_recorded_is_said_once():
    call = Answered(says(1, 3, "Leave a message."), beep(4), beep(9), says(10, 12, "Press 1."))
    assert call.turns == [("voicemail", 4.4)]


def test_a_message_is_not_restarted_for_ever():
    call = Answered(*(says(n, n + 2, "Leave a message.") for n in range(0, 60, 6)))
    assert call.turns.count("cut") == 2 and call.turns[-1] != "cut"


def test_someone_may_pick_up_during_the_message():
    call = Answered(says(1, 3, "Leave a message."), beep(4), says(7, 8, "Hello? I'm here."))
    assert call.by == ["machine", "person"]
    assert call.turns == [("voicemail", 4.4), "cut", ("person", 8.75)]


def test_a_full_mailbox_takes_no_message():
    call = Answered(says(1, 3, "Leave a message."), says(4.5, 6, "The mailbox is full."))
    assert call.turns == [("no_mailbox", 8)] and set(call.by) == {"machine"}


def test_screening_is_a_menu_despite_its_beep_and_may_end_in_a_voicemail():
    call = Answered(
        says(1, 4, "Record your name and reason for calling."),
        beep(5),
        says(20, 22, "Please leave a message."),
        beep(23),
    )
    assert call.turns == [("screening", 5.4), ("voicemail", 23.4)]


@pytest.mark.parametrize("words_s", [0.3, 1.5])
def test_a_queue_is_followed_until_a_person_picks_up(words_s):
    call = Answered(
        says(1, 4, "Your call is important to us."),
        says(10, 14, NOISE),
        beep(18),
        says(20, 22, "Thank you for your patience."),
        says(30, 40, "Did you know that our garden range is now half price in all of our stores."),
        says(200, 201, "Support, Tom here."),
        words_s=words_s,
        awaits_words=True,
    )
    assert [who for who, _ in call.turns] == ["queue", "queue", "queue", "person"]
    assert call.by == ["menu", "person"] and call.turns[-1][1] < 201.6 + words_s


def test_minutes_of_music_in_a_queue_are_nobody():
    music = (says(n, n + 3.9, (NOISE, MUMBLE)[n % 3 == 0]) for n in range(8, 300, 4))
    call = Answered(says(1, 4, "Your call is important to us."), *music)
    assert call.turns == [("queue", 6)]


def test_a_person_may_cut_a_queues_announcement_short():
    call = Answered(says(1, 3, "Please stay on the line."), says(3.5, 5, "Hi, how can I help?"))
    assert call.turns == [("person", 5.5)]


def test_an_endless_greeting_is_given_up_on():
    call = Answered(*(says(n, n + 9.5, "For sales, press 1.") for n in range(0, 150, 10)))
    assert call.turns[0][0] == "menu" and call.turns[0][1] < 100
