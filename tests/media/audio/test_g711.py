import io

import numpy as np
import pytest
import soundfile

from trunkline.media.audio.g711 import LAWS

SUBTYPES = [("PCMU", "ULAW"), ("PCMA", "ALAW")]


@pytest.mark.parametrize(("name", "subtype"), SUBTYPES)
def test_every_code_decodes_as_libsndfile_decodes_it(name, subtype):
    codes = bytes(range(256))
    raw = {"format": "RAW", "subtype": subtype, "samplerate": 8000, "channels": 1}
    assert np.array_equal(
        LAWS[name].decode(codes), soundfile.read(io.BytesIO(codes), dtype="int16", **raw)[0]
    )


@pytest.mark.parametrize("name", LAWS)
def test_every_sample_encodes_to_a_level_within_half_a_step(name):
    law, pcm = LAWS[name], np.arange(-32768, 32768).astype(np.int16)
    back = law.decode(law.encode(pcm)).astype(int)
    assert (np.abs(back - pcm) <= np.abs(pcm.astype(int)) / 32 + 8).all()
    assert (np.diff(back) >= 0).all()
    assert np.array_equal(law.decode(law.encode(law.levels)), law.levels)


def test_silence_is_the_idle_code():
    assert [law.encode(np.zeros(1, np.int16)) for law in LAWS.values()] == [b"\xff", b"\xd5"]
