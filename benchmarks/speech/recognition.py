"""A Whisper model on its own, without a call: what it hears, and what it makes up.

    python benchmarks/speech/recognition.py openai/whisper-small window
    python benchmarks/speech/recognition.py openai/whisper-large-v3-turbo --gpu-code \\
        --speech FOLDER noises thanks values

window: the word error rate of Asterisk's prompts, in a window that fits each and in the full one.
noises: how many sounds without speech become words.
thanks: how many real words of the kind that noise gets are kept.
values: how many values that real callers read out are right. recordings.py describes FOLDER.
--gpu-code runs the GPU profile's Whisper, on the CPU.
"""

import argparse
import time
from collections import Counter
from pathlib import Path

import jiwer
import numpy as np
from noises import noises
from recordings import SOUNDS, asterisk_prompts, over_g711, read_out
from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

from trunkline.agent.text.endpointing import spoken_words
from trunkline.agent.text.values import Kind, Wanted
from trunkline.contracts.wire import NO_HINT, Hint
from trunkline.inference.recognizers.checked import CheckedRecognizer
from trunkline.inference.recognizers.interfaces import Query, RecognizerModel, Utterance
from trunkline.inference.recognizers.whisper.ct2 import Ct2Whisper
from trunkline.media.audio import wav
from trunkline.media.audio.g711 import RATE_HZ
from trunkline.media.audio.pcm import Pcm
from trunkline.media.detect import vad
from trunkline.media.detect.silero import Silero

LEAD_AND_TAIL = RATE_HZ // 3, RATE_HZ // 8  # as a gateway cuts speech out
KINDS: dict[str, Kind] = {"code": "code", "spelling": "spelling", "date": "date"}


class Bench:
    """The measurements, one method for each, of the model that the options name."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        if options.gpu_code:
            from trunkline.inference.recognizers.whisper.batched import load_whisper

            self.model: RecognizerModel = load_whisper(options.model, "cpu")
        else:
            self.model = Ct2Whisper(options.model)
        self.recognizer = CheckedRecognizer(self.model, Silero(vad.fetch_model()), "en")

    def window(self) -> str:
        assert isinstance(self.model, Ct2Whisper), "the GPU's code has only the full window"
        self.model.fitted, norm, results = True, EnglishTextNormalizer({}), []
        prompts = asterisk_prompts()[:: self.options.every]
        sounds = [over_g711(np.pad(each.pcm, LEAD_AND_TAIL)) for each in prompts]
        for name, full in (("fitted", False), ("full", True)):
            started_s = time.perf_counter()
            heard = self.model.decode([Query(sound, full_window=full) for sound in sounds])
            each_s = (time.perf_counter() - started_s) / len(sounds)
            rate = jiwer.wer([norm(p.text) for p in prompts], [norm(h.texts[0]) for h in heard])
            results.append(f"{name} {rate:.1%} in {each_s:.2f} s")
        return f"{', '.join(results)}, of {len(prompts)} prompts"

    def noises(self) -> str:
        heard = [(kind, self._hear(pcm)) for kind, pcm in noises(self.options.count)]
        words = [(kind, texts[0]) for kind, texts in heard if texts and spoken_words(texts[0])]
        return f"{len(words)} of {len(heard)} became words {words}"

    def thanks(self) -> str:
        said = [wav.read(SOUNDS / f"{name}.wav", RATE_HZ) for name in ("auth-thankyou", "goodbye")]
        heard = [self._hear(np.pad(pcm // less, LEAD_AND_TAIL)) for pcm in said for less in (1, 30)]
        return f"{sum(map(bool, heard))} of {len(heard)} were kept {heard}"

    def values(self) -> str:
        right, count = Counter[str](), Counter[str]()
        for each in read_out(self.options.speech, 0, 0)[:: self.options.every]:
            wanted = Wanted(KINDS.get(each.label, "digits"))
            texts = self._hear(each.pcm, Hint(wanted.expected))
            count[each.label] += 1
            right[each.label] += (good := wanted.values(texts)[:1] == [each.text])
            if not good:
                print(f"    {each.text} came as {texts[:1]}", flush=True)
        return ", ".join(f"{kind} {right[kind]} of {count[kind]}" for kind in count)

    def _hear(self, pcm: Pcm, hint: Hint = NO_HINT) -> list[str]:
        return self.recognizer.transcribe([Utterance(over_g711(pcm), hint=hint)])[0].texts


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("kinds", nargs="+", choices=["window", "noises", "thanks", "values"])
    parser.add_argument("--gpu-code", action="store_true")
    parser.add_argument("--speech", type=Path, metavar="FOLDER")
    parser.add_argument("--count", type=int, default=240, help="of noises")
    parser.add_argument(
        "--every", type=int, default=1, metavar="N", help="take every Nth recording"
    )
    options = parser.parse_args()
    if "values" in options.kinds and not options.speech:
        parser.error("values needs --speech")
    bench = Bench(options)
    for kind in options.kinds:
        print(f"{kind}: {getattr(bench, kind)()}", flush=True)


if __name__ == "__main__":
    main()
