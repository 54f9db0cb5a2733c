"""How often a recogniser writes in the language that was spoken, by the length of the speech.

    python benchmarks/speech/languages.py openai/whisper-base --languages en es fr it
    python benchmarks/speech/languages.py openai/whisper-base.en --second openai/whisper-small \\
        --speech FOLDER

The call is in the first of --languages. The speech is Asterisk's prompts over G.711, one speaker a
language, from Debian's asterisk-core-sounds-{en,es,fr,it}-wav. "noisy" is the English ones with
white noise 5 dB below them. --speech adds real English callers: their one-word replies, the values
that they read out, and runs of digits in their accents. recordings.py describes FOLDER.

A cell is: written in the language spoken / left in the call's / in a third, and in brackets how
many had their language detected, which on a CPU is what takes more time.
"""

import argparse
import itertools
import random
import re
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from recognition import LEAD_AND_TAIL
from recordings import SOUNDS, over_g711, read_out, silence, words_and_digits

from trunkline.agent.text.digits import find_number
from trunkline.contracts.wire import Hint
from trunkline.inference.recognizers.checked import CheckedRecognizer
from trunkline.inference.recognizers.interfaces import RecognizerModel, Utterance
from trunkline.inference.recognizers.whisper.ct2 import Ct2Whisper
from trunkline.media.audio import wav
from trunkline.media.audio.g711 import RATE_HZ
from trunkline.media.audio.pcm import Pcm
from trunkline.media.detect import vad
from trunkline.media.detect.silero import Silero

SPEAKERS = {"en": SOUNDS.name, "es": "es_MX_f_Allison", "fr": "fr_CA_f_June", "it": "it_IT_m_Carlo"}
LENGTHS_S = (0, 1, 1.5, 2.5, 5)
NO_LANGUAGE = re.compile("beep|tone|monkey|spy-")  # sounds, and the names of protocols
NOISE_DB = -5


def prompts(language: str, count: int, seed: int) -> Iterator[tuple[str, list[Pcm]]]:
    files = sorted((SOUNDS.parent / SPEAKERS[language]).glob("*.wav"))
    random.Random(seed).shuffle(files)
    spoken = [wav.read(file, RATE_HZ) for file in files if not NO_LANGUAGE.search(file.name)]
    for least_s, most_s in itertools.pairwise(LENGTHS_S):
        fitting = [pcm for pcm in spoken if least_s < len(pcm) / RATE_HZ <= most_s]
        yield f"{least_s}-{most_s} s", fitting[:count]


def noisy(pcm: Pcm) -> Pcm:
    noise = np.random.default_rng(len(pcm)).normal(0, pcm.std() * 10 ** (NOISE_DB / 20), len(pcm))
    return ((pcm + noise) / 2).astype(np.int16)


def callers(folder: Path, count: int, seed: int) -> Iterator[tuple[str, list[Pcm]]]:
    draw, words = random.Random(seed), words_and_digits(folder)
    yield "one word", [each.pcm for each in draw.sample(words, count)]
    yield "values", [each.pcm for each in draw.sample(read_out(folder, 0, 0), count)]
    digits = [each for each in words if find_number(each.text)]
    speakers, runs = itertools.cycle(sorted({each.label for each in digits})), []
    for speaker in itertools.islice(speakers, count):
        own = draw.sample([each.pcm for each in digits if each.label == speaker], 5)
        runs.append(np.concatenate([part for pcm in own for part in (pcm, silence(0.1))]))
    yield "five digits", runs


def cell(recognizer: CheckedRecognizer, languages: list[str], spoken: str, said: list[Pcm]) -> str:
    hint, count, started_s = Hint(languages=tuple(languages)), Counter[str](), time.perf_counter()
    detected = 0
    for pcm in said:
        utterance = Utterance(over_g711(np.pad(pcm, LEAD_AND_TAIL)), languages[0], hint)
        (heard,) = recognizer.transcribe([utterance])
        count[heard.language or languages[0]] += 1
        detected += bool(heard.chances)
    each_s = (time.perf_counter() - started_s) / len(said)
    right, left = count.pop(spoken, 0), count.pop(languages[0], 0)
    return f"{right}/{left}/{count.total()} ({detected}) in {each_s:.2f} s"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("--second", metavar="MODEL")
    parser.add_argument("--gpu-code", action="store_true", help="the GPU's Whisper, on the CPU")
    parser.add_argument("--languages", nargs="+", default=["en"])
    parser.add_argument("--speech", type=Path, metavar="FOLDER")
    parser.add_argument("--count", type=int, default=10, help="of recordings in a cell")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if options.gpu_code:
        from trunkline.inference.recognizers.whisper.batched import load_whisper

        model: RecognizerModel = load_whisper(options.model, "cpu")
    else:
        model = Ct2Whisper(options.model)
    second = options.second and Ct2Whisper(options.second)
    recognizer = CheckedRecognizer(model, Silero(vad.fetch_model()), options.languages[0], second)

    rows = {(each, each): list(prompts(each, options.count, options.seed)) for each in SPEAKERS}
    rows["noisy", "en"] = [(name, list(map(noisy, said))) for name, said in rows["en", "en"]]
    if options.speech:
        rows["callers", "en"] = list(callers(options.speech, options.count, options.seed))
    for (title, spoken), row in rows.items():
        cells = (f"{name}: {cell(recognizer, options.languages, spoken, s)}" for name, s in row)
        print(f"{title:8}", " | ".join(cells), flush=True)


if __name__ == "__main__":
    main()
