import numpy as np
import pytest

from tests.support.disk import fill, open_to_others, small_disk
from trunkline.gateway.records.recordings import find_recording
from trunkline.media.recorder import Recorder, RecordingWriter


def record_to(path, ticks):
    recorder = Recorder(writer := RecordingWriter(), path, 8000)
    for _ in range(ticks):
        recorder.add(*[np.ones(160, np.int16)] * 2)
    recorder.close()
    writer.close()
    return find_recording(path)


@pytest.mark.parametrize(("size", "whole"), [(0, None), (20, None), (44, None), (1000, False)])
def test_a_file_that_lacks_its_end_is_not_whole(tmp_path, size, whole):
    path = tmp_path / "calls" / "day" / "call.wav"
    assert record_to(path, 50).whole
    assert open_to_others(tmp_path / "calls") == []
    path.write_bytes(path.read_bytes()[:size])
    assert getattr(find_recording(path), "whole", None) is whole


@pytest.mark.slow
def test_a_full_disk_leaves_a_partial_recording_or_none(tmp_path):
    with small_disk(tmp_path / "disk", "64k") as disk:
        assert record_to(disk.path / "cut.wav", 200) == (disk.path / "cut.partial.wav", False)
        fill(disk.path)
        assert record_to(disk.path / "empty.wav", 50) is None
