"""How often the simulator misses a phrase that was said, and finds a near one that was not.

    python benchmarks/speech/simulator_ear.py [TAKES]

The demo's voice says each reply differently in each take, and it goes through G.711.
"""

import asyncio
import sys
from collections import Counter

import numpy as np
from voices import spoken

from trunkline.inference.voices.piper import PiperVoice
from trunkline.media.audio.g711 import LAWS, RATE_HZ
from trunkline.media.audio.pcm import Pcm, to_pcm
from trunkline.settings.engines import VoiceSettings
from trunkline.sim.scenarios.callers.matching import has_phrase
from trunkline.sim.scenarios.callers.rivals import rivals
from trunkline.sim.speech import VOICES, CallerSpeech, own_speech

REPLIES = [  # what is said, the phrases that it has, and near ones that it has not
    ("Goodbye!", ["goodbye"], ["good buyer", "good night"]),
    ("Thank you for calling. Goodbye!", ["goodbye", "thank you for calling"], ["good night"]),
    ("We are open Monday to Saturday.", ["Monday to Saturday"], ["Sunday", "Monday to Friday"]),
    ("Bring your receipt, and we will refund you.", ["refund you"], ["will not refund"]),
    ("You can return anything within thirty days.", ["return anything"], ["thirteen days"]),
    ("Sorry, I did not understand.", ["did not understand"], ["did understand"]),
    ("What is your order number?", ["order number"], ["other number", "phone number"]),
    ("What is your other number?", ["other number"], ["order number"]),
    ("I found it. Order 4 5 2 1 will arrive tomorrow.", ["I found it"], ["4921", "today"]),
    ("Are you still there?", ["still there"], ["still here"]),
    ("A technician can visit on Thursday.", ["technician", "Thursday"], ["Tuesday", "can't visit"]),
    ("Would you rather cancel or reschedule?", ["would you rather"], ["council"]),
    ("Your payment was declined.", ["payment was declined"], ["was delayed", "was accepted"]),
    ("The order is being packed.", ["being packed"], ["being picked", "being tracked"]),
    ("Nobody can help you today.", ["nobody"], ["somebody", "anybody"]),
    ("Your refund is 15 dollars and 50 cents.", ["refund"], ["refund is $50", "refill"]),
    ("That item is out of stock.", ["out of stock"], ["item is in stock", "out of luck"]),
    ("I will transfer you to sales.", ["to sales"], ["to mail", "to support"]),
]
MARGIN = RATE_HZ // 5
WAYS = "at first", "by the second listening", "by the third"


async def listen(speech: CallerSpeech, pcm: Pcm, said: list[str], unsaid: list[str]) -> list[str]:
    first, second = await speech.hear(pcm, "en"), await speech.hear_carefully(pcm, "en")
    outcomes = []
    for phrase in said + unsaid:
        kind, others = "said" if phrase in said else "not said", rivals(second, phrase)
        found = [has_phrase(first, phrase), has_phrase(second, phrase)]
        found.append(not any(found) and bool(await speech.fitting(others, pcm, "en")))
        outcomes.append(f"{kind}, found {WAYS[found.index(True)] if any(found) else 'by none'}")
        outcomes += [f"{kind}, and weighed"] * (bool(others) and not any(found[:2]))
        if any(found) != (phrase in said):
            print(f"{phrase!r} {kind}, {found}: {first!r}, then {second!r}", flush=True)
    return outcomes


async def main(takes: int) -> None:
    counts, law = Counter[str](), LAWS["PCMU"]
    voice = PiperVoice(VoiceSettings(name=VOICES["john"]))
    async with own_speech(careful=True) as speech:
        for text, said, unsaid in REPLIES * takes:
            parts = [spoken(voice, each) for each in text.replace(". ", ".\n").split("\n")]
            pcm = to_pcm(
                np.pad(np.concatenate([np.pad(p, (0, MARGIN)) for p in parts]), (MARGIN, 0))
            )
            counts.update(await listen(speech, law.decode(law.encode(pcm)), said, unsaid))
    for name, count in sorted(counts.items(), reverse=True):
        print(f"{name:<42}{count:>5}")


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 20))
