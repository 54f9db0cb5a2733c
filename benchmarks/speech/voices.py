"""Ranks Piper voices by how well a support line's sentences survive a telephone.

    python benchmarks/speech/voices.py en_US-john-medium en_US-ljspeech-medium

Each voice says each sentence, which goes through G.711 and line noise to whisper-small. A voice
says a sentence differently each time, so --takes has it say them again.
"""

import argparse
import re
import time

import jiwer
import numpy as np
from recordings import over_g711

from trunkline.agent.verbalization.spoken import say_as
from trunkline.inference.recognizers.interfaces import Query
from trunkline.inference.recognizers.whisper.ct2 import Ct2Whisper
from trunkline.inference.voices.interfaces import Chunk, Due, Sentence
from trunkline.inference.voices.piper import PiperVoice
from trunkline.media.audio.g711 import RATE_HZ
from trunkline.media.audio.pcm import Samples, to_pcm
from trunkline.media.audio.resample import resample
from trunkline.settings.engines import VoiceSettings

SENTENCES = [
    "What is your order number?",
    "Hello, and thank you for calling the corner shop.",
    "Your parcel has shipped, and will arrive on Friday.",
    "We will refund the full amount to your card.",
    "Could you spell your last name for me?",
    "Please hold while I transfer you to billing.",
    "I have reset your password and sent you a link.",
    "Sorry, I missed that.",
    "Bring your receipt, and we will exchange it.",
    "Your warranty covers parts but not delivery.",
    "Which account are you calling about?",
    "A technician can visit on Thursday morning.",
    "I cannot find a booking under that name.",
    "Is there anything else I can help with?",
    "Your prescription is ready to collect.",
    "That item is out of stock until March.",
    "Turn the router off, wait, and turn it on again.",
    "Your balance is overdue, so a late fee applies.",
    "Are you still there?",
    "Would you rather cancel or reschedule?",
    "I have B, K, F, S, D, M. Is that right?",
    "I have A, V, T, P, N, Z. Is that right?",
    "Order 4521 is being packed.",
    "Your code is 7 0 9 3 8 6.",
]
NOISE_DB = -20  # against the speech


def spoken(voice: PiperVoice, text: str) -> Samples:
    chunks: list[Chunk] = []
    voice.start(0, Sentence(say_as(text, "en"), 0))
    while not (chunks and chunks[-1].last):
        voice.advance([Due(0, 0)], chunks.extend)
    return resample(np.concatenate([chunk.samples for chunk in chunks]), voice.rate_hz, RATE_HZ)


def words(text: str) -> str:
    """With each digit and each capital of a code as a word."""
    apart = re.sub(r"\d|[A-Z](?![a-z])", r" \g<0> ", text)
    return " ".join(re.findall(r"[a-z\d']+", apart.lower().replace("can't", "cannot")))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("voices", nargs="+")
    parser.add_argument("--takes", type=int, default=2)
    options = parser.parse_args()
    whisper, texts = Ct2Whisper("openai/whisper-small"), SENTENCES * options.takes
    for name in options.voices:
        voice, random = PiperVoice(VoiceSettings(name=name)), np.random.default_rng(0)
        started_s = time.perf_counter()
        takes = [spoken(voice, text) for text in texts]
        cost = (time.perf_counter() - started_s) * RATE_HZ / sum(map(len, takes))
        heard = []
        for take in takes:
            noise = (
                random.standard_normal(len(take), np.float32) * take.std() * 10 ** (NOISE_DB / 20)
            )
            line = over_g711(to_pcm(np.pad(take + noise, RATE_HZ // 4)))
            heard.append(words(whisper.decode([Query(line)])[0].texts[0]))
        wanted = list(map(words, texts))
        wrong = [got for text, got in zip(wanted, heard, strict=True) if got != text]
        print(
            f"{name}: {jiwer.wer(wanted, heard):.1%} of words wrong, in {len(wrong)} of "
            f"{len(texts)} sentences; {cost:.2f} s of work for a second of speech\n    {wrong}",
            flush=True,
        )


if __name__ == "__main__":
    main()
