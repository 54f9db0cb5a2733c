import numpy as np
import pytest
import torch

from tests.support import speech
from trunkline.common import downloads
from trunkline.common.errors import TrunklineError
from trunkline.inference.voices.interfaces import Due, Sentence
from trunkline.inference.voices.orpheus.loader import load_orpheus
from trunkline.inference.voices.orpheus.snac.loader import DEFAULT_CODEC
from trunkline.inference.voices.orpheus.token_layout import DEFAULT_MODEL
from trunkline.media.audio.pcm import to_pcm
from trunkline.settings.engines import VoiceSettings
from trunkline.settings.sections import WorkerSettings

pytestmark = pytest.mark.slow


@pytest.mark.timeout(3600)
def test_orpheus_with_its_real_weights_says_the_words():
    settings = VoiceSettings(
        engine="orpheus", device="cuda" if torch.cuda.is_available() else "cpu"
    )
    try:
        for model in (DEFAULT_CODEC, DEFAULT_MODEL):
            downloads.fetch(model, ["config.json"], "weights")
    except TrunklineError as error:
        pytest.skip(str(error))
    voice, chunks = load_orpheus(settings, WorkerSettings(max_calls=1)), []
    text = "Thank you for calling, your parcel will arrive on Friday."
    voice.start(0, Sentence(text, seed=0))
    while not (chunks and chunks[-1].last):
        voice.advance(
            [Due(0, 0)],
            lambda new: chunks.extend(c._replace(samples=c.samples.copy()) for c in new),
        )

    assert not chunks[-1].cut_off
    heard = speech.transcribe(
        to_pcm(np.concatenate([chunk.samples for chunk in chunks])), voice.rate_hz
    )
    assert speech.word_error_rate(text, heard) <= 0.2
