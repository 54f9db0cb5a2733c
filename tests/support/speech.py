"""Real and synthetic speech for callers, and a recogniser that is independent of the product's."""

import functools
import gzip
import re
from pathlib import Path

import jiwer
import numpy as np
from scipy import signal

from tests.support import requirements
from trunkline.common import downloads
from trunkline.media.audio import wav
from trunkline.media.audio.pcm import to_float, to_pcm
from trunkline.media.audio.resample import Resampler

_SOUNDS = Path("/usr/share/asterisk/sounds/en_US_f_Allison")
_SCRIPT = Path("/usr/share/doc/asterisk-core-sounds-en/core-sounds-en.txt.gz")


def prompt_file(name):
    return requirements.debian_file(_SOUNDS, "asterisk-core-sounds-en-wav") / f"{name}.wav"


def prompt(name, rate_hz=8000):
    return wav.read(prompt_file(name), rate_hz)


def foreign_prompt(language, name):
    """The same prompt by a real speaker of Spanish or French."""
    folder = _SOUNDS.with_name({"es": "es_MX_f_Allison", "fr": "fr_CA_f_June"}[language])
    requirements.debian_file(folder, f"asterisk-core-sounds-{language}-wav")
    return wav.read(folder / f"{name}.wav", 8000)


def prompts(count):
    """Evenly spaced over all of Asterisk's prompts that are 6 to 16 plain words: name to text."""
    script = requirements.debian_file(_SCRIPT, "asterisk-core-sounds-en")
    lines = re.findall(
        r"^([\w-]+): ([A-Za-z ,.']+)$", gzip.decompress(script.read_bytes()).decode(), re.M
    )
    fit = [
        (n, text) for n, text in lines if 6 <= len(text.split()) <= 16 and prompt_file(n).exists()
    ]
    return dict(fit[len(fit) * n // count] for n in range(count))


def pause(seconds):
    return np.zeros(round(8000 * seconds), np.int16)


@functools.cache
def _piper():
    import piper

    file = "en/en_US/john/medium/en_US-john-medium.onnx"
    return piper.PiperVoice.load(
        downloads.fetch("rhasspy/piper-voices", [f"{file}.json", file], "") / file
    )


@functools.cache
def spoken(text):
    """Synthesises `text`, the same every time, and filters it as a live voice is."""
    import piper

    style = piper.SynthesisConfig(noise_scale=0, noise_w_scale=0, volume=0.6)
    samples = np.concatenate([part.audio_float_array for part in _piper().synthesize(text, style)])
    return to_pcm(Resampler(22050, 8000).process(samples, last=True))


@functools.cache
def reference_whisper():
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    name = "openai/whisper-base"
    return WhisperProcessor.from_pretrained(name), WhisperForConditionalGeneration.from_pretrained(
        name
    )


def transcribe(pcm, rate_hz=8000):
    processor, model = reference_whisper()
    samples = signal.resample_poly(to_float(pcm), 16000, rate_hz)
    features = processor(samples, sampling_rate=16000, return_tensors="pt").input_features
    return processor.batch_decode(
        model.generate(features, language="en"), skip_special_tokens=True
    )[0].strip()


def word_error_rate(wanted, got):
    return jiwer.wer(_plain(wanted), _plain(got))


def letter_error_rate(wanted, got):
    """For short sentences, where "good bye" for "goodbye" would be two wrong words in five."""
    return jiwer.cer(*(re.sub(r"\W", "", _plain(text)) for text in (wanted, got)))


def _plain(text):
    from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

    return EnglishTextNormalizer({})(text)


def stretches(pcm, gap_s=1.2):
    """The parts of a recording that long silences keep apart."""
    loud = np.flatnonzero(np.abs(pcm.astype(int)) > 500)
    parts = np.split(loud, np.flatnonzero(np.diff(loud) > 8000 * gap_s) + 1)
    return [pcm[max(part[0] - 1600, 0) : part[-1] + 1600] for part in parts]
