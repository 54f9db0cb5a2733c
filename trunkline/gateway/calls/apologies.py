"""What callers are told when no worker is left. It is spoken beforehand, and kept here."""

import asyncio
import contextlib

from trunkline.agent.conversation import Conversation
from trunkline.agent.interfaces import Speech, SpeechError
from trunkline.agent.persona import Persona
from trunkline.agent.verbalization.markdown import plain
from trunkline.agent.verbalization.spoken import say_as
from trunkline.common.text import printable
from trunkline.gateway.calls.transfer import Transfers
from trunkline.media.audio.chime import chime

_DUE_S = 5  # so that it holds up nobody's reply
_MOST_S = 60


class Apologies:
    """Every agent's apologies as audio, ready for when no worker can speak them."""

    def __init__(self) -> None:
        self._audio: dict[tuple[str, str, int], bytes] = {}
        self._preparing = asyncio.Lock()

    async def prepare(self, persona: Persona, speech: Speech, rate_hz: int) -> None:
        """Has the agent's apologies spoken, unless an earlier call has done that."""
        settings, phrases = persona.settings, persona.settings.phrases
        language = settings.language or speech.language
        human = [phrases.apology_human] if settings.human else []
        for text in (*human, phrases.unavailable, *[phrases.out_of_time] * settings.duplex):
            if (key := (persona.name, text, rate_hz)) in self._audio:
                continue
            words = say_as(plain(printable(text)), language, settings.pronounce)
            request = words, rate_hz, _MOST_S * rate_hz, _DUE_S, True
            async with self._preparing:
                if key not in self._audio:
                    with (
                        contextlib.suppress(SpeechError, TimeoutError),
                        speech.speak(*request, speaker=settings.speaker) as stream,
                    ):
                        async with asyncio.timeout(_MOST_S):
                            self._audio[key] = b"".join([pcm async for pcm in stream])

    async def play(
        self, persona: Persona, reason: str, agent: Conversation, transfers: Transfers, rate_hz: int
    ) -> None:
        """Apologises and tries the agent's human. A chime stands in for unprepared words."""

        async def say(text: str) -> None:
            pcm = self._audio.get((persona.name, text, rate_hz))
            words, audio = ("", chime(rate_hz)) if pcm is None else (text, pcm)
            await agent.play_last(words, audio)

        phrases = persona.settings.phrases
        if human := persona.settings.human:
            await say(phrases.apology_human)
            await transfers.send_named(persona, human)
        if not transfers.succeeded:
            await say(phrases.out_of_time if reason == "max_length" else phrases.unavailable)
