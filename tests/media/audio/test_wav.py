import numpy as np
import pytest
import soundfile

from tests.support.signals import snr_db, tone
from trunkline.common.errors import TrunklineError
from trunkline.media.audio import wav
from trunkline.media.audio.pcm import to_float


@pytest.mark.parametrize(
    ("rate_hz", "channels", "subtype"),
    [
        (8000, 1, "ULAW"),
        (16000, 1, "PCM_U8"),
        (44100, 2, "PCM_24"),
        (48000, 2, "FLOAT"),
        (37800, 1, "PCM_16"),
    ],
)
def test_common_files_read_as_the_same_audio(tmp_path, rate_hz, channels, subtype):
    soundfile.write(
        tmp_path / "a.wav", np.stack([tone(440, 1, rate_hz)] * channels, 1), rate_hz, subtype
    )
    assert (
        snr_db(to_float(wav.read(tmp_path / "a.wav", 8000))[100:-100], tone(440, 1)[100:-100]) > 30
    )


def test_a_file_at_the_wanted_rate_is_read_exactly(tmp_path):
    pcm = np.random.default_rng(0).integers(-32768, 32768, 20_001, np.int16)
    wav.write(tmp_path / "a.wav", pcm, 8000)
    assert np.array_equal(wav.read(tmp_path / "a.wav", 8000), pcm)


def test_an_mp3_has_no_gaps(tmp_path):
    soundfile.write(tmp_path / "a.mp3", tone(440, 4, 44100), 44100)
    heard = to_float(wav.read(tmp_path / "a.mp3", 8000))
    assert snr_db(heard[400:-400], tone(440, 4)[400:-400]) > 30


def test_a_missing_or_foreign_file_is_named(tmp_path):
    with pytest.raises(TrunklineError, match=r"Cannot read .*a\.wav: No such file"):
        wav.read(tmp_path / "a.wav", 8000)
    (tmp_path / "a.wav").write_text("not audio")
    with pytest.raises(TrunklineError, match=r"a\.wav is not a WAV"):
        wav.read(tmp_path / "a.wav", 8000)
