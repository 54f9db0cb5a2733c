"""Reads audio files, and writes WAV files."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import soxr

from trunkline.common.errors import TrunklineError
from trunkline.media.audio.pcm import Pcm, Samples, to_pcm

_LEAST_HZ, _MOST_HZ, _MOST_CHANNELS = 4000, 192_000, 8
# libsndfile reads what there is of a file that is cut short, and says so only in its log.
_WRONG_SIZE = re.compile(
    r"^ *(?:data|SSND|Data Size|Riff size|riff) *: (\d+) \(should be (\d+)\)", re.M
)
# Some recorders never mark an Ogg stream's end, so only a last page that is broken off tells.
_BROKEN_OGG = re.compile(r"lacks an end-of-stream bit\.\s*Ogg ?: Junk after the last page")
_MP3_LENGTH = re.compile(rb"\xff.{12,37}(Xing|Info)", re.S)  # in the first frame
_STREAMED_BYTES = 0x7F000000  # a program that writes to a pipe gives a size of 2 or 4 GB
_CODECS = ("aac", "alac", "amrnb", "amrwb", "opus", "vorbis", "flac", "mp3float", "pcm_f32le")
# FFmpeg also knows playlists, which name other files and URLs, and it would decode a video.
_FFMPEG_LIMITS = {
    "format_whitelist": "mov,matroska,aac,amr,caf",
    "codec_whitelist": ",".join(_CODECS),
    "protocol_whitelist": "none",
}
_SLACK_S = 0.25  # between a container's length and its audio's

_Blocks = Iterator[tuple[Samples, int]]
"""Pieces of audio, each with its rate. Until they are mixed, a channel is a column."""


def read(path: Path, rate_hz: int, most_s: int = 3600) -> Pcm:
    """Returns the file's audio as mono at `rate_hz`."""
    try:
        with path.open("rb") as file:
            return decode(file, str(path), rate_hz, most_s)
    except OSError as error:
        raise TrunklineError(f"Cannot read {path}: {error.strerror}.") from None


def read_as_recorded(path: Path, most_s: int = 3600) -> tuple[Samples, int]:
    """Returns the file's audio as mono, with its own rate and depth."""
    try:
        with path.open("rb") as file:
            blocks = list(_limited(file, str(path), most_s))
    except OSError as error:
        raise TrunklineError(f"Cannot read {path}: {error.strerror}.") from None
    return np.concatenate([block for block, _ in blocks]), blocks[0][1]


def decode(file: BinaryIO, path: str, rate_hz: int, most_s: int = 3600) -> Pcm:
    """Resamples a block at a time, to bound memory. A header's length may be missing or wrong."""
    resampler, parts = None, []
    for block, file_rate_hz in _limited(file, path, most_s):
        resampler = resampler or soxr.ResampleStream(file_rate_hz, rate_hz, 1)
        parts.append(to_pcm(resampler.resample_chunk(block)))
    assert resampler
    tail = resampler.resample_chunk(np.zeros(0, np.float32), last=True)
    return np.concatenate([*parts, to_pcm(tail)])


def write(path: Path, pcm: Pcm, rate_hz: int) -> None:
    import soundfile

    try:
        with path.open("wb") as file:
            soundfile.write(file, pcm, rate_hz, "PCM_16", format="WAV")
    except OSError as error:
        raise TrunklineError(f"Cannot write {path}: {error.strerror}.") from None


def require_whole(sound: Any, path: str) -> None:
    """Refuses a `soundfile.SoundFile` that has less audio than its header promises."""
    for sizes in _WRONG_SIZE.findall(sound.extra_info):
        promised, present = map(int, sizes)
        if present + 1 < promised < _STREAMED_BYTES:  # a last byte may be padding
            raise _cut_short(path, present / promised)
    if _BROKEN_OGG.search(sound.extra_info):
        raise TrunklineError(f"{path} is cut short. Copy or record it again.")


def _limited(file: BinaryIO, path: str, most_s: int) -> _Blocks:
    """At least one block, in mono."""
    size = 0
    for block, rate_hz in _blocks(file, path, most_s):
        _check_length(path, (size := size + len(block)) / rate_hz, most_s)
        yield np.nan_to_num(block.mean(axis=1)), rate_hz
    if not size:
        raise TrunklineError(f"{path} holds no audio.")


def _blocks(file: BinaryIO, path: str, most_s: int) -> _Blocks:
    import soundfile

    try:
        sound = soundfile.SoundFile(file)
    except soundfile.LibsndfileError:
        file.seek(0)
        yield from _ffmpeg_blocks(file, path, most_s)
        return
    with sound:
        _check_shape(path, sound.channels, sound.samplerate)
        _check_length(path, sound.frames / sound.samplerate, most_s)
        require_whole(sound, path)
        # soundfile seeks after every read, and an MP3 drops out for a moment at each seek.
        sound.seekable, missing = lambda: False, sound.frames
        try:
            while len(block := sound.read(sound.samplerate, "float32", always_2d=True)):
                missing -= len(block)
                yield block, sound.samplerate
        except soundfile.LibsndfileError as error:
            raise TrunklineError(f"{path} is damaged or cut short: {error.error_string}") from None
        if sound.format == "MP3" and missing > _SLACK_S * sound.samplerate and _has_length(file):
            raise _cut_short(path, 1 - missing / sound.frames)


def _has_length(mp3: BinaryIO) -> bool:
    """Without a Xing frame, which follows any ID3 tag, an MP3's length is only an estimate."""
    mp3.seek(0)
    head = mp3.read(10)
    tag_bytes = sum(byte << 7 * n for n, byte in enumerate(head[:5:-1]))
    mp3.seek(10 + tag_bytes if head.startswith(b"ID3") else 0)
    return bool(_MP3_LENGTH.match(mp3.read(64)))


def _ffmpeg_blocks(file: BinaryIO, path: str, most_s: int) -> _Blocks:
    """Reads what phones and browsers record: M4A, MP4, 3GP, WebM, AAC, AMR and CAF."""
    import av

    try:
        container = av.open(file, "r", container_options=_FFMPEG_LIMITS, metadata_errors="ignore")
    except (av.FFmpegError, OSError):
        raise TrunklineError(
            f"{path} is not a WAV, M4A, WebM or other audio file, or it is damaged or cut short."
        ) from None
    with container:
        if not container.streams.audio:
            return
        stream, to_floats, end_s = container.streams.audio[0], av.AudioResampler("flt"), 0.0
        _check_length(path, stated_s := _stated_length_s(container, stream), most_s + _SLACK_S)
        try:
            if not stream.codec_context or stream.codec_context.name not in _CODECS:
                raise ValueError  # FFmpeg's list holds only while it opens the file
            for frame in container.decode(stream):
                _check_shape(path, channels := frame.layout.nb_channels, frame.sample_rate)
                end_s = (frame.time or 0) + frame.samples / frame.sample_rate
                for part in to_floats.resample(frame):
                    samples = np.asarray(part.to_ndarray(), np.float32)
                    yield samples.reshape(-1, channels), frame.sample_rate
        except (av.FFmpegError, ValueError):  # the second also for a change of rate on the way
            raise TrunklineError(
                f"{path} is damaged or cut short, or its codec is unusual. Save it again, as WAV."
            ) from None
        if end_s < stated_s - _SLACK_S:
            raise _cut_short(path, end_s / stated_s)


def _stated_length_s(container: Any, stream: Any) -> float:
    """0 where it is not known, as in what a browser records, or is only FFmpeg's estimate."""
    if container.format.name.startswith("mov"):
        return float((stream.duration or 0) * stream.time_base)
    alone = container.format.name.startswith("matroska") and len(container.streams) == 1
    return float(container.duration or 0) / 1e6 if alone and not stream.duration else 0


def _check_shape(path: str, channels: int, rate_hz: int) -> None:
    if not _LEAST_HZ <= rate_hz <= _MOST_HZ or channels > _MOST_CHANNELS:
        raise TrunklineError(
            f"{path} has {channels} channels at {rate_hz} Hz. "
            "Save it as mono or stereo at a common rate."
        )


def _check_length(path: str, length_s: float, most_s: float) -> None:
    if length_s > most_s:
        raise TrunklineError(f"{path} is longer than {int(most_s)} s.")


def _cut_short(path: str, share: float) -> TrunklineError:
    return TrunklineError(
        f"{path} is cut short: it has {int(100 * share)}% of the audio that its header promises. "
        "Copy or record it again."
    )
