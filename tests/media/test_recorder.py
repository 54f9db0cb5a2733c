import numpy as np
import soundfile

from tests.support import servers
from trunkline.media.recorder import Recorder, RecordingWriter


def frame(level, size=160):
    return np.full(size, level, np.int16)


def test_the_file_plays_while_it_is_written_and_leaves_out_what_is_muted(tmp_path):
    recorder = Recorder(RecordingWriter(), path := tmp_path / "day" / "call.wav", 8000)
    for tick in range(60):
        recorder.muted = 10 <= tick < 20
        recorder.add(frame(1000, 160 if tick < 30 else 320), frame(-2000))
    servers.eventually(
        lambda: (
            path.exists() and path.stat().st_size > 32_000 and soundfile.info(path).frames == 8000
        )
    )
    recorder.close()
    assert recorder.finished.wait(30)
    caller, agent = soundfile.read(path, dtype="int16")[0][159::160].T
    assert set(agent) == {-2000} and np.allclose(
        caller, [1000] * 10 + [0] * 10 + [1000] * 40, atol=3
    )


def test_a_full_disk_costs_only_the_recording(tmp_path, caplog):
    (path := tmp_path / "call.wav").symlink_to("/dev/full")
    recorder = Recorder(RecordingWriter(), path, 8000)
    for _ in range(100):
        recorder.add(frame(1), frame(1))
    recorder.close()
    assert recorder.finished.wait(30) and len(caplog.messages) == 1 and "No space" in caplog.text


def test_a_stretch_is_erased_from_what_is_written_what_waits_and_what_is_to_come(tmp_path):
    recorder = Recorder(RecordingWriter(), path := tmp_path / "call.wav", 8000)
    for tick in range(60):
        if tick == 40:
            recorder.silence(0.2, 1.0, both_sides=False)
            recorder.silence(-0.5, 0.1, both_sides=True)
        recorder.add(frame(1000), frame(-2000))
    recorder.close()
    assert recorder.finished.wait(30)
    caller, agent = soundfile.read(path, dtype="int16")[0][80::160].T
    assert list(caller) == [0] * 5 + [1000] * 5 + [0] * 40 + [1000] * 10
    assert list(agent) == [0] * 5 + [-2000] * 55
