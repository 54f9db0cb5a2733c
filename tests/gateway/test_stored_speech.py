import contextlib
from types import SimpleNamespace

from tests.support.rig import persona
from trunkline.agent.variables import Variables
from trunkline.gateway.calls.stored_speech import StoredSpeech
from trunkline.media.audio.chime import chime


class Worker:
    language = "en"

    def __init__(self):
        self.spoken, self.cached, self.voices = [], [], []

    def speak(self, text, rate_hz, credit, due_s, fixed, *, speaker, language):
        async def audio():
            yield text.encode()

        self.spoken.append(text)
        self.voices.append((language, speaker))
        self.cached += [text] * fixed
        return contextlib.nullcontext(audio())


async def test_a_stored_apology_is_read_like_any_other_text():
    phrases = {"unavailable": "**Acme** is closed until 1/5."}
    agent = persona(None, phrases=phrases, language="en-GB", pronounce={"Acme": "ack me"})
    await StoredSpeech().prepare_apologies(agent, worker := Worker(), 8000)
    assert worker.spoken == ["ack me is closed until the first of May."]


async def test_the_apology_is_ready_in_each_language_and_voice_and_the_calls_own_is_played():
    async def play_last(words, audio):
        played.append(audio.decode())

    agent, played = persona(None, languages={"de": "karl", "es": "dave"}), []
    stored, worker = StoredSpeech(), Worker()
    await stored.recording_notice(agent, worker, 8000)
    await stored.prepare_apologies(agent, worker, 8000)
    assert worker.spoken[0] == "Dieses Gespräch wird aufgezeichnet."
    assert worker.voices == [("de", "karl"), ("de", "karl"), ("es", "dave")]
    talk = SimpleNamespace(persona=agent, language="es", play_last=play_last)
    await stored.apologise("worker_lost", talk, SimpleNamespace(succeeded=False), 8000)
    assert played[0].startswith("Lo sentimos, tenemos un problema")


async def test_a_phrase_that_holds_a_variable_is_kept_only_by_its_own_call():
    async def apology_of(call):
        async def play_last(words, audio):
            played.append((words, audio))

        played, talk = [], SimpleNamespace(persona=agent, language="en", play_last=play_last)
        await call.apologise("worker_lost", talk, SimpleNamespace(succeeded=False), 8000)
        return played[0]

    agent = persona(None, phrases={"unavailable": "Sorry, {{name}}."})
    shared, worker = StoredSpeech(), Worker()
    ann, bob, late = (shared.for_call(Variables({"name": n})) for n in ("Ann", "Bob", "Cy"))
    for call in (ann, bob):
        await call.recording_notice(agent, worker, 8000)
        await call.prepare_apologies(agent, worker, 8000)
    assert worker.spoken == ["This call is recorded.", "Sorry, Ann.", "Sorry, Bob."]
    assert worker.cached == ["This call is recorded."]
    assert await apology_of(ann) == ("Sorry, Ann.", b"Sorry, Ann.")
    assert await apology_of(bob) == ("Sorry, Bob.", b"Sorry, Bob.")
    assert await apology_of(late) == ("", chime(8000))
