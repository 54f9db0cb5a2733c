import socket
import struct

import numpy as np
import pytest
import soundfile

from tests.support.signals import encoded, level_db, snr_db, tone
from trunkline.common.errors import TrunklineError
from trunkline.inference.voices.recording import read_recording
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


@pytest.mark.parametrize("kind", ["WAV", "WAVEX", "RF64", "W64", "AIFF", "AU", "FLAC", "CAF"])
def test_a_file_that_is_cut_short_is_refused(tmp_path, kind):
    soundfile.write(path := tmp_path / "a", tone(440, 4), 8000, format=kind)
    assert len(wav.read(path, 8000)) == 32_000
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(TrunklineError, match="cut short"):
        wav.read(path, 8000)


@pytest.mark.parametrize("size", [0xFFFFFFFF, 0x7FFFFFFF, 0x7FFFF000, 0x80000000])
def test_a_wav_that_was_written_to_a_pipe_is_not_cut_short(tmp_path, size):
    wav.write(path := tmp_path / "a.wav", np.ones(8000, np.int16), 8000)
    data, unknown = path.read_bytes(), struct.pack("<I", size)
    path.write_bytes(data[:4] + unknown + data[8:40] + unknown + data[44:])
    assert len(wav.read(path, 8000)) == 8000


@pytest.mark.parametrize(
    ("container", "codec", "layout", "options"),
    [
        ("ipod", "aac", "mono", {}),
        ("ipod", "alac", "stereo", {}),
        ("3gp", "aac", "stereo", {}),
        ("mp4", "aac", "7.1", {}),
        ("mp4", "aac", "mono", {"movflags": "frag_keyframe+empty_moov"}),  # Safari's
        ("adts", "aac", "mono", {}),
        ("webm", "libopus", "stereo", {}),
        ("webm", "libopus", "mono", {"live": "1"}),  # Chrome's, which has no length
    ],
)
def test_what_phones_and_browsers_record_is_read(tmp_path, container, codec, layout, options):
    (path := tmp_path / "a").write_bytes(encoded(tone(440, 2), container, codec, layout, **options))
    heard = to_float(wav.read(path, 8000))
    assert len(heard) == pytest.approx(16_000, abs=400)
    assert np.abs(np.fft.rfft(heard[4000:12_000])).argmax() == 440
    if layout != "7.1":  # where only the centre has it
        assert level_db(heard[4000:12_000]) == pytest.approx(level_db(tone(440, 1)), abs=3.5)


def test_amr_is_read(tmp_path):
    (path := tmp_path / "a.amr").write_bytes(b"#!AMR\n" + (b"\x3c" + bytes(31)) * 50)
    assert len(wav.read(path, 8000)) == 8000


@pytest.mark.parametrize(
    ("container", "codec", "options"),
    [("ipod", "aac", {}), ("ipod", "aac", {"movflags": "faststart"}), ("webm", "libopus", {})],
)
def test_a_recording_that_is_cut_short_is_refused(tmp_path, container, codec, options):
    data = encoded(tone(440, 4), container, codec, **options)
    (path := tmp_path / "a").write_bytes(data[: len(data) // 2])
    with pytest.raises(TrunklineError, match="cut short"):
        wav.read(path, 8000)


@pytest.mark.parametrize("options", [{}, {"live": "1"}])
def test_the_longest_length_holds_whether_or_not_a_header_gives_it(tmp_path, options):
    (path := tmp_path / "a").write_bytes(encoded(tone(440, 3), "webm", "libopus", **options))
    with pytest.raises(TrunklineError, match="longer than 2 s"):
        wav.read(path, 8000, most_s=2)


@pytest.mark.parametrize("name", ["list.m3u8", "list.ffconcat", "list.m4a"])
def test_no_file_or_url_in_a_playlist_is_opened(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.aac").write_bytes(encoded(tone(440, 1), "adts", "aac"))
    hls = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        for place in "other.aac", f"http://127.0.0.1:{server.getsockname()[1]}/other.aac":
            for playlist in hls, "ffconcat version 1.0\nfile {}\n":
                (tmp_path / name).write_text(playlist.format(place))
                with pytest.raises(TrunklineError, match="is not a WAV"):
                    wav.read(tmp_path / name, 8000)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("kind", ["MP3", "OGG", "libmp3lame", "libopus"])
def test_an_mp3_or_ogg_that_is_cut_short_is_refused(tmp_path, kind):
    path, containers = tmp_path / "a", {"libmp3lame": "mp3", "libopus": "ogg"}
    if kind in containers:  # FFmpeg's MP3 starts with an ID3 tag
        path.write_bytes(encoded(tone(440, 20), containers[kind], kind))
    else:
        soundfile.write(path, tone(440, 20), 8000, format=kind)
    assert len(wav.read(path, 8000)) == 160_000
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(TrunklineError, match="cut short"):
        wav.read(path, 8000)


def test_an_mp3_whose_length_is_a_guess_and_an_ogg_with_no_marked_end_are_read(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(wav, "_SLACK_S", 0)  # since this guess is only a little too long
    (path := tmp_path / "a").write_bytes(encoded(tone(440, 2), "mp3", "libmp3lame", write_xing="0"))
    assert len(wav.read(path, 8000)) == pytest.approx(16_000, abs=500)
    ogg = encoded(tone(440, 4), "ogg", "libopus")
    path.write_bytes(ogg[: ogg.rindex(b"OggS")])
    assert len(wav.read(path, 8000)) > 20_000


def test_a_voice_is_cloned_from_a_phones_recording_but_not_from_half_of_one(tmp_path):
    (path := tmp_path / "a").write_bytes(encoded(tone(440, 2), "ipod", "aac"))
    assert len(read_recording(path, 24_000)) == pytest.approx(48_000, abs=1200)
    wav.write(path, np.ones(8000, np.int16), 8000)
    path.write_bytes(path.read_bytes()[:8000])
    with pytest.raises(TrunklineError, match=r"voice\.reference .* cut short"):
        read_recording(path, 24_000)
