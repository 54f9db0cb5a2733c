"""Loads the recorded speech that benchmarks play, all of it at 8 kHz.

A folder of callers holds WAV files and manifest.tsv, with the columns file, speaker and text:
digits and one-word replies. Its read-out/ has a manifest with the columns file, kind and value.
"""

import csv
import gzip
import random
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trunkline.agent.text.digits import find_number
from trunkline.media.audio import wav
from trunkline.media.audio.g711 import LAWS, RATE_HZ
from trunkline.media.audio.pcm import Pcm, Samples, to_float
from trunkline.media.audio.resample import resample

SOUNDS = Path("/usr/share/asterisk/sounds/en_US_f_Allison")
_SCRIPT = Path("/usr/share/doc/asterisk-core-sounds-en/core-sounds-en.txt.gz")


class Recording(NamedTuple):
    label: str  # the speaker, or the kind of value
    text: str
    pcm: Pcm


def words_and_digits(folder: Path) -> list[Recording]:
    return _manifest(folder, "speaker", "text")


def read_out(folder: Path, twelves: int, seed: int) -> list[Recording]:
    """Phone numbers, zip codes, codes, spellings and dates, and twelve digits in groups of four."""
    digits, draw = [r for r in words_and_digits(folder) if find_number(r.text)], random.Random(seed)
    speakers, made = sorted({each.label for each in digits}), []
    for n in range(twelves):
        own = draw.choices([r for r in digits if r.label == speakers[n % len(speakers)]], k=12)
        gaps_s = [draw.uniform(*((0.5, 1) if at % 4 == 3 else (0.05, 0.2))) for at in range(11)]
        parts = [p for r, s in zip(own, [*gaps_s, 0], strict=True) for p in (r.pcm, silence(s))]
        value = "".join(find_number(each.text) for each in own)
        made.append(Recording("twelve", value, np.concatenate(parts)))
    return _manifest(folder / "read-out", "kind", "value") + made


def asterisk_prompts() -> list[Recording]:
    """Those of 6 to 16 plain words, from Debian's asterisk-core-sounds-en-wav."""
    script = gzip.decompress(_SCRIPT.read_bytes()).decode()
    return [
        Recording(name, text, wav.read(SOUNDS / f"{name}.wav", RATE_HZ))
        for name, text in re.findall(r"^([\w-]+): ([A-Za-z ,.']+)$", script, re.M)
        if 6 <= len(text.split()) <= 16 and (SOUNDS / f"{name}.wav").exists()
    ]


def silence(seconds: float) -> Pcm:
    return np.zeros(int(seconds * RATE_HZ), np.int16)


def over_g711(pcm: Pcm) -> Samples:
    """As a recogniser gets it: through A-law, and at 16 kHz."""
    law = LAWS["PCMA"]
    return resample(to_float(law.decode(law.encode(pcm))), RATE_HZ, 2 * RATE_HZ)


def _manifest(folder: Path, label: str, text: str) -> list[Recording]:
    with (folder / "manifest.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    return [Recording(r[label], r[text], wav.read(folder / r["file"], RATE_HZ)) for r in rows]
