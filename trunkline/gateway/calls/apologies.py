"""What callers are told when no worker is left. It is spoken beforehand, and kept here."""

import asyncio
import contextlib

from trunkline.agent.interfaces import Speech, SpeechError
from trunkline.agent.persona import Persona
from trunkline.agent.text import normalization
from trunkline.common.text import printable
from trunkline.media.audio.chime import chime

_DUE_S = 5  # so that it holds up nobody's reply
_MOST_S = 60


class Apologies:
    def __init__(self) -> None:
        self._audio: dict[tuple[str, str, int], bytes] = {}
        self._preparing = asyncio.Lock()

    def get(self, persona: Persona, text: str, rate_hz: int) -> tuple[str, bytes]:
        """The words and their audio, or a chime if there was no time to prepare them."""
        pcm = self._audio.get((persona.name, text, rate_hz))
        return (text, pcm) if pcm is not None else ("", chime(rate_hz))

    async def prepare(self, persona: Persona, speech: Speech, rate_hz: int) -> None:
        """The first call to an agent does it for all."""
        settings = persona.settings
        human = [settings.phrases.apology_human] if settings.human else []
        for text in (
            *human,
            settings.phrases.unavailable,
            *[settings.phrases.out_of_time] * settings.duplex,
        ):
            if (key := (persona.name, text, rate_hz)) in self._audio:
                continue
            words = normalization.say_as(printable(text), settings.language or speech.language)
            async with self._preparing:
                if key not in self._audio:
                    order = words, rate_hz, _MOST_S * rate_hz, _DUE_S, True
                    with (
                        contextlib.suppress(SpeechError, TimeoutError),
                        speech.speak(*order, speaker=settings.speaker) as stream,
                    ):
                        async with asyncio.timeout(_MOST_S):
                            self._audio[key] = b"".join([pcm async for pcm in stream])
