"""How often the simulator misses a phrase that was said, and finds a near one that was not.

Each of the demo's replies is spoken by its voice with several seeds, and sent through G.711.

    python -m benchmarks.speech.simulator_ear [SEEDS]
"""

import asyncio
import sys
from collections import Counter

import numpy as np

from trunkline.media.audio.g711 import LAWS, RATE_HZ
from trunkline.sim.scenarios.callers.matching import has_phrase
from trunkline.sim.speech import VOICES, CallerSpeech, own_speech

REPLIES = [  # what is said, the phrases that it has, and near ones that it has not
    ("Goodbye!", ["goodbye"], ["good buyer", "good night"]),
    ("Thank you for calling. Goodbye!", ["goodbye", "thank you for calling"], ["good night"]),
    (
        "We are open from nine to six. That is Monday to Saturday.",
        ["Monday to Saturday"],
        ["Sunday"],
    ),
    ("Bring your receipt, and we will refund you.", ["refund you"], ["will not refund"]),
    ("You can return anything within thirty days.", ["return anything"], ["thirteen days"]),
    ("Sorry, I did not understand.", ["did not understand"], ["did understand"]),
    ("What is your order number?", ["order number"], ["other number"]),
    (
        "I found it. Order 4 5 2 1 will arrive tomorrow.",
        ["I found it", "tomorrow"],
        ["4921", "4529"],
    ),
    ("Are you still there?", ["still there"], ["still here"]),
]
MARGIN = RATE_HZ // 5


async def listen(speech: CallerSpeech, seed: int, counts: Counter[str]) -> None:
    for text, said, unsaid in REPLIES:
        parts = [
            await speech.say(each, seed=seed) for each in text.replace(". ", ".\n").split("\n")
        ]
        pcm = np.concatenate([np.pad(part, (0, MARGIN)) for part in parts])
        pcm = np.pad(pcm, (MARGIN + 7 * seed, 0))[: -MARGIN if "Goodbye" in text else None]
        pcm = LAWS["PCMU"].decode(LAWS["PCMU"].encode(pcm))
        first, second = await speech.hear(pcm, "en"), await speech.hear_carefully(pcm, "en")
        for phrase in said + unsaid:
            kind, once = "said" if phrase in said else "not said", has_phrase(first, phrase)
            twice = once or has_phrase(second, phrase)
            counts.update({kind: 1, f"{kind}, found at first": once, f"{kind}, in the end": twice})
            if not once == twice == (phrase in said):
                print(f"seed {seed}, {phrase!r} {kind}: {first!r}, then {second!r}", flush=True)


async def main(seeds: int) -> None:
    counts = Counter[str]()
    async with own_speech([VOICES["john"]], careful=True) as speech:
        for seed in range(seeds):
            await listen(speech, seed, counts)
    for name, count in counts.items():
        print(f"{name:<26}{count:>5}")


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 20))
