"""Keeps a network's announcement, which often says more than its status code."""

import asyncio
import contextlib
from collections.abc import Callable

from trunkline.agent.interfaces import SpeechError
from trunkline.common.tasks import in_time
from trunkline.gateway.legs.base import Leg
from trunkline.gateway.media_pool.media_line import MediaLine
from trunkline.gateway.workers.call_speech import CallSpeech

_LAST_ANNOUNCEMENT_S = 3
_END_OF_SPEECH_S = 0.7  # for the jitter buffer to drain, and silence to mark the end


async def transcribe(
    line: MediaLine, speech: CallSpeech, language: str | None, note: Callable[[str], None]
) -> None:
    while True:
        pcm = await line.early_speech.get()
        with contextlib.suppress(SpeechError):
            note((await speech.transcribe(pcm, language=language)).text)
        line.early_speech.task_done()


async def transcribed(leg: Leg, line: MediaLine) -> None:
    """Waits for the last words, which may follow the call's end, or raises TimeoutError."""
    if leg.had_early_media and not leg.route:
        await asyncio.sleep(_END_OF_SPEECH_S)
    await in_time(line.early_speech.join(), _LAST_ANNOUNCEMENT_S)
