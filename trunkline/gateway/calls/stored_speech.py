"""Speech that a gateway keeps as audio: apologies for when no worker is left, and the notice."""

import asyncio
import contextlib
import copy
from collections import defaultdict

from trunkline.agent.conversation import Conversation
from trunkline.agent.interfaces import Speech, SpeechError
from trunkline.agent.persona import Persona
from trunkline.agent.text.opening import closure
from trunkline.agent.variables import Variables
from trunkline.agent.verbalization.markdown import plain
from trunkline.agent.verbalization.spoken import say_as
from trunkline.common.prose.sentences import speakable, split_sentences
from trunkline.common.text import printable
from trunkline.gateway.calls.transfer import Transfers
from trunkline.media.audio.chime import chime
from trunkline.settings.agents import AgentSettings

_DUE_S = 5  # so that an apology holds up nobody's reply
_MOST_S = 60
_Key = tuple[str, str, int]  # the agent, the text and the rate


class StoredSpeech:
    """Has each text spoken once, by the first call that wants it.

    A text that holds a variable is spoken for each call instead, and only that call keeps it.
    """

    def __init__(self) -> None:
        self._audio: dict[_Key, bytes] = {}
        self._making: dict[_Key, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._variables = Variables()
        self._own: dict[_Key, tuple[str, bytes]] = {}  # the words as they were filled in, and audio

    def for_call(self, variables: Variables) -> "StoredSpeech":
        """Returns one that shares this one's audio."""
        view = copy.copy(self)
        view._variables, view._own = variables, {}
        return view

    async def recording_notice(self, persona: Persona, speech: Speech, rate_hz: int) -> bytes:
        """Returns no audio if it cannot be spoken."""
        settings = persona.settings_in(persona.settings.starting_language(speech.language))
        text = settings.phrases.recording_notice
        return await self._spoken(persona.name, settings, text, speech, rate_hz, due_s=0)

    async def still_trying(
        self, persona: Persona, language: str, speech: Speech, rate_hz: int
    ) -> bytes:
        """Returns no audio if it is turned off, or cannot be spoken."""
        settings = persona.settings_in(language)
        if not (text := settings.phrases.still_trying.strip()):
            return b""
        return await self._spoken(persona.name, settings, text, speech, rate_hz, due_s=0)

    async def voicemail(
        self, persona: Persona, language: str, speech: Speech, rate_hz: int
    ) -> tuple[str, bytes]:
        """The message for a machine, and its audio: none unless all of it can be spoken."""
        text, language = persona.voicemail_in(language)
        settings = persona.settings_in(language)
        parts = [
            await self._spoken(persona.name, settings, sentence, speech, rate_hz, due_s=0)
            for sentence in split_sentences(text, language)
            if speakable(self._variables.for_speech(sentence))
        ]
        return self._variables.for_speech(text), b"".join(parts) if all(parts) else b""

    async def prepare_apologies(self, persona: Persona, speech: Speech, rate_hz: int) -> None:
        """In each of its languages, since a call may lose its worker just as it turns to one."""
        for settings in map(persona.settings_in, persona.settings.language_tags(speech.language)):
            phrases = settings.phrases
            human = [phrases.apology_human] if settings.human else []
            for text in (*human, phrases.unavailable, *[phrases.out_of_time] * settings.duplex):
                await self._spoken(persona.name, settings, text, speech, rate_hz, _DUE_S)

    async def apologise(
        self, reason: str, agent: Conversation, transfers: Transfers, rate_hz: int
    ) -> None:
        """Apologises and tries the present agent's human.

        For words that its voice has not spoken, another agent's stand in, or else a chime.
        """

        async def say(text: str) -> None:
            others = (pcm for key, pcm in self._audio.items() if key[1:] == (text, rate_hz))
            pcm = self._audio.get((persona.name, text, rate_hz), next(others, None))
            words, audio = ("", chime(rate_hz)) if pcm is None else (text, pcm)
            await agent.play_last(*self._own.get((persona.name, text, rate_hz), (words, audio)))

        persona = agent.persona
        phrases = persona.settings_in(agent.language).phrases
        if human := persona.settings.human:
            if not closure(persona.settings, human):
                await say(phrases.apology_human)
            await transfers.send_named(persona, human)
        if not transfers.succeeded:
            await say(phrases.out_of_time if reason == "max_length" else phrases.unavailable)

    async def _spoken(
        self,
        agent: str,
        settings: AgentSettings,
        text: str,
        speech: Speech,
        rate_hz: int,
        due_s: float,
    ) -> bytes:
        key = agent, text, rate_hz
        if self._variables.held_by(text):
            words = self._variables.for_speech(text)
            if pcm := await _synthesise(settings, words, speech, rate_hz, due_s, fixed=False):
                self._own[key] = words, pcm
            return pcm or b""
        async with self._making[key]:
            if key not in self._audio:
                pcm = await _synthesise(settings, text, speech, rate_hz, due_s, fixed=True)
                if pcm is not None:
                    self._audio[key] = pcm
        return self._audio.get(key, b"")


async def _synthesise(
    settings: AgentSettings, text: str, speech: Speech, rate_hz: int, due_s: float, fixed: bool
) -> bytes | None:
    """Returns None if the voice fails."""
    with contextlib.suppress(SpeechError, TimeoutError):
        language = settings.language or speech.language
        words = say_as(plain(printable(text)), language, settings.pronounce)
        request = words, rate_hz, _MOST_S * rate_hz, due_s, fixed
        with speech.speak(*request, speaker=settings.speaker, language=language) as stream:
            async with asyncio.timeout(_MOST_S):
                return b"".join([pcm async for pcm in stream])
    return None
