"""Reads `answer`: how a person or a voicemail picks up a call that the gateway places."""

import numpy as np

from trunkline.media.audio.g711 import RATE_HZ
from trunkline.media.audio.pcm import to_pcm
from trunkline.sim.scenarios import steps
from trunkline.sim.scenarios.files.check_steps import words
from trunkline.sim.scenarios.files.document import Value

_GREETINGS = {
    "person": "Hello?",
    "voicemail": "Sorry, I cannot take your call right now. Please leave a message after the tone.",
}
_PICK_UP_S, _BEFORE_BEEP_S = 0.4, 0.5
_BEEP_HZ, _BEEP_S, _BEEP_PEAK = 1000, 0.4, 0.25


def opening(value: Value, voice: str) -> list[steps.Step]:
    """After a pause the caller speaks without waiting for its turn, as whoever answers does."""
    keys = value.table(("as", "greeting")) if value.is_table else {"as": value}
    if "as" not in keys:
        raise value.error("this needs 'as: person' or 'as: voicemail'.")
    kind, line = keys["as"].choice(_GREETINGS, "answer"), value.line
    greeting = keys["greeting"].parsed(words) if "greeting" in keys else _GREETINGS[kind]
    made = [
        steps.PauseStep(line=line, length_s=_PICK_UP_S),
        steps.SayStep(line=line, text=greeting, voice=voice),
    ]
    if kind == "voicemail":
        phases = 2 * np.pi * _BEEP_HZ / RATE_HZ * np.arange(_BEEP_S * RATE_HZ)
        tone = np.asarray(_BEEP_PEAK * np.sin(phases), np.float32)
        beep = steps.BeepStep(line=line, text="beep", pcm=to_pcm(tone))
        made += [steps.PauseStep(line=line, length_s=_BEFORE_BEEP_S), beep]
    return made
